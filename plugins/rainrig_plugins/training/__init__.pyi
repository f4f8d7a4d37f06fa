from .factories import create_torch_derainer, create_torch_segmenter
from .learner import Learner
from .network import Network, Objective
from .options import TrainOptions
from .tasks import ClassNetwork, PictureNetwork

__all__ = [
    "ClassNetwork",
    "Learner",
    "Network",
    "Objective",
    "PictureNetwork",
    "TrainOptions",
    "create_torch_derainer",
    "create_torch_segmenter",
]
