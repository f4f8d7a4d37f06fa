"""What the command line prints for unusual names, noisy plugins and failed writes."""

import json
import os
import resource
from importlib.util import find_spec
from pathlib import Path

import pytest

from rainrig_core.cli.streams import escape_text
from tests.support import make_street_image, run_cli, write_file
from tests.support.videos import write_video


def test_only_control_characters_are_escaped():
    assert (
        escape_text("é雨\t\n\x1b[2J\r\x9b\u202e\udce9") == "é雨\t\n" + r"\x1b[2J\r\x9b\u202e\udce9"
    )


def test_control_codes_and_undecodable_bytes_in_names_are_escaped():
    write_file(Path("in/\x1b[2Jbroken.png"), "not an image")
    write_video(Path(os.fsdecode(b"in/caf\xe9.mp4")), [make_street_image(0, (64, 48))], 10)
    result = run_cli("rain", "in", "--out", os.fsdecode(b"\xe9"))
    assert (result.returncode, result.stdout) == (1, "Wrote 1 to \\udce9\n")
    assert r"in/\x1b[2Jbroken.png" in result.stderr
    assert "\x1b" not in result.stderr


def test_stdout_holds_only_json_when_a_plugin_prints():
    source = "import atexit, os\nprint('one')\nos.write(1, b'two')\natexit.register(print, 'three')"
    result = run_cli("plugins", "--json", "--plugin", write_file(Path("noisy.py"), source))
    assert json.loads(result.stdout)["plugins"]
    assert all(text in result.stderr for text in ("one", "two", "three"))


@pytest.mark.skipif(not find_spec("triton"), reason="triton is not installed")
def test_no_leak_warning_is_printed_at_exit_after_loading_a_nanobind_extension():
    plugin = write_file(Path("extension.py"), "import triton")
    result = run_cli("schema", "rig", "--plugin", plugin)
    assert result.returncode == 0
    assert "nanobind" not in result.stderr


def test_write_failure_prints_an_error_without_traceback():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    result = run_cli("new-plugin", "camera", "acme", "--out", "acme", preexec_fn=limit_file_size)
    assert result.returncode == 1
    assert result.stderr == "Error: Can't write acme/pyproject.toml: File too large.\n"
    assert list(Path("acme").iterdir()) == []
