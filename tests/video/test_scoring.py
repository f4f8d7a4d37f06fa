"""`rainrig evaluate` on videos."""

from pathlib import Path

import av
import numpy as np
import pytest

from rainrig_core import InputError, evaluate_files
from rainrig_core.report.file_tables import create_file_tables
from tests.support import make_street_image

FRAMES = [np.roll(make_street_image(0, (64, 48)) // 2, 3 * index, 1) for index in range(10)]


def write_lossless_video(name, frames, indices=range(10), fps=10):
    Path(name).parent.mkdir(exist_ok=True)
    with av.open(name, "w") as container:
        stream = container.add_stream("ffv1", fps)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt = "bgr0"
        for index in indices:
            frame = av.VideoFrame.from_ndarray(frames[index], "rgb24")
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return name


@pytest.mark.parametrize(("offsets", "expected_flicker"), [((4, 4), 0), ((1, 7), 6)])
def test_flicker_is_the_change_of_the_error(offsets, expected_flicker):
    frames = [frame + offsets[index % 2] for index, frame in enumerate(FRAMES)]
    write_lossless_video("results/a.mkv", frames, fps=25)
    write_lossless_video("references/a.avi", FRAMES)
    scores = evaluate_files("results", "references", csv="scores.csv")
    assert (scores["flicker"], scores["problems"]) == (pytest.approx(expected_flicker), [])
    assert scores["psnr_db"] == pytest.approx(np.mean(20 * np.log10(255 / np.array(offsets))))
    assert scores["pictures"]["a.mkv/000000"]["flicker"] is None
    assert len(Path("scores.csv").read_text().splitlines()) == 11
    (table,) = create_file_tables(scores)
    assert table.rows[0][-1].startswith(f"{expected_flicker:.4f}")


def test_a_missing_frame_is_reported_and_shifts_no_other():
    result = write_lossless_video("a.mkv", FRAMES, [0, 1, 2, 4, 5, 6, 7, 8, 9])
    scores = evaluate_files(result, write_lossless_video("b.mkv", FRAMES))
    assert (len(scores["identical"]), scores["flicker"]) == (9, 0)
    assert scores["problems"] == [
        "a.mkv has 9 frames and b.mkv has 10. Only the 9 at equal times are scored."
    ]


def test_videos_of_different_sizes_are_refused():
    result = write_lossless_video("a.mkv", [frame[:32] for frame in FRAMES])
    with pytest.raises(InputError, match="a.mkv is 64x32, but b.mkv is 64x48"):
        evaluate_files(result, write_lossless_video("b.mkv", FRAMES))
