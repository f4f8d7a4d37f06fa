"""The `video` dataset: its decoding order, and runs that OpenCV's decoder began."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import rainrig_core
from rainrig_core import Clip
from rainrig_core.digests import compute_pixel_checksum
from rainrig_core.media.video.decoder import Decoder
from rainrig_core.workers import parallel_map
from rainrig_plugins.datasets.video import VideoDataset
from tests.support import PROJECT_ROOT, read_frame_records
from tests.support.videos import create_clip, read_frames, requires_ffmpeg, write_video


@requires_ffmpeg
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("open_gop.mp4", "-g 12 -x264-params open-gop=1"),
        ("variable_rate.mkv", "-g 12 -vf setpts=N*N/20+N -fps_mode passthrough"),
        ("hevc.ts", "-c:v libx265 -g 12"),
        ("b_frames.avi", "-c:v libx264 -g 12"),
        ("program.mpg", "-c:v mpeg2video -bf 2 -r 25"),
        ("raw.h264", "-g 12"),
    ],
)
def test_random_access_matches_sequential_decoding(name, options):
    frames = read_frames(path := create_clip(name, options, duration_s=6))
    samples = list(VideoDataset(root=path, every=1).samples())
    assert [(s.sequence, s.timestamp_s) for s in samples] == [(name, f.timestamp_s) for f in frames]
    indices = random.Random(0).choices(range(len(frames)), k=40)
    images = parallel_map(lambda index: samples[index].image(), indices, 3)
    for index, image in zip(indices, images, strict=True):
        assert np.array_equal(image, frames[index].image)
    clip = Clip(path, stride=3)
    for index in (*range(0, len(frames), 3), *indices[:8]):
        assert np.array_equal(clip.read_frame_at(frames[index].timestamp_s), frames[index].image)


def test_listing_and_reading_on_several_threads_decode_each_frame_once(mocker):
    frames = (np.full((32, 48, 3), 2 * index, np.uint8) for index in range(100))
    path, decoded_timestamps = write_video(Path("in.mp4"), frames, 10), []
    decode_frames = Decoder.decode_frames

    def record_frames(*arguments):
        for frame in decode_frames(*arguments):
            decoded_timestamps.append(frame.pts)
            yield frame

    mocker.patch.object(Decoder, "decode_frames", record_frames)
    samples = list(VideoDataset(root=path, every=3).samples())
    assert not decoded_timestamps
    levels = [image.mean() for image in parallel_map(lambda sample: sample.image(), samples)]
    assert levels == pytest.approx(range(0, 200, 6), abs=3)
    assert len(set(decoded_timestamps)) == len(decoded_timestamps) <= 100


def test_a_run_that_opencv_decoded_verifies_resumes_and_exports(tmp_path):
    shutil.copytree(PROJECT_ROOT / "tests/fixtures/opencv_video", tmp_path, dirs_exist_ok=True)
    stored_records = read_frame_records(Path("run"))
    assert rainrig_core.verify("run", data="clips")["problems"] == []
    Path("run/frames/rainy/video/anamorphic.avi/000004.png").unlink()
    summary = rainrig_core.run("recipe.yaml", out="run")
    assert (summary.complete, summary.problems) == (True, [])
    assert read_frame_records(Path("run"))[:9] == stored_records
    assert rainrig_core.verify("run")["problems"] == []
    checksums = {
        item["id"]: compute_pixel_checksum(item["original"])
        for item in rainrig_core.open_run("run")
    }
    assert checksums == {record["id"]: record["source_checksum"] for record in stored_records}
    rainrig_core.export_run("run", "exported")
    images = [rainrig_core.read_image(path) for path in Path("exported").rglob("*.png")]
    assert {image.shape for image in images} == {(32, 48, 3)}
