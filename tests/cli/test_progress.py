"""The estimate of the remaining time, and the notice about compilation."""

import os
import re
from pathlib import Path

import pytest

from rainrig_core.cli.remaining_time import RemainingTimeEstimator
from rainrig_core.cli.terminal import TerminalProgress
from tests.support import run_cli, write_file

KERNEL_PLUGIN = """
import time

import numba
from numba.core import event


@numba.njit(cache=True)
def increment(value):
    return value + 1


deadline = time.monotonic() + 30
while not event._registered["numba:compile"] and time.monotonic() < deadline:
    time.sleep(0.01)
increment(1), increment(1.0)
"""


@pytest.fixture
def advance_clock(mocker):
    monotonic = mocker.patch("time.monotonic", return_value=0)

    def add_seconds(seconds):
        monotonic.return_value += seconds

    return add_seconds


@pytest.mark.parametrize(
    "step_durations_s",
    [
        pytest.param([50] + [1] * 99, id="slow first step"),
        pytest.param([50, 90] + [1] * 98, id="slow second step"),
        pytest.param([66] + [0] * 15 + ([16] + [0] * 15) * 5, id="16 parallel workers"),
    ],
)
def test_every_estimate_excludes_the_startup_time(advance_clock, step_durations_s):
    estimator, texts = RemainingTimeEstimator(3000), []
    for duration_s in step_durations_s:
        advance_clock(duration_s)
        estimator.record_step()
        texts.append(estimator.format_remaining_time())
    estimates = [re.fullmatch(r"(\d+):(\d+):\d+ left", text) for text in texts]
    assert all(estimates[16:])
    assert all(25 <= 60 * int(match[1]) + int(match[2]) <= 100 for match in estimates if match)


def test_log_has_no_estimate_until_the_rate_is_known(advance_clock, capsys):
    with TerminalProgress().task("Training", 75) as advance:
        for duration_s in [50] + [1] * 15:
            advance_clock(duration_s)
            advance()
    assert capsys.readouterr().err.splitlines()[:2] == [
        "Training: 1/75, estimating the time left",
        "Training: 16/75, 0:00:59 left",
    ]


def test_remaining_time_is_zero_past_the_total(advance_clock):
    estimator = RemainingTimeEstimator(4)
    for _ in range(8):
        advance_clock(1)
        estimator.record_step()
    assert estimator.format_remaining_time() == "0:00:00 left"


def test_compilation_is_announced_once_and_a_cache_hit_is_not():
    plugin = write_file(Path("kernel.py"), KERNEL_PLUGIN)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").resolve())}
    results = [run_cli("schema", "rig", "--plugin", plugin, env=environment) for _ in range(2)]
    assert [result.returncode for result in results] == [0, 0]
    assert [result.stderr.count("Compiling") for result in results] == [1, 0]
