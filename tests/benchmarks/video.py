"""The speed, memory and quality of the video commands."""

from functools import partial
from itertools import count
from pathlib import Path

import av

from rainrig_core import Rain, derain_files, evaluate_files, rain_files
from rainrig_core.workers import parallel_map
from rainrig_plugins.datasets.video import VideoDataset
from tests.benchmarks import create_clip, measure_peak_memory_mb
from tests.benchmarks.comparison import OUTPUT_DIRECTORY, Comparison
from tests.support import SHARED_DATA

DASH_CAM_CLIP = SHARED_DATA / "video/solidWhiteRight.mp4"


def create_video_comparisons():
    import albumentations

    path, description = create_clip(120, (1920, 1080))
    link_numbers = count()

    def read_dataset(stride):
        # A new name for the file, so that nothing cached by an earlier repetition is used.
        (link := Path(f"{next(link_numbers)}.mp4")).symlink_to(path)
        samples = VideoDataset(root=link, every=stride).samples()
        return list(parallel_map(lambda sample: sample.image().shape, samples))

    for stride in (1, 10):
        yield Comparison(
            f"`video` dataset, `every: {stride}`",
            "a PyAV loop",
            description,
            partial(_decode_frames, path, stride),
            partial(read_dataset, stride),
        )
    spatter = albumentations.Spatter(p=1)
    yield Comparison(
        "`rain` on 1080p video",
        "albumentations' `Spatter` in a PyAV loop",
        description,
        partial(_transcode_video, path, lambda image: spatter(image=image)["image"]),
        partial(rain_files, path, OUTPUT_DIRECTORY),
        ["rain", path, "--out", OUTPUT_DIRECTORY],
        "av, albumentations",
    )


def measure_video_memory():
    """Return the peak memory of `rainrig rain`, in MB, by frame count."""
    return {
        frame_count: measure_peak_memory_mb(
            "rain", create_clip(frame_count, (640, 360))[0], "--out", f"{frame_count}.mp4"
        )
        for frame_count in (100, 1000)
    }


def score_video_deraining():
    """Score `compact` on the dash-cam clip under rendered rain, over time and frame by frame."""
    if not DASH_CAM_CLIP.exists():
        return f"There is no {DASH_CAM_CLIP}."
    cases = [("drizzle", True), ("drizzle", False), ("defocused", False), ("window", False)]
    return {
        f"{preset}, {lossless=}": _score_preset(preset, lossless=lossless)
        for preset, lossless in cases
    }


def _score_preset(preset, *, lossless):
    directory = Path(f"{preset}_{lossless}")
    paths = {name: directory / f"{name}.mp4" for name in ("rainy", "per_frame", "temporal")}
    rain_files(DASH_CAM_CLIP, paths["rainy"], Rain(preset=preset), lossless=lossless)
    derain_files(paths["rainy"], paths["temporal"], lossless=lossless)
    derain_files(paths["rainy"], paths["per_frame"], per_frame=True, lossless=lossless)
    return {
        name: {key: scores[key] for key in ("psnr_db", "ssim", "flicker")}
        for name, path in paths.items()
        for scores in [evaluate_files(path, DASH_CAM_CLIP)]
    }


def _decode_frames(path, stride):
    with av.open(path) as container:
        for index, frame in enumerate(container.decode(video=0)):
            if index % stride == 0:
                frame.to_ndarray(format="rgb24")


def _transcode_video(path, transform_image):
    """The encoder has x264's fastest preset."""
    with av.open(path) as source, av.open(OUTPUT_DIRECTORY / path.name, "w") as output:
        stream, context = output.add_stream("libx264", 30), source.streams.video[0].cctx
        stream.cctx.options = {"preset": "ultrafast"}
        stream.cctx.width, stream.cctx.height = context.width, context.height
        for frame in source.decode(video=0):
            image = transform_image(frame.to_ndarray(format="rgb24"))
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        output.mux(stream.encode(None))
