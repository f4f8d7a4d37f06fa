"""Commands that take a recipe."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rainrig_core
from rainrig_core.cli.options import (
    ClusterOption,
    DataOption,
    DeviceOption,
    JsonOption,
    LimitOption,
    OutputOption,
    OverwriteOption,
    PluginsOption,
    RecipeArgument,
    RecipeOrRigArgument,
    RigOption,
    SettingsOption,
    ShardOption,
    parse_dataset_roots,
)
from rainrig_core.cli.shortcuts import (
    DatasetOption,
    DetectorsOption,
    MetricsOption,
    SegmentersOption,
    expand_shortcuts,
)
from rainrig_core.cli.streams import print_json
from rainrig_core.recipe.lookup import list_shipped_files

if TYPE_CHECKING:
    from rainrig_core.capture.preview import PreviewFrame

commands = typer.Typer()


@commands.command(
    "run",
    no_args_is_help=True,
    epilog="\n\n".join(
        f"Shipped {kind}s: {', '.join(list_shipped_files(kind))}." for kind in ("recipe", "rig")
    ),
)
def run_recipe(
    recipe: RecipeArgument,
    rig: RigOption = None,
    data: DataOption = None,
    out: OutputOption = None,
    limit: LimitOption = None,
    until: Annotated[
        str,
        typer.Option(
            metavar="STAGE",
            help="Stop after calibrate, capture, derain, segment, detect, evaluate or report.",
        ),
    ] = "report",
    shard: ShardOption = None,
    cluster: ClusterOption = None,
    device: DeviceOption = None,
    dataset: DatasetOption = None,
    segmenters: SegmentersOption = None,
    detectors: DetectorsOption = None,
    metrics: MetricsOption = None,
    settings: SettingsOption = None,
    plugins: PluginsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the experiment that a recipe describes.

    Repeating the command resumes the run. If RECIPE is the directory of a run or an export, that
    dataset is made again.
    """
    from rainrig_core.api.run import is_main_process
    from rainrig_core.cli.terminal import format_problems, open_terminal_progress

    shortcuts = expand_shortcuts(dataset, segmenters, detectors, metrics, plugins)
    with open_terminal_progress() as progress, rainrig_core.cluster(cluster):
        summary = rainrig_core.run(
            recipe,
            rig=rig,
            data=parse_dataset_roots(data),
            out=out,
            limit=limit,
            until=until,
            shard=shard,
            device=device,
            settings=[*shortcuts, *(settings or ())],
            plugins=plugins or (),
            progress=progress,
        )
    if not is_main_process():
        return
    if as_json:
        print_json(summary.to_json())
    else:
        _print_run_summary(summary)
    if not summary.complete:
        raise rainrig_core.RainRigError(
            f"The run is incomplete. {format_problems(summary.problems)}"
        )


