"""Running one small batch through a user's network, so that its errors appear at once."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from rainrig_core import VOID, InputError, RainRigError
from rainrig_plugins.training.devices import use_mixed_precision
from rainrig_plugins.training.network import Network
from rainrig_plugins.training.options import TrainOptions
from rainrig_plugins.training.tasks import ClassNetwork

_BATCH_SHAPE = (2, 67, 101, 3)  # odd sides, which need padding
_LIBRARY_DIRECTORIES = (Path(torch.__file__).parent, Path(__file__).parent)


def run_trial_batch(
    create_network: Callable[[], Network], options: TrainOptions | None, name: str
) -> None:
    """Predict with a new network and, if there are `options`, take one training step.

    Raises `InputError` that has the frames of the user's own code.
    """
    rng = np.random.default_rng(0)
    images = targets = rng.integers(0, 256, _BATCH_SHAPE, np.uint8)
    summary = (
        f"{name} failed on a trial batch of {_BATCH_SHAPE[2]}x{_BATCH_SHAPE[1]} images, "
        "padded to a multiple of the option `size_multiple`"
    )
    with report_user_errors(summary):
        network = create_network()
        network.predict(images[0])
        if options is None:
            return
        if isinstance(network, ClassNetwork):
            targets = rng.choice(
                np.array([0, network.classes - 1, VOID], np.uint8), _BATCH_SHAPE[:3]
            )
        objective = network.move_module(network.create_objective(options)).train()
        optimizers = objective.create_optimizers(options.learning_rate)
        inputs, labels = (torch.from_numpy(array).to(network.device) for array in (images, targets))
        with use_mixed_precision(network.device):
            terms = objective(network.preprocess(inputs), labels)
        torch.autograd.backward(list(terms.values()))
        for optimizer in optimizers:
            optimizer.step()


@contextmanager
def report_user_errors(summary: str) -> Iterator[None]:
    """Convert an exception to an `InputError` with its traceback, less torch's and our frames."""
    try:
        yield
    except RainRigError:
        raise
    except Exception as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not any(map(Path(frame.filename).is_relative_to, _LIBRARY_DIRECTORIES))
        ]
        lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
        raise InputError(f"{summary}:\n{''.join(lines).rstrip()}") from error
