"""Line charts, laid out here and drawn as SVG by `chart.svg`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Points = Sequence[tuple[float, float]]

_COLOURS = ("#2f7ed8", "#e8710a", "#1e9e62", "#d1426b", "#8a63d2", "#a08a00", "#17a2b8", "#888888")
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 408, 12, 196
_MAX_POINT_COUNT = 200
_AXIS_CHARACTER_COUNT = 54
_LINE_OFFSET = 5  # between the lines of one category, so that their error bars do not overlap


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    lines: Mapping[str, Points]
    intervals: Mapping[str, Sequence[tuple[float, float, float]]] = field(default_factory=dict)
    """Error bars as (x, low, high), by line."""
    categories: Mapping[int, str] = field(default_factory=dict)
    """The label of each x value, if the axis is not numeric."""

    def compute_layout(self) -> dict[str, Any]:
        """Return the plot box, ticks and lines in SVG coordinates."""
        lines = {name: _downsample_points(points) for name, points in self.lines.items() if points}
        points = [point for line in lines.values() for point in line]
        bounds = [bound for bars in self.intervals.values() for bar in bars for bound in bar[1:]]
        y_ticks = _compute_ticks([y for _, y in points] + bounds)
        if self.categories:
            x_range = min(self.categories) - 0.5, max(self.categories) + 0.5
            length = max(2, _AXIS_CHARACTER_COUNT // len(self.categories))
            x_labels: Mapping[Any, str] = {
                x: label if len(label) <= length else f"…{label[1 - length :]}"
                for x, label in self.categories.items()
            }
        else:
            x_labels = {tick: f"{tick:g}" for tick in _compute_ticks([x for x, _ in points])}
            x_range = min(x_labels), max(x_labels)

        def scale_x(x: float, line_index: float = (len(lines) - 1) / 2) -> float:
            offset = (line_index - (len(lines) - 1) / 2) * _LINE_OFFSET * bool(self.intervals)
            return round(float(np.interp(x, x_range, (_LEFT, _RIGHT))) + offset, 1)

        def scale_y(y: float) -> float:
            return round(float(np.interp(y, (y_ticks[0], y_ticks[-1]), (_BOTTOM, _TOP))), 1)

        return {
            "box": (_LEFT, _RIGHT, _TOP, _BOTTOM),
            "x_ticks": [(scale_x(x), label) for x, label in x_labels.items()],
            "y_ticks": [(scale_y(tick), f"{tick:g}") for tick in y_ticks],
            "lines": [
                (
                    name,
                    _COLOURS[index % len(_COLOURS)],
                    [(scale_x(x, index), scale_y(y)) for x, y in line],
                    [
                        (scale_x(x, index), scale_y(low), scale_y(high))
                        for x, low, high in self.intervals.get(name, ())
                    ],
                )
                for index, (name, line) in enumerate(lines.items())
            ],
        }


def create_elbow_chart(name: str, distortions: Mapping[Any, float], chosen: int) -> Chart:
    curve = {int(count): value for count, value in distortions.items()}
    lines = {"distortion": list(curve.items()), f"chosen: {chosen}": [(chosen, curve[chosen])]}
    return Chart(f"Elbow of {name}", "clusters", lines)


def _downsample_points(points: Points) -> Points:
    """Average consecutive points, so that at most `_MAX_POINT_COUNT` remain."""
    chunk_size = math.ceil(len(points) / _MAX_POINT_COUNT)
    chunks = (points[start : start + chunk_size] for start in range(0, len(points), chunk_size))
    return [
        (sum(x for x, _ in chunk) / len(chunk), sum(y for _, y in chunk) / len(chunk))
        for chunk in chunks
    ]


def _compute_ticks(values: Sequence[float]) -> list[float]:
    """Return multiples of 1, 2 or 5 times a power of ten that span `values`."""
    low, high = min(values, default=0), max(values, default=0)
    min_step = (high - low) / 5 if high - low > 1e-9 else abs(high) / 5 or 1
    magnitude = 10 ** math.floor(math.log10(min_step))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step)
    first_index = math.floor(low / step + 1e-9)
    last_index = max(math.ceil(high / step - 1e-9), first_index + 1)
    return [round(index * step, 10) for index in range(first_index, last_index + 1)]
