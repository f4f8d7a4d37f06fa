"""`fog` and `falling_rain` beside albumentations' `RandomFog` and `RandomRain`, and `Rain`."""

import time
from functools import partial
from statistics import median

import cv2
import numpy as np

from rainrig_core import Rain, load_effects
from tests.benchmarks import load_images
from tests.support.depth import add_stereo_holes, create_street_sample

SIZE = (2048, 1024)


def measure_effect_times(image_count=8, size=SIZE):
    """Return median CPU times on one thread. `change_levels` is the mean absolute change."""
    import albumentations

    def create_peer(transform):
        pipeline = albumentations.Compose([transform], seed=0)
        return lambda image: pipeline(image=image)["image"]

    def create_drops(preset):
        rain = Rain(seed=12, preset=preset)
        return rain.transform

    images = list(load_images(image_count, size))
    street = create_street_sample(3, size)
    depth_m = street.load_depth()
    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    figures = {
        "RandomFog": measure_transform(create_peer(albumentations.RandomFog(p=1)), images[:3]),
        "RandomRain": measure_transform(create_peer(albumentations.RandomRain(p=1)), images),
        "drops any": measure_transform(create_drops("any"), images * 5),
        "drops downpour": measure_transform(create_drops("downpour"), images * 2),
    }
    for name, peer_name, entry in (
        ("fog", "RandomFog", {"use": "fog"}),
        ("falling_rain 25", "RandomRain", {"use": "falling_rain", "rate_mm_h": 25}),
        ("falling_rain 100", "RandomRain", {"use": "falling_rain", "rate_mm_h": 100}),
    ):
        effects = load_effects(entry)
        for depth_name, depth, inputs in (
            ("ground plane", None, images),
            ("dense depth", depth_m, [street.image()] * 5),
            ("depth with holes", add_stereo_holes(depth_m), [street.image()] * 5),
        ):
            row = measure_transform(partial(effects, depth_m=depth), inputs)
            figures[f"{name}, {depth_name}"] = row | {
                "speed_over_peer": figures[peer_name]["ms"] / row["ms"],
                "cost_over_drops": row["ms"] / figures["drops any"]["ms"],
            }
    cv2.setNumThreads(thread_count)
    return figures


def measure_transform(transform, images):
    transform(images[0])  # compiles
    durations_ms, changes = [], []
    for image in images:
        start_s = time.process_time()
        output = transform(image)
        durations_ms.append(1000 * (time.process_time() - start_s))
        changes.append(np.mean(cv2.mean(cv2.absdiff(output, image))[:3]))
    return {"ms": median(durations_ms), "change_levels": float(np.mean(changes))}
