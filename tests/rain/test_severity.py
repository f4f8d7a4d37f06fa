"""The fixed severity levels, and the replay of sampled parameters."""

import json
from dataclasses import asdict, replace
from itertools import pairwise

import cv2
import numpy as np
import pytest
from PIL import Image

from rainrig_core import InputError, Rain, RainParameters, psnr, read_image
from rainrig_core.interfaces.weather import PRESETS, SEVERITY_VERSION
from tests.support import SHARED_DATA, requires_real_data

COLUMNS, ROWS = np.meshgrid(np.arange(320), np.arange(200))
IMAGE = np.dstack([ROWS, 200 - ROWS, 255 * ((COLUMNS // 20 + ROWS // 20) % 2)]).astype(np.uint8)


def render_levels(image, key, seed=0):
    return [Rain(seed, severity=level)(image, key=key) for level in range(1, 6)]


def test_the_levels_match_their_version():
    """A change that moves these figures must raise `SEVERITY_VERSION` and `RENDERER_VERSION`."""
    results = render_levels(IMAGE, "pinned")
    expected_db = [29.24, 25.36, 21.78, 19.12, 16.9]
    expected_coverages = [0.1429, 0.3138, 0.5688, 0.7903, 0.9466]
    assert SEVERITY_VERSION == 1
    assert [psnr(result.image, IMAGE) for result in results] == pytest.approx(expected_db, abs=0.02)
    assert [np.mean(result.mask > 0) for result in results] == pytest.approx(
        expected_coverages, abs=0.001
    )


@pytest.mark.parametrize("image", [IMAGE, IMAGE / np.float32(256), Image.fromarray(IMAGE)])
def test_level_0_returns_a_copy_of_the_input(image):
    rainy, mask = Rain(severity=0)(image)
    assert rainy is not image
    assert np.array_equal(rainy, image)
    assert mask.shape == (200, 320)
    assert not mask.any()


def test_level_0_leaves_a_video_dry():
    results = list(Rain(severity=0).video([IMAGE] * 3, 10))
    assert [np.array_equal(result.image, IMAGE) for result in results] == [True] * 3


@pytest.mark.parametrize("seed", range(10))
def test_a_higher_level_adds_water_to_the_same_pane(seed):
    for lower, higher in pairwise(render_levels(IMAGE, "a.jpg", seed)):
        assert not (lower.mask & ~higher.mask).any()
        assert psnr(higher.image, IMAGE) < psnr(lower.image, IMAGE)


@requires_real_data
@pytest.mark.parametrize("pattern", ["camvid/val/*", "bdd100k/images/100k/val/*"])
def test_each_level_harms_every_real_image_more(pattern):
    scores = []
    for path in sorted(SHARED_DATA.glob(pattern)):
        image = read_image(path)
        scores.append([psnr(result.image, image) for result in render_levels(image, path.name)])
    steps_db = -np.diff(scores)
    assert steps_db.min() > 0
    assert steps_db.mean(axis=0).min() >= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"severity": 6}, "severity"),
        ({"severity": 2.5}, "severity"),
        ({"severity": 2, "coverage": 0.3}, "combined with `coverage`"),
        ({"severity": 2, "preset": "mud"}, "combined with `preset`"),
    ],
)
def test_an_invalid_level_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Rain(**options)


@pytest.mark.parametrize(
    "options", [{}, {"severity": 4}, {"coverage": (0.1, 0.6)}, *({"preset": p} for p in PRESETS)]
)
def test_parameters_replay_the_same_rain_after_a_json_round_trip(options):
    rain = Rain(7, **options)
    stored = json.dumps(asdict(rain.sample_parameters((320, 200), key="a")))
    replayed = Rain()(IMAGE, parameters=RainParameters(**json.loads(stored)))
    for actual, expected in zip(replayed, rain(IMAGE, key="a"), strict=True):
        assert np.array_equal(actual, expected)


def test_one_option_changes_no_other_value():
    first, second = (Rain(coverage=value).sample_parameters((9, 9), key=1) for value in (0.1, 0.5))
    assert replace(first, coverage=0.5) == second


def test_parameters_give_a_resized_image_the_same_drops():
    parameters = Rain(severity=2).sample_parameters((320, 200))
    small = Rain()(IMAGE, parameters=parameters).mask > 0
    large = Rain()(cv2.resize(IMAGE, (640, 400)), parameters=parameters).mask[::2, ::2] > 0
    assert (small & large).sum() / (small | large).sum() > 0.75


def test_invalid_parameters_are_refused():
    rain = Rain()
    parameters = rain.sample_parameters((320, 200))
    with pytest.raises(InputError, match="aspect ratio"):
        rain(IMAGE[:, :200], parameters=parameters)
    with pytest.raises(InputError, match="pane_mm"):
        rain(IMAGE, parameters=replace(parameters, pane_mm=0))
    with pytest.raises(InputError, match="not both"):
        rain(IMAGE, key=1, parameters=parameters)
