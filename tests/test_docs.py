"""The documentation's examples work as written. `make docs` checks its links."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import typer

import rainrig_core
from rainrig_core.cli import app
from rainrig_core.recipe.loading import load_experiment
from tests.support import SMALL_RECIPE, make_street_image, write_file
from tests.support.doc_examples import PAGES, read_rainrig_commands, read_runnable_examples
from tests.support.videos import write_video


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(example.code, id=page.stem)
        for page in PAGES
        for example in read_runnable_examples(page, "yaml")
    ],
)
def test_yaml_examples_load(recipe, text):
    keys = set(re.findall(r"^\w+", text, re.MULTILINE))
    if "camera" in keys:
        loaded = load_experiment(recipe, rig=write_file(Path("rig.yaml"), text)).recipe.rig
    else:
        default_sections = [
            section
            for section in re.split(r"^(?=\w)", SMALL_RECIPE, flags=re.MULTILINE)
            if section.split(":")[0] not in keys
        ]
        loaded = load_experiment(write_file(recipe, "".join(default_sections) + text)).recipe
    assert keys <= loaded.model_fields_set


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_rainrig_commands(page)], ids=lambda page: page.stem
)
def test_commands_and_their_options_exist(page):
    group = typer.main.get_command(app)
    for name, *arguments in read_rainrig_commands(page):
        with suppress(typer.Exit):  # raised by --help and --version
            if name.startswith("-"):
                group.make_context("rainrig", [name, *arguments])
            else:
                group.commands[name].make_context(name, arguments)


@pytest.fixture
def _example_inputs(monkeypatch):
    """Write the files that examples may assume, and put this environment's commands on PATH."""
    images = [make_street_image(seed) for seed in range(4)]
    write_file(Path("photo.jpg"), images[0])
    for index, image in enumerate(images):
        write_file(Path(f"photos/{index}.jpg"), image)
    write_video(Path("drive.mp4"), images, 10)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def run_shell_example(code):
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", code],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, f"{code}\n{result.stdout}\n{result.stderr}"


def load_plugin_example(path):
    listing = rainrig_core.list_plugins([path])
    assert listing["problems"] == []
    assert any(path.name in plugin["provider"] for plugin in listing["plugins"])


@pytest.mark.usefixtures("_example_inputs")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=pytest.mark.slow if page.stem == "tutorial" else ())
        for page in PAGES
        if read_runnable_examples(page, "sh", "python")
    ],
)
def test_shell_and_python_examples_run_in_order(page):
    namespace = {"__name__": "__main__"}
    for index, example in enumerate(read_runnable_examples(page, "sh", "python")):
        if example.language == "sh":
            run_shell_example(example.code)
        elif "@hookimpl" in example.code:
            load_plugin_example(write_file(Path(f"example_{index}.py"), example.code))
        else:
            exec(example.code, namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_page_installs_rainrig_from_a_package_index(page):
    assert not re.findall(r"pip install ['\"]?rainrig(?!\S* @ |-\d).*", page.read_text())
