"""One `TaskSpec` for each recipe stage that runs a model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rainrig_core.media import Image, read_ids, read_image
from rainrig_core.storage.detection_files import read_detections, write_detections
from rainrig_core.storage.frames import get_stored_name
from rainrig_core.storage.run_directory import write_png
from rainrig_core.tasks.output_validation import (
    validate_output_detections,
    validate_output_ids,
    validate_output_image,
)


@dataclass(frozen=True, eq=False)
class TaskSpec[Prediction]:
    """How a kind of model predicts, and how its predictions are validated, stored and scored."""

    stage: str
    """The recipe key that lists the models, and their directory in a run."""
    kind: str
    """The plugin kind."""
    progress_label: str
    restores_images: bool
    """True if it maps wet frames to images, which later tasks receive as inputs and for which a
    dry pass is the target. False if it predicts labels, on every variant of an image."""
    predict: Callable[[Any, Image], object]
    """Maps a model and an image to the raw output."""
    validate_output: Callable[[Any, object, Image], Prediction]
    """Maps a model, its raw output and its input to a prediction, or raises `ModelOutputError`."""
    write_prediction: Callable[[Path, Prediction], str]
    """Writes a file atomically, and returns its checksum."""
    read_prediction: Callable[[Path], Prediction]
    score_keys: tuple[str, ...]
    """Its lists in `results.json`. `evaluation.run_scoring` has a scorer for each."""
    get_file_name: Callable[[str], str] = get_stored_name
    """Maps a sample's id to the name of its prediction file."""


DERAIN = TaskSpec(
    stage="derain",
    kind="derainer",
    progress_label="Deraining",
    restores_images=True,
    predict=lambda model, image: model.derain(image),
    validate_output=lambda model, output, image: validate_output_image(output, image),
    write_prediction=write_png,
    read_prediction=read_image,
    score_keys=("reconstruction",),
)
SEGMENT = TaskSpec(
    stage="segment",
    kind="segmenter",
    progress_label="Segmenting",
    restores_images=False,
    predict=lambda model, image: model.segment(image),
    validate_output=lambda model, output, image: validate_output_ids(
        output, image, model.label_set
    ),
    write_prediction=write_png,
    read_prediction=read_ids,
    score_keys=("segmentation", "clustering"),
)
DETECT = TaskSpec(
    stage="detect",
    kind="detector",
    progress_label="Detecting",
    restores_images=False,
    predict=lambda model, image: model.detect_objects(image),
    validate_output=lambda model, output, image: validate_output_detections(
        output, model.class_names
    ),
    write_prediction=write_detections,
    read_prediction=read_detections,
    score_keys=("detection",),
    get_file_name="{}.json".format,
)

TASKS: tuple[TaskSpec[Any], ...] = (DERAIN, SEGMENT, DETECT)
"""In the order in which a run applies them."""
TASKS_BY_KIND = {task.kind: task for task in TASKS}
