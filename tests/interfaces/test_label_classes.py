from pathlib import Path

import numpy as np
import pytest

from rainrig_core import VOID, InputError, find_label_set
from rainrig_core.recipe.labels import OwnLabels
from rainrig_core.recipe.loading import load_experiment
from tests.support import write_file


def load_label_set(text):
    return find_label_set(write_file(Path("own.yaml"), text))


@pytest.mark.parametrize(
    "classes",
    [
        "[{name: road, id: 7}, {name: car, id: 3}]",
        "[{label: road, index: '7', color: '#804080'}, {label: car, index: 3, rgb: [0, 0, 142]}]",
        "[{name: road, id: 7}, {name: car, id: 3}, {name: unlabeled, id: 255}]",
        "[{road: 7}, {car: 3}]",
        "{road: 7, car: 3}",
        "{7: road, 3: car}",
        "{'7': {name: road}, '3': {name: car}}",
        "{road: {id: 7, colour: [128, 64, 128]}, car: {id: 3}}",
    ],
)
def test_declared_ids_are_used(classes):
    label_set = load_label_set(f"classes: {classes}\nvoid: 0")
    ids = label_set.decode_stored_ids(np.uint8([[7, 3, 0, 255]]), "test")
    assert ids.tolist() == [
        [label_set.get_class_id("road"), label_set.get_class_id("car"), VOID, VOID]
    ]
    assert label_set.encode_stored_ids(ids).tolist() == [[7, 3, 0, 0]]


def test_a_class_may_have_the_id_255():
    label_set = load_label_set("classes: {glass: 0, drop: 255}\nvoid: [128]")
    assert label_set.read(write_file(Path("a.png"), np.uint8([[0, 128, 255]]))).tolist() == [
        [0, VOID, 1]
    ]


def test_numeric_and_boolean_class_names_are_parsed_as_strings():
    for classes in (
        "[007, no, 1.10]",
        "[{name: 007}, {name: no}, {name: 1.10}]",
        "{0: '007', 1: no, 2: '1.10'}",
    ):
        assert list(load_label_set(f"classes: {classes}").classes) == ["007", "no", "1.10"]


def test_serialized_label_set_round_trips():
    labels = OwnLabels(classes=[{"name": "road", "id": 7}, {"name": "car", "id": 3}])
    assert find_label_set(OwnLabels(**labels.model_dump(mode="json"))) == find_label_set(labels)


def test_an_error_in_inline_classes_is_one_line():
    text = "dataset: {use: folder, root: ., labels: {classes: [{name: a, id: 1}, b]}}"
    with pytest.raises(InputError, match=r"^\S+ dataset.labels.classes: .*'b' has none.$"):
        load_experiment(write_file(Path("recipe.yaml"), text))


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ("[{name: a, id: 1}, {name: b}]", "'b' has none"),
        ("[{name: a, id: 1}, {name: b, id: 1}]", "same id: 1"),
        ("[{name: a, id: 256}]", "'a' has the id 256"),
        ("[{name: a, id: 1.5}]", "must be an integer"),
        ("[{name: a, id: 7, trainId: 0}]", "unknown key 'trainId'"),
        ("[[a, 1]]", "expected a class name"),
        ("{a: [0.5, 0, 0]}", "three integers"),
        ("road, car", "expected a list"),
    ],
)
def test_invalid_classes_raise_a_specific_error(classes, message):
    with pytest.raises(InputError, match=f"classes.*{message}"):
        load_label_set(f"classes: {classes}")
