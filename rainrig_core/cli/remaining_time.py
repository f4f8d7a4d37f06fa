"""Estimating a task's remaining time."""

import time
from datetime import timedelta

_MIN_STEP_COUNT = 4
_MIN_WINDOW_S = 1  # parallel workers finish their steps in bursts


class RemainingTimeEstimator:
    """Extrapolates from the last half to three quarters of the completed steps.

    The earlier steps are excluded, because they include compilation and model loading.
    """

    def __init__(self, total: int) -> None:
        self._total = total
        self.completed_count = 0
        self._times_by_count: dict[int, float] = {}  # for the counts that are powers of 2
        self._step_s: float | None = None

    def record_step(self) -> None:
        self.completed_count += 1
        count, now = self.completed_count, time.monotonic()
        if count.bit_count() == 1:
            self._times_by_count[count] = now
        if count >= _MIN_STEP_COUNT:
            start_count = 1 << (count.bit_length() - 2)
            if (window_s := now - self._times_by_count[start_count]) >= _MIN_WINDOW_S:
                self._step_s = window_s / (count - start_count)

    def format_remaining_time(self) -> str:
        if self._step_s is None:
            return "estimating the time left"
        remaining_count = max(self._total - self.completed_count, 0)  # a video's total is estimated
        return f"{timedelta(seconds=round(remaining_count * self._step_s))} left"
