"""Commands that process an image, a video or a directory, without a recipe."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import rainrig_core
from rainrig_core.cli.options import (
    ClusterOption,
    DeviceOption,
    JsonOption,
    OverwriteOption,
    PluginsOption,
)
from rainrig_core.cli.shortcuts import MetricsOption, parse_metrics
from rainrig_core.cli.streams import print_json

commands = typer.Typer()

SourceArgument = Annotated[
    Path, typer.Argument(metavar="INPUT", help="An image, a video, or a directory of them.")
]
OutputPathOption = Annotated[
    Path, typer.Option(metavar="PATH", help="The output directory, or a file for a single input.")
]
ModelOption = Annotated[
    str,
    typer.Option(
        metavar="NAME_OR_FILE",
        help="A name from `rainrig plugins`, a model file, a run directory, an ONNX file or a "
        "Hugging Face repository.",
    ),
]
ModelSettingsOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set an option of the model.")
]
LosslessOption = Annotated[bool, typer.Option("--lossless", help="Encode videos without loss.")]


@commands.command("rain")
def rain_files(
    source: SourceArgument,
    out: OutputPathOption,
    preset: Annotated[
        str | None,
        typer.Option(
            "--preset",
            "--model",
            metavar="NAME",
            help="The kind of rain: any, drizzle, downpour, lens, sunshower, mud, defocused, "
            "window or car_camera.",
        ),
    ] = None,
    effect_names: Annotated[
        list[str] | None,
        typer.Option(
            "--effect",
            metavar="NAME",
            help="Weather in the air, such as fog or falling_rain. To get drops on the glass too, "
            "add --preset. "
            "Options are set as in --set fog.visibility_m=80 or --set depth.horizon=0.45.",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Set a rain option, as in severity=3 (0 to 5)."
        ),
    ] = None,
    plugins: PluginsOption = None,
    masks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write masks that mark the water.")
    ] = None,
    lossless: LosslessOption = False,
    cluster: ClusterOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Render rain on images or videos, without a rig."""
    from rainrig_core.cli.terminal import open_terminal_progress

    options: dict[str, Any] = ({"preset": preset} if preset else {}) | _parse_options(settings)
    effects = _pop_effects(effect_names, options, plugins) if effect_names else None
    augmenter = rainrig_core.Rain(**options) if options.keys() - {"seed"} or not effects else None
    with open_terminal_progress(resumable=False) as progress, rainrig_core.cluster(cluster):
        summary = rainrig_core.rain_files(
            source,
            out,
            augmenter,
            effects=effects,
            masks=masks,
            lossless=lossless,
            overwrite=overwrite,
            progress=progress,
        )
    _report_summary(summary, out)


