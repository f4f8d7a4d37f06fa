import json
import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest

import rainrig_core
from tests.support import make_street_image, run_cli, write_file
from tests.support.videos import write_video


def list_imported_modules(*arguments):
    """Return the top-level modules that the command imports."""
    result = run_cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0, result.stderr[-2000:]
    lines = [line for line in result.stderr.splitlines() if line.startswith("import time:")]
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_help_imports_no_large_dependency():
    modules = list_imported_modules("--help")
    assert "typer" in modules
    assert not modules & {"numpy", "cv2", "pydantic", "torch", "pluggy"}


def test_a_capture_only_run_never_imports_torch(tmp_path):
    modules = list_imported_modules(
        "run", "cityscapes_windshield", "--until", "capture", "--limit", 2
    )
    assert "cv2" in modules
    assert "torch" not in modules
    assert (
        len(list(tmp_path.glob("runs/cityscapes_windshield-demo/frames/*/simulated/*/*.png"))) == 4
    )


def test_every_public_name_loads_without_torch():
    code = "import sys; from rainrig_core import *; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
    assert {"Camera", "Photo", "hookimpl", "run"} <= set(rainrig_core.__all__)


def test_run_prints_scores_and_output_paths(recipe, captured_directory):
    result = run_cli("run", recipe, "--out", captured_directory)
    assert result.returncode == 0
    assert all(
        text in result.stdout
        for text in ("Reconstruction", "simulated", f"Report: {captured_directory}/report.html")
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run", "cityscape_windshield"], "Did you mean 'cityscapes_windshield'?"),
        (["run", "cityscapes_windshield", "--data", "nowhere"], "is not a directory"),
        (["run", "cityscapes_windshield", "--data", ""], "path is empty"),
        (["run", "cityscapes_windshield", "--until", "captur"], "Did you mean 'capture'?"),
        (["run", "cityscapes_windshield", "--limit", "0"], "--limit"),
        (["status", "nowhere"], "is not a run"),
        (["calibrate"], "Name a recipe or a rig"),
    ],
)
def test_invalid_input_exits_with_2_and_writes_nothing(tmp_path, arguments, expected):
    result = run_cli(*arguments)
    assert (result.returncode, expected in result.stderr, "Traceback" in result.stderr) == (
        2,
        True,
        False,
    )
    assert list(tmp_path.iterdir()) == []


def test_unreadable_image_is_reported_and_run_is_incomplete(recipe, calibrated_directory, tmp_path):
    for seed in range(3):
        write_file(tmp_path / f"data/{seed}.png", make_street_image(seed))
    write_file(tmp_path / "data/[bold]broken.jpg", "not an image")
    result = run_cli(
        "run",
        recipe,
        "--out",
        calibrated_directory,
        "--set",
        "dataset.use=folder",
        "--data",
        "folder=data",
    )
    assert result.returncode == 1
    assert "[bold]broken.jpg" in result.stderr
    assert len(list(calibrated_directory.glob("frames/*/folder/*"))) == 6
    assert (calibrated_directory / "report.html").exists()


def test_commands_print_text_or_json(recipe, captured_directory):
    for arguments, key in [
        (["status", captured_directory], "captured"),
        (["verify", captured_directory], "ok"),
        (["plan", recipe], "frames"),
        (["plugins"], "plugins"),
    ]:
        assert json.loads(run_cli(*arguments, "--json").stdout)[key]
        text = run_cli(*arguments)
        assert (text.returncode, bool(text.stdout)) == (0, True)


def test_version_and_shipped_recipes_are_printed():
    assert run_cli("--version").stdout == f"rainrig {version('rainrig')}\n"
    help_text = run_cli("run", "--help").stdout
    assert all(name in help_text for name in ("paper/table3", "robustness", "simulated_small"))


def test_video_passed_to_folder_dataset_suggests_a_valid_override(tmp_path):
    write_video(tmp_path / "drive.mp4", [make_street_image(n) for n in range(12)], 12)
    arguments = ["plan", "folder_windshield", "--data", "drive.mp4", "--set", "derain=null"]
    suggested_option = re.search(r"add (--set \S+)\.", run_cli(*arguments).stderr)[1]
    assert "rainy: 2 of 2 frames" in run_cli(*arguments, *suggested_option.split()).stdout
