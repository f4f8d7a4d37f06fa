"""The `webcam` driver with mocks of OpenCV's back ends, and the `manual` sprayer."""

from collections import deque

import cv2
import numpy as np
import pytest

from rainrig_core import DeviceError, DeviceFault
from rainrig_core.devices.clocks import VirtualClock
from rainrig_core.recipe.loading import load_bench
from rainrig_core.testing import CameraConformance, SprayerConformance
from rainrig_drivers.manual import ManualSprayer
from rainrig_drivers.webcam import Webcam
from tests.support import RecordingProgress, read_frame_records
from tests.support.third_party_rig import RigState


class MockVideoCapture:
    """Buffers five frames, and ignores the exposure value while auto-exposure is on."""

    def __init__(self):
        self.scene, self.plugged_in = np.zeros((270, 480, 3), np.uint8), True
        self.frames = deque([self.scene] * 5)
        self.controls = {
            cv2.CAP_PROP_AUTO_EXPOSURE: 3,
            cv2.CAP_PROP_EXPOSURE: 50,
            cv2.CAP_PROP_AUTO_WB: 1,
        }

    def isOpened(self):  # noqa: N802
        return self.plugged_in

    def set(self, control, value):
        automatic = (
            control == cv2.CAP_PROP_EXPOSURE and self.controls[cv2.CAP_PROP_AUTO_EXPOSURE] != 1
        )
        if control in self.controls and not automatic:
            self.controls[control] = min(value, 1000)
        return control in self.controls

    def get(self, control):
        return self.controls.get(control, -1)

    def grab(self):
        return self.read()[0]

    def read(self):
        self.frames.append(self.scene)
        return self.plugged_in, self.frames.popleft()[..., ::-1].copy()

    def release(self):
        pass


class MockLogitech(MockVideoCapture):
    """Keeps only some exposures, and reads the gain back on another scale."""

    def __init__(self):
        super().__init__()
        self.scene = np.zeros((1080, 1920, 3), np.uint8)
        self.controls[cv2.CAP_PROP_GAIN] = 0

    def get(self, control):
        value = super().get(control)
        if control == cv2.CAP_PROP_EXPOSURE:
            return min((38, 77, 156, 312, 624), key=lambda step: abs(step - value))
        return value / 4 if control == cv2.CAP_PROP_GAIN else value


class MockDirectShow(MockVideoCapture):
    """The conventions of OpenCV's cap_dshow.cpp."""

    def __init__(self):
        super().__init__()
        self.controls |= {cv2.CAP_PROP_AUTO_EXPOSURE: 1, cv2.CAP_PROP_AUTOFOCUS: 1}
        self.controls |= {cv2.CAP_PROP_FOURCC: -1, cv2.CAP_PROP_EXPOSURE: -7}

    def set(self, control, value):
        if control == cv2.CAP_PROP_FRAME_HEIGHT:
            self.controls[cv2.CAP_PROP_FOURCC] = -1
        is_accepted = control in self.controls and (control != cv2.CAP_PROP_EXPOSURE or value < 0)
        if is_accepted:
            self.controls[control] = value
        return is_accepted

    def get(self, control):
        if control == cv2.CAP_PROP_AUTOFOCUS:
            return 1 if self.controls[control] else 2
        return -1 if control == cv2.CAP_PROP_AUTO_EXPOSURE else super().get(control)


@pytest.fixture
def connect_webcam(mocker):
    """Makes `capture` the webcam of `platform`, which only that platform's back end opens."""

    def connect_webcam(capture, platform):
        api = {"linux": cv2.CAP_V4L2, "win32": cv2.CAP_DSHOW, "darwin": cv2.CAP_AVFOUNDATION}
        mocker.patch("rainrig_drivers.webcam_backends.sys", platform=platform)
        mocker.patch("cv2.VideoCapture", lambda _, chosen: {api[platform]: capture}[chosen])
        return capture

    return connect_webcam


