"""Draws this directory's figures: `python docs/figures/draw.py [NAME...]`, by default all."""

import sys
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from sklearn.datasets import load_sample_image

from rainrig_core import CITYSCAPES, Rain, load_derainer, load_effects
from rainrig_core.simulation.dataset import SimulatedDataset
from rainrig_core.simulation.streets import draw_street

FIGURE_DIRECTORY = Path(__file__).parent
SEEDS = {
    "clear": 0,
    "drizzle": 1,
    "downpour": 1,
    "lens": 5,
    "sunshower": 2,
    "mud": 1,
    "defocused": 4,
    "window": 3,
    "car_camera": 1,
}


def create_street(seed, size):
    large = draw_street((2 * size[0], 2 * size[1]), np.random.default_rng(seed))[0]
    return cv2.resize(large, size, interpolation=cv2.INTER_AREA)


def render_panel(preset):
    image = create_street(4, (1024, 576))
    if preset != "clear":
        image = Rain(SEEDS[preset], preset=preset)(image).image
    return add_caption(image, preset)


def add_caption(image, text):
    image = cv2.resize(image, (512, 288), interpolation=cv2.INTER_AREA)
    image[-28:, : max(120, 11 * len(text))] //= 4
    cv2.putText(image, text, (8, 280), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,) * 3, 1, cv2.LINE_AA)
    return np.pad(image, ((2, 2), (2, 2), (0, 0)), constant_values=255)


def save_sheet(panels, name):
    rows = [np.hstack(panels[start : start + 3]) for start in range(0, len(panels), 3)]
    PIL.Image.fromarray(np.vstack(rows)).save(FIGURE_DIRECTORY / name, quality=88)


def darken_to_night(image, depth_m, labels):
    """Dim a street with distance, and switch on its rear lights and traffic lights."""
    is_car, is_signal = (labels == CITYSCAPES.get_class_id(n) for n in ("car", "traffic light"))
    red, green, _ = np.moveaxis(image.astype(int), 2, 0)
    is_lamp = (is_car & (red > 150) & (red > 4 * green)) | (is_signal & (image.max(axis=2) > 150))
    gain = np.where(is_lamp, 1.7, 0.07 + 0.3 * np.exp(-depth_m / 18))
    return np.clip(image * gain[..., None], 0, 255).astype(np.uint8)


def render_effect_panels():
    dataset = SimulatedDataset(train=4, val=0, width=1280, height=720, depth=True)
    sample = list(dataset.samples())[3]
    day, depth_m = sample.image(), sample.load_depth()
    entries = {
        "fog, 120 m": {"use": "fog", "visibility_m": 120},
        "falling_rain, 100 mm/h": {"use": "falling_rain", "rate_mm_h": 100, "wind_m_s": 2},
    }
    for image in (day, darken_to_night(day, depth_m, sample.labels())):
        yield add_caption(image, "clear")
        for caption, entry in entries.items():
            output = load_effects(entry)(image, depth_m=depth_m, intrinsics=sample.intrinsics)
            yield add_caption(output, caption)


def draw_effects():
    save_sheet(list(render_effect_panels()), "effects.jpg")


def draw_presets():
    save_sheet([render_panel(preset) for preset in SEEDS], "presets.jpg")


def draw_clip():
    rain = Rain(1, preset="downpour", pane_mm=110, water=0.3, smears=0, sun=0)
    frames = [
        PIL.Image.fromarray(result.image)
        for result in rain.video([create_street(7, (512, 288))] * 90, 15)
    ]
    frames[30].save(
        FIGURE_DIRECTORY / "clip.webp",
        save_all=True,
        append_images=frames[31:],
        duration=67,
        quality=60,
    )


def draw_deraining():
    # By danielbuechele, CC BY 2.0, cropped to 16:9. The README gives the credit.
    dry = load_sample_image("china.jpg")[20:380]
    rainy = Rain(0, severity=2)(dry).image
    derained = load_derainer("compact").derain(rainy)
    panels = {"dry": dry, "rainy": rainy, "derained": derained}
    save_sheet([add_caption(image, text) for text, image in panels.items()], "deraining.jpg")


FIGURES = {
    "effects": draw_effects,
    "presets": draw_presets,
    "clip": draw_clip,
    "deraining": draw_deraining,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or FIGURES:
        FIGURES[name]()
