"""Keep a stored run's selection and splits when the defaults of `select:` change."""

from dataclasses import replace
from typing import Any

from rainrig_core.recipe.experiment import Experiment
from rainrig_core.recipe.schema import Select
from rainrig_core.storage.run_directory import RunDirectory


def migrate_selection(stored: dict[str, Any]) -> dict[str, Any]:
    """In a stored recipe, only the first release left the threshold null: it used the mean."""
    if stored["light_threshold"] is None and stored["light_by"] != "kmeans":
        return stored | {"light_threshold": "dataset_mean"}
    return stored


def inherit_selection(experiment: Experiment, run_directory: RunDirectory) -> Experiment:
    """Return `experiment` with the run's stored rules, where the recipe does not set its own."""
    if not run_directory.exists() or not (run_directory.path / "sources.jsonl").exists():
        return experiment
    stored_entries = {
        entry["name"]: entry for entry in run_directory.read_manifest()["recipe"]["dataset"]
    }
    entries = list(experiment.recipe.dataset)
    for index, entry in enumerate(entries):
        if entry.name not in stored_entries:
            continue
        stored, inherited = migrate_selection(stored_entries[entry.name]["select"]), {}
        if stored["group_scenes"] is False:
            inherited["group_scenes"] = stored["group_scenes"]
        uses_threshold = stored["light"] and entry.select.light_by != "kmeans"
        if uses_threshold and stored["light_threshold"] == "dataset_mean":
            inherited["light_threshold"] = stored["light_threshold"]
        inherited = {
            key: value
            for key, value in inherited.items()
            if experiment.document.find_node(["dataset", index, "select", key]) is None
        }
        entries[index] = entry.model_copy(
            update={"select": Select(**dict(entry.select) | inherited)}
        )
    recipe = experiment.recipe.model_copy(update={"dataset": tuple(entries)})
    return replace(experiment, recipe=recipe)
