"""A dataset of bright rectangles, and a detector that finds them. For `plugins=[__file__]`."""

from dataclasses import dataclass

import cv2
import numpy as np
import safetensors.numpy

from rainrig_core import Dataset, Detections, Detector, Sample, hookimpl


@dataclass(frozen=True, kw_only=True)
class RectangleSample(Sample):
    index: int

    def get_box(self):
        left, top = 4 + 3 * self.index, 2 + 2 * self.index
        return left, top, left + 20, top + 12

    def load_boxes(self):
        return Detections([self.get_box()], ["Traffic_Light"])

    def image(self):
        image = np.random.default_rng(self.index).integers(0, 90, (48, 64, 3), np.uint8)
        left, top, right, bottom = self.get_box()
        image[top:bottom, left:right] = 250
        return image


class RectangleDataset(Dataset):
    box_classes = ("Traffic_Light", "pedestrian")

    def samples(self):
        return [
            RectangleSample(f"{index}.png", "val" if index < 3 else "train", index=index)
            for index in range(6)
        ]


class BrightDetector(Detector):
    class_names = ("traffic light", "person")

    def __init__(self, *, min_level: int = 200):
        self.min_level = min_level

    def fit(self, job):
        levels = []
        for image, detections in job.train:
            left, top, right, bottom = detections.boxes[0].astype(int)
            levels.append(np.median(image[top:bottom, left:right]))
        self.min_level = int(0.8 * np.median(levels))
        job.save({"min_level": np.array([self.min_level])})

    def load(self, path):
        self.min_level = int(safetensors.numpy.load_file(path)["min_level"][0])

    def detect_objects(self, image):
        mask = (image.min(axis=2) >= self.min_level).astype(np.uint8)
        regions = cv2.connectedComponentsWithStats(mask)[2][1:]
        return Detections(
            [(x, y, x + width, y + height) for x, y, width, height, _ in regions],
            ["traffic light"] * len(regions),
            [area / (width * height) * 0.9 for _, _, width, height, area in regions],
        )


@hookimpl
def rainrig_datasets():
    return {"rectangles": RectangleDataset}


@hookimpl
def rainrig_detectors():
    return {"bright": BrightDetector}
