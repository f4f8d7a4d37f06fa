"""The model stages of a run: preparing each model and applying it to the scored split."""

from collections.abc import Sequence

from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.interfaces.progress import Progress
from rainrig_core.models.input_selection import list_readable_scored_records, list_variants
from rainrig_core.models.prediction_cache import PredictionCache
from rainrig_core.models.preparation import ModelPreparer


def apply_models(
    preparers: Sequence[ModelPreparer],
    index: RunIndex,
    reader: RunReader,
    progress: Progress,
    *,
    is_trial: bool = False,
) -> list[PredictionCache]:
    """Return the predictions of each model, training it first if necessary."""
    run_directory = reader.run_directory
    caches: list[PredictionCache] = []
    for preparer in preparers:
        task = preparer.task
        earlier_models = {cache.name: cache.model for cache in caches if cache.task is task}
        with run_directory.record_timing("training"):
            model = preparer.prepare_model(earlier_models, is_trial=is_trial)
        if task.restores_images:
            variants = [variant for variant in list_variants(index) if variant.is_wet]
        else:
            variants = list_variants(index, caches)
        caches.append(PredictionCache(reader, model))
        with run_directory.record_timing(task.stage):
            records = list_readable_scored_records(index, reader)
            caches[-1].compute_predictions(records, variants, progress)
    return caches
