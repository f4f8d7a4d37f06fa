"""Finding a recipe or a rig file: by path, or by the name of one that ships with RainRig."""

import os
from pathlib import Path

from rainrig_core.errors import InputError, suggest_name

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the recipes inside the package; a checkout has them beside it.
RECIPES_DIRECTORY = (
    _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"
)
RIGS_DIRECTORY = RECIPES_DIRECTORY / "rigs"


def find_file(kind: str, name: str | Path, directory: Path = Path()) -> Path:
    """Return the `recipe` or `rig` file `name`: a path in `directory`, or a shipped name."""
    # Not `media.files.expand_path`: `--help` imports this module, and must not load NumPy.
    path = directory / os.path.expanduser(name)  # noqa: PTH111
    if path.is_file():
        return path
    shipped = list_shipped_files(kind)
    if str(name) in shipped:
        return shipped[str(name)]
    raise InputError(
        f"There is no file {path}, and no shipped {kind} of that name. "
        f"{suggest_name(path.stem, shipped)}"
    )


def list_shipped_files(kind: str) -> dict[str, Path]:
    """Return the shipped files of `kind`, `recipe` or `rig`, by name."""
    root = RIGS_DIRECTORY if kind == "rig" else RECIPES_DIRECTORY
    return {
        file.relative_to(root).with_suffix("").as_posix(): file
        for file in sorted(root.rglob("*.yaml"))
        if kind == "rig" or RIGS_DIRECTORY not in file.parents
    }
