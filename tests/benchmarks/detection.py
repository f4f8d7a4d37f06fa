"""The `robustness` recipe with DETR, against a plain transformers and pycocotools script.

`python -m tests.benchmarks.detection [IMAGE_COUNT [SEVERITY ...]]` runs it at another size.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import CLI_COMMAND, PROJECT_ROOT, SHARED_DATA
from tests.support.plain_detection import copy_coco_subset

MODEL = "facebook/detr-resnet-50"
PASS_NAMES = ("no_rain", "light", "moderate", "heavy", "severe", "extreme")


def measure_detection(image_count=2, severities=range(6)):
    """Time both as new processes, and then the run again with a second detector added."""
    with tempfile.TemporaryDirectory() as directory:
        root = copy_coco_subset(SHARED_DATA / "coco", Path(directory, "coco"), image_count)
        run_path, detector = Path(directory, "run"), f"use: huggingface, repo: {MODEL}"
        command = [*CLI_COMMAND, "run", "robustness", "--data", root, "--out", run_path]
        command += ["--set=dataset.use=coco", "--set=segment=null"]
        command += [
            f"--set=passes.{name}=null"
            for severity, name in enumerate(PASS_NAMES)
            if severity not in severities
        ]
        script_output, script_times = _run_timed(
            sys.executable, "-m", "tests.support.plain_detection", root, MODEL, *severities
        )
        _, run_times = _run_timed(*command, f"--set=detect={{{detector}}}")
        dry_row = json.loads((run_path / "results.json").read_text())["detection"][0]
        stamps = _list_file_stamps(run_path)
        plugin = PROJECT_ROOT / "tests/support/detector_plugin.py"
        _, rerun_times = _run_timed(
            *command, f"--set=detect=[{{{detector}}}, {{use: bright}}]", "--plugin", plugin
        )
        return {
            "images": image_count,
            "script": script_times | {"dry": json.loads(script_output)["0"]},
            "run": run_times | {"dry": {key: dry_row[key] for key in ("map", "map50")}},
            "speedup": script_times["wall_s"] / run_times["wall_s"],
            "one_more_model": rerun_times
            | {"rewritten_files": len(stamps - _list_file_stamps(run_path))},
        }


def _run_timed(*command):
    """Return the standard output of `command`, and its wall-clock and CPU time."""
    start_s, start_cpu_s = time.perf_counter(), _get_child_cpu_seconds()
    process = subprocess.run([*map(str, command)], cwd=PROJECT_ROOT, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    times = {
        "wall_s": time.perf_counter() - start_s,
        "cpu_s": _get_child_cpu_seconds() - start_cpu_s,
    }
    return process.stdout, times


def _get_child_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _list_file_stamps(run_path):
    """Return the modification time of each frame and prediction."""
    return {
        (path, path.stat().st_mtime_ns)
        for pattern in ("frames/**/*.png", "outputs/derain/**/*.png", "outputs/detect/**/*.json")
        for path in run_path.glob(pattern)
    }


if __name__ == "__main__":
    image_count, *severities = map(int, sys.argv[1:] or [2])
    print(json.dumps(measure_detection(image_count, severities or range(6)), indent=2))
