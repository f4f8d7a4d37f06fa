"""What a rerun reuses, recomputes, keeps and withdraws."""

import json
import shutil
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pytest

import rainrig_core
from rainrig_core import InputError, RainRigError, load_derainer, status, verify, write_report
from rainrig_core.storage.model_file import read_card
from tests.support import PROJECT_ROOT, RecordingProgress, make_street_image, write_file

PLUGIN_SOURCE = """
from pathlib import Path
import numpy as np
from safetensors.numpy import load_file
from rainrig_core import Derainer, hookimpl

class Offset(Derainer):
    def __init__(self, *, tables: dict[str, list[Path]] | None = None):
        self.offset = 0
    def fit(self, job):
        job.progress.note("resumed" if job.resume else "started")
        weights = {"offset": np.full(300, job.options.get("offset", 1), np.uint8)}
        job.save(weights)
        job.checkpoint(weights)
        job.log(1, {"loss": 0.5}, [])
        if Path("interrupt").exists():
            raise KeyboardInterrupt
    def load(self, path):
        self.offset = load_file(path)["offset"][0]
    def derain(self, image):
        if Path("fail").exists():
            raise OSError(28, "No space left on device", str(Path("data").absolute()))
        return image + self.offset * 1

@hookimpl
def rainrig_derainers():
    return {"offset": Offset}
"""
MODEL_PATH = Path("run/models/derain/offset/model.safetensors")
TRAINING_DIRECTORY = MODEL_PATH.with_name("training")


@pytest.fixture(autouse=True)
def _create_project():
    for index in range(8):
        image = make_street_image(index, (48, 32))
        split = "train" if index < 6 else "val"
        write_file(Path(f"data/{split}/clean/{index}.png"), image)
        write_file(Path(f"data/{split}/rainy/{index}.png"), image // 2)
    write_file(Path("plugin.py"), PLUGIN_SOURCE)
    write_file(
        Path("recipe.yaml"),
        "dataset: {use: pairs, root: data}\nderain: {use: offset, train: {offset: 1}}\n",
    )


def run_recipe(*settings, **options):
    """Return the summary, and how the model was trained: started, resumed or None."""
    progress = RecordingProgress()
    summary = rainrig_core.run(
        "recipe.yaml",
        out="run",
        settings=settings,
        plugins=["plugin.py"],
        progress=progress,
        **options,
    )
    return summary, next((note for note in progress.notes if note in ("started", "resumed")), None)


def interrupt_training(*settings):
    Path("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        run_recipe(*settings)
    Path("interrupt").unlink()


def get_psnr(summary):
    return summary.results["reconstruction"][-1]["psnr_db"]


def test_edited_code_is_rescored_and_reverting_it_finds_the_first_model():
    first, _ = run_recipe()
    write_file(Path("plugin.py"), PLUGIN_SOURCE.replace("offset * 1", "offset * 9"))
    edited, training = run_recipe()
    assert (training, get_psnr(edited) > get_psnr(first)) == ("started", True)
    write_file(Path("plugin.py"), PLUGIN_SOURCE + "# A comment changes nothing.\n")
    reverted, training = run_recipe()
    assert (training, reverted.results) == (None, first.results)
    assert len(status("run")["kept_models"]) == 1


def test_a_file_that_a_nested_option_names_is_part_of_the_key():
    setting = "derain.tables={gains: [tables]}"
    table_path = write_file(Path("tables/nested/gain.txt"), "1")
    assert [run_recipe(setting)[1] for _ in range(2)] == ["started", None]
    write_file(table_path, "2")
    assert run_recipe(setting)[1] == "started"


def test_a_limit_trial_leaves_the_finished_model_at_its_path():
    run_recipe()
    model_bytes = MODEL_PATH.read_bytes()
    trial, training = run_recipe(limit=4)
    trial_path = Path("run", trial.results["models"][0]["file"])
    assert (training, len(read_card(trial_path).trained_on)) == ("started", 3)
    assert MODEL_PATH.read_bytes() == model_bytes
    assert [run_recipe(limit=limit)[1] for limit in (4, None)] == [None, None]


def test_an_unfinished_training_resumes_after_other_options_were_tried():
    interrupt_training()
    assert run_recipe("derain.train.offset=2")[1] == "started"
    assert run_recipe()[1] == "resumed"
    assert run_recipe("derain.train.offset=2")[1] is None
    assert load_derainer("run", plugins=["plugin.py"]).offset == 2


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data[:-9] + bytes(9)])
def test_a_damaged_latest_checkpoint_preserves_the_best_checkpoint(damage):
    interrupt_training()
    best_bytes = (TRAINING_DIRECTORY / "best.safetensors").read_bytes()
    latest_path = TRAINING_DIRECTORY / "latest.safetensors"
    latest_path.write_bytes(damage(latest_path.read_bytes()))
    assert run_recipe()[1] == "started"
    assert [path.read_bytes() for path in Path("run").rglob("best.safetensors")] == [best_bytes]


