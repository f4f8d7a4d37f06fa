"""Mono, Bayer and 12-bit cameras, with their sensors fed by the kit's `lens_light`."""

import cv2
import numpy as np
import pytest

from rainrig_core import DeviceFault, Photo, diagnose, open_run, psnr
from rainrig_core.recipe.loading import load_bench
from rainrig_core.testing import CameraConformance, lens_light, simulated_rig  # noqa: F401
from tests.support import raw_cameras as cameras
from tests.support import read_frame_records, write_file


@pytest.fixture(autouse=True)
def _emulated_sensor(lens_light, monkeypatch):  # noqa: F811
    rng = np.random.default_rng(0)

    def read_sensor(is_colour):
        light = lens_light.capture_light()
        signal = light @ (0.4, 0.4, 0.2)
        if is_colour:
            light = light @ np.array([[0.45, 0.13, 0.02], [0.07, 0.8, 0.1], [0.02, 0.17, 0.5]]).T
            signal = light[..., 1].copy()
            signal[::2, 1::2], signal[1::2, ::2] = light[::2, 1::2, 0], light[1::2, ::2, 2]
        return np.uint16(64 + 3900 * signal + rng.uniform(-3, 3, signal.shape))

    monkeypatch.setattr(cameras, "read_sensor", read_sensor)


@pytest.fixture
def plugins(tmp_path):
    code = "from tests.support.raw_cameras import rainrig_cameras"
    return [write_file(tmp_path / "cameras.py", code)]


class TestMonoCamera(CameraConformance):
    def make(self):
        return cameras.MonoCamera()


class TestBayerCamera(CameraConformance):
    def make(self):
        return cameras.BayerCamera()


class TestKitFailures(CameraConformance):
    """The faults of a driver fail the checks that are meant for them."""

    def make(self):
        return cameras.UndemosaicedCamera()

    def test_bayer_frames_are_demosaiced(self, open_device):
        with pytest.raises(AssertionError, match='from_bayer.mosaic, "GRBG"'):
            super().test_bayer_frames_are_demosaiced(open_device)

    def test_values_fill_the_range_of_their_dtype(self, open_device):
        with pytest.raises(AssertionError, match="bit_depth=12"):
            super().test_values_fill_the_range_of_their_dtype(open_device)

    def test_colours_are_in_rgb_order(self, open_device):
        for pattern in ("RGGB", "GBRG", "BGGR"):
            open_device.shoot = lambda pattern=pattern: Photo.from_bayer(
                cameras.read_sensor(is_colour=True), pattern
            )
            with pytest.raises(AssertionError, match="Bayer pattern"):
                super().test_colours_are_in_rgb_order(open_device)


@pytest.mark.parametrize("camera", ["mono", "bayer"])
def test_a_wet_pass_has_matching_originals_and_masks(simulated_rig, plugins, camera):  # noqa: F811
    settings = (f"rig.camera.use={camera}", "passes.rainy.spray={regime: bursts, soak_s: 4}")
    run_directory = simulated_rig(*settings, plugins=plugins, until="capture").folder
    items = list(open_run(run_directory))
    assert len(items) == 6
    for item in items:
        for role in ("original", "clear", "rainy"):
            assert (item[role] == item[role][..., :1]).all() == (camera == "mono")
        assert psnr(item["clear"], item["original"]) > 36
        change = cv2.blur(cv2.absdiff(item["rainy"], item["clear"]).max(-1), (2, 2), anchor=(0, 0))
        is_water = item["mask"] > 0
        assert is_water[change > 25].mean() > 0.9
        assert is_water[change < 3].mean() < 0.02
    records = [record for record in read_frame_records(run_directory) if record["spray"]]
    assert all(0.05 < record["checks"]["coverage"] < 0.2 for record in records)


def test_doctor_and_calibration_refuse_a_raw_bayer_frame(simulated_rig, plugins):  # noqa: F811
    setting = "rig.camera.use=undemosaiced"
    diagnosis = diagnose("simulated_small", settings=[setting], plugins=plugins)
    assert any('from_bayer(mosaic, "GRBG")' in problem for problem in diagnosis["problems"])
    assert any("bit_depth=12" in note for note in diagnosis["notes"])
    with pytest.raises(DeviceFault, match="raw Bayer frames"):
        simulated_rig(setting, plugins=plugins)


@pytest.mark.parametrize("is_emulated", [True, False])
def test_a_constructor_decides_whether_time_is_virtual(plugins, is_emulated):
    setting = f"rig.camera={{use: mono, is_emulated: {is_emulated}}}"
    experiment = load_bench("simulated_small", rig=None, settings=[setting], plugins=plugins)
    assert experiment.is_simulated == is_emulated


def test_bit_depth_scales_to_the_full_range_and_refuses_larger_values():
    pixels = np.array([[0, 2048, 4095]], np.uint16)
    scaled = Photo.from_pixels(pixels, bit_depth=12).decode_pixels()
    assert scaled[0, :, 0].tolist() == [0, 32776, 65535]
    with pytest.raises(ValueError, match="4095 exceeds `bit_depth=10`"):
        Photo.from_pixels(pixels, bit_depth=10)
