"""One training loop for every torch model. Importing this package doesn't import torch."""

from rainrig_plugins.training.learner import Learner
from rainrig_plugins.training.options import TrainOptions

__all__ = ["Learner", "TrainOptions"]
