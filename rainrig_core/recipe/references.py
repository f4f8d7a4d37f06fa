"""Validating the references between the sections of a recipe."""

from typing import Any

from rainrig_core.errors import suggest_name
from rainrig_core.recipe.document import Location
from rainrig_core.recipe.schema import ORIGINAL, Recipe, Train
from rainrig_core.recipe.validation_errors import ValidationErrors
from rainrig_core.tasks import TASKS, TaskSpec


def check_references(recipe: Recipe, errors: ValidationErrors) -> None:
    _check_names(recipe, errors)
    _check_rig(recipe, errors)
    for task in TASKS:
        for index, model in enumerate(getattr(recipe, task.stage)):
            if model.train:
                _check_training(recipe, task, model.train, (task.stage, index, "train"), errors)
    if recipe.footage and not recipe.derain:
        errors.add_error(["footage"], "footage is shown derained, so it needs a `derain:` entry.")
    for index, path in enumerate(recipe.footage):
        if not path.exists():
            errors.add_error(["footage", index], f"there is no file or directory {path}.")


def _check_names(recipe: Recipe, errors: ValidationErrors) -> None:
    for key in ("dataset", "passes", *(task.stage for task in TASKS)):
        used_names = {ORIGINAL} if key == "passes" else set()
        for index, entry in enumerate(getattr(recipe, key)):
            if entry.name.casefold() in used_names:
                errors.add_error([key, index], f"the name '{entry.name}' is taken. Set `name:`.")
            used_names.add(entry.name.casefold())


def _check_rig(recipe: Recipe, errors: ValidationErrors) -> None:
    if recipe.captured_passes and recipe.rig is None:
        errors.add_error(["passes"], "passes need a rig. Add `rig: simulated`, or give --rig.")
    for index, settings in enumerate(recipe.passes):
        if settings.spray and recipe.rig and recipe.rig.sprayer is None:
            errors.add_error(["passes", index, "spray"], "the rig has no sprayer.")


def _check_training(
    recipe: Recipe, task: TaskSpec[Any], train: Train, location: Location, errors: ValidationErrors
) -> None:
    """Passes are checked later, since a dataset may bring its own."""
    dataset_names = [entry.name for entry in recipe.dataset]
    for name in train.datasets or ():
        if name not in dataset_names:
            errors.add_error(
                [*location, "datasets"],
                f"there is no dataset '{name}'. {suggest_name(name, dataset_names)}",
            )
    if not task.restores_images and train.target != ORIGINAL:
        errors.add_error(
            [*location, "target"], f"a {task.kind}'s target is always the labels. Use `inputs:`."
        )
