"""A capture with injected faults, camera motion and SIGKILLs, and an independent audit of it."""

import subprocess
import time
from contextlib import suppress

import cv2
import numpy as np

from rainrig_core import read_image, verify
from rainrig_core.media import read_ids
from tests.support import CLI_COMMAND, measure_misalignment_px, read_frame_records, write_file

RECIPE = """
dataset: {{use: folder, root: data}}
rig:
  camera:
    use: simulated
    width: 840
    height: 490
    aperture: 22
    faults: {{stale: 0.025, ghost: 0.025, error: 0.01, drift_px: 2, bump_at: {bump_at}}}
  display: {{use: simulated, width: 640, height: 360, faults: {{error: 0.01}}}}
  sprayer: {{use: simulated, faults: {{error: 0.01}}}}
  geometry: {{screen_to_lens_mm: 160, screen_to_glass_mm: 85}}
passes:
  - name: clear
  - name: rainy
    spray: {{pressure: {{min: 0.8, max: 1}}}}
"""
SIZE = (592, 320)


def create_video_frame(index):
    """Return frame `index`: a shared background plus unique noise, which reveals mispairing."""
    background = np.random.default_rng(0).integers(60, 200, (40, 74, 3), np.uint8)
    return (
        cv2.resize(background, SIZE, interpolation=cv2.INTER_CUBIC)
        + np.float32(6) * _create_grain(index)[..., None]
    )


def _create_grain(index):
    grain = np.random.default_rng(index + 1).choice(
        np.float32([-1, 1]), (SIZE[1] // 4, SIZE[0] // 4)
    )
    return cv2.resize(grain, SIZE)


def run_with_kills(directory, *, image_count, kill_count):
    for index in range(image_count):
        write_file(directory / f"data/{index:05d}.png", _quantize_image(create_video_frame(index)))
    recipe = write_file(
        directory / "fault_recovery.yaml", RECIPE.format(bump_at=100 + round(1.6 * image_count))
    )
    run_directory, rng, killed_count = directory / "run", np.random.default_rng(0), 0
    arguments = [*CLI_COMMAND, "run", recipe, "--out", run_directory, "--until", "capture"]
    # The first kill occurs during calibration; the others after random numbers of frames.
    for frame_count in [0, *sorted(rng.integers(1, 2 * image_count - 20, kill_count - 1))]:
        with subprocess.Popen(
            arguments, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        ) as process:
            while process.poll() is None and not (
                _count_frames(run_directory) >= frame_count and (run_directory / ".bench").exists()
            ):
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.03))
            killed_count += process.poll() is None
            process.kill()
    subprocess.run(arguments, check=True, capture_output=True)
    return {"kills": killed_count, **_audit_run(run_directory, image_count)}


def _quantize_image(image):
    return np.uint8(np.clip(image + 0.5, 0, 255))


def _count_frames(run_directory):
    with suppress(FileNotFoundError):
        return (run_directory / "frames.jsonl").read_bytes().count(b"\n")
    return 0


def _audit_run(run_directory, image_count):
    records = read_frame_records(run_directory)
    keys = {(record["pass"], record["id"]) for record in records}
    mispaired_count, wet_shifts = 0, []
    for record in records:
        index = int(record["id"][:5])
        image, source = (
            read_image(run_directory / "frames" / record["pass"] / "folder" / record["id"]),
            _quantize_image(create_video_frame(index)),
        )
        mask = (
            read_ids(run_directory / "masks/rainy/folder" / record["id"])
            if record["spray"]
            else None
        )
        is_dry = (
            np.ones(SIZE[::-1], bool)
            if mask is None
            else cv2.dilate(mask, np.ones((5, 5), np.uint8)) == 0
        )
        # A stale or ghosted frame would lack some of its own grain.
        difference = (image.astype(np.float32) - source).mean(-1)[is_dry]
        grain = 6 * _create_grain(index)[is_dry]
        mispaired_count += abs(difference @ grain / (grain @ grain)) > 0.06
        if mask is not None:
            wet_shifts.append(measure_misalignment_px(image, source, mask))
    wet_records = [record for record in records if record["spray"]]
    return {
        "frames": len(records),
        "missing": 2 * image_count - len(keys),
        "doubled": len(records) - len(keys),
        "corrupt": len(verify(run_directory)["problems"]),
        "mispaired": int(mispaired_count),
        "coverage": float(np.mean([record["checks"]["coverage"] for record in wet_records])),
        "worst_wet_alignment_px": max(wet_shifts),
        "moved_px": max(record["view"]["moved_px"] for record in records),
    }
