"""Benchmarks of speed and memory, and measurements that take too long for a test."""

import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from rainrig_core import read_image
from tests.support import CLI_COMMAND, SHARED_DATA, make_street_image
from tests.support.videos import write_video


def measure_seconds(function, repeat_count=1):
    """Return the minimum wall-clock time of `repeat_count` calls of `function`."""
    durations_s = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start_time)
    return min(durations_s)


def load_images(count, size):
    """Yield `count` street images of `size`: real if `SHARED_DATA` exists, or else synthetic."""
    paths = sorted(SHARED_DATA.glob("bdd100k/images/**/*.jpg"))
    for index in range(count):
        if paths:
            yield cv2.resize(
                read_image(paths[index % len(paths)]), size, interpolation=cv2.INTER_CUBIC
            )
        else:
            yield make_street_image(index, size)


def create_clip(count, size):
    """Write a video that pans across an image, and return its path and description."""
    path, image = Path(f"{count}_{size[0]}.mp4"), next(load_images(1, size))
    write_video(path, (np.roll(image, 4 * index, 1) for index in range(count)), 30)
    return path, "{} frames of {}x{}".format(count, *size)


def transform_video(path, output_directory, transform_frame):
    """Apply `transform_frame` to each frame of the video `path`, in a plain OpenCV loop."""
    reader = cv2.VideoCapture(path)
    size = [
        int(reader.get(property_id))
        for property_id in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
    ]
    writer = cv2.VideoWriter(
        output_directory / path.name, cv2.VideoWriter.fourcc(*"mp4v"), 30, size
    )
    while reader.grab():
        writer.write(transform_frame(reader.retrieve()[1]))
    writer.release()


def measure_peak_memory_mb(*arguments):
    """Return a command's peak RSS. A small launcher starts it, as a child inherits that peak."""
    code = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    return float(
        subprocess.check_output([sys.executable, "-c", code, *CLI_COMMAND, *arguments]).split()[-1]
    )
