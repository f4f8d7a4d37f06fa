"""A simulated rig for the tests of third-party plugins."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from rainrig_core.api.run import RunSummary, run

_RECIPE = """\
dataset: {use: simulated, train: 4, val: 2, width: 192, height: 96}
rig: simulated_small
passes: [{name: clear}, {name: rainy, spray: {}}]
"""


@pytest.fixture
def simulated_rig(tmp_path: Path) -> Callable[..., RunSummary]:
    """A pytest fixture that runs a six-image recipe on the simulated rig.

    Args:
        tmp_path: pytest's temporary directory, which receives the recipe and the run.

    Returns:
        A function that takes `KEY=VALUE` overrides and the keyword arguments of `run`, and returns
        the `RunSummary`.
    """
    recipe = tmp_path / "simulated.yaml"
    recipe.write_text(_RECIPE)

    def run_recipe(*settings: str, **options: Any) -> RunSummary:
        options.setdefault("out", tmp_path / "run")
        return run(recipe, settings=settings, **options)

    return run_recipe
