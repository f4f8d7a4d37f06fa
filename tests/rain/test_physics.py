import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainrig_core import CITYSCAPES, Geometry
from rainrig_core.rain import water
from rainrig_core.rain.lighting import create_indoor_lighting
from rainrig_core.rain.optics import render_layer
from rainrig_core.rain.refraction import refract_ray
from rainrig_core.rain.view import View
from rainrig_core.rain.water import ANGLE, VOLUME, Pane, Shower, X, Y
from rainrig_core.simulation.dataset import SimulatedDataset

PANE = Pane(60, 40)


def create_single_drop(pane, radius_mm):
    drop = np.zeros((1, water.COLUMN_COUNT))
    drop[0, [X, Y, ANGLE]] = pane.width_mm / 2, pane.height_mm / 2, math.radians(50)
    drop[:, VOLUME] = water.compute_cap_volume(radius_mm, drop[0, ANGLE])
    return drop


@given(st.floats(-30, 30), st.floats(-70, 70))
def test_a_ray_obeys_snells_law_at_both_faces(arrival_deg, slope_deg):
    arrival, slope = math.radians(arrival_deg), math.radians(slope_deg)
    tan_x, tan_y, transmittance = refract_ray(
        *np.float32([math.tan(arrival), 0, math.sin(slope), 0])
    )
    sine_out = 1.333 * math.sin(math.asin(math.sin(arrival) / 1.333) - slope)
    if abs(sine_out) >= 1:
        assert transmittance == 0
    else:
        assert (math.atan(tan_x), tan_y) == pytest.approx(
            (slope + math.asin(sine_out), 0), abs=1e-3
        )
        assert 0 < transmittance <= 1 - (0.333 / 2.333) ** 2 + 1e-6


@given(st.integers(0, 99))
def test_coalescence_conserves_volume(seed):
    drops = water.deposit_drops(Shower(40, 0.8), PANE, 1, np.random.default_rng(seed))
    volume = drops[:, VOLUME].sum()
    water.coalesce_drops(drops, water.compute_radii(drops), np.zeros(len(drops)), 60.0, 40.0)
    assert drops[:, VOLUME].sum() == pytest.approx(volume)
    assert np.count_nonzero(drops[:, VOLUME]) < 0.8 * len(drops)


def test_only_heavy_drops_slide_and_only_on_a_steep_pane():
    def measure_slide_mm(radius_mm, tilt_deg):
        pane = Pane(60, 400, tilt_deg)
        return (
            water.advance_drops(
                create_single_drop(pane, radius_mm), pane, 0.25, np.random.default_rng(0)
            )[0, Y]
            - 200
        )

    assert (measure_slide_mm(1, 20), measure_slide_mm(4, 85)) == (0, 0)
    assert measure_slide_mm(4, 20) > 2


def test_a_drop_shows_the_scene_upside_down_and_changes_no_other_pixel():
    view = View.from_geometry(
        (400, 300), Geometry(screen_to_lens_mm=160, screen_to_glass_mm=80), 0.233, 0.1
    )
    light = np.zeros((300, 400, 3), np.float32)
    light[:150] = 1
    pane = view.create_pane(80)
    radiance = render_layer(
        create_single_drop(pane, 4), pane, view, create_indoor_lighting(light)
    ).composite_radiance(light)
    assert radiance[140, 200, 0] < 0.05
    assert radiance[160, 200, 0] > 0.9
    assert np.allclose(radiance[:, :140], light[:, :140], atol=1e-6)


def test_streets_vary_and_their_labels_match_their_images():
    samples = list(SimulatedDataset(train=20, val=0, width=256, height=128).samples())
    images, labels = (
        np.array([read(sample) for sample in samples])
        for read in (lambda s: s.image(), lambda s: s.labels())
    )
    assert len(np.unique(labels)) == 11
    assert np.mean(labels[1:] != labels[:-1]) > 0.25
    red, green, blue = images[labels == CITYSCAPES.get_class_id("vegetation")].mean(0)
    assert green > 1.2 * max(red, blue)
    assert np.array_equal(samples[3].image(), images[3])
