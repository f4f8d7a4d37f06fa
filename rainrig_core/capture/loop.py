"""The capture loop. The main thread displays and shoots; workers load, validate and store."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import replace

from rainrig_core.calibration.calibrated_rig import (
    MAX_ATTEMPTS,
    CalibratedRig,
    PhotoDefectError,
    get_retake_delay_s,
)
from rainrig_core.capture import shot_preparation
from rainrig_core.capture.frame_processor import FrameProcessor, ProcessingResult, ShotContext
from rainrig_core.capture.glass_controller import DryGlass, WetGlass
from rainrig_core.capture.pending_passes import PendingPass
from rainrig_core.capture.resolution_loss import ResolutionWarner
from rainrig_core.capture.shot_preparation import ComposedScreen, Shot
from rainrig_core.data.error_collection import SkippedImages
from rainrig_core.data.run_reader import RunReader
from rainrig_core.interfaces.events import Stored
from rainrig_core.media import get_size
from rainrig_core.recipe.schema import Capture

# Results are handled a fixed number of shots late, so that a simulated run is deterministic under
# any thread scheduling.
MAX_PROCESSING_SHOTS = 3
MAX_PREFETCHED_SHOTS = 3


class CaptureLoop:
    def __init__(
        self,
        options: Capture,
        reader: RunReader,
        skipped: SkippedImages,
        pending_pass: PendingPass,
        rig: CalibratedRig,
        calibration_name: str,
        workers: Executor,
        resolution_warner: ResolutionWarner,
    ) -> None:
        self._reader, self._skipped = reader, skipped
        self._pending_pass, self._workers = pending_pass, workers
        self._rig, self._bench = rig, rig.bench
        self._options, self._resolution_warner = options, resolution_warner
        self._processor = FrameProcessor(reader.run_directory, rig, calibration_name, self._options)
        spray = pending_pass.settings.spray
        completed_shot_count = (
            pending_pass.expected_count - len(pending_pass.records_to_capture)
        ) // self._options.per_screen
        self._glass = (
            WetGlass(
                rig,
                spray,
                pending_pass.name,
                completed_shot_count,
                has_accessory_settings=bool(pending_pass.settings.accessories),
            )
            if spray
            else DryGlass(rig)
        )
        self._processing: deque[tuple[Shot, Future[ProcessingResult]]] = deque()
        self._retakes: deque[Shot] = deque()

    def run_pass(self) -> None:
        label, total = (
            f"Capturing {self._pending_pass.name}",
            len(self._pending_pass.records_to_capture),
        )
        with self._bench.progress.task(label, total) as advance:
            screens = self._prefetch_screens()
            self._glass.begin_pass()
            while (screen := self._compose_retake() or next(screens, None)) or self._processing:
                if screen:
                    self._capture_screen(screen)
                if not screen or len(self._processing) > MAX_PROCESSING_SHOTS:
                    self._handle_oldest_result(advance)
        self._glass.end_pass()

    def _prefetch_screens(self) -> Iterator[ComposedScreen]:
        loading: deque[Future[ComposedScreen | None]] = deque()
        groups = shot_preparation.group_by_screen(
            self._pending_pass.records_to_capture, self._options.per_screen
        )
        while True:
            while len(loading) < MAX_PREFETCHED_SHOTS and (group := next(groups, None)):
                arguments = (
                    self._pending_pass.source,
                    self._skipped,
                    self._rig,
                    self._pending_pass.name,
                    group,
                    self._options.per_screen,
                )
                loading.append(self._workers.submit(shot_preparation.load_shot, *arguments))
            if not loading:
                return
            if screen := self._bench.wait_for_result(loading.popleft()):
                yield screen

    def _compose_retake(self) -> ComposedScreen | None:
        return (
            shot_preparation.compose_screen(self._retakes.popleft(), self._rig)
            if self._retakes
            else None
        )

    def _capture_screen(self, screen: ComposedScreen) -> None:
        shot, bench = screen.shot, self._bench
        for placed in shot.placed_images:
            self._resolution_warner.check_size(get_size(placed.source), placed.rect.size)
        spray = self._glass.prepare_shot([placed.rect for placed in shot.placed_images])
        screens = self._rig.show_canvas(screen.canvas, screen.code)
        bench.wait_seconds(self._rig.settle_s + get_retake_delay_s(len(shot.rejection_reasons)))
        context = ShotContext(shot, screens, self._rig.pose, spray)
        photo = bench.capture_photo()
        future = self._workers.submit(
            lambda: self._processor.process_photo(photo.result(), context)
        )
        self._processing.append((shot, future))

    def _handle_oldest_result(self, advance: Callable[[], None]) -> None:
        shot, future = self._processing.popleft()
        result = self._bench.collect_result(future, later_shot_count=len(self._processing))
        if result is None:
            self._queue_retake(shot, "failed")
            return
        self._rig.update_pose(result.tracking_result, result.defect)
        for frame, rect, wetness in result.stored_frames:
            self._glass.observe_frame(rect, wetness)
            key = (frame.pass_name, frame.dataset, frame.id)
            self._bench.publish_event(
                Stored(
                    self._bench.clock.now(), *key, self._reader.run_directory.get_frame_path(*key)
                )
            )
            advance()
        if result.defect:
            self._queue_retake(shot, result.defect)
        elif result.unverified_images:
            glass = self._glass.verify_glass_state(
                [placed.rect for placed in result.unverified_images]
            )
            self._queue_retake(
                replace(shot, placed_images=result.unverified_images, glass=glass), "water"
            )

    def _queue_retake(self, shot: Shot, reason: str) -> None:
        rejection_reasons = (*shot.rejection_reasons, reason)
        # Device errors and water checks have their own retry limits.
        defects = [
            rejection for rejection in rejection_reasons if rejection not in ("failed", "water")
        ]
        if len(defects) >= MAX_ATTEMPTS:
            raise PhotoDefectError(defects)
        self._retakes.append(replace(shot, rejection_reasons=rejection_reasons))
