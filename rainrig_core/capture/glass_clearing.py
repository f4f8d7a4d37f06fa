"""Clearing one spray's water from the glass before a pass with a different spray."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from rainrig_core.calibration.calibrated_rig import CalibratedRig
from rainrig_core.capture.glass_controller import MAX_WIPE_COUNT
from rainrig_core.capture.pending_passes import PendingPass
from rainrig_core.errors import DeviceFault
from rainrig_core.media import write_atomically
from rainrig_core.recipe.experiment import Experiment
from rainrig_core.recipe.schema import Spray

_CLEAR_COVERAGE = 0.02
_ACCESSORY_PROBE_COUNT = 3
_MIN_COVERAGE_DROP = 0.005
_STALL_TIMEOUT_S = 1800
_MAX_PROBE_INTERVAL_S = 60  # each probe wears the shutter


def prepare_glass(
    rig: CalibratedRig, experiment: Experiment, pending_pass: PendingPass, record_path: Path
) -> None:
    """Clear the glass if the pass needs that, and apply the pass's accessory settings.

    Water stays if `record_path` shows that it came from the same spray, sprayer and accessories.
    """
    settings, accessories = pending_pass.settings, rig.bench.accessories
    options = experiment.get_pass_device_options(settings)
    devices = {key: options[key] for key in ("sprayer", "accessories") if key in options}
    if not (settings.spray or devices) or _read_record(record_path) == (settings.spray, devices):
        accessories.apply_settings(settings.accessories)
        return
    accessories.apply_settings({})
    _clear_glass(rig, f"The pass '{pending_pass.name}' must start from clear glass.")
    if settings.accessories:
        accessories.apply_settings(settings.accessories)
        _require_unchanged_image(rig, pending_pass.name)
    if settings.spray:
        # Write the record before spraying, so that it stays correct if the process is killed.
        record = settings.spray.model_dump(mode="json") | {"devices": devices}
        write_atomically(record_path, json.dumps(record).encode())


def _read_record(path: Path) -> tuple[Spray, dict[str, Any]] | None:
    with suppress(FileNotFoundError, ValueError):
        record = dict(json.loads(path.read_bytes()))
        devices = record.pop("devices", {})
        return Spray.model_validate(record), devices
    return None


def _require_unchanged_image(rig: CalibratedRig, pass_name: str) -> None:
    """Refuse accessory settings that would be measured as water on clear glass."""
    # The best of several probes counts, because a running wiper may be in view.
    for _ in range(_ACCESSORY_PROBE_COUNT):
        if (coverage := rig.capture_valid_probe().wetness.coverage) <= _CLEAR_COVERAGE:
            return
    raise DeviceFault(
        f"The `accessories` of the pass '{pass_name}' change {coverage:.0%} of the image through "
        "clear glass, which would be measured as water. Dim them, or aim them away from the "
        "screen and the lens."
    )


def _clear_glass(rig: CalibratedRig, reason: str) -> None:
    wipe_count = 0
    while (coverage := rig.capture_valid_probe().wetness.coverage) > _CLEAR_COVERAGE:
        if wipe_count == MAX_WIPE_COUNT or not rig.bench.request_wipe(reason):
            _wait_until_clear(rig, coverage, reason)
            return
        wipe_count += 1


def _wait_until_clear(rig: CalibratedRig, coverage: float, reason: str) -> None:
    """Wait for as long as the measured coverage keeps falling."""
    bench = rig.bench
    bench.progress.note(f"{reason} Waiting for it to dry: {coverage:.0%} is under water.")
    reference_coverage, reference_time_s, interval_s = coverage, bench.clock.now(), 1.0
    while coverage > _CLEAR_COVERAGE:
        if coverage < reference_coverage - _MIN_COVERAGE_DROP:
            reference_coverage, reference_time_s = coverage, bench.clock.now()
        elif bench.clock.now() - reference_time_s > _STALL_TIMEOUT_S:
            raise DeviceFault(
                f"{reason} Its coverage has stayed at {coverage:.0%} for "
                f"{_STALL_TIMEOUT_S // 60} minutes. Wipe it dry, then run the same command again."
            )
        bench.wait_seconds(interval_s)
        interval_s = min(1.5 * interval_s, _MAX_PROBE_INTERVAL_S)
        coverage = rig.capture_valid_probe().wetness.coverage
