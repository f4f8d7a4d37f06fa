"""libgphoto2's virtual Nikon, and other makers' menus as mocks."""

import os
import signal
from contextlib import closing

import numpy as np
import pytest

from rainrig_core import DeviceError, DeviceFault
from rainrig_core.media import encode_image
from rainrig_core.testing import CameraConformance
from rainrig_drivers.dslr.camera import Dslr
from tests.support import SHARED_DATA, requires_real_data
from tests.support.camera_bodies import MockSession
from tests.support.emulators import VirtualCardDslr, list_child_pids

CANON = {
    "autoexposuremode": ["Manual", "P", "Bulb"],
    "focusmode": ["Manual", "One Shot"],
    "iso": ["Auto", "100", "200"],
    "aperture": ["4", "5,6", "8"],
    "shutterspeed": ["bulb", "0.3", "1/60"],
    "whitebalance": ["Auto", "Daylight"],
    "imageformat": [
        "Small Fine JPEG",
        "Large Normal JPEG",
        "Large Fine JPEG",
        "RAW + Large Fine JPEG",
        "mRAW",
        "RAW",
    ],
    "capturetarget": ["Memory card", "Internal RAM"],
}
NIKON = {
    "expprogram": ["P", "M"],
    "focusmode2": ["AF-S", "MF (selection)"],
    "iso": ["200", "100"],
    "autoiso": ["On", "Off"],
    "f-number": ["f/4", "f/5.6"],
    "shutterspeed": ["1.0000s", "0.0166s"],
    "imagequality": ["JPEG Basic", "JPEG Fine", "NEF (Raw)", "NEF+Basic", "NEF+Fine"],
}
SONY = {
    "expprogram": ["Intelligent Auto", "M"],
    "focusmode": ["AF-C", "Manual"],
    "iso": ["Auto ISO", "100"],
    "f-number": (0.0, 655.35, 0.01),
    "shutterspeed": ["30", "1/60"],
    "imagequality": ["Standard", "Fine", "Extra Fine", "RAW", "RAW+JPEG (Fine)", "HEIF (X.Fine)"],
    "capturetarget": ["card", "sdram"],
}


@pytest.mark.usefixtures("dslr")
class TestDslr(CameraConformance):
    def make(self):
        return VirtualCardDslr()

    def present(self, image):
        self.device.load_scene(encode_image(image, ".jpg"))


@pytest.fixture(autouse=True)
def _skip_test_shot_wait(mocker):
    mocker.patch("rainrig_drivers.dslr.camera._TEST_SHOT_WAIT_S", 0.1)


def test_settings_are_set_and_read_back(dslr):
    assert list(Dslr.discover().values()) == [{"model": "Nikon DSC D750"}]
    with closing(Dslr(model="d750", aperture=11, shutter=1 / 20)) as camera:
        camera.open()
        expected = {
            "aperture": "f/11",
            "shutter": "0.0500s",
            "capturetarget": "Internal RAM",
            "autofocus": "Off",
        }
        assert expected.items() <= camera.details().items()
    with pytest.raises(DeviceFault, match="no aperture of 1.4. It has: f/2.8"):
        Dslr(aperture=1.4).open()
    with pytest.raises(DeviceFault, match="choose one of these cameras: Nikon DSC D750"):
        Dslr(model="Canon").open()
    assert list_child_pids(os.getpid(), "dslr") == []


def test_each_shot_returns_its_own_photo_after_the_card_is_full(dslr):
    errors = []
    with closing(Dslr(timeout_s=3)) as camera:
        camera.open()
        for level in range(0, 240, 6):
            dslr.load_jpeg(encode_image(np.full((16, 16, 3), level, np.uint8), ".jpg"))
            try:
                photo = camera.shoot().fetch_photo()
            except DeviceError as error:
                errors.append(error)
                photo = camera.shoot()
            assert photo.decode_pixels().mean() == pytest.approx(level, abs=1)
    assert len(errors) == 1


