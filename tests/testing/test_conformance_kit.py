"""The plugin scaffold, the defects that the conformance suites detect, and the JSON Schema."""

import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from rainrig_core import InputError, json_schema, new_plugin
from rainrig_core.recipe.lookup import RECIPES_DIRECTORY, RIGS_DIRECTORY
from rainrig_core.recipe.yaml_parser import read_document
from rainrig_core.registry import PLUGIN_KINDS
from tests.support import read_frame_records, run_cli


@pytest.mark.parametrize("kind", PLUGIN_KINDS)
def test_a_generated_plugin_installs_passes_conformance_and_runs(
    kind, tmp_path, monkeypatch, recipe, output_directory
):
    assert run_cli("new-plugin", kind, "acme_x1").returncode == 0
    install = ["install", "--no-index", "--no-build-isolation", "--target", "site"]
    subprocess.run(
        [sys.executable, "-m", "pip", *install, "./rainrig-acme-x1"],
        check=True,
        capture_output=True,
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    tests = subprocess.run(
        [sys.executable, "-P", "-m", "pytest", "-q", "rainrig-acme-x1"],
        capture_output=True,
        text=True,
    )
    assert tests.returncode == 0, tests.stdout
    if kind == "camera":
        assert "skipped" not in tests.stdout
        run_cli(
            "run",
            recipe,
            "--out",
            output_directory,
            "--set=rig.camera.use=acme_x1",
            "--set=passes.rainy=null",
            check=True,
        )
        assert min(line["checks"]["psnr_db"] for line in read_frame_records(output_directory)) > 40


@pytest.mark.parametrize(
    ("kind", "original_code", "faulty_code", "test_filter"),
    [
        ("camera", "np.pad(self._screen,", "np.pad(self._screen[..., ::-1],", "rgb_order"),
        (
            "camera",
            "self._screen = event.image",
            "self._screen, self._next = getattr(self, '_next', event.image), event.image",
            "stale",
        ),
        ("camera", '"""Disconnect. This may be called twice."""', "del self._gain", "idempotent"),
        ("display", "image.copy()", "image[::-1]", "pixels_equal"),
        ("sprayer", 'self._write_value("0")', "", "lease_expires"),
        ("sprayer", 'self._write_value("0")', "", "close_stops"),
        ("accessory", "= settings.speed", "= settings.speed or self.speed", "default_settings"),
        ("accessory", 'not a wiper."""', 'not a wiper."""\n        self.speed = 1', "wipe_ends"),
        ("accessory", "simulated = True", "simulated = False", "runs_the_wiper"),
        (
            "dataset",
            "path.relative_to(self._root).as_posix()",
            "str(path)",
            "order_is_deterministic",
        ),
        ("derainer", "return images +", "return images.flip(1) +", "rgb_order"),
        (
            "segmenter",
            "segmenter(Network)",
            "segmenter(Network)\nAcmeSegmenter.segment = lambda self, image: image[..., 0] | 32",
            "any_size",
        ),
    ],
)
def test_suites_detect_injected_defects(
    pytester, monkeypatch, kind, original_code, faulty_code, test_filter
):
    directory = new_plugin(kind, "acme", pytester.path / "acme")
    source = directory / f"rainrig_acme/{kind}.py"
    assert original_code in source.read_text()
    source.write_text(source.read_text().replace(original_code, faulty_code))
    monkeypatch.setenv("PYTHONPATH", str(directory))
    # An in-process run unloads the modules that it imported, and torch can't be imported twice.
    result = pytester.runpytest_subprocess(directory, "-k", test_filter)
    outcomes = result.parseoutcomes()
    assert outcomes.get("failed", 0) + outcomes.get("errors", 0) > 0
    assert "ImportError" not in result.stdout.str()


def test_a_check_without_its_probe_is_skipped(pytester):
    directory = new_plugin("sprayer", "acme", pytester.path / "acme")
    tests = directory / "tests/test_sprayer.py"
    tests.write_text(tests.read_text().replace("def is_flowing", "def other"))
    pytester.syspathinsert(directory)
    result = pytester.runpytest(directory, "-rs", "-k", "lease_expires")
    result.assert_outcomes(skipped=1)
    assert "needs the probe `is_flowing`" in result.stdout.str()


@pytest.mark.parametrize(
    ("kind", "name"), [("camra", "a"), ("camera", "../a"), ("camera", "webcam"), ("camera", "core")]
)
def test_invalid_kind_or_name_writes_nothing(tmp_path, kind, name):
    with pytest.raises(InputError):
        new_plugin(kind, name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "path", sorted(RECIPES_DIRECTORY.rglob("*.yaml")), ids=lambda path: path.stem
)
def test_shipped_files_validate_against_schema(path):
    validator = jsonschema.Draft202012Validator(
        json_schema("rig" if path.parent == RIGS_DIRECTORY else "recipe")
    )
    validator.check_schema(validator.schema)
    assert [error.message for error in validator.iter_errors(read_document(path).to_python())] == []


@pytest.mark.parametrize(
    "text",
    [
        "rig: {camera: {use: gphoto2, isoo: 1}, display: {use: monitor}}",
        "derain: {use: compact, train: {epochs: many}}",
        "segment: [{use: nothing}]",
    ],
)
def test_schema_rejects_invalid_plugin_options(text):
    Path("r.yaml").write_text(f"dataset: {{use: folder}}\n{text}")
    assert not jsonschema.Draft202012Validator(json_schema()).is_valid(
        read_document(Path("r.yaml")).to_python()
    )
