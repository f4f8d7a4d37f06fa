"""`rainrig preview`: a live view for aiming and focusing the camera."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from rainrig_core.capture.preview import PreviewFrame, stream_preview_frames
from rainrig_core.devices.rig import open_bench
from rainrig_core.interfaces.progress import Progress
from rainrig_core.recipe.loading import load_bench


def preview(
    recipe: Path | str | None = None,
    *,
    watch: Callable[[PreviewFrame], None],
    rig: Path | str | None = None,
    frames: int | None = None,
    settings: Iterable[str] = (),
    plugins: Iterable[Path | str] = (),
    progress: Progress | None = None,
) -> None:
    """Show an aiming target on the rig's display, with the camera's view inset.

    Args:
        recipe: A recipe or a rig, as a file or a shipped name.
        watch: Called with each frame, which has the camera's `view` and prints its measurements.
        rig: A rig file or shipped name, which replaces the recipe's rig.
        frames: The number of shots to take. The default is to continue until interrupted.
        settings: `KEY=VALUE` overrides of the recipe.
        plugins: Python files that define additional plugins.
        progress: Receives progress updates and warnings. The default discards them.

    Raises:
        InputError: The recipe or rig is missing or invalid.
        RainRigError: The camera or the display fails.
    """
    experiment = load_bench(recipe, rig=rig, settings=settings, plugins=plugins)
    first_pass = experiment.recipe.captured_passes[0]
    with (
        suppress(KeyboardInterrupt),
        open_bench(experiment, progress or Progress(), first_pass) as bench,
    ):
        for frame in islice(stream_preview_frames(bench), frames):
            watch(frame)
