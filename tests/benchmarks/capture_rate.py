"""The capture rate, relative to the limit that the device latencies impose."""

import shutil
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np

from rainrig_core import run
from tests.benchmarks import load_images, measure_seconds, replay_camera
from tests.benchmarks.replay_camera import ReplayCamera
from tests.support import read_frame_records, write_file

FRAME_COUNT = 100
RECIPE = """
dataset: {use: folder, root: data}
rig: {camera: {use: replay}, display: {use: simulated}}
passes: [{name: clear}]
"""


def measure_capture_rate():
    directory = Path.cwd()
    for index, image in enumerate(load_images(FRAME_COUNT, (2048, 1024))):
        write_file(directory / f"data/{index:03d}.png", image)
    recipe = write_file(directory / "r.yaml", RECIPE)

    def measure_capture(settle_s, timing):
        """Calibrate and record on a virtual clock, then replay the frames on the real clock."""
        options = {
            "plugins": [replay_camera.__file__],
            "settings": [f"rig.camera.settle_s={settle_s}"],
        }
        calibrated_directory, output_directory = (
            directory / f"calibrated{settle_s}",
            directory / f"run{settle_s}",
        )
        recorded_photos, ReplayCamera.photos = ReplayCamera.photos, {}
        ReplayCamera.simulated, ReplayCamera.is_recording = True, False
        run(recipe, out=calibrated_directory, until="calibrate", **options)
        shutil.copytree(calibrated_directory, output_directory)
        ReplayCamera.photos, ReplayCamera.is_recording = recorded_photos, True
        run(recipe, out=calibrated_directory, until="capture", **options)
        ReplayCamera.simulated = False
        options["settings"].append(f"rig.camera={timing}")
        total_s = measure_seconds(
            lambda: run(recipe, out=output_directory, until="capture", **options)
        )
        times = sorted(
            datetime.fromisoformat(record["time"])
            for record in read_frame_records(output_directory)
        )
        return total_s, (FRAME_COUNT - 1) / (times[-1] - times[0]).total_seconds()

    total_s, _ = measure_capture(0, "{}")
    plain_s = measure_seconds(lambda: _run_plain_loop(directory))
    _, rate = measure_capture(0.1, "{shoot_s: 0.35, download_s: 0.25}")
    return {
        "instant_frames_per_s": FRAME_COUNT / total_s,
        "plain_loop_frames_per_s": FRAME_COUNT / plain_s,
        "times_plain_loop": plain_s / total_s,
        "paced_frames_per_s": rate,
        "share_of_device_limit": rate * 0.45,
    }


def _run_plain_loop(directory):
    homography = np.array([[0.38, 0.002, -110], [-0.002, 0.38, -240], [1e-6, 1e-6, 1]])
    photos = list(ReplayCamera.photos.values())[-FRAME_COUNT:]
    for path, photo in zip(sorted(directory.glob("data/*")), photos, strict=True):
        source = cv2.imread(str(path))
        pixels = cv2.imdecode(np.frombuffer(photo.get_file_bytes(), np.uint8), cv2.IMREAD_COLOR)
        cv2.imwrite(
            str(directory / f"plain_{path.name}"),
            cv2.warpPerspective(pixels, homography, source.shape[1::-1]),
        )
