import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainrig_core import CITYSCAPES, InputError
from rainrig_core.storage.journal import Journal
from rainrig_core.storage.model_file import ModelCard, read_card, write_model
from rainrig_core.storage.run_directory import RunDirectory
from tests.support import write_file

RECORD_LISTS = st.lists(
    st.dictionaries(st.text(max_size=4), st.text(max_size=8) | st.integers(), max_size=3),
    min_size=1,
    max_size=6,
)
CARD = ModelCard(
    kind="segmenter",
    plugin="unet",
    options={},
    label_set=CITYSCAPES,
    terms=["t"],
    trained_on=["a"],
    fingerprint="f",
)


@given(RECORD_LISTS, st.floats(0, 1))
def test_truncated_journal_keeps_complete_lines_and_accepts_appends(lines, kept_fraction):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "log"
        for line in lines:
            Journal(path).append_records(line)
        data = path.read_bytes()[: int(kept_fraction * path.stat().st_size)]
        path.write_bytes(data)
        Journal(path).append_records({"after": 1})
        assert list(Journal(path)) == [*lines[: data.count(b"\n")], {"after": 1}]


def test_corrupt_journal_error_names_the_line():
    with pytest.raises(InputError, match="log:2"):
        list(Journal(write_file(Path("log"), "{}\n{oops\n{}\n")))


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_non_run_directory_is_not_modified(run_recipe, output_directory, name):
    write_file(output_directory / name, '{"mine": 1}')
    with pytest.raises(InputError, match="not a run"):
        run_recipe()
    assert [path.name for path in output_directory.iterdir()] == [name]


def test_locked_run_directory_is_rejected(run_recipe, captured_directory):
    with (
        RunDirectory(captured_directory).acquire_lock(),
        pytest.raises(InputError, match="Another run"),
    ):
        run_recipe()


def test_rejected_run_creates_no_directory(run_recipe, tmp_path):
    with pytest.raises(InputError, match="is not a directory"):
        run_recipe("dataset={use: folder, root: missing}", out=tmp_path / "runs" / "new")
    assert not (tmp_path / "runs").exists()


def test_a_run_is_never_written_inside_its_dataset(run_recipe, tmp_path):
    with pytest.raises(InputError, match="inside the dataset"):
        run_recipe("dataset.use=folder", data=tmp_path)


def test_newer_format_version_is_rejected(run_recipe, captured_directory):
    manifest = json.loads((captured_directory / "run.json").read_text())
    write_file(captured_directory / "run.json", json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(InputError, match="newer RainRig"):
        run_recipe()
    write_model(Path("m"), {"w": np.zeros(1)}, CARD.model_copy(update={"format_version": 99}))
    with pytest.raises(InputError, match="newer RainRig"):
        read_card(Path("m"))


def test_a_model_card_keeps_the_order_of_its_classes():
    write_model(Path("m"), {"w": np.zeros((2, 3)).T}, CARD)
    assert read_card(Path("m")) == CARD
    assert list(read_card(Path("m")).label_set.classes) == list(CITYSCAPES.classes)
