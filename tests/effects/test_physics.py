"""Fog and falling rain against their formulas, on scenes with known depths."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from rainrig_core import InputError, Intrinsics, load_effects
from rainrig_plugins.effects.raindrops import sample_drops
from rainrig_plugins.effects.streaks import Streaks, draw_streaks
from tests.support.depth import create_street_sample

TELEPHOTO = Intrinsics(2000, 2000, 320, 240)


def decode_srgb(levels):
    values = levels / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def measure_transmission(entry, depths_m):
    """Return the contrast that remains between dark and bright rows, at each of `depths_m`."""
    image = np.full((64, 32 * len(depths_m), 3), 230, np.uint8)
    image[1::2] = 20
    depth_m = np.tile(np.repeat(depths_m, 32), (64, 1))
    output = load_effects(entry)(image, depth_m=depth_m)
    before, after = (
        decode_srgb(pixels[::2]) - decode_srgb(pixels[1::2]) for pixels in (image, output)
    )
    return (after / before).reshape(32, -1, 32 * 3).mean(axis=(0, 2))


def measure_streaks(*, depth_m=8.0, key=0, **options):
    """Return the bounding boxes of the streaks on black, which is lit by a white sky above it."""
    image = np.zeros((480, 640, 3), np.uint8)
    image[:80] = 255
    output = load_effects({"use": "falling_rain", "aperture_mm": 0, **options})(
        image, depth_m=np.full((480, 640), depth_m), intrinsics=TELEPHOTO, key=key
    )[80:, :, 1]
    is_streak = (output > np.median(output)).view(np.uint8)
    return cv2.connectedComponentsWithStats(is_streak)[2][1:, :4]


def integrate_drop_count(rate_mm_h, area_px):
    """Integrate Marshall-Palmer over the frustum in which a drop is at least one pixel wide."""

    def compute_density(diameter_mm):
        volume_m3 = area_px / TELEPHOTO.fx**2 * (TELEPHOTO.fx * diameter_mm / 1000) ** 3 / 3
        return 8000 * np.exp(-4.1 * rate_mm_h**-0.21 * diameter_mm) * volume_m3

    return quad(compute_density, 0, 6)[0]


@pytest.mark.parametrize("visibility_m", [20, 80, 600])
def test_fog_transmission_matches_its_formula(visibility_m):
    depths_m = np.array([1, 3, 10, 20, 40, 80, 200, np.inf])
    measured = measure_transmission({"use": "fog", "visibility_m": visibility_m}, depths_m)
    assert measured == pytest.approx(np.exp(-2.996 * depths_m / visibility_m), abs=0.01)


@pytest.mark.parametrize("rate_mm_h", [2, 25, 150])
def test_rain_transmission_matches_its_formula(rate_mm_h):
    depths_m = np.array([5, 20, 50, 100, 300, 1000, np.inf])
    measured = measure_transmission({"use": "falling_rain", "rate_mm_h": rate_mm_h}, depths_m)
    assert measured == pytest.approx(np.exp(-0.312 * rate_mm_h**0.67 * depths_m / 1000), abs=0.01)


def test_every_level_survives_full_transmission():
    image = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
    fog = load_effects({"use": "fog", "visibility_m": 100_000})
    assert np.array_equal(fog(image, depth_m=np.full((16, 16), 1.1)), image)


def test_opaque_fog_has_the_given_airlight():
    fog = load_effects({"use": "fog", "airlight": [200, 150, 9]})
    output = fog(np.zeros((8, 8, 3), np.uint8), depth_m=np.full((8, 8), np.inf))
    assert (output == (200, 150, 9)).all()


@pytest.mark.parametrize("rate_mm_h", [1, 10, 100])
def test_sampled_drop_count_follows_marshall_palmer(rate_mm_h):
    drops = sample_drops(rate_mm_h, (4000, 3000), 0, TELEPHOTO, np.random.default_rng(0))
    expected_count = integrate_drop_count(rate_mm_h, 4000 * 3000)
    assert len(drops.diameter_m) == pytest.approx(expected_count, rel=0.08)
    assert (drops.diameter_m * TELEPHOTO.fx / drops.position_m[2]).min() >= 1


@pytest.mark.parametrize("rate_mm_h", [2, 10, 40])
def test_visible_streak_count_follows_the_rate(rate_mm_h):
    counts = [
        len(measure_streaks(rate_mm_h=rate_mm_h, exposure_s=0.001, key=key)) for key in range(6)
    ]
    assert np.mean(counts) == pytest.approx(integrate_drop_count(rate_mm_h, 640 * 400), rel=0.15)


def test_streak_length_is_terminal_velocity_times_exposure():
    drops = sample_drops(2, (4000, 3000), 0, TELEPHOTO, np.random.default_rng(0))
    speed_m_s = 9.65 - 10.3 * np.exp(-0.6 * 1000 * drops.diameter_m)
    speed_px_s = np.median(speed_m_s * TELEPHOTO.fy / drops.position_m[2])
    for exposure_s in (0.003, 0.006):
        boxes = np.vstack(
            [measure_streaks(rate_mm_h=2, exposure_s=exposure_s, key=key) for key in range(4)]
        )
        assert np.median(boxes[:, 3]) == pytest.approx(speed_px_s * exposure_s, rel=0.15)


def test_wind_slants_streaks_and_speed_spreads_them_from_the_centre():
    def measure_slant(**options):
        boxes = measure_streaks(rate_mm_h=2, **options)
        return (boxes[:, 2] - 2) / boxes[:, 3], abs(boxes[:, 0] - TELEPHOTO.cx)

    assert np.median(measure_slant()[0]) < 0.05
    # The median resolved drop at 2 mm/h is 1.04 mm wide, and falls at 4.1 m/s.
    assert np.median(measure_slant(wind_m_s=4)[0]) == pytest.approx(4 / 4.1, rel=0.1)
    slants, offsets_px = measure_slant(speed_m_s=20)
    assert np.median(slants[offsets_px > 200]) > 3 * np.median(slants[offsets_px < 60])


def test_nearer_objects_hide_streaks():
    depth_m = np.where(np.arange(640) < 200, 0.2, 2.0)
    columns = measure_streaks(depth_m=depth_m)[:, 0]
    assert len(columns) > 50
    assert columns.min() >= 200


@given(angle=st.floats(0, 6.3), length_px=st.floats(8, 40), width_px=st.floats(2, 6))
def test_a_streaks_opacity_sums_to_the_drops_area(angle, length_px, width_px):
    image, start = np.zeros((100, 100, 3), np.uint8), np.array([[50.3], [49.6], [2]])
    end = start + length_px * np.array([[np.cos(angle)], [np.sin(angle)], [0]])
    streaks = Streaks(
        start, end, np.array([3.0]), np.array([width_px]), np.full((2, 1), 0.25), np.ones((3, 1))
    )
    draw_streaks(image, np.full((100, 100), 9, np.float32), streaks)
    assert decode_srgb(image[..., 0]).sum() == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("name", ["fog", "falling_rain"])
def test_black_stays_black_and_a_lamp_lights_its_surroundings(name):
    effects, image = load_effects(name), np.zeros((360, 640, 3), np.uint8)
    assert not effects(image).any()
    cv2.circle(image, (120, 100), 12, (255, 40, 0), -1)
    output = effects(image)
    near, far = output[40:160, 140:200], output[40:160, 560:620]
    assert near[..., 0].max() > 20 + far.max()
    assert not output[..., 2].any()


def test_intrinsics_that_put_too_many_drops_in_view_are_refused():
    with pytest.raises(InputError, match="drops are in view with fx=1e\\+10"):
        load_effects("falling_rain")(np.zeros((8, 8, 3), np.uint8), intrinsics=(1e10, 1e10, 4, 4))


def test_rain_after_fog_keeps_the_colour_of_the_sky():
    sample, fog = create_street_sample(3, (384, 192)), {"use": "fog", "visibility_m": 40}
    depth_m = sample.load_depth()
    before, after = (
        np.median(effects(sample.image(), depth_m=depth_m)[np.isinf(depth_m)], axis=0)
        for effects in (load_effects(fog), load_effects(fog, "falling_rain"))
    )
    assert after == pytest.approx(before, abs=2)
