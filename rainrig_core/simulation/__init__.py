"""The simulated camera, display, sprayer, wiper and dataset."""

from rainrig_core.interfaces.hooks import PluginTable, hookimpl


@hookimpl
def rainrig_cameras() -> PluginTable:
    return {"simulated": f"{__name__}.camera:SimulatedCamera"}


@hookimpl
def rainrig_displays() -> PluginTable:
    return {"simulated": f"{__name__}.display:SimulatedDisplay"}


@hookimpl
def rainrig_sprayers() -> PluginTable:
    return {"simulated": f"{__name__}.sprayer:SimulatedSprayer"}


@hookimpl
def rainrig_accessories() -> PluginTable:
    return {"simulated_wiper": f"{__name__}.wiper:SimulatedWiper"}


@hookimpl
def rainrig_datasets() -> PluginTable:
    return {"simulated": f"{__name__}.dataset:SimulatedDataset"}
