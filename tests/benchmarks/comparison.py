"""Timing of a feature's API and command against a baseline, formatted as a table row."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.benchmarks import load_images, measure_seconds
from tests.support import run_cli, write_file

OUTPUT_DIRECTORY = Path("out")
"""The output directory of every timed function. It is emptied before each repetition."""
SMALL, LARGE = (6, (800, 450)), (24, (2560, 1440))
TABLE_HEADER = (
    "| feature | peer | input | peer, s | API, s | command, s | API, times | command, times |\n"
    + "| --- " * 8
    + "|"
)
_MAX_REPEAT_COUNT = 5
_TIME_BUDGET_S = 4


@dataclass(frozen=True)
class Comparison:
    feature: str
    baseline_name: str
    input: str
    baseline: Callable[[], object]
    api: Callable[[], object]
    arguments: Sequence[object] = ()
    imports: str = "cv2"
    """The baseline's imports. Their time is added to it for the comparison with the command."""

    def measure_table_row(self):
        baseline_s, api_s = _measure_min_seconds(self.baseline), _measure_min_seconds(self.api)
        command_s = script_speedup = ""
        if self.arguments:
            elapsed_s = _measure_min_seconds(lambda: run_cli(*self.arguments, check=True))
            command_s = f"{elapsed_s:.2f}"
            script_speedup = _format_ratio(
                (_measure_import_seconds(self.imports) + baseline_s) / elapsed_s
            )
        cells = (
            f"{baseline_s:.3g}",
            f"{api_s:.3g}",
            command_s,
            _format_ratio(baseline_s / api_s),
            script_speedup,
        )
        return f"| {' | '.join([self.feature, self.baseline_name, self.input, *cells])} |"


def create_image_directory(count, size, suffix=".jpg"):
    """Write `count` images of `size`, and return their directory, paths and description."""
    directory = Path(f"{count}_{size[0]}_{suffix[1:]}")
    if not directory.exists():
        for index, image in enumerate(load_images(count, size)):
            write_file(directory / f"{index:03d}{suffix}", image)
    return directory, sorted(directory.iterdir()), "{} of {}x{}".format(count, *size)


def _measure_min_seconds(function):
    """Return the minimum time of `function`, within the repeat count and the time budget."""
    durations_s = []
    while len(durations_s) < _MAX_REPEAT_COUNT and sum(durations_s) < _TIME_BUDGET_S:
        shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
        OUTPUT_DIRECTORY.mkdir()
        durations_s.append(measure_seconds(function))
    return min(durations_s)


@cache
def _measure_import_seconds(imports):
    return _measure_min_seconds(
        lambda: subprocess.run([sys.executable, "-c", f"import {imports}"], check=True)
    )


def _format_ratio(ratio):
    return f"{ratio:.0f}" if ratio >= 10 else f"{ratio:#.2g}"