@pytest.mark.parametrize(
    ("signal_number", "expected_message"), [(signal.SIGSEGV, "crashed"), (signal.SIGSTOP, "hung")]
)
def test_a_library_crash_or_hang_fails_only_one_shot(dslr, signal_number, expected_message):
    with closing(Dslr(timeout_s=1)) as camera:
        camera.open()
        os.kill(*list_child_pids(os.getpid(), "dslr"), signal_number)
        with pytest.raises(DeviceError, match=expected_message):
            camera.shoot()
        assert camera.shoot().decode_pixels().shape == (96, 192, 3)


@pytest.mark.parametrize(
    ("menus", "expected"),
    [
        (
            CANON,
            [
                "Manual",
                "Manual",
                "100",
                "5,6",
                "1/60",
                "Daylight",
                "Large Fine JPEG",
                "Internal RAM",
            ],
        ),
        (NIKON, ["M", "MF (selection)", "100", "Off", "f/5.6", "0.0166s", "JPEG Fine"]),
        (SONY, ["M", "Manual", "100", 5.6, "1/60", "Extra Fine", "sdram"]),
    ],
)
def test_options_map_to_the_settings_of_each_manufacturer(open_camera, menus, expected):
    session = MockSession(menus)
    open_camera(session, aperture=5.6, shutter=1 / 60)
    assert (list(session.values.values()), session.port) == (expected, "usb:1")


@pytest.mark.parametrize(
    ("read_only", "options", "expected_message"),
    [
        ("aperture", {"aperture": 8}, "aperture stays at 4, not 8"),
        ("", {"iso": None}, "ISO is automatic"),
        ("", {"serial": None}, "serial 0001; A body, serial 0002"),
        ("", {"settings": {"nonsense": "1"}}, "no setting 'nonsense'"),
    ],
)
def test_a_setting_that_cannot_be_applied_raises_device_fault(
    open_camera, read_only, options, expected_message
):
    with pytest.raises(DeviceFault, match=expected_message):
        open_camera(MockSession(CANON, [read_only]), **options)


@pytest.mark.parametrize("order", [1, -1])
def test_raw_and_jpeg_files_are_identified_in_either_order(open_camera, order):
    jpeg = encode_image(np.zeros((8, 8, 3), np.uint8), ".jpg")
    session = MockSession(NIKON, files=dict([(".nef", b"raw"), (".jpg", jpeg)][::order]))
    photo = open_camera(session, format="both").shoot().fetch_photo()
    assert (session.values["imagequality"], photo.get_file_bytes(), photo.companions) == (
        "NEF+Fine",
        jpeg,
        {".nef": b"raw"},
    )


@requires_real_data
def test_a_real_raw_file_is_decoded(open_camera):
    data = (SHARED_DATA / "camera_files/colorchart.dng").read_bytes()
    photo = (
        open_camera(MockSession(CANON, files={".dng": data}), format="raw").shoot().fetch_photo()
    )
    assert (photo.decode_pixels().dtype, photo.companions) == (np.uint16, {".dng": data})
    assert photo.decode_pixels().std() > 1000


@pytest.mark.parametrize(
    ("platform", "expected_hint"), [("linux", "gio mount -s gphoto2"), ("darwin", "ptpcamerad")]
)
def test_a_usb_claim_error_includes_a_hint(dslr, mocker, platform, expected_hint):
    gphoto2 = pytest.importorskip("gphoto2")
    from rainrig_drivers.dslr.session import GphotoSession

    mocker.patch.object(gphoto2, "PortInfoList")
    mocker.patch.object(gphoto2, "Camera").return_value.init.side_effect = gphoto2.GPhoto2Error(-53)
    mocker.patch("rainrig_drivers.dslr.session.sys", platform=platform)
    with pytest.raises(DeviceError, match=expected_hint):
        GphotoSession().connect_camera("usb:1")
