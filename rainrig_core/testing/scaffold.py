"""Generation of an installable plugin package with a working example and tests."""

import keyword
import os
import re
from pathlib import Path

import jinja2

from rainrig_core.errors import InputError, format_truncated_list, suggest_name
from rainrig_core.interfaces.hooks import get_hook_name
from rainrig_core.media import write_atomically
from rainrig_core.media.files import expand_path, remove_partial_files, translate_write_errors
from rainrig_core.registry import PLUGIN_KINDS, Registry


def new_plugin(
    kind: str, name: str, out: Path | str | None = None, *, overwrite: bool = False
) -> Path:
    """Write the plugin package `rainrig-<name>`, with a working example and tests.

    Args:
        kind: A plugin kind, such as "camera", "dataset", "derainer", "detector" or "metric".
        name: The plugin's name in recipes, of lower-case letters, digits, `_` and `-`.
        out: The package directory. The default is `rainrig-<name>`.
        overwrite: Whether to replace existing files whose content differs.

    Returns:
        The package directory.

    Raises:
        InputError: `kind` or `name` is invalid, or an existing file needs `overwrite`.
        RainRigError: A file cannot be written.
    """
    if kind not in PLUGIN_KINDS:
        raise InputError(
            f"There is no kind of plugin called '{kind}'. {suggest_name(kind, PLUGIN_KINDS)}"
        )
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name) or keyword.iskeyword(name):
        raise InputError(f"'{name}' is not a valid name. Use a-z, 0-9 and '_', as in acme_x1.")
    if name in (*Registry().list_names(kind), "core", "plugins", "drivers"):
        raise InputError(f"The name '{name}' is already in use.")
    directory = expand_path(out or f"rainrig-{name.replace('_', '-')}")
    if directory.is_file():
        raise InputError(f"{directory} is a file. Choose another --out.")

    package, base_class_name = f"rainrig_{name.replace('-', '_')}", PLUGIN_KINDS[kind].__name__
    values = {"kind": kind, "name": name, "package": package, "base": base_class_name}
    values["hook"] = get_hook_name(kind)
    values["plugin"] = re.sub(r"[_-]", "", name.title()) + base_class_name
    templates_by_path = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"{package}/__init__.py": "hooks.py",
        f"{package}/{kind}.py": f"{kind}.py",
        f"tests/test_{kind}.py": "test.py",
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), keep_trailing_newline=True, trim_blocks=True
    )
    contents = {
        directory / path: templates.get_template(f"{template}.jinja").render(values).encode()
        for path, template in templates_by_path.items()
    }
    with translate_write_errors():
        conflicts = [
            str(path)
            for path, content in contents.items()
            if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content)
        ]
        if conflicts and not overwrite:
            raise InputError(
                f"This would replace {format_truncated_list(conflicts)}. "
                "Change --out, or pass --overwrite."
            )
        for path, content in contents.items():
            remove_partial_files(path.parent, recursive=False)
            write_atomically(path, content)
    return directory
