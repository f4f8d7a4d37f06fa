"""The smooth map from screen to sensor: a homography, plus a spline for lens and glass."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import scipy  # its parts load on first use

from rainrig_core.media import Array, Size

_DEGREE = 3
_SPAN_COUNTS = (3, 6, 12, 24)  # spline spans along the screen's longer side
_MIN_POINT_COUNT = 200


@dataclass(frozen=True, eq=False)
class ScreenMap:
    """Points are (x, y) in the last axis, with pixel centres at integer coordinates."""

    screen: Size
    homography: Array
    spline: Array
    """The homography's residual as B-spline coefficients, of shape (x knots, y knots, 2)."""
    channel_offsets: Array | None = None
    """The coefficients of the chromatic aberration, unless it is negligible."""

    def __call__(self, points: Array) -> Array:
        return np.asarray(self.apply_homography(points) + self._evaluate_spline(points))

    def apply_homography(self, points: Array) -> Array:
        """Map `points` to the sensor without the spline."""
        transformed = cv2.perspectiveTransform(
            np.asarray(points, float).reshape(-1, 1, 2), self.homography
        )
        return transformed.reshape(points.shape)

    def compute_jacobian(self, points: Array) -> Array:
        """Return sensor pixels per screen pixel. The last axes are sensor and screen direction."""
        return np.stack([self(points + step) - self(points - step) for step in np.eye(2) / 2], -1)

    def compute_error_px(
        self, screen_points: Array, sensor_points: Array, *, homography_only: bool = False
    ) -> Array:
        """Return the reprojection error of each point pair, in screen pixels."""
        residuals = sensor_points - (self.apply_homography if homography_only else self)(
            screen_points
        )
        screen_residuals = np.linalg.solve(
            self.compute_jacobian(screen_points), residuals[..., None]
        )[..., 0]
        return np.asarray(np.linalg.norm(screen_residuals, axis=-1))

    @cached_property
    def density(self) -> float:
        """Sensor pixels per screen pixel, at the screen's centre."""
        return float(
            np.sqrt(abs(np.linalg.det(self.compute_jacobian(np.array([self.screen]) / 2)[0])))
        )

    def _evaluate_spline(self, points: Array) -> Array:
        knots = _compute_knots(self.screen, self.spline.shape[:2])
        return np.asarray(scipy.interpolate.NdBSpline(knots, self.spline, _DEGREE)(points))


def fit_screen_map(screen_points: Array, sensor_points: Array, screen: Size) -> ScreenMap:
    """Fit robustly, choosing the spline's span count by hold-out validation."""
    if len(screen_points) < _MIN_POINT_COUNT:
        raise ValueError(f"only {len(screen_points)} points of the screen were detected")
    screen_points, sensor_points = screen_points.astype(float), sensor_points.astype(float)
    homography = cv2.findHomography(screen_points, sensor_points, cv2.LMEDS)[0]
    if homography is None:
        raise ValueError("the detected points don't lie on a plane")
    planar_map = ScreenMap(screen, homography, np.zeros((4, 4, 2)))
    residuals = sensor_points - planar_map.apply_homography(screen_points)

    # Errors are spatially correlated, so the hold-out set consists of patches, not points.
    patch = (screen_points // (max(screen) / 64)).astype(int)
    held_out = (patch[:, 0] + 2 * patch[:, 1]) % 5 == 0

    def compute_validation_error(span_count: int) -> float:
        spline = _fit_spline(screen_points[~held_out], residuals[~held_out], screen, span_count)
        predicted = ScreenMap(screen, homography, spline)(screen_points[held_out])
        return float(np.median(np.linalg.norm(predicted - sensor_points[held_out], axis=1)))

    errors = {span_count: compute_validation_error(span_count) for span_count in _SPAN_COUNTS}
    span_count = next(
        span_count for span_count, error in errors.items() if error <= 1.02 * min(errors.values())
    )
    fitted = ScreenMap(
        screen, homography, _fit_spline(screen_points, residuals, screen, span_count)
    )

    # LMEDS fits only half of the points, so refit the homography to all of them.
    mapped_points = fitted(screen_points)
    homography = cv2.findHomography(screen_points, mapped_points)[0]
    residuals = sensor_points - ScreenMap(screen, homography, planar_map.spline).apply_homography(
        screen_points
    )
    return ScreenMap(screen, homography, _fit_spline(screen_points, residuals, screen, span_count))


def _compute_knots(screen: Size, counts: tuple[int, ...]) -> tuple[Array, ...]:
    return tuple(
        np.arange(-_DEGREE, count + 1) * side / (count - _DEGREE) - 0.5
        for side, count in zip(screen, counts, strict=True)
    )


def _fit_spline(points: Array, values: Array, screen: Size, span_count: int) -> Array:
    counts = tuple(max(2, round(span_count * side / max(screen))) + _DEGREE for side in screen)
    clipped_points = np.clip(points, -0.5, np.array(screen) - 0.5001)
    basis = scipy.interpolate.NdBSpline.design_matrix(
        clipped_points, _compute_knots(screen, counts), _DEGREE
    )
    design = scipy.sparse.csr_array(
        (basis.data, basis.indices, basis.indptr), (len(points), counts[0] * counts[1])
    )
    # A small penalty on third differences interpolates across regions with no points.
    x_differences, y_differences = (np.diff(np.eye(count), 3, axis=0) for count in counts)
    roughness = np.kron(x_differences.T @ x_differences, np.eye(counts[1])) + np.kron(
        np.eye(counts[0]), y_differences.T @ y_differences
    )
    roughness = 1e-3 * roughness + 1e-9 * np.eye(len(roughness))
    weights = np.ones(len(points))
    for _ in range(5):
        weighted = scipy.sparse.diags_array(weights) @ design
        normal = (design.T @ weighted).toarray() + roughness
        coefficients = scipy.linalg.solve(normal, weighted.T @ values, assume_a="pos")
        residuals = np.linalg.norm(values - design @ coefficients, axis=1)
        weights = 1 / (1 + (residuals / (3 * np.median(residuals) + 1e-6)) ** 2) ** 2
    return np.asarray(coefficients.reshape(*counts, 2))
