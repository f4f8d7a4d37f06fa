"""Coverage is a property of the water, not of the image behind it."""

import shutil

import numpy as np
import pytest

from rainrig_core import DeviceFault
from rainrig_core.media import read_ids
from rainrig_core.rectification.water_detection import create_probe_image
from tests.support import make_street_image, read_frame_records, write_file

WET_FOLDER = ("passes.clear=null", "dataset={use: folder, root: data}")
COVERAGE_SPRAY = "passes.rainy.spray={regime: coverage, coverage: {min: 0.2, max: 0.3}}"


def list_coverages(run_directory):
    records = sorted(read_frame_records(run_directory), key=lambda record: record["id"])
    return [record["checks"]["coverage"] for record in records]


def test_night_and_day_images_measure_the_same_water_alike(
    run_recipe, calibrated_directory, tmp_path
):
    coverages = []
    for divisor in (1, 3):
        for index in range(3):
            write_file(tmp_path / f"data/{index}.png", make_street_image(index) // divisor)
        directory = shutil.copytree(calibrated_directory, tmp_path / f"run{divisor}")
        run_recipe(*WET_FOLDER, "passes.rainy.spray.regime=bursts", out=directory, until="capture")
        coverages.append(list_coverages(directory))
    assert min(coverages[0]) > 0.1
    assert coverages[1] == pytest.approx(coverages[0], abs=0.005)


def test_frames_are_held_until_a_dense_spray_is_in_range(
    run_recipe, calibrated_directory, tmp_path
):
    # On this texture the frame's own mask is a second measurement of the coverage.
    for index in range(10):
        write_file(tmp_path / f"data/{index}.png", create_probe_image((444, 234)))
    dense_spray = "rig.sprayer.drops_per_cm2_s=60"
    run_recipe(*WET_FOLDER, COVERAGE_SPRAY, dense_spray, until="capture")
    masks = [read_ids(path) > 0 for path in calibrated_directory.glob("masks/rainy/folder/*")]
    assert len(masks) == 10
    for coverage in (*list_coverages(calibrated_directory), *map(np.mean, masks)):
        assert 0.2 <= coverage <= 0.3


def test_an_unreachable_coverage_is_an_error(run_recipe, calibrated_directory):
    with pytest.raises(DeviceFault, match="coverage is 0%, not the 20%"):
        run_recipe("passes.clear=null", COVERAGE_SPRAY, "rig.sprayer.faults.empty_after_s=0")
