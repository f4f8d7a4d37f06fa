"""A live view for aiming and focusing, drawn on the rig's own screen."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from rainrig_core.devices.rig import LiveBench
from rainrig_core.interfaces.photo import Photo
from rainrig_core.media import Image, Size, get_size, resize_image
from rainrig_core.rectification.screen_layout import Rect

_SETTLE_S = 0.15
_VIEW_WIDTH = 1280


@dataclass(frozen=True)
class PreviewFrame:
    """The camera's image of the aiming target, and its metrics."""

    view: Image
    blur_px: float
    """The sigma of the blur, in sensor pixels."""
    clipped_fraction: float
    """The fraction of the target's white pixels that are saturated."""
    is_in_frame: bool

    def __str__(self) -> str:
        framing = "in frame" if self.is_in_frame else "OUT OF FRAME"
        return f"blur {self.blur_px:.2f} px, {self.clipped_fraction:.0%} clipped, {framing}"


def stream_preview_frames(bench: LiveBench) -> Iterator[PreviewFrame]:
    target = canvas = _create_target(bench.screen)
    while True:
        bench.show_image(canvas)
        bench.wait_seconds(_SETTLE_S)
        if preview_frame := bench.capture_and_process(_analyse_photo):
            yield preview_frame
            canvas = _draw_inset(target, preview_frame)


def _create_target(screen: Size) -> Image:
    """Return a chequerboard inside a white frame."""
    square = max(screen) // 32
    y, x = np.ogrid[: screen[1], : screen[0]]
    board = np.full(screen[::-1], 255, np.uint8)
    inside = Rect.from_margin(screen, square // 2).slices
    board[inside] = ((x // square + y // square) % 2 * 255)[inside]
    return np.asarray(cv2.merge([board] * 3), np.uint8)


def _analyse_photo(photo: Photo) -> PreviewFrame:
    pixels = photo.decode_pixels()
    pixels = cv2.convertScaleAbs(pixels, alpha=255 / np.iinfo(pixels.dtype).max)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    dark, bright = np.quantile(grey[::4, ::4], [0.05, 0.97])
    is_bright = grey > (dark + bright) / 2
    # The slope of a blurred edge at half height determines its sigma.
    crossings = np.concatenate(
        [
            np.abs(np.diff(grey.astype(np.int16), axis=axis))[np.diff(is_bright, axis=axis)]
            for axis in (0, 1)
        ]
    )
    slope = float(np.quantile(crossings, 0.75)) / max(bright - dark, 1) if crossings.size else 0
    border = np.concatenate([is_bright[0], is_bright[-1], is_bright[:, 0], is_bright[:, -1]])
    width, height = get_size(grey)
    shrink = max(1, width / _VIEW_WIDTH)
    return PreviewFrame(
        view=resize_image(pixels, (round(width / shrink), round(height / shrink))),
        blur_px=1 / (math.sqrt(2 * math.pi) * max(slope, 0.004)),
        clipped_fraction=float(
            (pixels[::4, ::4].max(-1) >= 254).sum() / max(is_bright[::4, ::4].sum(), 1)
        ),
        is_in_frame=bool(is_bright.any() and not border.any()),
    )


def _draw_inset(target: Image, preview_frame: PreviewFrame) -> Image:
    """Draw `preview_frame` on `target`, dimmed so that it doesn't affect the next metrics."""
    canvas, (width, height) = target.copy(), get_size(target)
    scale = 0.5 * min(width / preview_frame.view.shape[1], height / preview_frame.view.shape[0])
    view = resize_image(
        preview_frame.view,
        (int(preview_frame.view.shape[1] * scale), int(preview_frame.view.shape[0] * scale)),
    )
    view = cv2.copyMakeBorder(view, 0, height // 14, 0, 0, cv2.BORDER_CONSTANT, value=(40, 40, 40))
    baseline = (width // 100, len(view) - height // 40)
    font_scale, thickness = view.shape[1] / 720, max(1, width // 900)
    cv2.putText(
        view,
        str(preview_frame),
        baseline,
        cv2.FONT_HERSHEY_SIMPLEX,
        font_scale,
        (255,) * 3,
        thickness,
        cv2.LINE_AA,
    )
    rect = Rect((width - view.shape[1]) // 2, (height - len(view)) // 2, *get_size(view))
    canvas[rect.slices] = view * 0.42
    return canvas
