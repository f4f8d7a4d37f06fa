"""Names calibrations after the settings of the camera, the display and the geometry.

A name is a digest of every option, so it depends on which options the release had that computed
it. `run.json` therefore keeps the setups of earlier protocols, to recompute their names.
"""

from itertools import count, takewhile
from typing import Any

from rainrig_core.digests import compute_digest
from rainrig_core.storage.resume_validation import OptionDefaults, list_differences
from rainrig_core.storage.run_directory import RunDirectory

type Setup = dict[str, dict[str, Any]]
"""The options of the `camera`, the `display` and the `geometry`, as a protocol has them."""

_SETUP_KEYS = ("camera", "display", "geometry")


def create_setup(protocol: dict[str, Any], overrides: dict[str, Any]) -> Setup:
    """Return the rig's setup, with the devices that a pass `overrides`."""
    return {key: overrides.get(key) or protocol["rig"][key] for key in _SETUP_KEYS}


def record_earlier_setups(run_directory: RunDirectory, protocol: dict[str, Any]) -> None:
    """Keep the stored protocol's setups. Call this before `protocol` replaces it."""
    if not (run_directory.path / "calibration").exists():
        return
    manifest = run_directory.read_manifest()
    setups, current_setups = manifest.get("earlier_setups", []), _list_setups(protocol)
    for setup in _list_setups(manifest["protocol"]):
        if setup not in setups + current_setups:
            setups.append(setup)
            run_directory.update_manifest(earlier_setups=setups)


def find_calibration_names(
    run_directory: RunDirectory, setup: Setup, defaults: OptionDefaults, marker_file: str
) -> tuple[str | None, str]:
    """Return the name of the latest calibration of `setup`, if any, and an unused name.

    Frames refer to their calibration by name, so each recalibration gets a new one.
    A calibration is complete once its directory has `marker_file`.
    """

    def is_stored(name: str) -> bool:
        return (run_directory.get_calibration_directory(name) / marker_file).exists()

    def list_stored_names(candidate: Setup) -> list[str]:
        return list(takewhile(is_stored, (_compute_name(candidate, index) for index in count())))

    names = list_stored_names(setup)
    unused_name = _compute_name(setup, len(names))
    for earlier_setup in reversed(run_directory.read_manifest().get("earlier_setups", [])):
        # The current values, under the option names of the release that stored `earlier_setup`.
        projected_setup = {
            key: {name: setup[key].get(name, value) for name, value in options.items()}
            for key, options in earlier_setup.items()
        }
        for candidate in (earlier_setup, projected_setup):
            if not names and not any(list_differences("rig", candidate, setup, defaults)):
                names = list_stored_names(candidate)
    return (names[-1] if names else None), unused_name


def _compute_name(setup: Setup, generation: int) -> str:
    return compute_digest([setup[key] for key in _SETUP_KEYS], generation)[:12]


def _list_setups(protocol: dict[str, Any]) -> list[Setup]:
    if "camera" not in protocol["rig"]:
        return []
    groups = (protocol["rig"], *protocol["passes"].values())
    return [create_setup(protocol, overrides) for overrides in groups]