@pytest.fixture
def capture(connect_webcam):
    return connect_webcam(MockVideoCapture(), "linux")


class TestWebcam(CameraConformance):
    @pytest.fixture(autouse=True)
    def _attach_capture(self, capture):
        self.capture = capture

    def make(self):
        return Webcam(width=480, height=270)

    def present(self, image):
        self.capture.scene = image


def test_webcam_controls_are_set_or_raise_device_fault(capture):
    Webcam(width=480, height=270, shutter=1 / 50).open()
    assert list(capture.controls.values()) == [1, 200, 0]
    with pytest.raises(DeviceFault, match="shutter stays at 0.1 s, not 0.5 s"):
        Webcam(width=480, height=270, shutter=0.5).open()
    with pytest.raises(DeviceFault, match="offers 480x270"):
        Webcam().open()


def test_a_logitech_webcam_opens_with_the_budget_rig_and_a_gain(connect_webcam):
    connect_webcam(MockLogitech(), "linux")
    options = load_bench(None, rig="budget").recipe.rig.camera.options
    webcam = Webcam(**options | {"gain": 64})
    webcam.open()
    assert webcam.details()["shutter_s"] == pytest.approx(0.0312)


def test_a_webcam_is_locked_in_directshows_units_on_windows(connect_webcam):
    controls = connect_webcam(MockDirectShow(), "win32").controls
    webcam = Webcam(width=480, height=270)
    webcam.open()
    assert webcam.details()["shutter_s"] == 1 / 32
    assert controls == {
        **dict.fromkeys([cv2.CAP_PROP_AUTO_EXPOSURE, cv2.CAP_PROP_AUTO_WB], 0),
        cv2.CAP_PROP_AUTOFOCUS: 0,
        cv2.CAP_PROP_EXPOSURE: -5,
        cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"MJPG"),
    }


def test_a_webcam_opens_without_controls_on_macos(connect_webcam):
    connect_webcam(MockVideoCapture(), "darwin").controls.clear()
    webcam = Webcam(width=480, height=270)
    webcam.open()
    assert webcam.shoot().decode_pixels().shape == (270, 480, 3)
    with pytest.raises(DeviceFault, match="can't set a webcam's focus on macOS"):
        Webcam(width=480, height=270, focus=10).open()


@pytest.mark.parametrize(
    ("platform", "expected_hint"),
    [("linux", "group `video`"), ("win32", "desktop apps"), ("darwin", "System Settings")],
)
def test_the_advice_for_a_missing_webcam_fits_the_system(connect_webcam, platform, expected_hint):
    connect_webcam(MockVideoCapture(), platform).plugged_in = False
    with pytest.raises(DeviceError, match=expected_hint):
        Webcam().open()


def test_an_unplugged_webcam_raises_a_retryable_error(capture):
    webcam = Webcam(width=480, height=270)
    webcam.open()
    capture.plugged_in = False
    for action in (webcam.shoot, webcam.open):
        with pytest.raises(DeviceError, match="webcam"):
            action()


class TestManual(SprayerConformance):
    def make(self):
        return ManualSprayer()


def test_the_operator_is_prompted_to_spray_once_per_batch(
    run_third_party_rig, output_directory, mocker
):
    mocker.patch("rainrig_core.devices.rig.RealClock", VirtualClock)
    settings = ("rig.sprayer={use: manual, medium: mud}", "passes.rainy.spray.hold_frames=4")
    with pytest.raises(DeviceFault, match="needs a person"):
        run_third_party_rig(*settings)
    operator = RecordingProgress(
        on_request=lambda: RigState.drops.append((100 + 40 * len(RigState.drops), 130, 45))
    )
    run_third_party_rig(*settings, progress=operator)
    assert ["mud on the glass" in request for request in operator.requests] == [True] * 3
    assert sum(bool(record["spray"]) for record in read_frame_records(output_directory)) == 9
