"""The pluggy hooks. A table maps names to classes, or to "module:Class" to import on use."""

from collections.abc import Mapping

import pluggy

from rainrig_core.interfaces.events import Event

PROJECT_NAME = "rainrig"

hookimpl = pluggy.HookimplMarker(PROJECT_NAME)
"""The decorator that marks a function as an implementation of a RainRig hook."""
_hookspec = pluggy.HookspecMarker(PROJECT_NAME)

PluginTable = Mapping[str, type | str]


def get_hook_name(kind: str) -> str:
    """Return the name of the hook that registers plugins of `kind`."""
    return "rainrig_accessories" if kind == "accessory" else f"rainrig_{kind}s"


@_hookspec
def rainrig_cameras() -> PluginTable | None:
    """Register cameras."""


@_hookspec
def rainrig_displays() -> PluginTable | None:
    """Register displays."""


@_hookspec
def rainrig_sprayers() -> PluginTable | None:
    """Register sprayers."""


@_hookspec
def rainrig_accessories() -> PluginTable | None:
    """Register accessories."""


@_hookspec
def rainrig_datasets() -> PluginTable | None:
    """Register datasets."""


@_hookspec
def rainrig_effects() -> PluginTable | None:
    """Register effects."""


@_hookspec
def rainrig_depth_estimators() -> PluginTable | None:
    """Register depth estimators."""


@_hookspec
def rainrig_derainers() -> PluginTable | None:
    """Register derainers."""


@_hookspec
def rainrig_segmenters() -> PluginTable | None:
    """Register segmenters."""


@_hookspec
def rainrig_detectors() -> PluginTable | None:
    """Register detectors."""


@_hookspec
def rainrig_metrics() -> PluginTable | None:
    """Register metrics."""


@_hookspec
def rainrig_event(event: Event) -> None:
    """Receive a bench event: `Shown`, `Sprayed`, `Wiped` and `Stored`."""
