"""Tracks the camera's pose between shots from the tags."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from rainrig_core.media import Array
from rainrig_core.rectification.calibration_record import Calibration
from rainrig_core.rectification.pose import (
    MODE_COUNT,
    TYPICAL_MODE_AMPLITUDES,
    Pose,
    compute_motion_modes,
)
from rainrig_core.rectification.resampling import remap_pixels, scale_to_decoded_pixels
from rainrig_core.rectification.tag_measurement import TagReader, TagReading, match_template
from rainrig_core.rectification.tags import TAG_LEVEL

LUMA = np.array([0.299, 0.587, 0.114], np.float32)

_SEARCH_FRACTION = 0.05  # of the screen's longer side: the largest trackable displacement
_MIN_PROCESS_NOISE_PX = 0.01  # the minimum displacement that the filter expects between shots
_MIN_TAG_ERROR_PX = 0.03
_MIN_TAG_COUNT = 4


@dataclass(frozen=True)
class TrackingResult:
    reading: TagReading
    pose: Pose
    is_found: bool
    """Whether enough tags show the expected code."""
    displacement_px: float
    """The RMS displacement of the tags since calibration."""
    uncertainty_px: float
    """The expected RMS error of `pose`."""
    is_in_frame: bool


class PoseTracker:
    """Stateless, so that photos can be tracked in parallel."""

    def __init__(self, calibration: Calibration) -> None:
        self._calibration, self._ring = calibration, calibration.ring
        screen_map, ring = calibration.screen_map, calibration.ring
        self._reader = TagReader(ring, calibration.softness.blur_px)
        pixels = ring.get_pixel_coordinates(ring.padding_px)
        self._centres = pixels.mean((1, 2))
        self._positions = screen_map(pixels)
        self._sensor_modes = compute_motion_modes(screen_map, self._centres)
        self._screen_modes = np.linalg.solve(
            screen_map.compute_jacobian(self._centres), self._sensor_modes
        )
        self._pixel_modes = compute_motion_modes(screen_map, pixels).astype(np.float32)
        self._black, white = calibration.sample_flat_fields(self._centres)
        tag_luminance = float(calibration.colour.compute_screen_luminance(np.array(TAG_LEVEL)))
        self._weights = (LUMA / ((white - self._black) * tag_luminance)).astype(np.float32)
        x, y, width, height = ring.layout.area
        outline = np.stack(
            np.meshgrid(np.linspace(x, x + width, 9), np.linspace(y, y + height, 9)), -1
        )
        self._outline = screen_map(outline), compute_motion_modes(screen_map, outline)

    def track_tags(
        self, pixels: Array, last_pose: Pose, code: Array, previous_codes: Sequence[Array] = ()
    ) -> TrackingResult:
        """Read the tags at `last_pose`, with a wider search if too few are decodable there."""
        reading, pose = self._refine_pose(
            pixels, last_pose, last_pose.coefficients, code, previous_codes
        )
        if not self._has_enough_tags(reading.is_decodable, 0.3) and not self._has_enough_tags(
            reading.is_stale
        ):
            initial = self._search_pose(pixels, last_pose.coefficients, code)
            if initial is not None:
                retry = self._refine_pose(pixels, last_pose, initial, code, previous_codes)
                if retry[0].is_decodable.sum() > reading.is_decodable.sum():
                    reading, pose = retry
        total_variance = np.einsum(
            "tam,mn,tan->", self._screen_modes, pose.covariance, self._screen_modes
        )
        outline = self._outline[0] + self._outline[1] @ pose.coefficients
        return TrackingResult(
            reading,
            pose,
            is_found=self._has_enough_tags(reading.is_decodable),
            displacement_px=self.compute_displacement_px(pose.coefficients),
            uncertainty_px=float(np.sqrt(max(total_variance, 0) / len(self._centres))),
            is_in_frame=bool(
                ((outline >= 0) & (outline <= np.array(self._calibration.sensor) - 1)).all()
            ),
        )

    def compute_displacement_px(self, coefficients: Array) -> float:
        return float(np.sqrt(np.mean(np.sum((self._screen_modes @ coefficients) ** 2, axis=1))))

    def _has_enough_tags(self, tags: Array, min_fraction: float = 0.06) -> bool:
        return bool(tags.sum() >= max(_MIN_TAG_COUNT, min_fraction * len(tags)))

    def _refine_pose(
        self,
        pixels: Array,
        last_pose: Pose,
        coefficients: Array,
        code: Array,
        previous_codes: Sequence[Array],
    ) -> tuple[TagReading, Pose]:
        pose = last_pose
        for _ in range(4):
            offsets = np.einsum("tijam,m->tija", self._pixel_modes, coefficients.astype(np.float32))
            reading = self._reader.read_tags(
                self._sample_luma(pixels, self._positions + offsets), code, previous_codes
            )
            usable = reading.is_decodable
            if usable.sum() < _MIN_TAG_COUNT:
                break
            design = self._screen_modes[usable]
            displacements = reading.shift[usable] + design @ (coefficients - last_pose.coefficients)
            error_px = _MIN_TAG_ERROR_PX + 0.6 * self._ring.cell * reading.fit_error[usable]
            pose = _update_pose(last_pose, design, displacements, error_px)
            step, coefficients = pose.coefficients - coefficients, pose.coefficients
            if self.compute_displacement_px(step) < 0.04 * self._ring.cell:
                break
        return reading, pose

    def _sample_luma(self, pixels: Array, positions: Array) -> Array:
        """Return the luma at sensor `positions` around each tag, where a lit cell gives 1."""
        rows = scale_to_decoded_pixels(positions, self._calibration.shrink).astype(np.float32)
        sampled = remap_pixels(pixels, rows.reshape(-1, *positions.shape[2:]))
        light = self._calibration.colour.linearize_pixels(sampled).reshape(len(positions), -1, 3)
        luma = (
            light @ self._weights[..., None] - (self._black * self._weights).sum(1)[:, None, None]
        )
        return np.asarray(luma.reshape(positions.shape[:3]), np.float32)

    @cached_property
    def _search_windows(self) -> tuple[int, Array]:
        """The sampling step and the sensor positions of each tag's coarse search window."""
        step = max(1, self._ring.cell // 2)
        radius = step * round(_SEARCH_FRACTION * max(self._ring.screen) / step)
        offsets = (
            self._ring.get_pixel_coordinates(self._ring.padding_px + radius, step)
            - self._centres[:, None, None]
        )
        screen_map = self._calibration.screen_map
        sensor_offsets = offsets @ screen_map.compute_jacobian(self._centres).mT[:, None]
        return step, (screen_map(self._centres)[:, None, None] + sensor_offsets).astype(np.float32)

    def _search_pose(self, pixels: Array, coefficients: Array, code: Array) -> Array | None:
        """Estimate pose coefficients after a large displacement, by template matching."""
        ring, (step, positions) = self._ring, self._search_windows
        windows = self._sample_luma(
            pixels, positions + (self._sensor_modes @ coefficients)[:, None, None]
        )
        templates = code.repeat(ring.cell, 1).repeat(ring.cell, 2).astype(np.float32)
        templates = np.pad(templates, ((0, 0), (ring.padding_px,) * 2, (ring.padding_px,) * 2))
        tags, shifts = [], []
        for index, (side, _) in enumerate(ring.tag_rects):
            tag = cv2.GaussianBlur(templates[index], (0, 0), self._calibration.softness.blur_px)
            score, offset = match_template(
                windows[index], np.ascontiguousarray(tag[::step, ::step])
            )
            if score > 0.7:
                tags.append(index)
                shifts.append(step * (offset if side < 2 else offset[::-1]))
        if len(tags) < _MIN_TAG_COUNT:
            return None
        centres, displacements = self._centres[tags], np.array(shifts)
        tolerance = ring.cell + 0.3 * float(np.linalg.norm(np.median(displacements, axis=0)))
        _, inliers = cv2.estimateAffinePartial2D(
            centres, centres + displacements, ransacReprojThreshold=tolerance
        )
        is_inlier = inliers.ravel() > 0
        if is_inlier.sum() < _MIN_TAG_COUNT:
            return None
        errors = np.full(is_inlier.sum(), 0.5 * step)
        return _update_pose(
            Pose(coefficients),
            self._screen_modes[tags][is_inlier],
            displacements[is_inlier],
            errors,
        ).coefficients


def _update_pose(last_pose: Pose, design: Array, displacements: Array, error_px: Array) -> Pose:
    """Apply a robust Kalman update, with process noise estimated from `displacements`."""
    precision = 1 / error_px**2
    lengths = np.sum(displacements**2, axis=1) - 2 / precision
    movement = max(float(np.average(lengths, weights=precision)), _MIN_PROCESS_NOISE_PX**2)
    prior = np.linalg.inv(last_pose.covariance + np.diag(movement * TYPICAL_MODE_AMPLITUDES**2))
    weights, step = precision, np.zeros(MODE_COUNT)
    for _ in range(4):
        covariance = np.linalg.inv(prior + np.einsum("t,tam,tan->mn", weights, design, design))
        step = covariance @ np.einsum("t,tam,ta->m", weights, design, displacements)
        weights = precision / (
            1 + precision * np.sum((displacements - design @ step) ** 2, axis=1) / 6
        )
    return Pose(last_pose.coefficients + step, covariance)
