"""Measures the brightness, shift and blur of the tags in a photo."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import ndtr

from rainrig_core.media import Array
from rainrig_core.rectification.tags import COLUMNS, ROWS, TagRing

_MAX_FIT_ERROR = 0.12
_MIN_BRIGHTNESS = 0.04
_CORRELATED_SAMPLE_COUNT = 8  # adjacent samples have correlated errors; this many count as one


@dataclass(frozen=True)
class TagReading:
    """Arrays with one row per tag, in the screen's axes and pixels."""

    brightness: Array
    """The brightness of the expected code; 1 through dry glass."""
    ghost_brightness: Array
    """The brightness of each previous code."""
    residual: Array
    """The RMS residual of the fit, in linear light."""
    ghost_error: Array
    """The standard error of `ghost_brightness`."""
    shift: Array
    smear: Array
    """The xx, yy and xy variance of blur in excess of the calibrated blur."""
    smear_error: Array

    @property
    def fit_error(self) -> Array:
        return np.asarray(self.residual / np.maximum(self.brightness, 1e-6))

    @property
    def is_decodable(self) -> Array:
        """A mask of the tags that match the expected code."""
        is_dominant = self.brightness > np.maximum(
            self.ghost_brightness.max(1, initial=0), _MIN_BRIGHTNESS
        )
        return np.asarray(is_dominant & (self.fit_error < _MAX_FIT_ERROR))

    @property
    def is_stale(self) -> Array:
        """A mask of the tags that match a previous code."""
        max_ghost = self.ghost_brightness.max(1, initial=0)
        is_dominant = max_ghost > np.maximum(2 * self.brightness, 2 * _MIN_BRIGHTNESS)
        return np.asarray(is_dominant & (self.residual < 0.6 * _MAX_FIT_ERROR * max_ghost))


class TagReader:
    """Fits each tag as its shifted and blurred code, plus previous codes and terms for water."""

    def __init__(self, ring: TagRing, blur_px: float) -> None:
        self._is_vertical = np.array([side >= 2 for side, _ in ring.tag_rects])
        (self._pool_across, self._across), (self._pool_along, self._along) = (
            _build_axis_basis(ring, cell_count, blur_px) for cell_count in (ROWS, COLUMNS)
        )
        along, across = np.meshgrid(
            *(np.linspace(-1, 1, len(pool)) for pool in (self._pool_along, self._pool_across))
        )
        harmonics = [np.cos(order * np.pi * (along + 1) / 2) for order in range(5)]
        # Water adds and attenuates light non-uniformly, and the image's light spills over the tag's
        # inner edge.
        inward = np.array([across * (-1) ** side for side, _ in ring.tag_rects])
        self._additive_terms = np.broadcast_arrays(
            *harmonics, across, across * along, ((inward + 1) / 2) ** 6
        )
        self._gain_terms = [*harmonics[1:4], across]

    def read_tags(self, patches: Array, code: Array, previous_codes: Sequence[Array]) -> TagReading:
        """`patches` has each tag's light, 1 where lit, at `TagRing.get_pixel_coordinates`."""
        observed = (self._pool_across @ patches @ self._pool_along.T).reshape(len(patches), -1, 1)

        def render_code(squares: Array, across: int = 0, along: int = 0) -> Array:
            return np.asarray(self._across[across] @ squares @ self._along[along].T)

        # The codes are centred, and their common mean is a separate term.
        terms = [
            render_code(code - 0.5),
            *(render_code(code, *orders) for orders in ((0, 1), (1, 0), (0, 2), (2, 0), (1, 1))),
            *(render_code(previous_code - 0.5) for previous_code in previous_codes),
            render_code(np.full(code.shape, 0.5)),
            *(render_code(code) * gain for gain in self._gain_terms),
            *self._additive_terms,
        ]
        design = np.stack(terms, 1).reshape(len(patches), len(terms), -1)
        inverse = np.linalg.inv(design @ design.mT + 1e-4 * np.eye(len(terms)))
        weights = (inverse @ (design @ observed))[..., 0]
        residual = np.std(observed[..., 0] - (weights[:, None] @ design)[:, 0], axis=1)

        brightness, ghost_terms = weights[:, 0], slice(6, 6 + len(previous_codes))
        relative = weights[:, 1:6] / np.maximum(brightness, _MIN_BRIGHTNESS)[:, None]
        shift, smear = -relative[:, :2], relative[:, 2:] * (2, 2, 1)
        smear -= shift[:, [0, 1, 0]] * shift[:, [0, 1, 1]]
        shift[self._is_vertical] = shift[self._is_vertical, ::-1]
        smear[self._is_vertical] = smear[self._is_vertical][:, [1, 0, 2]]
        leverage = np.sqrt(_CORRELATED_SAMPLE_COUNT * inverse.diagonal(axis1=1, axis2=2))
        errors = (residual[:, None] + 0.002) * leverage
        smear_error = 2 * errors[:, 3:5].max(1) / np.maximum(brightness, _MIN_BRIGHTNESS)
        return TagReading(
            brightness,
            weights[:, ghost_terms],
            residual,
            errors[:, ghost_terms],
            shift,
            smear,
            smear_error,
        )


def _build_axis_basis(ring: TagRing, cell_count: int, blur_px: float) -> tuple[Array, list[Array]]:
    """Return a matrix that pools pixels to two samples per cell, and the cells' responses.

    The responses include their first two derivatives. Pooling is a low-pass filter, which makes the
    fit insensitive to the exact blur and valid for shifts of up to a third of a cell.
    """
    pixels = np.arange(-ring.padding_px, cell_count * ring.cell + ring.padding_px)
    samples = np.linspace(pixels[0], pixels[-1], 2 * cell_count + 3)
    pool = np.exp(-0.5 * ((samples[:, None] - pixels) / (0.28 * ring.cell)) ** 2)
    pool /= pool.sum(1, keepdims=True)

    def compute_cell_responses(offset: float) -> Array:
        edges = np.arange(cell_count + 1) * ring.cell - 0.5
        return np.asarray(-pool @ np.diff(ndtr((pixels[:, None] + offset - edges) / blur_px)))

    before, centre, after = map(compute_cell_responses, (-0.5, 0, 0.5))
    return pool, [centre, after - before, 4 * (after - 2 * centre + before)]


def match_template(window: Array, tag: Array) -> tuple[float, Array]:
    """Return the best correlation of `tag` in `window`, and its offset from the centre."""
    matches = np.nan_to_num(cv2.matchTemplate(window, tag, cv2.TM_CCOEFF_NORMED), posinf=0)
    _, score, _, position = cv2.minMaxLoc(matches)
    return score, np.array(position) - (np.array(matches.shape[::-1]) - 1) / 2
