"""Drops over time, and the wiper."""

import numpy as np
import pytest

from rainrig_core import InputError, Rain
from rainrig_core.rain import water
from rainrig_core.rain.state import RainState
from rainrig_core.rain.wiper import Wiper
from tests.support import make_street_image

IMAGE = make_street_image(0)
SIZE = IMAGE.shape[1::-1]


def render_masks(rain, timestamps_s):
    frames = [IMAGE] * len(timestamps_s)
    return [result.mask > 0 for result in rain.video(frames, timestamps_s=timestamps_s, key=0)]


def test_the_water_depends_on_the_elapsed_time_and_not_on_the_frame_rate():
    rain = Rain(preset="downpour", wiper_period_s=1.5)
    dense, sparse = render_masks(rain, np.arange(17) / 8), render_masks(rain, [100, 100.625, 102])
    assert np.array_equal(sparse, [dense[0], dense[5], dense[16]])
    assert not np.array_equal(dense[0], dense[16])
    assert np.array_equal(dense[0], rain(IMAGE, key=0).mask > 0)


def test_a_gap_of_years_costs_a_bounded_number_of_steps():
    assert render_masks(Rain(preset="drizzle"), [0, 1e9])[1].any()


@pytest.mark.parametrize("timestamps_s", [[1, 0], [0, np.nan], [0], None])
def test_invalid_timestamps_are_rejected(timestamps_s):
    with pytest.raises(InputError, match="timestamps_s"):
        list(Rain().video([IMAGE] * 2, timestamps_s=timestamps_s))


def test_each_severity_stays_wetter_than_the_one_below():
    masks = [render_masks(Rain(severity=level), [0, 1, 4]) for level in range(6)]
    assert (np.diff(np.mean(masks, axis=(2, 3)), axis=0) > 0).all()


def test_each_sweep_clears_the_arc_and_leaves_a_film_that_dries():
    rain = Rain(preset="downpour", wiper_period_s=4)
    parameters = rain.sample_parameters(SIZE, key=0)
    state = RainState(parameters)
    wiper, evolution = Wiper(state._pane, 4, parameters.wiper_phase), state.create_evolution()
    extent_mm = state._view.extent_mm

    def compute_volumes(time_s):
        drops = evolution.advance_drops(time_s)
        is_in_arc = np.isfinite(wiper.compute_age(drops[:, water.X], drops[:, water.Y], 0))
        return drops[is_in_arc, water.VOLUME].sum(), drops[~is_in_arc, water.VOLUME].sum()

    for start_s in (wiper.first_sweep_s + 8, wiper.first_sweep_s + 12):
        before, after = compute_volumes(start_s - 0.05), compute_volumes(start_s + 1)
        assert after[0] < 0.5 * before[0]  # rain goes on landing behind the blade
        assert after[1] > 0.6 * before[1]
        assert 0.05 < wiper.compute_film(extent_mm, start_s + 0.8).max() < 0.15
        assert wiper.compute_film(extent_mm, start_s + 3).max() < 0.001
