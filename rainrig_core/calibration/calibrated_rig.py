"""Captures tagged photos with a calibrated rig."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from rainrig_core.calibration import quality_checks
from rainrig_core.devices.rig import LiveBench
from rainrig_core.errors import DeviceFault
from rainrig_core.interfaces.photo import Photo
from rainrig_core.media import Array, Image, get_size
from rainrig_core.rectification import frame_validation
from rainrig_core.rectification.calibration_record import Calibration
from rainrig_core.rectification.ghost_detection import estimate_min_ghost
from rainrig_core.rectification.pose import Pose
from rainrig_core.rectification.rectifier import Rectifier
from rainrig_core.rectification.screen_layout import Rect
from rainrig_core.rectification.tracking import PoseTracker, TrackingResult
from rainrig_core.rectification.water_detection import Wetness, create_probe_image, measure_water

MAX_ATTEMPTS = 8

_GAIN_WINDOW = (15, 15)


class PhotoDefectError(DeviceFault):
    """Every attempt produced a defective photo."""

    def __init__(self, defects: list[str]) -> None:
        most_common_defect = max(defects, key=defects.count)
        super().__init__(
            f"{len(defects)} shots in a row were refused. "
            f"{frame_validation.DEFECT_MESSAGES[most_common_defect]}"
        )


@dataclass(frozen=True)
class DisplayedScreens:
    """The displayed screen, and those before it, which a defective photo may show."""

    code: Array
    previous_codes: tuple[Array, ...]
    canvas: Image
    previous_canvas: Image | None


@dataclass(frozen=True)
class ProbeResult:
    image: Image
    tracking_result: TrackingResult
    wetness: Wetness


class CalibratedRig:
    """Displays tagged screens on a calibrated bench, and tracks the camera's latest pose."""

    def __init__(
        self, bench: LiveBench, calibration: Calibration, pose: Pose | None = None
    ) -> None:
        self.bench, self.calibration, self.pose = bench, calibration, pose or Pose()
        self.tracker = PoseTracker(calibration)
        self.settle_s = calibration.settle_s
        self.layout = calibration.ring.layout
        self.probe = create_probe_image(self.layout.area.size)
        (self.probe_rect,) = self.layout.arrange_images([get_size(self.probe)])
        self._rectifier = Rectifier(calibration)
        luminance = calibration.colour.compute_screen_luminance(np.arange(256))
        self._screen_luminance = luminance.astype(np.float32)
        self._displayed_codes: deque[Array] = deque(maxlen=2)
        self._displayed_canvas: Image | None = None
        self._probe_count = 0

    def show_canvas(self, canvas: Image, code: Array) -> DisplayedScreens:
        """Show a canvas on which `code` is drawn."""
        self.bench.show_image(canvas)
        previous_codes = tuple(
            previous for previous in self._displayed_codes if not np.array_equal(previous, code)
        )
        screens = DisplayedScreens(code, previous_codes, canvas, self._displayed_canvas)
        self._displayed_codes.append(code)
        self._displayed_canvas = canvas
        return screens

    def show_probe(self) -> DisplayedScreens:
        self._probe_count += 1
        code = self.calibration.ring.generate_code("probe", self.bench.seed, self._probe_count)
        return self.show_canvas(
            self.calibration.ring.draw_tags(self._probe_canvas.copy(), code), code
        )

    def track_photo(
        self, photo: Photo, screens: DisplayedScreens, last_pose: Pose
    ) -> tuple[Array, TrackingResult]:
        """Return the decoded pixels and the tracking result of `photo`. Thread-safe."""
        pixels = photo.decode_pixels(self.calibration.shrink)
        quality_checks.require_size(pixels, self.calibration.sensor, self.calibration.shrink)
        return pixels, self.tracker.track_tags(
            pixels, last_pose, screens.code, screens.previous_codes
        )

    def has_ghost(self, image: Image, rect: Rect, screens: DisplayedScreens) -> bool:
        """Return whether `image`, the rectified photo of `rect`, shows the previous screen."""
        if screens.previous_canvas is None:
            return False
        current, previous = screens.canvas[rect.slices], screens.previous_canvas[rect.slices]
        min_ghost = estimate_min_ghost(image, current, previous, self._screen_luminance)
        return min_ghost > frame_validation.MAX_GHOST_RATIO

    def examine_probe(self, pixels: Array, tracking_result: TrackingResult) -> ProbeResult:
        image = self._rectify_probe_area(pixels, tracking_result)
        wetness = measure_water(image, self.probe, self.calibration.water_threshold)
        return ProbeResult(image, tracking_result, wetness)

    def capture_probe_once(self, settle_s: float) -> tuple[Array, TrackingResult]:
        """Capture and track one photo of the probe image, without validating it."""
        while True:
            screens = self.show_probe()
            self.bench.wait_seconds(settle_s)
            if result := self.bench.capture_and_process(
                partial(self.track_photo, screens=screens, last_pose=self.pose)
            ):
                return result

    def capture_valid_probe(self) -> ProbeResult:
        """Capture the probe image until a photo has no defect, or raise `PhotoDefectError`."""
        defects: list[str] = []
        while len(defects) < MAX_ATTEMPTS:
            pixels, tracking_result = self.capture_probe_once(
                self.settle_s + get_retake_delay_s(len(defects))
            )
            defect = frame_validation.detect_defect(tracking_result, self.calibration)
            self.update_pose(tracking_result, defect)
            if defect is None:
                return self.examine_probe(pixels, tracking_result)
            defects.append(defect)
        raise PhotoDefectError(defects)

    def capture_water_mask(self) -> Image:
        """Capture a valid probe, and return its water mask over the whole screen."""
        mask, rect = np.zeros(self.calibration.screen[::-1], np.uint8), self.probe_rect
        mask[rect.slices] = self.capture_valid_probe().wetness.resize_mask(rect.size)
        return mask

    def update_pose(self, tracking_result: TrackingResult, defect: str | None) -> None:
        """Adopt the pose of `tracking_result`, unless `defect` makes it unreliable."""
        if defect in (None, "unaligned"):
            self.pose = tracking_result.pose

    def measure_exposure(self, probe_result: ProbeResult) -> float:
        """Return the 97th percentile of the local contrast gain, which water can only lower."""
        observed, displayed = (
            self.calibration.colour.compute_screen_luminance(array[..., 1])
            for array in (probe_result.image, self.probe)
        )

        def compute_covariance(first: Array, second: Array) -> Array:
            mean_product, *means = (
                cv2.blur(array, _GAIN_WINDOW) for array in (first * second, first, second)
            )
            return np.asarray(mean_product - means[0] * means[1])

        gains = compute_covariance(observed, displayed) / (
            compute_covariance(displayed, displayed) + 1e-4
        )
        # Many small drops can touch nearly every window while the coverage is still moderate.
        mask = probe_result.wetness.resize_mask(get_size(gains))
        is_dry = cv2.dilate(mask, np.ones(_GAIN_WINDOW, np.uint8)) == 0
        return max(
            float(np.quantile(values, 0.97)) for values in (gains, gains[is_dry]) if values.size
        )

    def _rectify_probe_area(self, pixels: Array, tracking_result: TrackingResult) -> Image:
        return self._rectifier(
            pixels,
            self.probe_rect,
            get_size(self.probe),
            tracking_result.pose.coefficients,
            tracking_result.displacement_px,
        )

    @cached_property
    def _probe_canvas(self) -> Image:
        return self.layout.compose_screen([self.probe], [self.probe_rect])


def get_retake_delay_s(failure_count: int) -> float:
    """Return the extra delay before a retake, which lets tripod vibration decay."""
    return 0.0 if failure_count < 2 else 0.25 * (failure_count - 1)
