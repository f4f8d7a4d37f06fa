"""The declared requirements cover what the drivers call."""

import tomllib

from packaging.requirements import Requirement

from tests.support import PROJECT_ROOT


def find_requirement(name):
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["dependencies"])
    return next((requirement for requirement in requirements if requirement.name == name), None)


def test_pyglet_is_new_enough_for_get_monitor_name():
    assert "2.1.7" not in find_requirement("pyglet").specifier


def test_pyusb_is_required_for_usb_supplies():
    assert find_requirement("pyusb")
