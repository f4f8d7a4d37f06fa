"""The exceptions that RainRig raises, and helpers for their messages."""

import sys
from collections.abc import Callable, Iterable
from difflib import get_close_matches

_MAX_LISTED_NAME_COUNT = 5
_PACKAGES_WITHOUT_PYTHON_3_15_BUILD = ("gphoto2", "onnxruntime")


class RainRigError(Exception):
    """The base class of RainRig's errors. The command line exits with status 1."""


class InputError(RainRigError):
    """A recipe, option, dataset or directory is invalid. The command line exits with status 2."""


class PictureError(InputError):
    """One image or mask is unreadable or invalid. Batch commands report it and continue."""


class DeviceError(RainRigError):
    """A transient device failure. RainRig retries the call, and then reopens the device."""


class DeviceFault(RainRigError):
    """A device failure that requires an operator, such as an empty tank or a defocused lens."""


def catch_image_error[Item, Result](
    function: Callable[[Item], Result], item: Item
) -> Result | PictureError:
    """Return `function(item)`, or its `PictureError`, so that one bad file doesn't end a batch."""
    try:
        return function(item)
    except PictureError as error:
        return error


def suggest_name(name: object, valid_names: Iterable[str]) -> str:
    """Return a sentence that names the closest of `valid_names` to `name`, or lists them all."""
    choices = sorted(valid_names)
    if matches := get_close_matches(str(name).lower(), choices, n=1, cutoff=0.55):
        return f"Did you mean '{matches[0]}'?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."


def format_truncated_list(names: list[str]) -> str:
    suffix = (
        f" and {len(names) - _MAX_LISTED_NAME_COUNT} more"
        if len(names) > _MAX_LISTED_NAME_COUNT
        else ""
    )
    return ", ".join(names[:_MAX_LISTED_NAME_COUNT]) + suffix


def describe_missing_package(package: str, extra: str | None = None) -> str:
    """Return an error message that says how to install a missing package.

    Args:
        package: The name of the package that failed to import.
        extra: The RainRig extra that provides it, or None for a required dependency.

    Returns:
        The message, which includes the pip command.
    """
    if package in _PACKAGES_WITHOUT_PYTHON_3_15_BUILD and sys.version_info >= (3, 15):
        cause, interpreter = ", because it has no build for Python 3.15", " with Python 3.14"
    else:
        cause = interpreter = ""
    target = f'".[{extra}]"' if extra else "."
    return (
        f"The package {package} is not installed{cause}. Run `pip install {target}`{interpreter} "
        f"in a clone of RainRig, or `pip install {package}` if you have no clone."
    )
