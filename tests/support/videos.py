"""Writing test videos, and inspecting results with an ffmpeg that is independent of PyAV's."""

import json
import shutil
import subprocess
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
import pytest

from rainrig_core import derain_files
from rainrig_core.media.video.reader import VideoReader

requires_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def write_video(path, frames, fps):
    """Write RGB `frames` as H.264 at a constant rate, in the container of the path's suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    first_frame = next(frames := iter(frames))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "veryfast", "crf": "16"})
        stream.cctx.height, stream.cctx.width = first_frame.shape[:2]
        stream.cctx.colorspace, stream.cctx.thread_type = 6, "FRAME"  # BT.601, as PyAV converts
        for frame in chain([first_frame], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode(None))
    return path


def read_frames(path):
    """Return each frame's `image` and `timestamp_s`, as RainRig reads them."""
    with VideoReader(path) as reader:
        return list(reader)


def run_ffmpeg(*arguments):
    """Run ffmpeg and return its output. String arguments are split at spaces; paths are not."""
    words = [
        w for value in arguments for w in (value.split() if isinstance(value, str) else [value])
    ]
    command = ["ffmpeg", "-v", "error", "-nostdin", "-y", "-threads", "1", *words]
    return subprocess.run(command, capture_output=True, check=True).stdout


def probe_video(path):
    """Return ffprobe's `streams`, the `video` stream among them, and the frames' `times_s`."""
    entries = "stream:frame=media_type,best_effort_timestamp_time,interlaced_frame,top_field_first"
    command = ["ffprobe", "-v", "quiet", "-of", "json", "-show_entries", entries, path]
    probe = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    video = next(stream for stream in probe["streams"] if stream["codec_type"] == "video")
    frames = [frame for frame in probe["frames"] if frame["media_type"] == "video"]
    times_s = [float(frame.get("best_effort_timestamp_time", "nan")) for frame in frames]
    return {"streams": probe["streams"], "video": video, "frames": frames, "times_s": times_s}


def decode_with_ffmpeg(path):
    """Return the upright frames as one RGB array."""
    data = run_ffmpeg("-i", path, "-fps_mode passthrough -pix_fmt rgb24 -c:v ppm -f image2pipe -")
    header = data[: data.index(b"255\n") + 4]
    width, height = map(int, header.split()[1:3])
    rows = np.frombuffer(data, np.uint8).reshape(-1, len(header) + 3 * width * height)
    return rows[:, len(header) :].reshape(-1, height, width, 3)


def get_display_aspect(probe):
    video = probe["video"]
    pixel_aspect = Fraction(video.get("sample_aspect_ratio", "1:1").replace(":", "/"))
    aspect = pixel_aspect * video["width"] / video["height"]
    rotations = [side_data.get("rotation", 0) for side_data in video.get("side_data_list", ())]
    return 1 / aspect if sum(rotations) % 180 else aspect


def create_clip(name, options="", *, size="96x64", duration_s=1, audio=False):
    """Encode a moving test pattern at 10 fps with ffmpeg's output `options`."""
    inputs = f"-f lavfi -i testsrc={size}:rate=10:duration={duration_s},gblur=1"
    if audio:
        inputs += f" -f lavfi -i sine=440:sample_rate=48000:duration={duration_s}"
    run_ffmpeg(inputs, "-pix_fmt yuv420p -threads 1", options, Path(name))
    return Path(name)


def copy_video(source, out="out.mp4", **options):
    """Pass `source` through a derainer that returns its input, and return the problems."""
    plugin = Path("identity.py")
    plugin.write_text(_IDENTITY_PLUGIN)
    return derain_files(source, out, "identity", plugins=[plugin], **options)["problems"]


_IDENTITY_PLUGIN = """
from rainrig_core import Derainer, hookimpl

class Identity(Derainer):
    def derain(self, image):
        return image

@hookimpl
def rainrig_derainers():
    return {"identity": Identity}
"""
