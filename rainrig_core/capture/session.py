"""One capture session: calibration, then the dry passes, then the wet passes."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from rainrig_core.calibration.calibrated_rig import CalibratedRig
from rainrig_core.calibration.procedure import calibrate_bench
from rainrig_core.calibration.revalidation import find_recalibration_reason
from rainrig_core.capture.glass_clearing import prepare_glass
from rainrig_core.capture.loop import MAX_PREFETCHED_SHOTS, MAX_PROCESSING_SHOTS, CaptureLoop
from rainrig_core.capture.pending_passes import PendingPass, list_pending_passes
from rainrig_core.capture.reprocessing import rectify_stored_photos
from rainrig_core.capture.resolution_loss import (
    ResolutionWarner,
    estimate_shown_size,
    find_largest_size,
)
from rainrig_core.capture.spray_controller import resolve_nozzles
from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.devices.rig import LiveBench, open_bench
from rainrig_core.errors import PictureError
from rainrig_core.interfaces.progress import Progress
from rainrig_core.recipe.experiment import Experiment, ImagingDevices
from rainrig_core.recipe.schema import Pass
from rainrig_core.rectification.calibration_record import METADATA_FILE, Calibration
from rainrig_core.rectification.pose import MODE_COUNT, Pose
from rainrig_core.storage.calibration_names import create_setup, find_calibration_names
from rainrig_core.storage.resume_validation import to_json_value
from rainrig_core.storage.run_directory import RunDirectory

_BENCH_DIRECTORY = ".bench"


@dataclass(frozen=True)
class CalibratedDevices:
    """A configuration of the camera and the display, and its valid calibration."""

    devices: ImagingDevices
    calibration_name: str
    rig: CalibratedRig


def capture_passes(
    experiment: Experiment, index: RunIndex, reader: RunReader, progress: Progress
) -> None:
    """Capture the missing frames. If there are none, no device is opened."""
    options = experiment.recipe.capture
    pending_passes = list_pending_passes(experiment, index, reader)
    for pending_pass in pending_passes:
        rectify_stored_photos(options, reader, index.skipped, pending_pass)
    pending_passes = [
        pending_pass
        for pending_pass in pending_passes
        if _has_readable_record(index, reader, pending_pass)
    ]
    if not pending_passes:
        return
    devices_by_pass = {
        pending_pass.name: experiment.get_imaging_devices(pending_pass.settings)
        for pending_pass in pending_passes
    }
    resolution_warner = ResolutionWarner(progress)
    largest_size = find_largest_size(reader, pending_passes)
    # The bench closes before the workers, so the pump stops first and valid photos are still
    # stored.
    with (
        ThreadPoolExecutor(
            MAX_PROCESSING_SHOTS + 1 + MAX_PREFETCHED_SHOTS, "rainrig-capture"
        ) as workers,
        _open_session_bench(
            experiment,
            reader.run_directory,
            progress,
            [pending_pass.settings for pending_pass in pending_passes],
        ) as bench,
    ):

        def capture_pass(pending_pass: PendingPass, calibrated: CalibratedDevices) -> None:
            bench.select_imaging_devices(calibrated.devices)
            if pending_pass.settings.spray:
                bench.select_sprayer(experiment.get_device_entry("sprayer", pending_pass.settings))
            record_path = reader.run_directory.path / _BENCH_DIRECTORY / "spray.json"
            prepare_glass(calibrated.rig, experiment, pending_pass, record_path)
            CaptureLoop(
                options,
                reader,
                index.skipped,
                pending_pass,
                calibrated.rig,
                calibrated.calibration_name,
                workers,
                resolution_warner,
            ).run_pass()

        if largest_size:
            shown_size = estimate_shown_size(largest_size, bench.screen, options.per_screen)
            resolution_warner.check_size(largest_size, shown_size)
        wet_pass_devices: dict[str, CalibratedDevices] = {}
        for devices in _deduplicate_devices(list(devices_by_pass.values())):
            calibrated = _ensure_calibration(experiment, reader.run_directory, bench, devices)
            for pending_pass in (
                pending_pass
                for pending_pass in pending_passes
                if devices_by_pass[pending_pass.name] == devices
            ):
                if pending_pass.settings.spray:
                    wet_pass_devices[pending_pass.name] = calibrated
                else:
                    capture_pass(pending_pass, calibrated)
        for pending_pass in pending_passes:
            if pending_pass.settings.spray:
                capture_pass(pending_pass, wet_pass_devices[pending_pass.name])


def calibrate_cameras(
    experiment: Experiment, run_directory: RunDirectory, progress: Progress
) -> list[str]:
    """Ensure that each camera and display configuration is calibrated. Return the names."""
    passes = experiment.recipe.captured_passes
    if not passes:
        return []
    with _open_session_bench(experiment, run_directory, progress, passes) as bench:
        configurations = _deduplicate_devices(
            [experiment.get_imaging_devices(settings) for settings in passes]
        )
        return [
            _ensure_calibration(experiment, run_directory, bench, devices).calibration_name
            for devices in configurations
        ]


def _has_readable_record(index: RunIndex, reader: RunReader, pending_pass: PendingPass) -> bool:
    """Return whether any missing record is readable, so that the rig needs to be opened."""
    for record in pending_pass.records_to_capture:
        try:
            return bool(reader.sources.get_checksum(record))
        except PictureError as error:
            index.skipped.add_error(record, error)
    return False


@contextmanager
def _open_session_bench(
    experiment: Experiment, run_directory: RunDirectory, progress: Progress, passes: Sequence[Pass]
) -> Iterator[LiveBench]:
    needs_sprayer, state_directory = (
        any(settings.spray for settings in passes),
        run_directory.path / _BENCH_DIRECTORY,
    )
    with open_bench(
        experiment, progress, passes[0], directory=state_directory, needs_sprayer=needs_sprayer
    ) as bench:
        for settings in passes:
            if settings.spray:  # fail on an invalid nozzle before the dry passes
                bench.select_sprayer(experiment.get_device_entry("sprayer", settings))
                resolve_nozzles(bench, settings.spray)
        stored_details = run_directory.read_manifest().get("devices", {})
        run_directory.update_manifest(
            devices=stored_details | to_json_value(bench.get_device_details())
        )
        yield bench


def _deduplicate_devices(configurations: list[ImagingDevices]) -> list[ImagingDevices]:
    return [
        devices
        for index, devices in enumerate(configurations)
        if devices not in configurations[:index]
    ]


def _ensure_calibration(
    experiment: Experiment, run_directory: RunDirectory, bench: LiveBench, devices: ImagingDevices
) -> CalibratedDevices:
    bench.select_imaging_devices(devices)
    bench.accessories.apply_settings({})
    protocol, options = experiment.protocol, {}
    for kind, entry in devices._asdict().items():
        options[kind] = experiment.get_significant_options(kind, entry)
        protocol["defaults"].update(experiment.list_plugin_defaults(f"rig.{kind}", kind, entry))
    latest_name, name = find_calibration_names(
        run_directory, create_setup(protocol, options), protocol["defaults"], METADATA_FILE
    )

    def create_rig(name: str, calibration: Calibration) -> CalibratedRig:
        poses = [frame.view["pose"] for frame in run_directory.frames if frame.calibration == name]
        rig = CalibratedRig(
            bench, calibration, Pose(np.array(poses[-1] if poses else [0.0] * MODE_COUNT))
        )
        rig.settle_s = max(calibration.settle_s, experiment.recipe.capture.settle_s)
        return rig

    if latest_name:
        rig = create_rig(
            latest_name, Calibration.load(run_directory.get_calibration_directory(latest_name))
        )
        reason = find_recalibration_reason(rig)
        if reason is None:
            return CalibratedDevices(devices, latest_name, rig)
        bench.progress.warn(f"The stored calibration no longer holds. {reason} Calibrating again.")
    calibration = calibrate_bench(bench)
    calibration.save(run_directory.get_calibration_directory(name))
    return CalibratedDevices(devices, name, create_rig(name, calibration))
