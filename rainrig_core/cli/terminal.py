"""Progress bars and tables. User text is never parsed as markup."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import rich.progress
import rich.table
from rich import box
from rich.console import Console

from rainrig_core.cli.remaining_time import RemainingTimeEstimator
from rainrig_core.cli.streams import escape_text
from rainrig_core.devices.signals import interrupt_on_first_signal
from rainrig_core.errors import RainRigError
from rainrig_core.interfaces.progress import Progress
from rainrig_core.report.tables import Table

_MAX_COLUMN_COUNT = 6  # a wider table is transposed
_LOG_INTERVAL_S = 15
_MIN_REPORTED_DURATION_S = 1


def _create_console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_message(text: str) -> None:
    _create_console().print(escape_text(text))


def format_problems(problems: Sequence[str]) -> str:
    lines = "".join(f"\n  {problem}" for problem in problems)
    return f"Problems: {len(problems):,}{lines}"


def print_table(table: Table, *, transpose: bool = True) -> None:
    if transpose and len(table.header) > max(_MAX_COLUMN_COUNT, len(table.rows)):
        header, *rows = map(list, zip(table.header, *table.rows, strict=True))
        table = Table(table.title, header, rows, note=table.note)
    rich_table = rich.table.Table(
        title=escape_text(table.title),
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    for index, heading in enumerate(table.header):
        is_numeric = index >= table.label_column_count
        rich_table.add_column(
            escape_text(heading), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in table.rows:
        rich_table.add_row(*map(escape_text, row))
    console = _create_console()
    if not console.is_terminal:
        console.width = 160
    console.print(rich_table, soft_wrap=False)
    if table.note:
        console.print(escape_text(table.note), end="\n\n", style="dim")


@contextmanager
def open_terminal_progress(*, resumable: bool = True) -> Iterator[Progress]:
    """Report progress on stderr, and convert SIGINT or SIGTERM into a `RainRigError`."""
    try:
        with interrupt_on_first_signal():
            yield TerminalProgress()
    except KeyboardInterrupt:
        suffix = ", and the same command resumes" if resumable else ""
        raise RainRigError(f"Stopped. The stored files are intact{suffix}.") from None


class TerminalProgress(Progress):
    """Shows progress bars on a terminal, and periodic log lines otherwise."""

    def __init__(self) -> None:
        self._console = _create_console(stderr=True)

    def note(self, text: str) -> None:
        self._console.print(escape_text(text))

    def warn(self, text: str) -> None:
        self._console.print(f"Warning: {escape_text(text)}", style="yellow")

    def ask(self, request: str) -> bool:
        if not sys.stdin.isatty():
            return False
        self._console.print(f"\a{escape_text(request)} Then press Enter.", style="bold")
        # A thread left waiting in `sys.stdin` would crash the interpreter as it exits.
        return bool(os.read(sys.stdin.fileno(), 1024))

    @contextmanager
    def task(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        start_time = time.monotonic()
        track = self._track_with_bar if self._console.is_terminal else self._track_with_log
        with track(label, total) as advance:
            yield advance
        if (seconds := time.monotonic() - start_time) >= _MIN_REPORTED_DURATION_S:
            self.note(f"{label}: done in {timedelta(seconds=round(seconds))}")

    @contextmanager
    def _track_with_bar(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        with rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TextColumn("{task.fields[remaining_time]}"),
            console=self._console,
            transient=True,
            refresh_per_second=4,
        ) as bars:
            estimator = RemainingTimeEstimator(total)
            task = bars.add_task(escape_text(label), total=total, remaining_time="starting")

            def advance_task() -> None:
                estimator.record_step()
                bars.update(task, advance=1, remaining_time=estimator.format_remaining_time())

            yield advance_task

    @contextmanager
    def _track_with_log(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        estimator, last_log_time = RemainingTimeEstimator(total), time.monotonic()

        def advance_task() -> None:
            nonlocal last_log_time
            estimator.record_step()
            if (now := time.monotonic()) - last_log_time >= _LOG_INTERVAL_S:
                last_log_time, remaining_time = now, estimator.format_remaining_time()
                self.note(f"{label}: {estimator.completed_count}/{total}, {remaining_time}")

        yield advance_task
