"""Damaged, truncated and interrupted videos."""

import errno
import random
from contextlib import nullcontext
from pathlib import Path

import av
import numpy as np
import pytest

from rainrig_core import Clip, PictureError, Rain, RainRigError, rain_files
from tests.support import RecordingProgress, make_street_image, write_file
from tests.support.videos import (
    copy_video,
    create_clip,
    read_frames,
    requires_ffmpeg,
    write_video,
)

pytestmark = requires_ffmpeg

H264 = "-c:v libx264 -g 10 -bf 0 -qp 10"
HEVC = "-c:v libx265 -x265-params keyint=10:bframes=0:qp=10:open-gop=0"


def get_packet_spans(path, kind="video"):
    with av.open(path) as container:
        return [(p.pos, p.size) for p in container.demux(**{kind: 0}) if p.size]


def zero_bytes(path, start, size):
    data = bytearray(path.read_bytes())
    data[start : start + size] = bytes(size)
    path.write_bytes(data)


def list_result_times():
    return [round(frame.timestamp_s, 3) for frame in read_frames(Path("out.mp4"))]


@pytest.mark.parametrize(
    ("name", "options"),
    [("in.avi", "-c:v mjpeg"), ("in.mp4", H264), ("in.mov", HEVC), ("in.mp4", "-c:v mpeg4 -g 10")],
)
def test_a_lost_frame_is_reported_and_the_others_keep_their_times(name, options):
    source = create_clip(name, options, duration_s=3)
    zero_bytes(source, *get_packet_spans(source)[19])
    assert copy_video(source) == [f"{name} is damaged. Undecodable frames, skipped: 1, at 1.90 s."]
    assert list_result_times() == [index / 10 for index in range(30) if index != 19]
    with pytest.raises(PictureError, match=r"damaged at 1\.90 s"):
        Clip(source).read_frame_at(1.9)
    assert np.array_equal(Clip(source).read_frame_at(2.0), read_frames(source)[19].image)


@pytest.mark.parametrize("options", [H264, HEVC])
@pytest.mark.parametrize("packet_index", [0, 10])
def test_every_frame_lost_with_a_keyframe_is_counted(options, packet_index):
    source = create_clip("in.mp4", options, duration_s=3)
    zero_bytes(source, *get_packet_spans(source)[packet_index])
    (problem,) = copy_video(source)
    times_s = list_result_times()
    assert f"skipped: {30 - len(times_s)}, at {packet_index / 10:.2f} " in problem
    assert times_s[-10:] == [index / 10 for index in range(20, 30)]


def test_a_concealed_frame_is_kept_and_reported():
    source = create_clip("in.mp4", H264, duration_s=2)
    position, size = get_packet_spans(source)[10]
    zero_bytes(source, position + size // 2, size // 4)
    assert copy_video(source) == ["in.mp4 is damaged. Frames decoded with errors: 1, at 1.00 s."]
    assert len(list_result_times()) == 20


@pytest.mark.parametrize(
    ("name", "options"),
    [("in.mkv", f"{H264} -cluster_time_limit 500"), ("in.ts", H264), ("in.avi", "-c:v mjpeg")],
)
def test_data_that_the_demuxer_skips_is_reported(name, options):
    source = create_clip(name, options, duration_s=3)
    spans = get_packet_spans(source)
    zero_bytes(source, spans[13][0] - 8, spans[16][0] - spans[13][0])
    (problem,) = copy_video(source)
    assert f"{name} is damaged" in problem
    assert 20 <= len(list_result_times()) < 30


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.mp4", f"{H264} -movflags +faststart"),
        ("in.mp4", f"{H264} -movflags +frag_keyframe+empty_moov"),
        ("in.mkv", H264),
        ("in.avi", "-c:v mjpeg"),
    ],
)
def test_a_truncated_file_is_processed_up_to_its_end(name, options):
    source = create_clip(name, options, duration_s=3)
    source.write_bytes(source.read_bytes()[: get_packet_spans(source)[15][0]])
    (problem,) = copy_video(source)
    assert "It ends at 1.50 s of" in problem
    assert len(list_result_times()) == 15
    assert "It ends at 1.50 s of" in Clip(source).describe_damage()


def test_unreadable_files_in_a_directory_are_named():
    data = write_video(Path("in/good.MTS"), [make_street_image(0)] * 2, 10).read_bytes()
    no_index = write_video(Path("in/no_index.mp4"), [make_street_image(0)] * 2, 10)
    no_index.write_bytes(no_index.read_bytes()[:1000])
    write_file(Path("in/empty.mov"), "")
    write_file(Path("in/script.ts"), "let x = 1;")
    Path("in/%d:pipe.ts").write_bytes(data)
    summary = rain_files("in", "out")
    assert summary["written"] == 2
    for name, problem in zip(("empty", "no_index", "script"), summary["problems"], strict=True):
        assert f"in/{name}." in problem


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts", "in.avi"])
def test_random_damage_gives_a_readable_result_or_a_problem(name):
    data = create_clip(name, "-c:v libx264 -g 5", duration_s=2, audio=True).read_bytes()
    for seed in range(6):
        rng, damaged = random.Random(seed), bytearray(data)
        for start in rng.sample(range(len(data)), 5):
            damaged[start : start + 60] = rng.randbytes(60)
        Path(name).write_bytes(damaged)
        problems = copy_video(name, result := Path(f"{seed}.mp4"))
        assert (result.exists() and len(read_frames(result)) == 20) or problems


def test_an_interrupted_job_leaves_no_result():
    class InterruptingProgress(RecordingProgress):
        def task(self, label, total):
            steps = iter(range(20))

            def advance():
                if next(steps, None) is None:
                    raise KeyboardInterrupt

            return nullcontext(advance)

    write_video(Path("in.mp4"), [make_street_image(0, (64, 48))] * 60, 10)
    with pytest.raises(KeyboardInterrupt):
        rain_files("in.mp4", "out", Rain(), masks="out/masks", progress=InterruptingProgress())
    assert [path.name for path in Path("out").rglob("*")] == ["masks"]


def test_a_full_disk_is_reported_and_leaves_no_result(mocker):
    write_video(Path("in.mp4"), [make_street_image(0, (64, 48))] * 3, 10)
    error = av.error.OSError(errno.ENOSPC, "No space left on device")
    mocker.patch("rainrig_core.media.video.audio.AudioCopier.copy_packets", side_effect=error)
    with pytest.raises(RainRigError, match=r"out\.mp4: No space left"):
        rain_files("in.mp4", "out.mp4")
    assert [path.name for path in Path().iterdir()] == ["in.mp4"]
