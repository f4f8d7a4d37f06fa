"""Training one recipe entry, unless the run already has a model with the same fingerprint."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rainrig_core.data.run_reader import RunReader
from rainrig_core.digests import compute_digest
from rainrig_core.interfaces.models import Model, TrainingJob
from rainrig_core.interfaces.progress import Progress
from rainrig_core.models.checkpoint_manager import CheckpointManager
from rainrig_core.models.legacy_models import compute_legacy_fingerprint
from rainrig_core.models.model_spec import ModelSpec
from rainrig_core.models.training_data import TrainingData, TrainingDataBuilder
from rainrig_core.models.training_pairs import ReadCounter, add_rain
from rainrig_core.rain.crop_rain import CropRain
from rainrig_core.recipe.schema import ModelEntry
from rainrig_core.source_code import fingerprint_rain
from rainrig_core.storage.fingerprints import fingerprint_options
from rainrig_core.storage.model_file import ModelCard, find_card, read_card, verify_model
from rainrig_core.storage.model_store import MODEL_FILE, ModelStore
from rainrig_core.storage.resume_validation import strip_paths, to_json_value
from rainrig_core.storage.run_state import record_model


class ModelTrainer:
    """Calls the plugin's `fit`, and manages the checkpoints and model files around it."""

    def __init__(
        self,
        entry: ModelEntry,
        create_spec: Callable[[Path | None], ModelSpec],
        data_builder: TrainingDataBuilder,
        reader: RunReader,
        progress: Progress,
        seed: int,
    ) -> None:
        """`create_spec` returns the entry's model with the given weights."""
        assert entry.train is not None
        self.data_builder = data_builder
        self._entry, self._train, self._seed = entry, entry.train, seed
        self._reader, self._progress = reader, progress
        self._initial_spec, self._untrained_spec = create_spec(entry.weights), create_spec(None)
        self._stage = self._initial_spec.task.stage
        self._model_path = reader.run_directory.get_model_path(self._stage, entry.name)

    def __str__(self) -> str:
        return f"{self._stage}.{self._entry.name}"

    def find_or_train_model(self, *, is_trial: bool) -> Path:
        """Return the model file for the current settings, training only if the run has none.

        With `is_trial`, as under `--limit`, a model trained on more images keeps its path.
        """
        run_directory = self._reader.run_directory
        data = self.data_builder.build_training_data(self._seed)
        card = self._create_card(data)
        aliases = self._list_aliases(card, data)
        store = self._open_store(card, aliases)
        model_path = store.find_model()
        if aliases and (model_path or store.find_training()):
            adopted = run_directory.read_manifest().get("adopted_models", {})
            run_directory.update_manifest(
                adopted_models=adopted | dict.fromkeys(aliases, card.fingerprint)
            )
        if model_path:
            verify_model(model_path)
        directory = self._choose_trial_directory(store, card) if is_trial else store.root
        record_state = partial(
            record_model,
            run_directory,
            f"{self._stage}/{self._entry.name}",
            directory.relative_to(run_directory.path).as_posix(),
        )
        training_directory = store.install_training(directory)
        if model_path:
            self._create_untrained_model().convene(False)
        else:
            record_state(finished=False)
            model_path = self._fit_model(data, card, store, training_directory)
        if archived_path := store.install_model(model_path, directory):
            self._progress.note(f"{self}: the previous model is kept as {archived_path}.")
        record_state(finished=True)
        return directory / MODEL_FILE

    def join_distributed_training(self) -> None:
        """Take part in the training of torchrun's rank 0, from another rank. It writes nothing."""
        if not self._create_untrained_model().convene(False):
            return
        self._reader.reload_frames()
        data = self.data_builder.build_training_data(self._seed)
        card = self._create_card(data)
        directory = self._open_store(card, self._list_aliases(card, data)).find_training()
        resume = CheckpointManager(directory, card).find_resume_checkpoint() if directory else None
        with self._open_job(data) as job:
            self._initial_spec.create_model().fit(replace(job, resume=resume))

    def estimate_training(self) -> dict[str, Any]:
        """Return the training's `hours` on this machine, if known, and whether it is `trained`."""
        with self._open_job(self.data_builder.estimate_training_data(self._seed)) as job:
            duration_s = self._create_untrained_model().rehearse(job)
        return {
            "model": str(self),
            "hours": duration_s and duration_s / 3600,
            "trained": self._model_path.exists(),
        }

    def _create_untrained_model(self) -> Model:
        model: Model = self._untrained_spec.create_model()
        return model

    def _create_card(self, data: TrainingData) -> ModelCard:
        spec, rain, run_path = self._initial_spec, self._train.rain, self._reader.run_directory.path
        ancestor = find_card(spec.weights)
        training_options = _omit_keys(spec.options, spec.plugin_class.inference_options)
        return ModelCard(
            kind=spec.kind,
            plugin=spec.use,
            options=to_json_value(_omit_keys(training_options, spec.plugin_class.incidental)),
            label_set=spec.label_set,
            terms=sorted(data.terms.union(ancestor.terms if ancestor else ())),
            trained_on=sorted(data.source_checksums.union(ancestor.trained_on if ancestor else ())),
            fingerprint=compute_digest(
                spec.compute_fingerprint(training_options, run_path),
                fingerprint_options(self._train.options, run_path),
                rain and [strip_paths(rain), fingerprint_rain()],
                self._seed,
                data.fingerprint,
            ),
        )

    def _choose_trial_directory(self, store: ModelStore, card: ModelCard) -> Path:
        path = self._model_path
        if not path.exists() or len(read_card(path).trained_on) <= len(card.trained_on):
            return store.root
        self._progress.note(
            f"{self}: the model of this --limit trial goes to {store.variant_directory}, "
            f"and {path} stays as it is."
        )
        return store.variant_directory

    def _fit_model(
        self, data: TrainingData, card: ModelCard, store: ModelStore, directory: Path
    ) -> Path:
        """Train in `directory`, from its checkpoint if possible. Return the best checkpoint."""
        checkpoints = CheckpointManager(directory, card)
        resume = checkpoints.find_resume_checkpoint()
        if resume is None and checkpoints.has_checkpoints():
            kept_directory = store.abandon_training(directory)
            store.install_training(directory.parent)
            self._progress.warn(
                f"{self}: a checkpoint is missing or damaged, so training restarts. "
                f"The earlier checkpoints are kept in {kept_directory}."
            )
        elif resume is None and directory.with_name(MODEL_FILE).exists():
            self._progress.warn(
                f"{self}: the options, data or code differ from those of the stored model, so a "
                "new one is trained. The stored one is kept."
            )
        self._create_untrained_model().convene(True)
        with self._open_job(data) as job:
            self._initial_spec.create_model().fit(
                replace(
                    job,
                    save=checkpoints.save_best_weights,
                    checkpoint=checkpoints.save_checkpoint,
                    resume=resume,
                    log=checkpoints.log_epoch,
                )
            )
        return checkpoints.get_best_checkpoint()

    def _open_store(self, card: ModelCard, aliases: list[str]) -> ModelStore:
        return ModelStore(self._model_path.parent, card.fingerprint, aliases)

    def _list_aliases(self, card: ModelCard, data: TrainingData) -> list[str]:
        """Return the first release's fingerprints for this training.

        Each is bound to the code with which it is first used, so that later edits do count.
        """
        manifest, spec = self._reader.run_directory.read_manifest(), self._initial_spec
        adopted = manifest.get("adopted_models", {})
        candidates = {
            compute_legacy_fingerprint(
                self._entry,
                spec.plugin_class,
                stored_entry,
                spec.label_set,
                self._seed,
                data.fingerprint,
            )
            for stored_entry in manifest.get("legacy_entries", {}).get(self._stage, ())
            if stored_entry["name"] == self._entry.name
        }
        return sorted(
            alias for alias in candidates if adopted.get(alias) in (None, card.fingerprint)
        )

    @contextmanager
    def _open_job(self, data: TrainingData) -> Iterator[TrainingJob]:
        """Yield a job that stores no weights. Its `train`, `holdout` and `rain` are picklable."""
        train, holdout, rain = data.train, data.holdout, None
        with TemporaryDirectory(prefix="rainrig-") as temporary_directory:
            if self._train.rain:
                rain = CropRain(self._seed, self._train.rain)
                holdout = add_rain(holdout, rain)
                if not self._create_untrained_model().rains_on_crops:
                    counter = ReadCounter(Path(temporary_directory, "read_counts"))
                    train, rain = add_rain(train, rain, counter), None
            yield TrainingJob(
                self._entry.name,
                train,
                holdout,
                self._train.options,
                self._seed,
                self._initial_spec.label_set,
                self._progress,
                _discard_weights,
                rain,
            )


def _omit_keys(options: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in keys}


def _discard_weights(weights: object) -> None:
    pass
