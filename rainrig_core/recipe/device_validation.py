"""Validation that needs instances of the devices. Their constructors access no hardware."""

from collections.abc import Collection

from rainrig_core.interfaces.devices import Device
from rainrig_core.recipe.document import Location
from rainrig_core.recipe.experiment import Experiment
from rainrig_core.recipe.options import create_accessory_settings
from rainrig_core.recipe.schema import DEVICE_KINDS, Pass
from rainrig_core.recipe.validation_errors import ValidationErrors


def validate_devices(experiment: Experiment, started_pass_names: Collection[str] = ()) -> None:
    """Raise `InputError` if the devices conflict, or can't do what a pass specifies.

    The passes in `started_pass_names` have stored frames, and must stay resumable as they are.
    """
    recipe, errors = experiment.recipe, ValidationErrors(experiment.document)
    for index, pass_settings in enumerate(recipe.passes):
        is_started = any(name in started_pass_names for name in pass_settings.repeat_names)
        if not pass_settings.is_rendered and not is_started:
            _validate_pass(experiment, pass_settings, ("passes", index), errors)
    errors.raise_if_any(recipe)


def _validate_pass(
    experiment: Experiment, pass_settings: Pass, location: Location, errors: ValidationErrors
) -> None:
    rig, create_plugin = experiment.recipe.rig, experiment.registry.create_plugin
    assert rig is not None
    devices: dict[tuple[str, ...], Device] = {}
    for kind in DEVICE_KINDS:
        if getattr(rig, kind):
            entry = experiment.get_device_entry(kind, pass_settings)
            devices["rig", kind] = create_plugin(kind, entry.use, entry.options)
    for name, entry in rig.accessories.items():
        accessory = create_plugin("accessory", entry.use, entry.options)
        devices["rig", "accessories", name] = accessory
        settings = create_accessory_settings(
            type(accessory), pass_settings.accessories.get(name, {})
        )
        try:
            accessory.validate_settings(settings)
        except ValueError as error:
            errors.add_error([*location, "accessories", name], str(error))
    _validate_resources(devices, errors)
    is_manual = getattr(devices.get(("rig", "sprayer")), "manual", False)
    if is_manual and pass_settings.spray and pass_settings.spray.regime == "coverage":
        errors.add_error(
            [*location, "spray", "regime"],
            "`coverage` needs a pump, and the sprayer is manual. "
            "Use `regime: bursts`, and remove `coverage`.",
        )


def _validate_resources(devices: dict[tuple[str, ...], Device], errors: ValidationErrors) -> None:
    owners: dict[str, tuple[str, ...]] = {}
    for location, device in devices.items():
        for resource in device.exclusive_resources:
            if (owner := owners.setdefault(resource, location)) != location:
                errors.add_error(location, f"{resource} is already used by {'.'.join(owner)}.")
