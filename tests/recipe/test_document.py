import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainrig_core import InputError
from rainrig_core.recipe.loading import load_experiment
from rainrig_core.recipe.yaml_parser import MAX_BYTES, parse_value, read_document
from tests.support import SMALL_RECIPE

WORDS = st.text("abcxyz_ é0", min_size=1, max_size=6)
SCALARS = st.none() | st.booleans() | st.integers(-9, 9999) | st.floats(-1e6, 1e6) | WORDS
TREES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=12,
)


def parse_bytes(data):
    Path("f.yaml").write_bytes(data)
    return read_document(Path("f.yaml"))


@given(TREES)
def test_json_values_round_trip(tree):
    assert parse_value(json.dumps(tree), "test").to_python() == tree


@given(st.text("ab:-[]{},&*!|>#?'\"%<= \n\t1.", max_size=30))
def test_arbitrary_text_parses_or_raises_input_error(text):
    try:
        outcome = parse_value(text, "here").origin.label
    except InputError as error:
        outcome = str(error)
    assert outcome.startswith("here")


@given(
    st.sampled_from(
        [
            "dataset",
            "dataset.use",
            "dataset.select",
            "rig",
            "rig.camera",
            "passes",
            "passes.rainy",
            "passes.rainy.spray",
            "passes.rainy.camera",
            "derain",
            "demo",
            "capture",
        ]
    ),
    TREES,
)
def test_arbitrary_override_loads_or_raises_input_error(key, value):
    try:
        outcome = load_experiment(
            "cityscapes_windshield", settings=[f"{key}={json.dumps(value)}"]
        ).name
    except InputError as error:
        outcome = str(error)
    assert "cityscapes_windshield" in outcome or "--set" in outcome


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_are_accepted(encoding):
    assert (
        parse_bytes(SMALL_RECIPE.replace("\n", "\r\n").encode(encoding)).to_python()
        == parse_bytes(SMALL_RECIPE.encode()).to_python()
    )


def test_scalars_follow_yaml_1_2():
    document = parse_bytes(
        b"rate: 1e-4\ncountry: no\nday: 2024-05-01\nbase: &b {x: 1}\nmore: {<<: *b, y: 2}"
    )
    assert document.to_python() == {
        "rate": 0.0001,
        "country": "no",
        "day": "2024-05-01",
        "base": {"x": 1},
        "more": {"x": 1, "y": 2},
    }


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"seed: 1\nrig: a\nseed: 2", "f.yaml:3: 'seed' is repeated from f.yaml:1"),
        (b"seed: 1\nrig: {a: 1\nother: 2\n", "f.yaml:2: this is not valid YAML"),
        ("a: 1\nseed:\xa01\nb: 2".encode(), "no-break spaces"),
        (b"", "expected keys with values"),
        (b"a: \xff\xfe\x00", "not valid YAML"),
        (b"a: !!python/object/apply:os.getcwd ''", "not valid YAML"),
        (b"a: " + b"[" * 5000, "levels of nesting"),
        (b"a: &a [*a]", "levels of nesting"),
        (b"#" * (MAX_BYTES + 1), "past the limit"),
        (
            b"a0: &a0 [1, 1]\n"
            + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(25)),
            "values",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_the_cause(data, expected):
    with pytest.raises(InputError, match=expected):
        parse_bytes(data)
