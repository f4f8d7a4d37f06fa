"""Photos in which the previous screen shows through."""

import cv2
import numpy as np
import pytest

from rainrig_core.calibration.calibrated_rig import CalibratedRig
from rainrig_core.simulation.camera import SimulatedCamera
from tests.support import make_street_image, read_frame_records, write_file

STREET = make_street_image(0, (420, 224))
SEQUENCES = {
    "different": [make_street_image(seed, (400, 224)) for seed in range(3)],
    "dark": [make_street_image(seed, (400, 224)) // 5 for seed in range(3)],
    "panning": [STREET[:, offset : offset + 400] for offset in (0, 3, 6)],
}
SIMILAR_IMAGES = [
    STREET,
    STREET,
    cv2.GaussianBlur(STREET, (0, 0), 1.5),
    STREET,
    cv2.warpAffine(STREET, np.float32([[1, 0, 0.4], [0, 1, 0]]), (420, 224)),
]
DRY_PASS = "passes=[{name: clear}]"
WET_PASS = "passes=[{name: rainy, spray: {regime: bursts, soak_s: 8}}]"


@pytest.fixture
def capture_retakes(run_recipe, calibrated_directory, tmp_path):
    def capture(images, pass_setting):
        for index, image in enumerate(images):
            write_file(tmp_path / f"data/{index}.png", np.ascontiguousarray(image))
        dataset = "dataset={use: folder, root: data}"
        run_recipe(dataset, pass_setting, "capture.skip_unused_splits=false", until="capture")
        return [record["checks"]["retakes"] for record in read_frame_records(calibrated_directory)]

    return capture


def inject_ghost(mocker, fraction, is_on_tags):
    """Add `fraction` of the previous screen to the first photo of each image."""
    show_canvas, render_screen = CalibratedRig.show_canvas, SimulatedCamera._render_screen
    first_canvases, areas = {}, []

    def record_canvas(rig, canvas, code):
        areas.append(rig.layout.area.slices)
        if np.ptp(canvas, axis=2).any():  # the probe is grey
            first_canvases.setdefault(canvas[areas[0]].tobytes(), canvas)
        return show_canvas(rig, canvas, code)

    def render_with_ghost(camera, snapshot, defect, rng):
        light = render_screen(camera, snapshot, defect, rng)
        *_, previous, current = (shown.image for shown in snapshot.shown[:1] + snapshot.shown)
        if any(np.array_equal(current, canvas) for canvas in [*first_canvases.values()]):
            area = np.s_[:] if is_on_tags else areas[0]
            light[area] += fraction * (cv2.LUT(previous, camera._screen_light) - light)[area]
        return light

    mocker.patch.object(CalibratedRig, "show_canvas", record_canvas)
    mocker.patch.object(SimulatedCamera, "_render_screen", render_with_ghost)


@pytest.mark.parametrize(
    ("sequence", "pass_setting", "fraction", "is_on_tags"),
    [
        ("panning", WET_PASS, 0.08, True),
        ("different", DRY_PASS, 0.08, False),
        ("different", WET_PASS, 0.12, False),
        ("dark", DRY_PASS, 0.12, False),
        ("panning", DRY_PASS, 0.12, False),
        ("panning", WET_PASS, 0.2, False),
    ],
)
def test_a_ghosted_photo_is_retaken(
    capture_retakes, mocker, sequence, pass_setting, fraction, is_on_tags
):
    inject_ghost(mocker, fraction, is_on_tags)
    assert capture_retakes(SEQUENCES[sequence], pass_setting) == [["ghosted"]] * 3


@pytest.mark.parametrize("pass_setting", [DRY_PASS, WET_PASS])
def test_a_similar_previous_image_is_not_a_ghost(capture_retakes, pass_setting):
    assert capture_retakes(SIMILAR_IMAGES, pass_setting) == [[]] * len(SIMILAR_IMAGES)
