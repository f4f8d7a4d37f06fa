"""The checks that are hardest when water covers most of the glass."""

import cv2
import pytest

from rainrig_core import Burst, Progress
from rainrig_core.calibration.calibrated_rig import CalibratedRig
from rainrig_core.calibration.revalidation import find_recalibration_reason
from rainrig_core.devices.rig import open_bench
from rainrig_core.recipe.loading import load_experiment
from rainrig_core.rectification.rectifier import Rectifier
from rainrig_core.simulation.camera import SimulatedCamera
from tests.calibration.test_procedure import load_stored_calibration
from tests.support import make_street_image


@pytest.fixture
def wet_rig(recipe, calibrated_directory):
    mist = "rig.sprayer={drops_per_cm2_s: 40, drop_radius_mm: 0.3}"
    experiment = load_experiment(recipe, settings=[mist])
    first_pass = experiment.recipe.passes[0]
    with open_bench(experiment, Progress(), first_pass, needs_sprayer=True) as bench:
        bench.pump.start_burst(Burst(1, 8))
        bench.wait_seconds(8)
        rig = CalibratedRig(bench, load_stored_calibration(calibrated_directory))
        probe_result = rig.capture_valid_probe()
        assert probe_result.wetness.coverage > 0.5
        assert rig.measure_exposure(probe_result) < 0.9
        yield rig


@pytest.mark.parametrize("can_wipe", [True, False])
def test_water_is_not_reported_as_an_exposure_change(wet_rig, mocker, can_wipe):
    if not can_wipe:
        mocker.patch.object(wet_rig.bench, "request_wipe", return_value=False)
    assert find_recalibration_reason(wet_rig) is None


def test_an_exposure_change_under_water_is_reported_at_its_true_size(wet_rig):
    wet_rig.calibration.figures["probe_contrast"] /= 0.8
    assert find_recalibration_reason(wet_rig) == "The exposure has changed by -20%."


@pytest.mark.parametrize(("ghost", "is_ghosted"), [(0, False), (0.12, True)])
def test_a_ghost_is_found_in_the_image(wet_rig, mocker, ghost, is_ghosted):
    def render_screen(camera, snapshot, defect, rng):
        *_, previous, current = (
            cv2.LUT(shown.image, camera._screen_light) for shown in snapshot.shown
        )
        return cv2.addWeighted(previous, ghost, current, 1 - ghost, 0)

    mocker.patch.object(SimulatedCamera, "_render_screen", render_screen)
    ring, (rect,) = wet_rig.calibration.ring, wet_rig.layout.arrange_images([(192, 96)])
    rectifier = Rectifier(wet_rig.calibration)
    for seed in range(4):
        code = ring.generate_code(seed)
        canvas = wet_rig.layout.compose_screen([make_street_image(seed)], [rect])
        screens = wet_rig.show_canvas(ring.draw_tags(canvas, code), code)
        photo = wet_rig.bench.capture_photo().result()
        pixels, tracking = wet_rig.track_photo(photo, screens, wet_rig.pose)
        image = rectifier(
            pixels, rect, (192, 96), tracking.pose.coefficients, tracking.displacement_px
        )
        assert wet_rig.has_ghost(image, rect, screens) == is_ghosted
