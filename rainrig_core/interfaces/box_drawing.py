"""Drawing boxes and their class names on an image."""

import zlib

import cv2

from rainrig_core.interfaces.detections import Detections
from rainrig_core.interfaces.labels import generate_distinct_colours
from rainrig_core.media import Image

_COLOURS = generate_distinct_colours(64)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SIDE_PX_PER_STROKE = 400


def draw_boxes(image: Image, detections: Detections, min_score: float = 0.5) -> Image:
    """Return a copy of `image` with the boxes that reach `min_score`, or have no score.

    The colour depends only on the class name, so it is the same for predictions and ground truth.
    """
    canvas, scores = image.copy(), detections.scores
    height, width = image.shape[:2]
    stroke = max(1, round(max(height, width) / _SIDE_PX_PER_STROKE))
    font_scale, text_stroke = 0.3 + 0.1 * stroke, (stroke + 2) // 3
    boxes = detections.boxes.clip(0, [width - 1, height - 1] * 2).round().astype(int).tolist()
    for index, name in enumerate(detections.class_names):
        if scores is not None and scores[index] < min_score:
            continue
        left, top, right, bottom = boxes[index]
        colour = _COLOURS[zlib.crc32(name.casefold().encode()) % len(_COLOURS)]
        text = name if scores is None else f"{name} {scores[index]:.2f}"
        (text_width, ascent), descent = cv2.getTextSize(text, _FONT, font_scale, text_stroke)
        x, y = max(0, min(left, width - text_width)), max(top, ascent + descent)
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, stroke)
        cv2.rectangle(canvas, (x, y - ascent - descent), (x + text_width, y), colour, cv2.FILLED)
        is_bright = 0.3 * colour[0] + 0.6 * colour[1] + 0.1 * colour[2] > 110
        text_colour = (0, 0, 0) if is_bright else (255, 255, 255)
        origin = (x, y - descent)
        cv2.putText(canvas, text, origin, _FONT, font_scale, text_colour, text_stroke, cv2.LINE_AA)
    return canvas
