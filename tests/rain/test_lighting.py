"""Drops redirect the image's own light, through a camera with a focus and a tone curve."""

import cv2
import numpy as np
import pytest

from rainrig_core import InputError, Rain, read_image
from rainrig_core.interfaces.weather import PRESETS, WeightedWeather
from rainrig_core.rain import tone, water
from rainrig_core.rain.crop_rain import CropRain
from rainrig_core.recipe.schema import Train
from tests.support import SHARED_DATA, requires_real_data

ALL_PRESETS = ["any", *PRESETS]
GREY = np.full((120, 160, 3), 128, np.uint8)


def create_lamp_image(colour):
    image = np.zeros((240, 320, 3), np.uint8)
    for centre in ((60, 80), (170, 120), (260, 70)):
        cv2.circle(image, centre, 7, colour, cv2.FILLED)
    return image


@pytest.mark.parametrize("preset", ALL_PRESETS)
def test_black_stays_black(preset):
    rain = Rain(preset=preset)
    assert max(rain(np.zeros_like(GREY)).image.max() for _ in range(10)) == 0


@requires_real_data
def test_real_night_images_brighten_by_less_than_three_fifths():
    images = map(read_image, sorted((SHARED_DATA / "bdd100k/images/100k/val").glob("*.jpg")))
    night_images = [image[::2, ::2] for image in images if image.mean() < 35]
    ratios = [
        Rain(seed, preset=preset)(image).image.mean() / image.mean()
        for preset in ALL_PRESETS
        for seed, image in enumerate(night_images)
    ]
    assert len(night_images) >= 8
    assert max(ratios) < 1.6


@pytest.mark.parametrize("preset", ALL_PRESETS)
@pytest.mark.parametrize("channel", [0, 1])
def test_drops_take_the_colour_of_the_lamps(preset, channel):
    image = create_lamp_image((255 * np.eye(3)[channel]).tolist())
    is_far = cv2.dilate(image[..., channel], np.ones((31, 31), np.uint8)) == 0
    rain = Rain(preset=preset)
    peaks = np.max([rain(image).image[is_far].max(0) for _ in range(6)], axis=0)
    assert peaks[channel] > 30
    assert np.delete(peaks, channel).max() == 0


def test_a_lamp_that_is_clipped_to_white_takes_the_colour_of_its_halo():
    image = create_lamp_image((255, 255, 255))
    image[..., 0] = np.maximum(image[..., 0], cv2.dilate(image[..., 0], np.ones((15, 15))) * 0.7)
    rain = Rain(preset="lens", sun=0, mist=0, water=0.2)
    red, green, _ = np.mean([rain(image).image[170:].mean((0, 1)) for _ in range(10)], axis=0)
    assert red > 1.3 * green > 0


def test_focus_on_the_glass_blurs_the_scene_without_moving_it():
    image = np.full((200, 300, 3), 20, np.uint8)
    image[80:121, 130:171] = 120
    options = {"water": 0.001, "drop_mm": 0.1, "pane_mm": 60, "mist": 0, "smears": 0, "sun": 0}
    for pupil_mm in (2, 5):
        rain = Rain(focus=1, pupil_mm=pupil_mm, blades=5, contrast=0, **options)
        blurred = rain(image).image[..., 1]
        # A pentagon is not symmetric, so what stays in place is the centroid of the radiance.
        radiance = tone.build_radiance_table(np.float32(0))
        moments = cv2.moments(radiance[blurred] - radiance[20])
        centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
        assert centre == pytest.approx((150, 100), abs=0.3)
        edge_width = np.count_nonzero((blurred[100] > 21) & (blurred[100] < 119)) / 2
        assert edge_width == pytest.approx(pupil_mm * 300 / 60, rel=0.25)


def test_drops_in_focus_have_dark_rims():
    options = {"pane_mm": 20, "pupil_mm": 3, "drop_mm": 1, "contact_deg": 70, "mist": 0}
    in_focus, defocused = (Rain(focus=f, surround="outdoor", **options)(GREY) for f in (1, 0))
    assert in_focus.image.min() < 0.75 * defocused.image.min()


@pytest.mark.parametrize("contrast", np.float32([0, 0.4, 1]))
def test_the_tone_curve_is_inverted_exactly(contrast):
    radiance = tone.build_radiance_table(contrast)
    assert tone.encode_image(radiance, contrast).tolist() == list(range(256))


def test_the_tone_curve_is_near_srgb_at_no_contrast():
    radiance = np.linspace(0.02, 1, 500, dtype=np.float32)
    expected = 255 * (1.055 * radiance ** (1 / 2.4) - 0.055)
    assert np.abs(tone.encode_image(radiance, np.float32(0)) - expected).max() <= 3


def test_fine_spray_dims_the_dry_pixels_a_little():
    image, mask = Rain(fine_spray=0.1, water=0.01, mist=0, sky=1)(GREY)
    assert 120 < image[mask == 0].min() <= image[mask == 0].max() < 128


def test_the_density_wave_redistributes_drops_and_keeps_their_number():
    shower = water.Shower(100, 0.2, density_wave=water.DensityWave(0.8, 1, 0, 0))
    drops = water.deposit_drops(shower, water.Pane(100, 100), 1, np.random.default_rng(0))
    assert len(drops) == pytest.approx(10_000, rel=0.03)
    assert np.mean(drops[:, water.X] < 50) == pytest.approx(0.5 + 0.8 / np.pi, abs=0.02)


def test_training_picks_weathers_by_weight():
    train = Train(rain=[{"fine_spray": 0.5, "weight": 3}, {"water": 0.001, "mist": 0}])
    rain = CropRain(0, train.rain)
    is_dimmed = [np.median(rain(GREY[:32, :32], key)) != 128 for key in range(200)]
    assert np.mean(is_dimmed) == pytest.approx(0.75, abs=0.1)


def test_a_training_target_is_defocused_with_the_scene_and_labels_are_not():
    image, rain = create_lamp_image((90, 90, 90)), CropRain(0, [WeightedWeather(preset="window")])
    rainy, target = rain.render_pair(image, image, key=0)
    assert len(np.unique(target)) > 2
    assert np.median(np.abs(rainy.astype(int) - target)[target > 0]) <= 3
    assert rain.render_pair(image, labels := image[..., 0], key=0)[1] is labels


def test_only_training_takes_a_weight():
    with pytest.raises(InputError, match="weight"):
        Rain(weight=2)
