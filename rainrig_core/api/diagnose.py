"""`rainrig doctor`: device detection, and a functional test of a rig."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from rainrig_core.calibration import sensor_checks
from rainrig_core.capture.preview import stream_preview_frames
from rainrig_core.devices.rig import LiveBench, open_bench
from rainrig_core.errors import RainRigError, describe_missing_package
from rainrig_core.interfaces.events import Burst
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Array, Image
from rainrig_core.media.files import expand_path
from rainrig_core.recipe.loading import load_bench
from rainrig_core.recipe.schema import DEVICE_KINDS
from rainrig_core.registry import Registry
from rainrig_core.storage.outputs import write_output_file
from rainrig_core.storage.resume_validation import to_json_value

_TEST_SPRAY_S = 2.0
_SETTLE_S = 0.5
_DEFAULT_PLUGINS = {
    "camera": "webcam" if sys.platform == "win32" else "gphoto2",
    "display": "monitor",
    "sprayer": "manual",
}


class DetectedDevice(TypedDict):
    """A connected device that a driver plugin discovered."""

    kind: str
    description: str
    entry: dict[str, Any]
    """The device's entry in a rig file: `use` and the plugin's options."""


class Diagnosis(TypedDict):
    """The result of `diagnose`."""

    found: list[DetectedDevice]
    draft: str
    """A rig file for the detected devices, as YAML."""
    tried: bool
    """Whether a rig was given and tested."""
    notes: list[str]
    problems: list[str]


def diagnose(
    recipe: Path | str | None = None,
    *,
    rig: Path | str | None = None,
    spray: bool = False,
    out: Path | str | None = None,
    overwrite: bool = False,
    settings: Iterable[str] = (),
    plugins: Iterable[Path | str] = (),
    progress: Progress | None = None,
) -> Diagnosis:
    """Detect devices and draft a rig file. Given a recipe or a rig, also test each device.

    Args:
        recipe: A recipe or a rig, as a file or a shipped name.
        rig: A rig file or shipped name, which replaces the recipe's rig.
        spray: Whether to run the pump for 2 seconds, and then the wiper if there is one.
        out: The file to write the drafted rig to.
        overwrite: Whether to replace an `out` file that this function did not write.
        settings: `KEY=VALUE` overrides of the recipe.
        plugins: Python files that define additional plugins.
        progress: Receives progress updates and warnings. The default discards them.

    Returns:
        The detected devices and the draft. Device failures are listed in `problems`.

    Raises:
        InputError: The recipe or rig is invalid, or `out` needs `overwrite`.
        RainRigError: `out` cannot be written.
    """
    plugins, has_rig = list(plugins), recipe is not None or rig is not None
    experiment = (
        load_bench(recipe, rig=rig, settings=settings, plugins=plugins) if has_rig else None
    )
    registry = experiment.registry if experiment else Registry(plugins)
    log = _DiagnosticLog([*registry.problems, *registry.list_name_conflicts()])
    devices = _discover_devices(registry, log)
    if not find_spec("onnxruntime"):
        log.notes.append(describe_missing_package("onnxruntime", "onnx"))
    draft = _draft_rig_file(devices)
    if out:
        write_output_file(expand_path(out), draft.encode(), command="doctor", overwrite=overwrite)
    if experiment:
        bench_context = open_bench(
            experiment,
            progress or Progress(),
            experiment.recipe.captured_passes[0],
            needs_sprayer=True,
            require_all_devices=False,
        )
        with log.collect_errors(), bench_context as bench:
            _check_rig(bench, spray, log)
    return {
        "found": devices,
        "draft": draft,
        "tried": has_rig,
        "notes": log.notes,
        "problems": log.problems,
    }


class _DiagnosticLog:
    def __init__(self, problems: list[str]) -> None:
        self.problems = problems
        self.notes: list[str] = []

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Append a `RainRigError` to `problems`, so that later checks still run."""
        try:
            yield
        except RainRigError as error:
            self.problems.append(str(error))


def _discover_devices(registry: Registry, log: _DiagnosticLog) -> list[DetectedDevice]:
    devices: list[DetectedDevice] = []
    for kind in (*DEVICE_KINDS, "accessory"):
        for name in registry.list_names(kind):
            try:
                options_by_description = registry.load_class(kind, name).discover()
            except Exception as error:
                log.notes.append(f"Discovery failed for the {kind} plugin '{name}': {error}")
                continue
            devices += [
                {
                    "kind": kind,
                    "description": description,
                    "entry": {"use": name, **to_json_value(options)},
                }
                for description, options in options_by_description.items()
            ]
    return devices


def _draft_rig_file(devices: list[DetectedDevice]) -> str:
    """Return YAML with the first device of each kind, and the others as comments."""
    lines = []
    for kind in DEVICE_KINDS:
        entries = [device for device in devices if device["kind"] == kind]
        entries = entries or [
            {
                "kind": kind,
                "entry": {"use": _DEFAULT_PLUGINS[kind]},
                "description": "none was found",
            }
        ]
        for index, device in enumerate(entries):
            options = ", ".join(
                f"{key}: {json.dumps(value)}" for key, value in device["entry"].items()
            )
            comment = " ".join(device["description"].split())
            lines.append(f"{'# ' * (index > 0)}{kind}: {{{options}}}  # {comment}\n")
    return "".join(lines)


def _check_rig(bench: LiveBench, spray: bool, log: _DiagnosticLog) -> None:
    log.problems += bench.open_errors.values()
    with log.collect_errors():
        for kind, details in bench.get_device_details().items():
            log.notes.append(f"The {kind} opens: {json.dumps(to_json_value(details))}")
    if "camera" not in bench.open_errors:
        with log.collect_errors():
            _check_camera(bench, log)
    if spray and bench.pump and "sprayer" not in bench.open_errors:
        with log.collect_errors():
            nozzles = tuple(range(bench.pump.sprayer.device.nozzles))
            bench.pump.start_burst(Burst(1, _TEST_SPRAY_S, nozzles))
            bench.wait_seconds(_TEST_SPRAY_S)
            bench.stop_sprayer()
            log.notes.append("Sprayed. Check that water reached the glass, then wipe it.")
    if spray and not bench.open_errors:
        with log.collect_errors():
            if bench.accessories.wipe_glass():
                log.notes.append("Ran the wiper. Check that the glass is clear.")


def _check_camera(bench: LiveBench, log: _DiagnosticLog) -> None:
    if "display" in bench.open_errors:
        bench.capture_and_process(lambda photo: photo.decode_pixels())
        return
    frame = next(stream_preview_frames(bench))
    log.notes.append(f"The camera's view of the screen: {frame}")
    if not frame.is_in_frame:
        log.problems.append("The screen is not entirely in frame. Aim with `rainrig preview`.")
    if frame.clipped_fraction > 0.02:
        log.problems.append("White is clipped. Use a faster shutter speed or a lower ISO.")
    red_pattern = sensor_checks.create_red_pattern(bench.screen)
    if problem := _check_pixels(bench, red_pattern, sensor_checks.find_mosaic_problem):
        log.problems.append(problem)
    white_pattern = np.full_like(red_pattern, 255)
    # Calibration accepts any range, so this is only a note.
    if note := _check_pixels(bench, white_pattern, sensor_checks.find_bit_depth_problem):
        log.notes.append(note)


def _check_pixels(
    bench: LiveBench, pattern: Image, find_problem: Callable[[Array], str | None]
) -> str | None:
    bench.show_image(pattern)
    bench.wait_seconds(_SETTLE_S)
    return bench.capture_and_process(lambda photo: find_problem(photo.decode_pixels()))
