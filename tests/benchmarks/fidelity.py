"""The photometric and geometric error between captured frames and their sources."""

import shutil
from pathlib import Path

import cv2
import numpy as np

from rainrig_core import psnr, read_image, run
from rainrig_core.media import read_ids
from tests.benchmarks import load_images
from tests.support import (
    PROJECT_ROOT,
    SHARED_DATA,
    measure_misalignment_px,
    read_frame_records,
    write_file,
)
from tests.support.fault_recovery import run_with_kills
from tests.support.graycode import measure_holdout_errors_px

THIRD_PARTY_RIG = """
  camera: {use: foreign, coverage: 0.5}
  display: {use: foreign, width: 2560, height: 1440}
  sprayer: {use: foreign}"""
RIGS = {"simulated": "simulated", "foreign": THIRD_PARTY_RIG}


def capture_frames(directory, rig, passes, *settings):
    recipe = write_file(
        directory / "r.yaml",
        f"dataset: {{use: folder, root: data}}\nrig: {RIGS[rig]}\npasses: {passes}",
    )
    plugins = [PROJECT_ROOT / "tests/support/third_party_plugin.py"]
    run_directory = run(
        recipe, out=directory / rig, until="capture", settings=settings, plugins=plugins
    ).folder
    for record in {record["id"]: record for record in read_frame_records(run_directory)}.values():
        name = f"{record['pass']}/folder/{record['id'].removesuffix('.png')}.png"
        mask = read_ids(run_directory / "masks" / name) if record["spray"] else None
        yield (
            record,
            read_image(run_directory / "frames" / name),
            read_image(directory / "data" / record["id"]),
            mask,
        )


def copy_real_images(directory):
    """Copy real images to `directory`/data, and return their number."""
    patterns = ("bdd100k/images/10k/val/*.jpg", "camvid/val/*0[13].jpg", "qian/train/gt/*.png")
    paths = [path for pattern in patterns for path in SHARED_DATA.glob(pattern)]
    (directory / "data").mkdir()
    for path in paths:
        shutil.copyfile(path, directory / "data" / path.name)
    return len(paths)


def score_dry_frames(frames):
    y_db, rgb_db, misalignment_px = np.transpose(
        [
            (psnr(frame, source), cv2.PSNR(frame, source), measure_misalignment_px(frame, source))
            for _, frame, source, _ in frames
        ]
    )
    return {
        "y_db": y_db.mean(),
        "worst_y_db": y_db.min(),
        "rgb_db": rgb_db.mean(),
        "alignment_rms_px": np.sqrt(np.mean(misalignment_px**2)),
    }


def measure_dry_fidelity():
    """Capture real images at their native sizes on a 2560x1440 screen, and score the frames."""
    directory = Path.cwd()
    if not (image_count := copy_real_images(directory)):
        return "skipped: no real data"
    measurements = {"pictures": image_count}
    methods = {
        "": "{}",
        ", the paper's way": "{geometry: homography, colour: false, sharpen: false}",
    }
    for rig in RIGS:
        for method, options in methods.items():
            setting = f"capture={{keep_photos: true, rectify: {options}}}"
            frames = capture_frames(directory, rig, "[{name: clear}]", setting)
            measurements[rig + method] = score_dry_frames(frames)
    return measurements


def measure_graycode_errors():
    if not SHARED_DATA.is_dir():
        return "skipped: no real data"
    return dict(zip(("dense_px", "homography_px"), measure_holdout_errors_px(), strict=True))


def measure_tracking_in_rain():
    """Capture with a static, fault-free camera, so any retake or tracked motion is an error."""
    directory = Path.cwd()
    for index, image in enumerate(load_images(100, (2048, 1024))):
        write_file(directory / f"data/{index:03d}.png", image)
    measurements = {}
    for rig in RIGS:
        records = [
            record
            for record, *_ in capture_frames(
                directory, rig, "[{name: rainy, spray: {pressure: 1}}]"
            )
        ]
        measurements[rig] = {
            "coverage": np.mean([record["checks"]["coverage"] for record in records]),
            "retaken": np.mean([len(record["checks"]["retakes"]) for record in records]),
            "worst_tracking_error_px": max(record["view"]["moved_px"] for record in records),
        }
    return measurements


def measure_fault_recovery():
    return run_with_kills(Path.cwd(), image_count=1000, kill_count=20)
