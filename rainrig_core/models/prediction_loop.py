"""The read, predict and write pipeline, for runs and loose files alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from rainrig_core.data.error_collection import ErrorHandler, collect_outcomes, raise_error
from rainrig_core.errors import PictureError, catch_image_error
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Image
from rainrig_core.workers import map_on_cluster, parallel_map


def predict_items[Item, Prediction](
    items: Sequence[Item],
    read_image: Callable[[Item], Image],
    predict: Callable[[Image], Prediction],
    write_prediction: Callable[[Item, Prediction], None],
    progress: Progress,
    label: str,
    *,
    on_error: ErrorHandler[Item] = raise_error,
    io_thread_count: int | None = None,
    call_count: int = 1,
) -> int:
    """Run `predict`, as `map_predictions` does, while other threads read and write.

    Return the number written. An item whose image cannot be read is passed to `on_error`.
    """

    def predict_outcome(image: Image | PictureError) -> Prediction | PictureError:
        return image if isinstance(image, PictureError) else predict(image)

    def write_outcome(pair: tuple[Item, Prediction | PictureError]) -> PictureError | None:
        item, prediction = pair
        if isinstance(prediction, PictureError):
            return prediction
        write_prediction(item, prediction)
        return None

    images = parallel_map(partial(catch_image_error, read_image), items, io_thread_count)
    predictions = map_predictions(predict_outcome, images, call_count)
    outcomes = parallel_map(write_outcome, zip(items, predictions, strict=True), io_thread_count)
    return len(collect_outcomes(outcomes, items, on_error, progress, label))


def map_predictions[Input, Prediction](
    predict: Callable[[Input], Prediction], images: Iterable[Input], call_count: int = 1
) -> Iterator[Prediction]:
    """Yield `predict(image)` for each image: on this thread, or on `call_count` if that is above 1.

    An image that equals the previous one, as severity 0 does the original, reuses its prediction.
    """

    def predict_unless_repeated(image: Input | None) -> Prediction | None:
        return None if image is None else predict(image)

    inputs, previous = _blank_repeats(images), None
    for prediction in (
        parallel_map(predict_unless_repeated, inputs, call_count)
        if call_count > 1
        else map_on_cluster(predict_unless_repeated, inputs, threadsafe=False)
    ):
        previous = previous if prediction is None else prediction
        assert previous is not None
        yield previous


def _blank_repeats[Input](images: Iterable[Input]) -> Iterator[Input | None]:
    """Yield None in place of each image that equals the previous one."""
    previous = None
    for image in images:
        is_repeat = isinstance(image, np.ndarray) and np.array_equal(image, np.asarray(previous))
        previous = image
        yield None if is_repeat else image
