"""Small training jobs."""

import numpy as np

from rainrig_core import CITYSCAPES, Progress, TrainingJob
from tests.support import make_street_image


def create_job(train, holdout=(), *, seed=0, options=None, **fields):
    options = {"epochs": 2, "crop": 48, "batch_size": 4} | (options or {})
    fields = {"progress": Progress(), "save": lambda weights: None} | fields
    return TrainingJob("model", train, holdout, options, seed, CITYSCAPES, **fields)


def fit_model(model, train, holdout=(), seed=0, **options):
    """Train `model`, and return the weights that it saved last."""
    weights = {}
    model.fit(create_job(train, holdout, seed=seed, options=options, save=weights.update))
    return weights


def create_darkened_pairs(seeds, factor=0.6, size=(64, 48)):
    images = [make_street_image(seed, size) for seed in seeds]
    return [(np.uint8(image * factor), image) for image in images]
