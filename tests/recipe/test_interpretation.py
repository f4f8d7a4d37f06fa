"""Values whose meaning depends on the key: empty ones, and text that YAML reads as a number."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainrig_core import InputError, find_label_set, load_derainer, plan
from rainrig_core.recipe.loading import load_experiment
from rainrig_core.recipe.overrides import parse_settings_to_dict
from rainrig_core.recipe.yaml_parser import read_document
from tests.support import SMALL_RECIPE, write_file

AMBIGUOUS_NAMES = [
    "007",
    "2024_01",
    "1e3",
    "0x1F",
    "0o17",
    "True",
    "false",
    "2024-05-01",
    "1_",
    "0",
]
AMBIGUOUS_PATHS = [*AMBIGUOUS_NAMES, "1.10", "2024.10", ".5", "+1", ".inf", ".nan", "=", "~data"]


def load_recipe(text, *settings):
    return load_experiment(write_file(Path("r.yaml"), text), settings=settings).recipe


@pytest.mark.parametrize("text", AMBIGUOUS_PATHS)
def test_path_in_a_file_is_parsed_as_a_string(text):
    write_file(Path(text, "a.txt"), "")
    recipe = load_recipe(
        f"dataset: {{use: folder, root: {text}, terms: {text}}}\n"
        f"derain: {{use: compact}}\nfootage: {text}"
    )
    options = recipe.dataset[0].options
    assert (options["root"], options["terms"]) == (Path.cwd() / text, text)
    assert recipe.footage == (Path.cwd() / text,)


@pytest.mark.parametrize(
    "text", [*AMBIGUOUS_PATHS, "take #2", "#2", "@data", "*x", "&x", "!x", "%x", "a: b", "[2024]"]
)
def test_path_in_a_setting_is_parsed_as_a_string(text):
    recipe = load_recipe("dataset: {use: folder}", f"dataset.root={text}")
    assert recipe.dataset[0].options["root"] == Path.cwd() / text


@pytest.mark.parametrize("name", AMBIGUOUS_NAMES)
def test_name_is_parsed_as_a_string_and_resolves_its_entry(name):
    recipe = load_recipe(
        f"dataset: {{use: simulated, name: {name}}}\n"
        f"passes: [{{name: {name}, rain: any}}, {{name: other, rain: any}}]\n"
        f"derain: {{use: compact, train: {{inputs: {name}, datasets: [{name}]}}}}\n"
        f"evaluate: {{split: {name}}}",
        f"passes.{name}.repeats=2",
    )
    train = recipe.derain[0].train
    assert recipe.passes[0].repeat_names == [name, f"{name}.2"]
    assert (train.inputs, train.datasets, recipe.evaluate.split) == ((name,), (name,), name)


def test_class_and_rig_file_names_are_parsed_as_strings():
    label_set = find_label_set(write_file(Path("labels.yaml"), "classes: [007, 1.10, true]"))
    assert list(label_set.classes) == ["007", "1.10", "true"]
    write_file(Path("007"), "camera: {use: simulated, width: 700}\ndisplay: {use: simulated}")
    assert load_recipe("dataset: {use: simulated}\nrig: 007").rig.camera.options["width"] == 700


def test_model_option_setting_keeps_its_source_text():
    options = parse_settings_to_dict(["weights=2024_01", "width=048"])
    assert options["width"] == 48
    with pytest.raises(InputError, match="2024_01"):
        load_derainer("compact", **options)


def test_numeric_keys_accept_numbers_and_reject_booleans():
    recipe = load_recipe(SMALL_RECIPE + "seed: 007", "dataset.train=1_000", "dataset.val=1e1")
    options = recipe.dataset[0].options
    assert (recipe.seed, options["train"], options["val"]) == (7, 1000, 10)
    with pytest.raises(InputError, match="passes.rainy.limit: input should be a valid integer"):
        load_recipe(SMALL_RECIPE, "passes.rainy.limit=true")


@pytest.mark.parametrize(
    "lines",
    [
        "passes:\n- name: a\n  spray:",
        "passes:\n- name: a\n  rain:",
        "passes:\n- name: a\n  camera:",
        "derain:\n  use: compact\n  train:",
        "derain:\n  use: compact\n  train:\n    rain:",
        "capture:",
        "capture:\n  rectify:",
        "evaluate:",
    ],
)
def test_a_section_with_no_value_has_its_defaults(lines):
    text = "dataset: {use: simulated}\nrig: simulated_small\n" + lines
    assert load_recipe(text + "\n#   commented: out") == load_recipe(text + " {}")


@pytest.mark.parametrize(
    "lines",
    [
        "passes:",
        "derain:",
        "segment:",
        "footage:",
        "rig:",
        "seed:",
        "  labels:",
        "  select:\n    light:",
        "passes:\n- name: a\n  rain: any\n  limit:",
        "derain:\n  use: compact\n  weights:",
        "derain:\n  use: compact\n  train:\n    inputs:",
        "derain:\n  use: compact\n  train:\n    epochs:",
        "rig:\n  camera: {use: simulated}\n  display: {use: simulated}\n  sprayer:",
    ],
)
def test_any_other_key_with_no_value_is_an_error(lines):
    text = "dataset:\n  use: folder\n  root: data\n" + lines
    line_number, key = len(text.splitlines()), lines.split()[-1]
    with pytest.raises(InputError, match=f"r.yaml:{line_number}: .*{key} this key has no value"):
        load_recipe(text)


def test_an_empty_override_removes_nothing():
    with pytest.raises(InputError, match="--set passes.rainy.spray=: the value is empty"):
        load_recipe(SMALL_RECIPE, "passes.rainy.spray=")
    recipe = load_recipe(SMALL_RECIPE + "demo:\n  passes:\n    rainy:\n      spray:\n")
    assert recipe.passes[1].is_wet


@pytest.mark.parametrize("null", ["null", "~", "Null"])
def test_explicit_null_disables_a_stage(null):
    text = SMALL_RECIPE.replace("{regime: random}", null) + f"derain: {null}"
    for recipe in (load_recipe(text), load_recipe(SMALL_RECIPE, f"passes.rainy.spray={null}")):
        assert (recipe.passes[1].is_wet, recipe.derain) == (False, ())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a:\t1\t# comment\n\t\nb: x\t\n", {"a": 1, "b": "x"}),
        ("---\na: 1\n---\n# nothing\n", {"a": 1}),
        ("a: &x 1\nb: &x 2\nc: *x", {"a": 1, "b": 2, "c": 2}),
        ("<<: [{a: 1}, {a: 2, b: 2, c: 2}]\nc: 3", {"a": 1, "b": 2, "c": 3}),
        ("a: _\nb: 0x_\nc: <<", {"a": "_", "b": "0x_", "c": "<<"}),
    ],
)
def test_valid_yaml_is_accepted(text, expected):
    assert read_document(write_file(Path("r.yaml"), text)).to_python() == expected


@given(st.text(max_size=8))
def test_json_strings_round_trip(text):
    assert read_document(write_file(Path("r.yaml"), json.dumps({"a": text}))).get_entry("a") == text


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("dataset: {use: folder, root: ~no_such_user/images}", "~no_such_user/images"),
        ("dataset: {use: simulated}\nrig: ~no_such_user/rig.yaml", "There is no file"),
        ('dataset: {use: folder, root: "D:\\0001"}', "single quotes"),
        ("seed: 1\n---\nseed: 2", "r.yaml:3: expected one YAML document"),
        ("<<: [1]", "`<<` merges mappings only"),
        ("dataset:\n\tuse: folder", "r.yaml:2: this is not valid YAML"),
    ],
)
def test_invalid_input_names_its_cause(text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        plan(write_file(Path("r.yaml"), text))
