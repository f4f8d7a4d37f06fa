"""The `gphoto2` driver on bodies modelled on libgphoto2's dumps, and its EXIF checks."""

import pytest

from rainrig_core import DeviceFault
from rainrig_drivers.dslr.exif import ExposureVerifier, read_exif_tags
from tests.support import SHARED_DATA, requires_real_data
from tests.support.camera_bodies import BODIES, MockBody, MockSession, create_exif, create_jpeg

MANUAL_SHOT = {"ExposureProgram": 1, "ISOSpeedRatings": 100, "FNumber": 8.0, "ExposureTime": 0.1}


@pytest.fixture
def open_with_advice(open_camera):
    """Opens a body, following each refusal's advice. Returns the camera and the refusals."""

    def open_with_advice(body, file_format="jpeg"):
        refusals = []
        while True:
            try:
                return open_camera(body, iso=200, format=file_format), refusals
            except DeviceFault as fault:
                refusals.append(str(fault))
            assert refusals[-1] not in refusals[:-1], "following the advice changed nothing"
            body.follow_advice(refusals[-1], file_format)

    return open_with_advice


@pytest.mark.parametrize("name", BODIES)
def test_a_body_opens_as_asked_or_is_refused_with_the_control_to_change(open_with_advice, name):
    for file_format in ("jpeg", "raw", "both"):
        camera, _ = open_with_advice(body := MockBody(name), file_format)
        assert (body.is_manual, body.is_single_shot, body.format) == (True, True, file_format)
        assert body.values.get("autoiso", "Off") == "Off"
        if file_format != "raw":
            assert camera.shoot().decode_pixels().shape == (8, 8, 3)


@pytest.mark.parametrize("name", ["nikon-z7", "nikon-d5500", "nikon-d7100"])
def test_nikons_isoauto_is_left_on(open_with_advice, name):
    _, refusals = open_with_advice(body := MockBody(name))
    assert body.values["isoauto"] == "On"
    assert all("mode dial" in refusal for refusal in refusals)


@pytest.mark.parametrize("name", ["nikon-zf", "nikon-z6-iii", "nikon-d6"])
@pytest.mark.parametrize(
    ("file_format", "expected_choice", "expected_label"),
    [
        ("jpeg", "NEF+Basic", "JPEG Fine*"),
        ("raw", "NEF+Fine", "NEF (Raw)"),
        ("both", "Unknown value 000d", "NEF+Fine*"),
    ],
)
def test_new_nikon_quality_codes_are_relabelled(
    open_with_advice, name, file_format, expected_choice, expected_label
):
    camera, _ = open_with_advice(body := MockBody(name), file_format)
    assert body.values["imagequality"] == expected_choice
    assert camera.details()["format"] == expected_label


@pytest.mark.parametrize("name", ["canon-eos2000d", "olympus-e-m1", "panasonic-gh5"])
def test_an_automatic_mode_that_a_write_does_not_reveal_is_refused(open_with_advice, name):
    _, refusals = open_with_advice(MockBody(name))
    assert any("Turn the mode dial to M" in refusal for refusal in refusals)


def test_a_panasonic_captures_to_its_card(open_camera):
    body = MockBody("panasonic-gh5")
    for advice in ("mode dial to M", "body to MF"):
        body.follow_advice(advice, "jpeg")
    assert open_camera(body, iso=200).shoot().decode_pixels().shape == (8, 8, 3)


def test_a_canons_dial_counts_even_if_its_mode_reads_manual(open_camera):
    body = MockBody("canon-eos-r50")
    body.values["autoexposuremodedial"] = "AV"
    with pytest.raises(DeviceFault, match="dial is AV"):
        open_camera(body)


@pytest.mark.parametrize("name", ["olympus-e-m1", "fuji-xt4", "panasonic-gh5"])
def test_a_burst_that_no_setting_shows_is_refused(open_with_advice, name):
    (body := MockBody(name)).enable_burst()
    assert any("shoots bursts" in refusal for refusal in open_with_advice(body)[1])


@pytest.mark.parametrize("name", ["fuji-xt3", "panasonic-gx8"])
def test_an_automatic_iso_with_a_numeric_label_is_refused(open_camera, name):
    body = MockBody(name)
    for advice in ("mode dial to M", "body to MF"):
        body.follow_advice(advice, "jpeg")
    with pytest.raises(DeviceFault, match="ISO is automatic"):
        open_camera(body, iso=None)


def test_a_download_follows_shoot_and_precedes_the_next_exposure(open_camera):
    session = MockSession({"iso": ["100"]})
    camera = open_camera(session)
    session.calls.clear()
    photos = []
    for iso in (100, 101):
        session.files = {".jpg": create_jpeg(ISOSpeedRatings=iso)}
        photos.append((camera.shoot(), session.files[".jpg"]))
    assert session.calls == ["expose_photo", "download_files", "expose_photo"]
    assert all(photo.fetch_photo().get_file_bytes() == jpeg for photo, jpeg in photos)
    assert session.calls.count("download_files") == 2


@pytest.mark.parametrize(
    ("tags", "expected_message"),
    [
        ({"ExposureProgram": 3}, "automatic exposure"),
        ({"ExposureProgram": 0, "ExposureMode": 0}, "automatic exposure"),
        ({"ExposureMode": 2}, "bracketing"),
        ({"ISOSpeedRatings": 125}, "iso 125, not 100"),
        ({"FNumber": 9.0}, "aperture 9, not 8"),
        ({"ExposureTime": 0.125}, "shutter 0.125, not 0.1"),
    ],
)
def test_a_shot_whose_exif_differs_is_refused(open_camera, tags, expected_message):
    session = MockSession({"iso": ["100"]}, files={".jpg": create_jpeg(**MANUAL_SHOT)})
    camera = open_camera(session)
    camera.shoot().fetch_photo()
    session.files = {".jpg": create_jpeg(**MANUAL_SHOT | tags)}
    with pytest.raises(DeviceFault, match=expected_message):
        camera.shoot().fetch_photo()


@pytest.mark.parametrize(
    "header",
    [b"MM\0*", b"MMOR", b"\0\0\0\x18ftypcrx CMT2MM\0*", b"FUJIFILMCCD-RAW Exif\0\0MM\0*"],
    ids=["tiff", "orf", "cr3", "raf"],
)
def test_exif_is_found_in_raw_containers(header):
    with pytest.raises(DeviceFault, match="iso 100, not 200"):
        ExposureVerifier({"iso": 200}).verify_file(header + create_exif(**MANUAL_SHOT)[10:])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_truncated_exif_raises_nothing():
    jpeg = create_jpeg(**MANUAL_SHOT)
    for length in range(160):
        ExposureVerifier({"iso": 100}).verify_file(jpeg[:length])
    assert read_exif_tags(b"") == {}


@requires_real_data
def test_the_exif_of_real_camera_files_is_verified():
    jpeg, dng = (
        (SHARED_DATA / "camera_files" / name).read_bytes()
        for name in ("canon_hdr_NO.jpg", "colorchart.dng")
    )
    verifier = ExposureVerifier({"iso": 800, "aperture": 5.6, "shutter": 1 / 60})
    verifier.verify_file(jpeg)
    verifier.verify_file(dng)  # its exposure tags are 0
    with pytest.raises(DeviceFault, match="iso 800, not 100"):
        ExposureVerifier({"iso": 100}).verify_file(jpeg)