def test_a_model_with_one_changed_byte_fails_verification_and_loading():
    run_recipe()
    assert verify("run")["problems"] == []
    MODEL_PATH.write_bytes(MODEL_PATH.read_bytes()[:-1] + b"\7")
    assert "model.safetensors is damaged" in verify("run")["problems"][0]
    for action in (run_recipe, lambda: load_derainer(MODEL_PATH, plugins=["plugin.py"])):
        with pytest.raises(InputError, match="do not match its checksum"):
            action()


def test_a_model_with_no_checksum_is_reported_as_unchecked():
    shutil.copytree(PROJECT_ROOT / "tests/fixtures/format_v1/run", "old_run")
    result = verify("old_run")
    assert result["ok"]
    assert "unchecked: models/derain/compact/model.safetensors" in result["unchecked"]


@pytest.mark.parametrize("state", ["failed", "interrupted", "stopped", "killed"])
def test_an_unfinished_rerun_withdraws_the_scores(state, tmp_path):
    first, _ = run_recipe()
    assert status("run")["state"] == "complete"
    if state == "failed":
        Path("fail").touch()
        with pytest.raises(RainRigError, match="No space left"):
            run_recipe("derain.train.offset=2")
        Path("fail").unlink()
    elif state == "stopped":
        run_recipe("derain.train.offset=2", until="derain")
    else:
        interrupt_training("derain.train.offset=2")
    if state == "killed":
        manifest = json.loads(Path("run/run.json").read_text())
        write_file(Path("run/run.json"), json.dumps(manifest | {"state": "running"}))
    run_status = status("run")
    assert run_status["state"] == state.replace("killed", "interrupted")
    assert not run_status["evaluated"]
    assert not any(path.exists() for path in (first.report, Path("run/results.json")))
    page = write_report("run").read_text()
    assert ("Incomplete" in page, "PSNR" in page, str(tmp_path) in page) == (True, False, False)
    assert run_recipe()[0].results == first.results


def test_the_partial_files_of_a_killed_run_are_removed():
    run_recipe()
    for name in ("results.json.partial", "models/derain/offset/.rainrig-0123456789abcdef.partial"):
        write_file(Path("run", name), "{")
    run_recipe()
    assert list(Path("run").rglob("*.partial")) == []


@pytest.mark.parametrize("content", ["", "[]\n", "{}\n", '{"loss": {"x": null}}\n', "\0\0\n"])
def test_a_damaged_run_file_never_raises_another_exception(content):
    expected_results = run_recipe()[0].results
    shutil.copytree("run", "intact")
    names = [path.relative_to("intact") for path in Path("intact").rglob("*.json*")]
    for name in [*names, Path("timings.jsonl"), Path("frames.jsonl")]:
        shutil.rmtree("run")
        shutil.copytree("intact", "run")
        write_file("run" / name, content)
        for action in (status, verify, write_report, lambda _: run_recipe()):
            is_essential = name.name in ("run.json", "sources.jsonl", "frames.jsonl")
            with suppress(InputError) if is_essential else nullcontext():
                action("run")
        assert json.loads(Path("run/results.json").read_text()) == expected_results


def test_an_edited_results_file_does_not_read_as_complete():
    results_path = run_recipe()[0].folder / "results.json"
    write_file(results_path, results_path.read_text().replace('"frames": 2', '"frames": 3'))
    assert (status("run")["state"], verify("run")["ok"]) == ("incomplete", False)
    assert "results.json is damaged" in write_report("run").read_text()


def test_a_lazily_imported_network_is_part_of_the_key(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    import_line = "        from lab.network import GAIN\n        return image + self.offset * GAIN"
    write_file(
        Path("plugin.py"),
        PLUGIN_SOURCE.replace("        return image + self.offset * 1", import_line),
    )
    write_file(Path("lab/network.py"), "from .constants import GAIN\n")
    scores = []
    for gain in (1, 9):
        write_file(Path("lab/constants.py"), f"GAIN = {gain}\n")
        scores.append(get_psnr(run_recipe()[0]))
        for name in ("lab", "lab.network", "lab.constants"):
            del sys.modules[name]
    assert np.diff(scores) > 0.5


def test_an_edited_report_is_never_lost():
    report_path = run_recipe()[0].report
    edited_page = report_path.read_text().replace("<h2>Scores", "<h2>My scores")
    write_file(report_path, edited_page)
    with pytest.raises(InputError, match="--overwrite"):
        write_report("run")
    run_recipe()
    assert Path("run/edited_report.html").read_text() == edited_page


def test_the_summary_converts_to_json():
    summary, _ = run_recipe()
    assert json.loads(json.dumps(summary.to_json()))["results"] == summary.results
