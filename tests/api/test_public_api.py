"""The docstrings and result types of the public names."""

import dataclasses
import inspect
import re
from typing import get_type_hints, is_protocol, is_typeddict

import pydantic
import pytest

import rainrig_core
import rainrig_core.testing


def list_public_objects(predicate):
    return [
        pytest.param(value, id=name)
        for module in (rainrig_core, rainrig_core.testing)
        for name in module.__all__
        if predicate(value := getattr(module, name))
    ]


def is_function(value):
    return callable(value) and inspect.isfunction(inspect.unwrap(value))


def list_parameter_names(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize("function", list_public_objects(is_function))
def test_function_docstring_describes_each_parameter(function):
    function = inspect.unwrap(function)
    assert function.__doc__
    described_names = re.findall(r"^    \**(\w+):", inspect.getdoc(function), re.MULTILINE)
    assert set(list_parameter_names(function)) <= set(described_names)


@pytest.mark.parametrize("cls", list_public_objects(inspect.isclass))
def test_class_docstring_names_each_constructor_parameter(cls):
    assert cls.__doc__
    assert not cls.__doc__.startswith(f"{cls.__name__}("), "this docstring is generated"
    has_fields = dataclasses.is_dataclass(cls) or issubclass(cls, pydantic.BaseModel)
    if inspect.isfunction(cls.__init__) and not has_fields and not is_protocol(cls):
        words = re.findall(r"\w+", f"{cls.__doc__} {cls.__init__.__doc__}")
        assert set(list_parameter_names(cls.__init__)) <= set(words)


@pytest.mark.parametrize("cls", list_public_objects(is_typeddict))
def test_nested_result_types_are_exported(cls):
    def list_nested_types(annotation):
        for argument in getattr(annotation, "__args__", ()):
            yield from list_nested_types(argument)
        if is_typeddict(annotation):
            yield annotation.__name__

    for annotation in get_type_hints(cls).values():
        assert set(list_nested_types(annotation)) <= set(rainrig_core.__all__)
