"""Drawn streets with exact depth, and depth maps with a sensor's holes."""

import cv2
import numpy as np

from rainrig_core.simulation.dataset import SimulatedDataset


def create_street_sample(index, size):
    dataset = SimulatedDataset(train=index + 1, val=0, width=size[0], height=size[1], depth=True)
    return list(dataset.samples())[index]


def add_stereo_holes(depth_m):
    """Return a copy with NaN in the sky, in the occlusion left of each object, and in patches."""
    width = depth_m.shape[1]
    is_occluded = np.roll(depth_m, -width // 80, axis=1) * 1.3 < depth_m
    noise = cv2.resize(np.random.default_rng(0).random((40, 80)), depth_m.shape[::-1])
    return np.where(np.isinf(depth_m) | is_occluded | (noise > 0.75), np.float32("nan"), depth_m)