@commands.command("plan")
def plan_run(
    recipe: RecipeArgument,
    rig: RigOption = None,
    data: DataOption = None,
    out: OutputOption = None,
    limit: LimitOption = None,
    shard: ShardOption = None,
    device: DeviceOption = None,
    dataset: DatasetOption = None,
    segmenters: SegmentersOption = None,
    detectors: DetectorsOption = None,
    metrics: MetricsOption = None,
    settings: SettingsOption = None,
    plugins: PluginsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate a run's frames, duration and disk usage."""
    from rainrig_core.cli.terminal import print_message

    shortcuts = expand_shortcuts(dataset, segmenters, detectors, metrics, plugins)
    run_plan = rainrig_core.plan(
        recipe,
        rig=rig,
        data=parse_dataset_roots(data),
        out=out,
        limit=limit,
        shard=shard,
        device=device,
        settings=[*shortcuts, *(settings or ())],
        plugins=plugins or (),
    )
    if as_json:
        print_json(run_plan)
        return
    print_message(f"Into {run_plan['folder']}{', as a demo' * run_plan['demo']}:")
    for entry in run_plan["passes"]:
        counts = f"{entry['left']:,} of {entry['wanted']:,}"
        print_message(f"  {entry['name']}: {counts} frames to capture")
    shot_duration = (
        f"{run_plan['shot_s']:.2f} s per shot, "
        f"{'measured' if run_plan['shot_s_measured'] else 'assumed'}"
    )
    print_message(
        f"Time: {_format_duration(run_plan['hours'])} before any training, at {shot_duration}"
    )
    print_message(
        f"Disk: about {run_plan['disk_bytes'] / 1e9:.2f} GB, "
        f"of {run_plan['free_bytes'] / 1e9:.0f} free"
    )
    if run_plan["resolution"]:
        print_message(run_plan["resolution"])
    for estimate in run_plan["training"]:
        hours = estimate["hours"]
        duration = "an unknown time" if hours is None else f"{_format_duration(hours)} here"
        print_message(
            f"Training {estimate['model']}: {duration}"
            f"{', unless it is unchanged' * estimate['trained']}"
        )
    if run_plan["missing"]:
        raise rainrig_core.RainRigError("Weights are missing.\n" + "\n".join(run_plan["missing"]))
    if run_plan["disk_bytes"] > run_plan["free_bytes"]:
        raise rainrig_core.RainRigError(
            "The frames exceed the free disk space. Choose another disk with --out."
        )


@commands.command("calibrate")
def calibrate_rig(
    recipe: RecipeOrRigArgument = None,
    rig: RigOption = None,
    data: DataOption = None,
    out: OutputOption = None,
    settings: SettingsOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Measure a rig's geometry, colour and blur."""
    from rainrig_core.cli.terminal import open_terminal_progress, print_message

    with open_terminal_progress() as progress:
        pages = rainrig_core.calibrate(
            recipe,
            rig=rig,
            data=parse_dataset_roots(data),
            out=out,
            settings=settings or (),
            plugins=plugins or (),
            progress=progress,
        )
    for page in pages:
        print_message(f"Calibrated: {page}")


@commands.command("preview")
def preview_camera(
    recipe: RecipeOrRigArgument = None,
    rig: RigOption = None,
    frames: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Stop after N photos.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the latest view to this PNG file.")
    ] = None,
    settings: SettingsOption = None,
    plugins: PluginsOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Show a rig's camera view, to help you aim and focus."""
    from rainrig_core.cli.terminal import TerminalProgress, print_message
    from rainrig_core.media import encode_image
    from rainrig_core.media.files import expand_path
    from rainrig_core.storage.outputs import Output, OutputWriter

    progress = TerminalProgress()
    if out and out.suffix.lower() != ".png":
        raise rainrig_core.InputError(f"--out: the name must end in .png, and {out.name} does not.")
    outputs = [Output.for_file(expand_path(out), "preview")] if out else []
    writer = OutputWriter(outputs, overwrite=overwrite)

    def show_frame(frame: PreviewFrame) -> None:
        print_message(str(frame))
        for output in outputs:
            with writer.acquire_locks(progress):
                writer.write_output(output, encode_image(frame.view))

    rainrig_core.preview(
        recipe,
        watch=show_frame,
        rig=rig,
        frames=frames,
        settings=settings or (),
        plugins=plugins or (),
        progress=progress,
    )


@commands.command("doctor")
def diagnose_rig(
    recipe: RecipeOrRigArgument = None,
    rig: RigOption = None,
    spray: Annotated[
        bool, typer.Option("--spray", help="Also run the pump for 2 seconds, and then any wiper.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the drafted rig file here.")
    ] = None,
    overwrite: OverwriteOption = False,
    settings: SettingsOption = None,
    plugins: PluginsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Detect devices and draft a rig file, or test a given rig."""
    from rainrig_core.cli.terminal import open_terminal_progress, print_message

    with open_terminal_progress() as progress:
        diagnosis = rainrig_core.diagnose(
            recipe,
            rig=rig,
            spray=spray,
            overwrite=overwrite,
            out=out,
            settings=settings or (),
            plugins=plugins or (),
            progress=progress,
        )
    if as_json:
        print_json(diagnosis)
    else:
        for device in diagnosis["found"]:
            print_message(f"Found {device['kind']}: {device['description']}")
        for line in (
            *diagnosis["notes"],
            *(f"Problem: {problem}" for problem in diagnosis["problems"]),
        ):
            print_message(line)
        if not diagnosis["tried"]:
            print_message(
                f"\n{diagnosis['draft']}\n"
                "Save this rig file with --out FILE, then test it: rainrig doctor FILE"
            )
        elif not diagnosis["problems"]:
            print_message("The rig works.")
    raise typer.Exit(1 if diagnosis["problems"] else 0)


def _print_run_summary(summary: rainrig_core.RunSummary) -> None:
    from rainrig_core.cli.terminal import print_message, print_table
    from rainrig_core.evaluation.score_csv import get_image_scores_path
    from rainrig_core.report.robustness import summarize_robustness
    from rainrig_core.report.tables import create_score_tables
    from rainrig_core.storage.run_directory import RunDirectory

    print_message("")
    for table in create_score_tables(summary.results):
        print_table(table)
    for model in summarize_robustness(summary.results):
        print_table(model.table, transpose=False)
    if summary.provenance:
        print_message(summary.provenance)
    paths_by_label = {
        "Run": summary.folder,
        "Frames": summary.folder / "frames",
        "Models": summary.folder / "models",
        "Scores": summary.folder / "results.json" if summary.results else None,
        "CSV": get_image_scores_path(RunDirectory(summary.folder)) if summary.results else None,
        "Report": summary.report,
    }
    for label, path in paths_by_label.items():
        if path and path.exists():
            print_message(f"{label + ':':<8}{path}")


def _format_duration(hours: float) -> str:
    if hours >= 2:
        return f"about {hours:.1f} hours"
    return f"about {60 * hours:.0f} minutes" if hours >= 2 / 60 else "under 2 minutes"
