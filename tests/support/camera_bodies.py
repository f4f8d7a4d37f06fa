"""Mocks of the `gphoto2` driver's session, and camera bodies modelled on libgphoto2's dumps."""

import io
import re

from PIL import ExifTags, Image
from ruamel.yaml import YAML

from rainrig_core import DeviceError
from tests.support import PROJECT_ROOT

BODIES = YAML(typ="safe").load(PROJECT_ROOT / "tests/fixtures/camera_bodies.yaml")
MODE_SETTINGS = ("expprogram", "autoexposuremode", "autoexposuremodedial", "expmode")
FOCUS_SETTINGS = ("focusmode", "afmode")
# The meaning of libgphoto2's labels on a Nikon that has 13 or 14 quality codes.
_NEW_NIKON_FORMATS = {"NEF (Raw)": "jpeg", "NEF+Basic": "jpeg", "NEF+Fine": "raw"} | {
    f"Unknown value {code:04x}": "both" for code in range(8, 14)
}


def create_exif(**tags):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update(
        {ExifTags.Base[name]: value for name, value in tags.items()}
    )
    return exif.tobytes()


def create_jpeg(**tags):
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", exif=create_exif(**tags))
    return file.getvalue()


class MockSession:
    """A mock of the `ChildProcess` that runs the camera's session."""

    def __init__(self, menus, read_only=(), files=None):
        self.menus, self.read_only, self.files = menus, read_only, files
        self.values = {name: choices[0] for name, choices in menus.items() if choices}
        self.calls = []

    def call_method(self, method, *arguments):
        self.calls.append(method)
        match method, arguments:
            case "list_cameras", _:
                return [("A body", "usb:1"), ("A body", "usb:2")]
            case "connect_camera", (port,):
                self.port = port
            case "get_choices", (name,):
                return [] if name == "serialnumber" else self.menus.get(name)
            case "read_setting", (name,):
                return f"000{self.port[-1]}" if name == "serialnumber" else self.read_value(name)
            case "write_setting", (name, value):
                self.write_value(name, value)
            case "expose_photo", _:
                self.exposed_files = self.create_files()
            case "download_files", (count, _):
                return self.exposed_files[:count]
        return None

    def read_value(self, name):
        return self.values[name]

    def write_value(self, name, value):
        if name not in self.read_only:
            self.values[name] = value

    def create_files(self):
        return list((self.files or {".jpg": create_jpeg(), ".raw": b""}).items())

    def close(self):
        pass


class MockBody(MockSession):
    """A body in the state of its dump. Its attributes are the truth, which a setting may hide."""

    def __init__(self, name):
        settings = BODIES[name]
        read_only = {key for key, setting in settings.items() if setting[2:]}
        super().__init__(
            {key: list(setting[1]) for key, setting in settings.items()},
            read_only | {*MODE_SETTINGS, *FOCUS_SETTINGS, "isoauto"},
        )
        self.name, self._cache = name, {}
        self.values = {key: setting[0] for key, setting in settings.items()}
        self._is_burst = False
        self._unlisted_mode = "P"  # Olympus has no setting for it
        self._unlabelled_format = "jpeg"

    def read_value(self, name):
        return self._cache.get(name, self.values[name])

    def write_value(self, name, value):
        super().write_value(name, value)
        if self.name.startswith("canon"):
            self._cache[name] = value

    @property
    def is_manual(self):
        mode = self._find_value(MODE_SETTINGS) or self._unlisted_mode
        return mode in ("M", "Manual") and self._find_value(FOCUS_SETTINGS) in ("Manual", "MF")

    @property
    def is_single_shot(self):
        drive = self._find_value(("drivemode", "capturemode"))
        if drive is None or self.name.startswith("fuji"):
            return not self._is_burst
        return drive.startswith("Single")

    @property
    def format(self):
        label = self._find_value(("imageformat", "imagequality"))
        if self.name.startswith("nikon") and "Unknown value 0008" in self.menus["imagequality"]:
            return _NEW_NIKON_FORMATS.get(label, "jpeg")
        if label is None or label.isdigit() or label.startswith("Unknown"):
            return self._unlabelled_format
        return "both" if "+" in label else "raw" if re.search("RAW|NEF", label) else "jpeg"

    def enable_burst(self):
        self._is_burst = True

    def create_files(self):
        if self.name == "panasonic-gh5" and self.values["capturetarget"] == "Internal RAM":
            raise DeviceError("no file came")
        tags = {"ExposureProgram": 1 if self.is_manual else 2}
        jpeg, raw = (".jpg", create_jpeg(**tags)), (".raw", create_exif(**tags)[6:])
        files = {"jpeg": [jpeg], "raw": [raw], "both": [raw, jpeg]}[self.format]
        return files if self.is_single_shot else files * 3

    def follow_advice(self, message, file_format):
        """Change what an error `message` names, as an operator would."""
        self._cache.clear()
        if "mode dial to M" in message:
            self._unlisted_mode = "M"
            if self.menus["iso"] == ["Auto"]:  # a scene mode offers no other ISO
                self.menus["iso"].append("200")
            self._turn_controls(MODE_SETTINGS, "M|Manual")
        elif "body to MF" in message:
            if self.name.startswith("canon"):  # it lists this choice only with the lens at MF
                self.menus["focusmode"].append("Manual")
            self._turn_controls(FOCUS_SETTINGS, "Manual|MF")
        elif "drive mode to single shot" in message:
            self._is_burst = False
            self._turn_controls(("drivemode", "capturemode"), "Single.*")
        elif "image quality" in message:
            self._unlabelled_format = file_format
            self.read_only -= {"imagequality"}
            self._turn_controls(("imageformat",), "Unknown.*")
        else:
            raise AssertionError(f"the message names no dial or menu: {message}")

    def _turn_controls(self, names, pattern):
        for name in self.menus.keys() & set(names):
            matches = (choice for choice in self.menus[name] if re.fullmatch(pattern, choice))
            self.values[name] = next(matches, self.values[name])

    def _find_value(self, names):
        return next((self.values[name] for name in names if name in self.values), None)
