import cv2
import numpy as np
import pytest

from rainrig_core import read_image
from rainrig_core.rectification.chromatic_aberration import MAX_FALSE_COLOUR
from tests.calibration.test_procedure import DRY_ONLY, load_stored_calibration
from tests.support import write_file


def test_flare_and_chromatic_aberration_are_measured_and_corrected(
    run_recipe, output_directory, tmp_path
):
    source = np.full((120, 220, 3), 20, np.uint8)
    source[:, :110] = 240
    source[:, 190:200] = source[:, 10:20] = 128
    write_file(tmp_path / "data/a.png", source)
    lens = "rig.camera={flare: 0.04, chromatic_aberration: 0.003, jpeg_quality: null}"
    run_recipe(*DRY_ONLY, lens, until="capture")

    figures = load_stored_calibration(output_directory).figures
    assert figures["flare"] == pytest.approx(0.035, abs=0.007)
    # Red and blue differ by 0.6% of the 270 px to a corner, less what crosstalk mixes.
    assert figures["chromatic_aberration_px"] == pytest.approx(1.45, abs=0.2)
    frame = read_image(output_directory / "frames/clear/folder/a.png").astype(np.float32)
    assert np.abs(cv2.blur(frame[:, 116:184], (5, 9)) - 20).max() < 4
    assert np.ptp(frame[:, 185:205].mean(0), axis=-1).max() < 6


@pytest.mark.parametrize(("jpeg_quality", "has_false_colour"), [(95, True), ("null", False)])
def test_fine_grey_detail_stays_grey_after_chroma_subsampling(
    run_recipe, output_directory, tmp_path, jpeg_quality, has_false_colour
):
    source = np.random.default_rng(0).integers(60, 200, (120, 220, 1), np.uint8).repeat(3, 2)
    write_file(tmp_path / "data/a.png", source)
    lens = f"rig.camera={{chromatic_aberration: 0.004, jpeg_quality: {jpeg_quality}}}"
    run_recipe(*DRY_ONLY, lens, until="capture")

    false_colour = load_stored_calibration(output_directory).figures["false_colour"]
    frame = read_image(output_directory / "frames/clear/folder/a.png")
    assert (false_colour > MAX_FALSE_COLOUR) == has_false_colour
    assert np.ptp(frame, axis=-1).mean() < 5
