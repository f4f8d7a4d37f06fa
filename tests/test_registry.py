from pathlib import Path

import pytest

from rainrig_core import InputError, list_plugins
from rainrig_core.registry import Registry
from tests.support import RecordingProgress, write_file

PLUGIN_TEMPLATE = """
from rainrig_core import Derainer, hookimpl

class Plain(Derainer):
    '''Does nothing.'''
    def __init__(self, *, json: int = 3) -> None: ...
    def derain(self, image):
        return image

@hookimpl
def rainrig_derainers():
    return {{"{name}": {target}}}
"""


@pytest.fixture
def package_installer(tmp_path, monkeypatch):
    """A function that adds a distribution with a `rainrig` entry point to `sys.path`."""

    def install_package(package, source):
        site = tmp_path / f"site_{package}"
        write_file(site / f"{package}.py", source)
        write_file(site / f"{package}-1.dist-info/METADATA", f"Name: {package}\nVersion: 1\n")
        write_file(
            site / f"{package}-1.dist-info/entry_points.txt", f"[rainrig]\n{package} = {package}\n"
        )
        monkeypatch.syspath_prepend(site)

    return install_package


@pytest.mark.parametrize(
    ("package", "source"),
    [
        ("bad_import", "import no_such_module"),
        ("bad_exit", "raise SystemExit(3)"),
        (
            "bad_hook",
            "from rainrig_core import hookimpl\n@hookimpl\ndef rainrig_cameras(): return 1 / 0",
        ),
        (
            "bad_name",
            "from rainrig_core import hookimpl\n@hookimpl\ndef rainrig_camras(): return {}",
        ),
    ],
)
def test_broken_plugin_is_reported_and_others_still_load(
    package_installer, run_recipe, package, source
):
    package_installer(package, source)
    package_installer(f"good_{package}", PLUGIN_TEMPLATE.format(name="plain", target="Plain"))
    assert Registry().load_class("derainer", "plain").__name__ == "Plain"
    progress = RecordingProgress()
    assert run_recipe("passes=[]", progress=progress).complete
    assert [package in warning for warning in progress.warnings] == [True]


def test_duplicate_plugin_name_error_lists_both_providers(package_installer):
    package_installer("rival", PLUGIN_TEMPLATE.format(name="compact", target="Plain"))
    with pytest.raises(InputError, match="offered by both") as error_info:
        Registry().load_class("derainer", "compact")
    assert "rival" in str(error_info.value)
    assert "rainrig_plugins" in str(error_info.value)
    assert list_plugins()["problems"] == [str(error_info.value)]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("'nowhere:Thing'", "No module named"),
        ("int", "not a subclass of Derainer"),
        ("Derainer", "lacks derain"),
    ],
)
def test_invalid_plugin_entry_raises_only_when_loaded(target, expected):
    registry = Registry(
        [write_file(Path("lab.py"), PLUGIN_TEMPLATE.format(name="odd", target=target))]
    )
    assert registry.load_class("derainer", "compact")
    with pytest.raises(InputError, match=expected):
        registry.load_class("derainer", "odd")


def test_broken_plugin_file_raises_input_error():
    with pytest.raises(InputError, match="lab.py is broken: SyntaxError"):
        Registry([write_file(Path("lab.py"), "def (")])


def test_plugins_are_listed_with_their_options():
    listing = list_plugins(
        [write_file(Path("lab.py"), PLUGIN_TEMPLATE.format(name="plain", target="Plain"))]
    )
    (plain,) = [plugin for plugin in listing["plugins"] if plugin["name"] == "plain"]
    assert (plain["summary"], plain["options"]) == ("Does nothing.", {"json": {"default": 3}})


def test_event_hook_exception_does_not_abort_the_run(run_recipe, calibrated_directory):
    plugin_path = write_file(
        Path("watcher.py"),
        "from rainrig_core import Stored, hookimpl\n@hookimpl\ndef rainrig_event(event):\n"
        "    if isinstance(event, Stored):\n"
        "        raise ValueError(f'saw {event.id} {event.path.exists()}')",
    )
    progress = RecordingProgress()
    assert run_recipe(plugins=[plugin_path], progress=progress).complete
    assert ["saw train/000000 True" in warning for warning in progress.warnings] == [True]
