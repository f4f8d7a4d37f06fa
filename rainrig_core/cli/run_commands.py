"""Commands that operate on run directories."""

from pathlib import Path
from typing import Annotated

import typer

import rainrig_core
from rainrig_core.cli.options import (
    DataOption,
    JsonOption,
    OverwriteOption,
    PluginsOption,
    RunArgument,
    parse_dataset_roots,
)
from rainrig_core.cli.streams import print_json

commands = typer.Typer()


@commands.command("status")
def show_status(run: RunArgument, as_json: JsonOption = False) -> None:
    """Show a run's state and progress."""
    from rainrig_core.cli.terminal import print_message, print_table
    from rainrig_core.report.run_tables import create_passes_table

    run_status = rainrig_core.status(run)
    if as_json:
        print_json(run_status)
        return
    scored_suffix = ", and scored" if run_status["evaluated"] else ""
    print_message(
        f"{run_status['name']}: {run_status['state']}{scored_suffix}. {run_status['provenance']}"
    )
    if run_status["error"]:
        print_message(f"Error: {run_status['error']}")
    print_table(create_passes_table(run_status["passes"]))
    print_message(f"Models: {', '.join(run_status['models']) or 'none'}")
    for path in run_status["kept_models"]:
        print_message(f"Earlier model: {path}")


@commands.command("verify")
def verify_run(
    run: Annotated[Path, typer.Argument(help="The directory of a run or an export.")],
    data: DataOption = None,
    plugins: PluginsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check that a run or an export is complete and undamaged."""
    from rainrig_core.cli.terminal import format_problems, open_terminal_progress, print_message

    with open_terminal_progress() as progress:
        result = rainrig_core.verify(
            run, data=parse_dataset_roots(data), plugins=plugins or (), progress=progress
        )
    if as_json:
        print_json(result)
    else:
        print_message(f"{result['frames']:,} frames checked. {format_problems(result['problems'])}")
        if result["unchecked"]:
            print_message(result["unchecked"])
    raise typer.Exit(0 if result["ok"] else 1)


@commands.command("report")
def write_report(run: RunArgument, overwrite: OverwriteOption = False) -> None:
    """Regenerate a run's report.html."""
    from rainrig_core.cli.terminal import print_message

    print_message(f"Report: {rainrig_core.write_report(run, overwrite=overwrite)}")


@commands.command("export")
def export_artifact(
    source: Annotated[
        str, typer.Argument(metavar="RUN", help="A run directory, or a model to export as ONNX.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new directory, or the ONNX file.")],
    format: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="NAME",
            help="source (the original dataset's layout), pairs, imagefolder, webdataset, "
            "coco, yolo or onnx.",
        ),
    ] = "source",
    passes: Annotated[
        list[str] | None,
        typer.Option("--pass", metavar="NAME", help="Export only this pass. Repeatable."),
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Export only this dataset.")
    ] = None,
    derainer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Export the frames after this derainer.")
    ] = None,
    data: DataOption = None,
    plugins: PluginsOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a run as a standard dataset, or a model as ONNX."""
    from rainrig_core.cli.terminal import open_terminal_progress, print_message

    if format == "onnx":
        rainrig_core.export_onnx(source, out, plugins=plugins or (), overwrite=overwrite)
        print_message(f"Wrote {out}")
        return
    if overwrite:
        raise rainrig_core.InputError(
            "--overwrite applies only to --format onnx. A dataset needs a new or empty directory."
        )
    with open_terminal_progress(resumable=False) as progress:
        summary = rainrig_core.export_run(
            source,
            out,
            format,
            dataset=dataset,
            passes=passes or None,
            derainer=derainer,
            data=parse_dataset_roots(data),
            plugins=plugins or (),
            progress=progress,
        )
    print_message(f"Wrote {summary['frames']:,} frames to {out}")


@commands.command("merge")
def merge_shards(
    shard_directories: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="The run directory of every --shard part."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new directory.")],
) -> None:
    """Merge runs that were captured with --shard into one run."""
    from rainrig_core.cli.terminal import open_terminal_progress, print_message

    with open_terminal_progress(resumable=False) as progress:
        summary = rainrig_core.merge(shard_directories, out, progress=progress)
    print_message(
        f"Merged {summary['frames']:,} frames in {out}. "
        "To train and score, run the recipe with that directory as --out."
    )
    if summary["missing"] > 0:
        raise rainrig_core.RainRigError(f"The shards are missing {summary['missing']:,} frames.")
