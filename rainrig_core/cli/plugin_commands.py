"""Commands for plugin authors and editors."""

from pathlib import Path
from typing import Annotated

import typer

import rainrig_core
from rainrig_core.cli.options import JsonOption, OverwriteOption, PluginsOption
from rainrig_core.cli.streams import print_json, reserve_stdout

commands = typer.Typer()


@commands.command("plugins")
def list_plugins(plugin_files: PluginsOption = None, as_json: JsonOption = False) -> None:
    """List the plugins and their options."""
    import json

    from rainrig_core.cli.terminal import print_message

    listing = rainrig_core.list_plugins(plugin_files or ())
    if as_json:
        print_json(listing)
    else:
        for plugin in listing["plugins"]:
            print_message(f"{plugin['kind']} {plugin['name']}: {plugin['summary']}")
            for name, option in plugin["options"].items():
                value = json.dumps(option["default"]) if "default" in option else "required"
                print_message(f"    {name}: {value}")
        for problem in listing["problems"]:
            print_message(f"Problem: {problem}")
    raise typer.Exit(1 if listing["problems"] else 0)


@commands.command("new-plugin")
def create_plugin(
    kind: Annotated[
        str,
        typer.Argument(
            help="camera, display, sprayer, accessory, dataset, effect, depth_estimator, "
            "derainer, segmenter, detector or metric."
        ),
    ],
    name: Annotated[str, typer.Argument(help="The plugin's name in recipes.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The package directory. [default: rainrig-<name>]"),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write an installable plugin package, with tests."""
    from rainrig_core.cli.terminal import print_message

    directory = rainrig_core.new_plugin(kind, name, out, overwrite=overwrite)
    print_message(f"Wrote {directory}. Its README says what to do next.")


@commands.command("schema")
def print_schema(
    kind: Annotated[str, typer.Argument(help="recipe or rig.")] = "recipe",
    plugin_files: PluginsOption = None,
) -> None:
    """Print the JSON Schema of recipes or rig files, for editors."""
    reserve_stdout()
    print_json(rainrig_core.json_schema(kind, plugin_files or ()))
