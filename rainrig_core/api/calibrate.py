"""`rainrig calibrate`: calibration of a rig, without capturing frames."""

from collections.abc import Iterable
from pathlib import Path

from rainrig_core.api.run_setup import lock_run_directory, record_start
from rainrig_core.capture import session
from rainrig_core.interfaces.progress import Progress
from rainrig_core.recipe.loading import DatasetRoots, load_bench
from rainrig_core.report.calibration_page import write_calibration_page
from rainrig_core.storage.run_directory import RunDirectory


def calibrate(
    recipe: Path | str | None = None,
    *,
    rig: Path | str | None = None,
    data: DatasetRoots | None = None,
    out: Path | str | None = None,
    settings: Iterable[str] = (),
    plugins: Iterable[Path | str] = (),
    progress: Progress | None = None,
) -> list[Path]:
    """Calibrate a rig, once for each camera setting of the recipe.

    Args:
        recipe: A recipe or a rig, as a file or a shipped name.
        rig: A rig file or shipped name, which replaces the recipe's rig.
        data: The dataset root, or a mapping from dataset names to roots.
        out: The run directory that stores the calibrations. The default is under `runs/`.
        settings: `KEY=VALUE` overrides of the recipe.
        plugins: Python files that define additional plugins.
        progress: Receives progress updates and warnings. The default discards them.

    Returns:
        The path of each calibration's HTML page.

    Raises:
        InputError: The recipe or rig is missing or invalid, or `out` cannot be used.
        RainRigError: A device or the calibration fails.
    """
    experiment = load_bench(recipe, rig=rig, data=data, settings=settings, plugins=plugins)
    run_directory = RunDirectory(out or experiment.get_default_directory())
    progress = progress or Progress()
    with lock_run_directory(experiment, run_directory, progress):
        if not run_directory.exists():
            record_start(experiment, run_directory, None)
        names = session.calibrate_cameras(experiment, run_directory, progress)
        return [
            write_calibration_page(run_directory.get_calibration_directory(name)) for name in names
        ]
