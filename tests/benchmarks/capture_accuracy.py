"""Dry frames through an imperfect lens, and the accuracy of the `coverage` regime."""

from pathlib import Path

import numpy as np

from rainrig_core import run
from tests.benchmarks.fidelity import capture_frames, copy_real_images, score_dry_frames
from tests.support import SHARED_DATA, read_frame_records, write_file

IMPERFECT_LENS = "rig.camera={flare: 0.03, chromatic_aberration: 0.001}"
COVERAGE_RECIPE = f"""
dataset: {{use: video, root: {SHARED_DATA / "video"}, every: 5, select: {{limit: 40}}}}
rig: simulated_vga
passes: [{{name: rainy, spray: {{regime: coverage, coverage: {{min: 0.2, max: 0.3}}}}}}]
"""


def measure_lens_correction():
    directory = Path.cwd()
    if not copy_real_images(directory):
        return "skipped: no real data"
    return {
        rig: score_dry_frames(capture_frames(directory, rig, "[{name: clear}]", IMPERFECT_LENS))
        for rig in ("simulated", "foreign")
    }


def measure_coverage_regime():
    if not SHARED_DATA.is_dir():
        return "skipped: no real data"
    recipe = write_file(Path("r.yaml"), COVERAGE_RECIPE)
    records = read_frame_records(run(recipe, out="run", until="capture").folder)
    coverages = np.array([record["checks"]["coverage"] for record in records])
    return {
        "frames": len(records),
        "in_range": int(np.sum((coverages >= 0.2) & (coverages <= 0.3))),
        "min": coverages.min(),
        "max": coverages.max(),
    }
