"""The `rainrig` command. Subcommands import lazily, so that `--help` is fast."""

import atexit
import gc
import io
import logging
import os
import sys
import threading
import traceback
from typing import Annotated

import typer

from rainrig_core.cli import (
    design_command,
    file_commands,
    plugin_commands,
    recipe_commands,
    run_commands,
)
from rainrig_core.cli.compilation_notice import announce_compilation
from rainrig_core.cli.streams import EscapingFormatter, escape_text
from rainrig_core.errors import InputError, RainRigError

_GC_THRESHOLD = 20_000
_STDOUT_DESCRIPTOR = 1
_TRACEBACK_VARIABLE = "RAINRIG_TRACEBACK"

app = typer.Typer(
    help="Make rainy datasets indoors, then train and score models on them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(recipe_commands.commands)
app.add_typer(design_command.commands)
app.add_typer(file_commands.commands)
app.add_typer(run_commands.commands)
app.add_typer(plugin_commands.commands)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"rainrig {version('rainrig')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports allocate many objects and little garbage. Collecting during imports and again
    # at exit takes a quarter of the time of a short command that uses torch.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(_skip_final_collection)
    handler = logging.StreamHandler()
    handler.setFormatter(EscapingFormatter())
    logging.getLogger("rainrig").addHandler(handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    threading.Thread(target=announce_compilation, daemon=True).start()
    try:
        app()
    except Exception as error:
        if os.environ.get(_TRACEBACK_VARIABLE):
            raise
        # Output that failed to be written would fail again when Python flushes it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT_DESCRIPTOR)
        print(f"Error: {escape_text(_describe_error(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _skip_final_collection() -> None:
    # nanobind, which torch loads through triton, reports uncollected objects as leaks.
    if not any(cls.__module__ == "nanobind" for cls in object.__subclasses__()):
        gc.freeze()


def _describe_error(error: Exception) -> str:
    if isinstance(error, RainRigError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"{type(error).__name__} at {frame.filename}:{frame.lineno}: {error}\n"
        f"Set {_TRACEBACK_VARIABLE}=1 to see the call stack."
    )
