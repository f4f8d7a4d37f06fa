import json

import numpy as np
import pytest

from rainrig_core import Bench, InputError, design_rig
from rainrig_core.devices.clocks import VirtualClock
from rainrig_core.recipe.loading import load_bench
from tests.support import run_cli

PARTS = {
    "sensor_mm": (36, 24),
    "sensor_px": (6000, 4000),
    "focal_length_mm": 50,
    "aperture": 10,
    "monitor_inches": 27,
    "monitor_px": (2560, 1440),
}


def test_the_figures_follow_the_thin_lens_equations():
    design = design_rig(**PARTS, lens_to_glass_mm=200)
    # 597.7 mm of screen fill 92% of 36 mm, so the magnification is 1 / 18.05.
    assert design["screen_to_lens_mm"] == pytest.approx(50 * 19.05, abs=0.5)
    assert design["screen_to_glass_mm"] == pytest.approx(752.4, abs=0.5)
    assert design["sensor_px_per_display_px"] == pytest.approx(0.92 * 6000 / 2560)
    # Projected onto the screen, the drop is 2 * 952 / 200 mm and the pupil 5 * 752 / 200 mm.
    assert design["drop_px"] == pytest.approx(9.52 / 0.2335, rel=0.01)
    assert design["drop_blur_px"] == pytest.approx(18.8 / 0.2335, rel=0.01)
    assert design["warnings"] == []


def test_the_written_rig_has_the_designed_sampling():
    options = [
        f"--{name.replace('_', '-')}={'x'.join(map(str, np.ravel(value)))}"
        for name, value in PARTS.items()
    ]
    design = json.loads(run_cli("design", *options, "--out=rig.yaml", "--json", check=True).stdout)
    experiment = load_bench("rig.yaml", rig=None)
    rig = experiment.recipe.rig
    camera = experiment.registry.create_plugin("camera", rig.camera.use, rig.camera.options)
    camera.attach(Bench(VirtualClock(), 0, rig.geometry, lambda _: None))
    lens = camera.create_lens((2560, 1440))
    left, right = lens.project_to_screen(np.array([2999.0, 3000]), np.array([2000.0, 2000]))
    assert 1 / np.linalg.norm(right - left) == pytest.approx(
        design["sensor_px_per_display_px"], rel=0.02
    )
    assert rig.geometry.screen_to_lens_mm == design["screen_to_lens_mm"]


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"aperture": 0}, "aperture: Input should be greater"),
        ({"lens_to_glass_mm": 940}, "would not clear it"),
        ({"monitor_inches": 2}, "pixels of 0.017 mm"),
    ],
)
def test_impossible_parts_are_refused(change, expected_message):
    with pytest.raises(InputError, match=expected_message):
        design_rig(**PARTS | change)


def test_a_weak_design_has_warnings():
    design = design_rig(**PARTS | {"sensor_px": (1920, 1280), "aperture": 1.4})
    assert ["fewer pixels" in design["warnings"][0], "Drops" in design["warnings"][1]] == [True] * 2