@commands.command("derain")
def derain_files(
    source: SourceArgument,
    out: OutputPathOption,
    model: ModelOption = "compact",
    settings: ModelSettingsOption = None,
    plugins: PluginsOption = None,
    device: DeviceOption = None,
    per_frame: Annotated[
        bool, typer.Option("--per-frame", help="Do not use a video's neighbouring frames.")
    ] = False,
    lossless: LosslessOption = False,
    cluster: ClusterOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Remove raindrops on glass from images or videos."""
    _run_model_command(
        partial(
            rainrig_core.derain_files,
            source,
            out,
            model,
            per_frame=per_frame,
            lossless=lossless,
            overwrite=overwrite,
        ),
        out,
        settings,
        plugins,
        device,
        cluster,
    )


@commands.command("segment")
def segment_files(
    source: SourceArgument,
    out: OutputPathOption,
    model: ModelOption = "gmm",
    output: Annotated[
        str, typer.Option(metavar="KIND", help="Write class ids, colours or an overlay.")
    ] = "ids",
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Plot the first image's clustering error against the cluster count, as SVG.",
        ),
    ] = None,
    settings: ModelSettingsOption = None,
    plugins: PluginsOption = None,
    device: DeviceOption = None,
    lossless: LosslessOption = False,
    cluster: ClusterOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Give each pixel of images or videos a class or a cluster."""
    _run_model_command(
        partial(
            rainrig_core.segment_files,
            source,
            out,
            model,
            output=output,
            plot=plot,
            lossless=lossless,
            overwrite=overwrite,
        ),
        out,
        settings,
        plugins,
        device,
        cluster,
    )


@commands.command("detect")
def detect_files(
    source: SourceArgument,
    out: OutputPathOption,
    model: ModelOption,
    output: Annotated[
        str, typer.Option(metavar="KIND", help="Write the boxes as json or as an overlay.")
    ] = "json",
    min_score: Annotated[
        float, typer.Option(metavar="SCORE", help="Omit the boxes with a lower score.")
    ] = 0.5,
    settings: ModelSettingsOption = None,
    plugins: PluginsOption = None,
    device: DeviceOption = None,
    lossless: LosslessOption = False,
    cluster: ClusterOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Find the objects in images or videos."""
    _run_model_command(
        partial(
            rainrig_core.detect_files,
            source,
            out,
            model,
            output=output,
            min_score=min_score,
            lossless=lossless,
            overwrite=overwrite,
        ),
        out,
        settings,
        plugins,
        device,
        cluster,
    )


@commands.command("evaluate")
def evaluate_files(
    results: Annotated[Path, typer.Argument(help="The image, video, mask or directory to score.")],
    references: Annotated[Path, typer.Argument(help="The ground truth, paired by file name.")],
    convention: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="Compute PSNR and SSIM on y (luma), y16 (luma from 16 to 235) or rgb.",
        ),
    ] = "y",
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_FILE", help="Score masks that have these classes, such as cityscapes."
        ),
    ] = None,
    result_labels: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_FILE", help="The results' classes, if they differ from --labels."
        ),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="How the reference masks store classes: ids, grey, colours, binary or alpha. "
            "[default: detected]",
        ),
    ] = None,
    result_encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Like --encoding, for the result masks.")
    ] = None,
    pictures: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Score the results as clusterings of these images."),
    ] = None,
    metrics: MetricsOption = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write each pair's scores as CSV.")
    ] = None,
    device: DeviceOption = None,
    plugins: PluginsOption = None,
    overwrite: OverwriteOption = False,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score images, videos, masks or clusters against references."""
    from rainrig_core.cli.terminal import open_terminal_progress, print_table
    from rainrig_core.report.file_tables import create_file_tables

    with open_terminal_progress(resumable=False) as progress, rainrig_core.cluster(cluster):
        scores = rainrig_core.evaluate_files(
            results,
            references,
            convention=convention,
            labels=labels,
            result_labels=result_labels,
            encoding=encoding,
            result_encoding=result_encoding,
            pictures=pictures,
            metrics=parse_metrics(metrics or ()),
            csv=csv,
            device=device,
            plugins=plugins or (),
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print_json(scores)
    for table in () if as_json else create_file_tables(scores):
        print_table(table, transpose=False)
    _raise_if_problems(scores["problems"])


@commands.command("curate")
def curate_dataset(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A dataset's root, or a video.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")],
    dataset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The dataset plugin. [default: folder or video]"),
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Select N images.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A selection rule, such as light=day or per_scene=2.",
        ),
    ] = None,
    plugins: PluginsOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Select a varied subset of a dataset, and write its thumbnails."""
    from rainrig_core.cli.terminal import open_terminal_progress, print_message

    select = {"limit": limit} | _parse_options(settings)
    with open_terminal_progress(resumable=False) as progress:
        selection = rainrig_core.curate(
            source,
            out,
            select,
            dataset=dataset,
            seed=seed,
            plugins=plugins or (),
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print_json(selection)
    else:
        print_message(
            f"{selection['pictures']:,} images, {selection['by_day']:,} by day, "
            f"in {selection['scenes']:,} scenes."
        )
        print_message(
            f"Selected {len(selection['chosen']):,}: "
            f"see selection.json and contact_sheet.jpg in {out}"
        )
    _raise_if_problems(selection["problems"])


def _run_model_command(
    process_files: Callable[..., rainrig_core.FileSummary],
    out: Path,
    settings: list[str] | None,
    plugins: list[Path] | None,
    device: str | None,
    cluster: str | None,
) -> None:
    from rainrig_core.cli.terminal import open_terminal_progress

    options = _parse_options(settings) | ({"device": device} if device else {})
    with open_terminal_progress(resumable=False) as progress, rainrig_core.cluster(cluster):
        summary = process_files(options=options, plugins=plugins or (), progress=progress)
    _report_summary(summary, out)


def _parse_options(settings: list[str] | None) -> dict[str, Any]:
    from rainrig_core.recipe.overrides import parse_settings_to_dict

    return parse_settings_to_dict(settings or ())


def _pop_effects(
    names: list[str], options: dict[str, Any], plugins: list[Path] | None
) -> rainrig_core.EffectChain:
    """Create the effects `names`, and remove their keys and `depth` from `options`."""
    groups = {key: options.pop(key, {}) for key in dict.fromkeys([*names, "depth"])}
    for key, group in groups.items():
        if not isinstance(group, dict):
            raise rainrig_core.InputError(f"--set {key}: expected {key}.OPTION=VALUE.")
    entries = [{**groups[name], "use": name} for name in names]
    return rainrig_core.load_effects(
        *entries, depth=groups["depth"], seed=options.get("seed", 0), plugins=plugins or ()
    )


def _report_summary(summary: rainrig_core.FileSummary, out: Path) -> None:
    from rainrig_core.cli.terminal import print_message

    print_message(f"Wrote {summary['written']:,} to {out}")
    _raise_if_problems(summary["problems"])


def _raise_if_problems(problems: list[str]) -> None:
    from rainrig_core.cli.terminal import format_problems

    if problems:
        raise rainrig_core.RainRigError(format_problems(problems))
