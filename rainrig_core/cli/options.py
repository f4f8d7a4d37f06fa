"""Arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rainrig_core.cli.streams import reserve_stdout
from rainrig_core.errors import InputError

RecipeArgument = Annotated[
    str, Argument(help="The experiment's YAML file, or the name of a shipped recipe.")
]
RecipeOrRigArgument = Annotated[
    str | None, Argument(help="A recipe or a rig file, by its path or its shipped name.")
]
RunArgument = Annotated[Path, Argument(help="A directory that `rainrig run` wrote.")]
RigOption = Annotated[
    str | None,
    Option(metavar="FILE", help="Use this rig file, or shipped rig, in place of the recipe's."),
]
DataOption = Annotated[
    list[str] | None,
    Option(metavar="[NAME=]DIR", help="The dataset's directory. With several datasets, name each."),
]
OutputOption = Annotated[
    Path | None, Option(metavar="DIR", help="The run directory. [default: runs/<recipe>]")
]
LimitOption = Annotated[
    int | None,
    Option(metavar="N", min=1, help="Use only N images of each dataset, counting all splits."),
]
SettingsOption = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="Override a recipe key, as in derain.train.epochs=5."
    ),
]
PluginsOption = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="Load the plugins that this Python file defines."),
]
ShardOption = Annotated[
    str | None,
    Option(metavar="I/N", help="Divide the images among N rigs, and capture only part I."),
]
ClusterOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Compute on the Dask cluster with this scheduler.")
]
DeviceOption = Annotated[
    str | None,
    Option(metavar="NAME", help="The torch device for all models, such as cpu or cuda:1."),
]
OverwriteOption = Annotated[
    bool, Option("--overwrite", help="Allow replacing files that this command did not write.")
]


def _prepare_json_output(is_enabled: bool) -> bool:
    if is_enabled:
        reserve_stdout()
    return is_enabled


JsonOption = Annotated[
    bool, Option("--json", callback=_prepare_json_output, help="Print only JSON on stdout.")
]


def parse_dataset_roots(data: list[str] | None) -> str | dict[str, str] | None:
    """Convert the `--data` values to the `data` argument of the Python API."""
    if not data:
        return None
    # A directory may have "=" in its name.
    matches = [
        None if Path(value).exists() else re.fullmatch(r"([\w-]+)=(.*)", value) for value in data
    ]
    if len(data) == 1 and not matches[0]:
        return data[0]
    if not all(matches):
        raise InputError("--data: with several roots, each must have the form NAME=DIR.")
    return {match[1]: match[2] for match in matches if match}
