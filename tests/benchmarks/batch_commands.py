"""Commands on directories and runs, each compared with an equivalent plain loop."""

import hashlib
import io
import shutil
import tarfile
from functools import partial
from pathlib import Path

import cv2
from PIL import Image

import rainrig_core
from rainrig_core import curate, export_run, merge, open_run, run
from tests.benchmarks import create_clip
from tests.benchmarks.comparison import OUTPUT_DIRECTORY, SMALL, Comparison, create_image_directory
from tests.support import write_file

LARGE = (100, (1920, 1080))


class CapturedRun:
    """A run of rendered rain on a directory of JPEGs, as two shards and merged."""

    def __init__(self, count, size):
        self.data, self.sources, self.name = create_image_directory(count, size)
        text = f"dataset: {{use: folder, root: {self.data}}}\npasses: [{{name: wet, rain: any}}]"
        self.recipe, self.run = write_file(Path(f"{count}.yaml"), text), Path(f"run{count}")
        self.shards = [run(self.recipe, shard=f"{i}/2", until="capture").folder for i in (1, 2)]
        merge(self.shards, self.run)
        self.frames, self.masks = (
            [self.run / subdirectory / f"wet/folder/{source.name}.png" for source in self.sources]
            for subdirectory in ("frames", "masks")
        )

    def list_file_triples(self):
        return zip(self.sources, self.frames, self.masks, strict=True)


def create_directory_comparisons():
    captured_runs = [CapturedRun(*count_and_size) for count_and_size in (SMALL, LARGE)]
    for captured in captured_runs:
        api = partial(curate, captured.data, OUTPUT_DIRECTORY, {"limit": 4})
        arguments = ["curate", captured.data, "--out", OUTPUT_DIRECTORY, "--limit=4"]
        yield Comparison(
            "`curate`",
            "reading each sky",
            captured.name,
            partial(_measure_image_skies, captured),
            api,
            arguments,
        )
    for layout, baseline in EXPORT_BASELINES.items():
        for captured in captured_runs:
            api = partial(export_run, captured.run, OUTPUT_DIRECTORY, layout)
            arguments = ["export", captured.run, "--format", layout, "--out", OUTPUT_DIRECTORY]
            yield Comparison(
                f"`export`, {layout}",
                "OpenCV and copies",
                captured.name,
                partial(baseline, captured),
                api,
                arguments,
            )
    for captured in captured_runs:
        yield Comparison(
            "`open_run`",
            "Pillow",
            captured.name,
            partial(_load_with_pillow, captured),
            partial(_read_run, captured),
        )
    for captured in captured_runs:
        api, arguments = (
            partial(merge, captured.shards, OUTPUT_DIRECTORY),
            ["merge", *captured.shards, "--out", OUTPUT_DIRECTORY],
        )
        yield Comparison(
            "`merge`",
            "`copytree`, then hashlib",
            captured.name,
            partial(_copy_and_hash_shards, captured),
            api,
            arguments,
            "hashlib, shutil",
        )
    for captured in captured_runs:
        api = partial(rainrig_core.verify, captured.run)
        yield Comparison(
            "`verify`",
            "hashlib",
            captured.name,
            partial(_hash_images, captured.run),
            api,
            ["verify", captured.run],
            "hashlib",
        )
    for count, size in [(60, SMALL[1]), (300, LARGE[1])]:
        path, name = create_clip(count, size)
        api, arguments = (
            partial(curate, path, OUTPUT_DIRECTORY, {"limit": 4}),
            ["curate", path, "--out", OUTPUT_DIRECTORY, "--limit=4"],
        )
        yield Comparison(
            "`curate` on video",
            "reading every tenth sky",
            name,
            partial(_measure_video_skies, path),
            api,
            arguments,
        )


def _measure_sky_brightness(image):
    return cv2.cvtColor(image, cv2.COLOR_BGR2HSV)[: len(image) // 4, :, 2].mean()


def _measure_image_skies(captured):
    return [_measure_sky_brightness(cv2.imread(path)) for path in captured.sources]


def _measure_video_skies(path):
    video, index = cv2.VideoCapture(path), 0
    while video.grab():
        if index % 10 == 0:
            _measure_sky_brightness(video.retrieve()[1])
        index += 1


def _export_source_layout(captured):
    for source, frame, _ in captured.list_file_triples():
        cv2.imwrite(
            OUTPUT_DIRECTORY / source.name, cv2.imread(frame), [cv2.IMWRITE_JPEG_QUALITY, 98]
        )


def _export_files(captured, subdirectories=("frames",)):
    for source, *files in captured.list_file_triples():
        cv2.imwrite(OUTPUT_DIRECTORY / f"{source.stem}.png", cv2.imread(source))
        for subdirectory, file in zip(subdirectories, files, strict=False):
            shutil.copy(file, OUTPUT_DIRECTORY / f"{source.stem}_{subdirectory}.png")


def _export_tar(captured):
    with tarfile.open(OUTPUT_DIRECTORY / "shard.tar", "w") as tar:
        for source, *files in captured.list_file_triples():
            entry, data = tarfile.TarInfo(source.stem), cv2.imencode(".png", cv2.imread(source))[1]
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
            for file in files:
                tar.add(file)


EXPORT_BASELINES = {
    "source": _export_source_layout,
    "pairs": _export_files,
    "imagefolder": partial(_export_files, subdirectories=("frames", "masks")),
    "webdataset": _export_tar,
}


def _load_with_pillow(captured):
    for files in captured.list_file_triples():
        for path in files:
            Image.open(path).load()


def _read_run(captured):
    for _ in open_run(captured.run):
        pass


def _copy_and_hash_shards(captured):
    for shard in captured.shards:
        _hash_images(shutil.copytree(shard, OUTPUT_DIRECTORY / shard.name))


def _hash_images(directory):
    return [hashlib.sha256(path.read_bytes()).digest() for path in directory.rglob("*.png")]
