"""Effects from Python and from `rainrig rain`, and the built-in effects' conformance."""

import pickle
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from typer.testing import CliRunner

from rainrig_core import InputError, Rain, load_effects, rain_files, read_image
from rainrig_core.cli.file_commands import commands
from rainrig_core.testing import EffectConformance
from rainrig_plugins.effects.falling_rain import FallingRain
from rainrig_plugins.effects.fog import Fog
from tests.support import make_street_image, write_file
from tests.support.videos import read_frames, write_video

IMAGE = make_street_image(0, (480, 270))


class TestFog(EffectConformance):
    def make(self):
        return Fog()


class TestFallingRain(EffectConformance):
    def make(self):
        return FallingRain(rate_mm_h=300, exposure_s=0.1, wind_m_s=-50, speed_m_s=70)


def test_the_seed_and_key_decide_the_result_even_after_pickling():
    effects = load_effects("falling_rain", seed=1)
    expected = effects(IMAGE, key="a")
    assert np.array_equal(pickle.loads(pickle.dumps(effects))(IMAGE, key="a"), expected)
    assert not np.array_equal(effects(IMAGE, key="b"), expected)
    assert not np.array_equal(load_effects("falling_rain", seed=2)(IMAGE, key="a"), expected)


def test_effects_apply_in_order_and_keep_the_input_format():
    red, blue = (
        {"use": "fog", "visibility_m": 1, "airlight": colour}
        for colour in ([255, 0, 0], [0, 0, 255])
    )
    assert load_effects(red, blue)(PIL.Image.fromarray(IMAGE)).getpixel((0, 0)) == (0, 0, 255)


@pytest.mark.parametrize("shape", [(1, 1), (2, 700), (700, 2)])
def test_extreme_shapes_are_accepted(shape):
    image = np.full((*shape, 3), (100, 150, 220), np.uint8)
    assert load_effects("fog", "falling_rain")(image).shape == image.shape


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("fogg", "no effect called 'fogg'. Did you mean 'fog'"),
        ({"use": "fog", "visibility": 80}, "visibility: unknown key. Did you mean 'visibility_m'"),
        ({"use": "fog", "visibility_m": 0}, "visibility_m: input should be greater"),
        ({"use": "falling_rain", "exposure_s": 5}, "exposure_s: input should be less"),
    ],
)
def test_invalid_entries_are_refused(entry, message):
    with pytest.raises(InputError, match=message):
        load_effects(entry)


def test_rain_command_applies_effects_alone_or_under_drops():
    write_file(Path("a.png"), IMAGE)
    arguments = [
        "rain",
        "a.png",
        "--effect=fog",
        "--set=fog.visibility_m=50",
        "--set=depth.horizon=0.4",
    ]
    for extra in (
        ["--out=fog"],
        ["--out=wet", "--preset=drizzle", "--set=focus=0", "--masks=masks"],
    ):
        CliRunner().invoke(commands, arguments + extra, catch_exceptions=False)
    expected = load_effects({"use": "fog", "visibility_m": 50}, depth={"horizon": 0.4})(IMAGE)
    assert np.array_equal(read_image("fog/a.png"), expected)
    is_dry = read_image("masks/a.png") == 0
    assert 0 < is_dry.mean() < 1
    assert abs(read_image("wet/a.png").astype(int) - expected)[is_dry].mean() < 2


@pytest.mark.parametrize("rain", [None, Rain(preset="drizzle")])
def test_each_video_frame_gets_effects_and_its_own_streaks(rain):
    write_video(Path("a.mp4"), [IMAGE] * 3, 10)
    effects = load_effects({"use": "falling_rain", "rate_mm_h": 100})
    assert rain_files("a.mp4", "out", rain, effects=effects, lossless=True)["written"] == 1
    first, second, _ = (frame.image for frame in read_frames(Path("out/a.mp4")))
    assert not np.array_equal(first, second)
    assert np.ptp(np.median(first[:20, 200:280], axis=(0, 1))) < 15  # the blue sky is overcast


def test_masks_need_drops():
    with pytest.raises(InputError, match="no drops to mask"):
        rain_files(write_file(Path("a.png"), IMAGE), "out", effects=load_effects("fog"), masks="m")
