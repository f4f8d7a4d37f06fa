"""Validating a recipe's model entries, and preparing each for inference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.digests import compute_digest
from rainrig_core.errors import InputError
from rainrig_core.interfaces.labels import LabelSet
from rainrig_core.interfaces.progress import Progress
from rainrig_core.models.model_lookup import list_member_names
from rainrig_core.models.model_spec import ModelSpec
from rainrig_core.models.training import ModelTrainer
from rainrig_core.models.training_data import DATA_BUILDERS
from rainrig_core.recipe.experiment import Experiment
from rainrig_core.recipe.schema import ModelEntry, Recipe
from rainrig_core.recipe.validation_errors import FieldError, ValidationErrors
from rainrig_core.source_code import fingerprint_class
from rainrig_core.storage.model_file import ModelCard, find_card, read_card, verify_model
from rainrig_core.tasks import SEGMENT, TASKS, TaskSpec


@dataclass(frozen=True)
class PreparedModel:
    entry: ModelEntry
    spec: ModelSpec
    fingerprint: str
    card: ModelCard | None
    label_set: LabelSet | None
    trained_on: str
    """A description of its initial weights and training data."""
    file: str | None
    """Relative to the run directory, if the model was trained there."""

    @property
    def class_names(self) -> Sequence[str]:
        """A detector's classes."""
        return tuple(self.spec.model.class_names)


class ModelPreparer:
    """Prepares one model entry of a recipe. The constructor validates it against the data."""

    def __init__(
        self,
        task: TaskSpec[Any],
        entry: ModelEntry,
        earlier_preparers: Mapping[str, ModelPreparer],
        experiment: Experiment,
        index: RunIndex,
        reader: RunReader,
        progress: Progress,
    ) -> None:
        """`earlier_preparers` has the preceding entries of the same task, by name."""
        self.task, self.name, self._entry = task, entry.name, entry
        self._registry, self._run_directory = experiment.registry, reader.run_directory
        self._model_path = reader.run_directory.get_model_path(task.stage, entry.name)
        self.initial_card = card = find_card(entry.weights)
        """The card of the weights that the entry names, if they have one."""
        if entry.weights and card and not verify_model(entry.weights):
            progress.note(f"{entry.weights} has no checksum, so its tensors are unchecked.")
        self._member_names = list_member_names(self._registry, task.kind, entry)
        model = self._registry.create_plugin(task.kind, entry.use, entry.options)
        inherited_label_set = card.label_set if card else None
        self.label_set: LabelSet | None = getattr(model, "label_set", None) or inherited_label_set
        data_builder = None
        if entry.train:
            builder_class = DATA_BUILDERS[task]
            data_builder = builder_class(index, reader, entry.name, entry.train, self.label_set)
            self.label_set = data_builder.label_set
        if self._member_names:
            self.label_set = self._resolve_ensemble_label_set(earlier_preparers)
        self._validate_entry(experiment.recipe, index)
        self.trainer: ModelTrainer | None = None
        if data_builder:
            self.trainer = ModelTrainer(
                entry, self._create_spec, data_builder, reader, progress, experiment.recipe.seed
            )

    def list_class_names(self) -> Sequence[str]:
        """Return a detector's classes before any training."""
        return tuple(self._create_spec(self._entry.weights).create_model().class_names)

    def list_missing_requirements(self) -> list[str]:
        """Return what the model lacks, such as a package, unless this run has already used it."""
        entry, stage = self._entry, self.task.stage
        output_directory = self._run_directory.get_output_directory(stage, entry.name)
        if self._model_path.exists() or output_directory.exists():
            return []
        model = self._create_spec(entry.weights).create_model()
        requirements = model.lacks(entry.train.options if entry.train else None)
        return [f"{stage}.{entry.name}: {requirement}" for requirement in requirements]

    def prepare_model(
        self, earlier_models: Mapping[str, PreparedModel], *, is_trial: bool = False
    ) -> PreparedModel:
        """Train the model if necessary. `earlier_models` has the task's preceding entries."""
        entry, path, run_path = self._entry, self._entry.weights, self._run_directory.path
        card = find_card(path)  # an earlier entry may have retrained that file since construction
        origins, relative_path = [], None
        if path:
            is_shipped = path == self._create_spec(path).plugin_class.shipped_weights
            origins.append("its shipped weights" if is_shipped else f"weights from {path.name}")
        if self.trainer:
            path = self.trainer.find_or_train_model(is_trial=is_trial)
            card, relative_path = read_card(path), path.relative_to(run_path).as_posix()
            origins.append(str(self.trainer.data_builder))
        members = [earlier_models[name] for name in self._member_names]
        spec = self._create_spec(path, tuple(member.spec for member in members))
        label_set = self.label_set
        if label_set is None and self.task is SEGMENT:
            label_set = spec.model.label_set
        fingerprint = compute_digest(
            spec.compute_fingerprint(entry.options, run_path),
            fingerprint_class(spec.plugin_class).environment,
            [member.fingerprint for member in members],
        )
        trained_on = ", then ".join(origins) or "nothing here"
        return PreparedModel(entry, spec, fingerprint, card, label_set, trained_on, relative_path)

    def _create_spec(self, weights: Path | None, members: tuple[ModelSpec, ...] = ()) -> ModelSpec:
        entry = self._entry
        return ModelSpec(
            self._registry,
            self.task.kind,
            entry.use,
            entry.options,
            weights,
            self.label_set,
            members,
            entry.device,
        )

    def _resolve_ensemble_label_set(
        self, earlier_preparers: Mapping[str, ModelPreparer]
    ) -> LabelSet | None:
        """Join the untrained members, so that the ensemble can reject them before any training."""
        for name in self._member_names:
            if not isinstance(name, str) or name not in earlier_preparers:
                raise FieldError(["members"], f"no entry before it is named {name!r}.")
        members = tuple(earlier_preparers[name]._create_spec(None) for name in self._member_names)
        return getattr(self._create_spec(None, members).create_model(), "label_set", None)

    def _validate_entry(self, recipe: Recipe, index: RunIndex) -> None:
        train, weights = self._entry.train, self._entry.weights
        has_rain = any(index.passes.values()) or (train and train.rain) or recipe.footage
        if self.task.restores_images and not has_rain:
            raise InputError("there is no rain to remove. Add a pass with `spray` or `rain`.")
        if train and weights and weights.is_relative_to(self._model_path.parent.resolve()):
            raise FieldError(
                ["weights"], f"training would replace {weights}, its initial weights. Set `name:`."
            )
        for dataset in index.datasets.values():
            if self.label_set and dataset.label_set:
                self.label_set.intersect_labels(dataset.label_set)


def create_model_preparers(
    experiment: Experiment,
    index: RunIndex,
    reader: RunReader,
    progress: Progress,
    tasks: Iterable[TaskSpec[Any]] = TASKS,
    *,
    device: str | None = None,
) -> list[ModelPreparer]:
    """Validate the recipe's entries for `tasks`, in order. `device` overrides each entry's."""
    errors = ValidationErrors(experiment.document)
    preparers: list[ModelPreparer] = []
    for task in tasks:
        task_preparers: dict[str, ModelPreparer] = {}
        for position, entry in enumerate(getattr(experiment.recipe, task.stage)):
            entry = entry.model_copy(update={"device": device or entry.device})
            with errors.collect_at(task.stage, position):
                task_preparers[entry.name] = ModelPreparer(
                    task, entry, task_preparers, experiment, index, reader, progress
                )
            errors.raise_if_any(task_preparers)  # a later entry may depend on this one
        preparers += task_preparers.values()
    return preparers
