"""The base class of the conformance suites."""

from typing import Any, NoReturn

import pytest

from rainrig_core.recipe.options import get_options_model


class Conformance:
    """Subclass a suite under a name that starts with `Test`, and implement `make`."""

    def make(self) -> Any:
        """Return a new instance of the plugin."""
        raise NotImplementedError

    def test_plugin_has_docstring_and_annotated_options(self) -> None:
        plugin_class = type(self.make())
        assert plugin_class.__doc__, (
            f"add a docstring to {plugin_class.__name__}: `rainrig plugins` shows it"
        )
        fields = get_options_model(plugin_class).model_fields.values()
        untyped_options = [field.alias for field in fields if field.annotation is Any]
        assert not untyped_options, f"options need type annotations: {untyped_options}"


def skip_missing_probe(probe: str) -> NoReturn:
    pytest.skip(f"needs the probe `{probe}`")
