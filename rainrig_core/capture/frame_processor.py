"""Validates, rectifies and stores photos on worker threads. Only valid frames are stored."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from rainrig_core.calibration.calibrated_rig import CalibratedRig, DisplayedScreens
from rainrig_core.capture.glass_controller import SprayState
from rainrig_core.capture.shot_preparation import PlacedImage, Shot
from rainrig_core.digests import compute_checksum
from rainrig_core.interfaces.photo import Photo
from rainrig_core.media import Image, get_size, resize_image, write_atomically
from rainrig_core.metrics import psnr
from rainrig_core.recipe.schema import Capture, Rectify
from rainrig_core.rectification.frame_validation import detect_defect
from rainrig_core.rectification.pose import Pose
from rainrig_core.rectification.rectifier import Rectifier
from rainrig_core.rectification.screen_layout import Rect
from rainrig_core.rectification.tracking import TrackingResult
from rainrig_core.rectification.water_detection import MIN_WET_COVERAGE, Wetness, measure_water
from rainrig_core.storage.frames import Frame
from rainrig_core.storage.run_directory import RunDirectory, write_png


@dataclass(frozen=True)
class ShotContext:
    """A shot, and the state of the rig when it was taken."""

    shot: Shot
    screens: DisplayedScreens
    last_pose: Pose
    spray: SprayState | None
    time: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True)
class ProcessingResult:
    tracking_result: TrackingResult
    defect: str | None
    stored_frames: list[tuple[Frame, Rect, Wetness]] = field(default_factory=list)
    unverified_images: list[PlacedImage] = field(default_factory=list)
    """Images whose measured coverage doesn't confirm the glass state that their pass needs."""


class FrameProcessor:
    def __init__(
        self,
        run_directory: RunDirectory,
        rig: CalibratedRig,
        calibration_name: str,
        options: Capture,
    ) -> None:
        self._run_directory, self._rig, self._options = run_directory, rig, options
        self._calibration, self._calibration_name = rig.calibration, calibration_name
        self._default_rectifier = Rectifier(self._calibration, slot_count=options.per_screen)
        self._configured_rectifier = Rectifier(
            self._calibration, options.rectify, options.per_screen
        )

    def process_photo(self, photo: Photo, context: ShotContext) -> ProcessingResult:
        pixels, tracking_result = self._rig.track_photo(photo, context.screens, context.last_pose)
        if defect := detect_defect(tracking_result, self._calibration):
            return ProcessingResult(tracking_result, defect)
        shot, is_wet_pass, stored_photo = context.shot, context.spray is not None, None

        def rectify_image(rectifier: Rectifier, placed: PlacedImage) -> Image:
            return rectifier(
                pixels,
                placed.rect,
                get_size(placed.source),
                tracking_result.pose.coefficients,
                tracking_result.displacement_px,
            )

        images = [
            (placed, rectify_image(self._default_rectifier, placed))
            for placed in shot.placed_images
        ]
        if any(
            self._rig.has_ghost(image, placed.rect, context.screens) for placed, image in images
        ):
            return ProcessingResult(tracking_result, "ghosted")
        result = ProcessingResult(tracking_result, None)
        for placed, image in images:
            shown_image = _get_shown_image(placed, context.screens.canvas)
            wetness = measure_water(image, shown_image, self._calibration.water_threshold)
            is_verified = (
                wetness.coverage >= MIN_WET_COVERAGE if is_wet_pass else not wetness.is_wet
            )
            if not is_verified and shot.glass is not None:
                wetness = Wetness.from_mask(shot.glass[placed.rect.slices])
            elif not is_verified:
                result.unverified_images.append(placed)
                continue
            is_default = self._options.rectify == Rectify()
            stored_image = (
                image if is_default else rectify_image(self._configured_rectifier, placed)
            )
            frame = self._write_frame(placed, stored_image, wetness, context, tracking_result)
            if self._options.keep_photos:
                stored_photo = stored_photo or self._store_photo(photo, frame)
                frame = replace(frame, photo=stored_photo[0], photo_checksum=stored_photo[1])
            self._run_directory.frames.add_frames(frame)
            result.stored_frames.append((frame, placed.rect, wetness))
        return result

    def _write_frame(
        self,
        placed: PlacedImage,
        image: Image,
        wetness: Wetness,
        context: ShotContext,
        tracking_result: TrackingResult,
    ) -> Frame:
        key = (context.shot.pass_name, placed.record.dataset, placed.record.id)
        checks = {
            "tags": int(tracking_result.reading.is_decodable.sum()),
            "alignment_px": round(tracking_result.uncertainty_px, 3),
            "retakes": list(context.shot.rejection_reasons),
        }
        mask_checksum, mask_path = None, self._run_directory.get_mask_path(*key)
        if context.spray is None:
            metrics = {"psnr_db": round(psnr(image, placed.source), 2)}
            if placed.checks:  # effects make the pass wet, and every wet frame has a mask
                mask_checksum = write_png(mask_path, np.zeros(image.shape[:2], np.uint8))
                metrics["coverage"] = 0.0
        else:
            mask_checksum = write_png(mask_path, wetness.resize_mask(get_size(image)))
            coverage = Wetness.from_mask(context.spray.water_mask[placed.rect.slices]).coverage
            metrics = {"coverage": round(coverage, 4)}
        return Frame(
            *key,
            split=placed.record.split,
            time=context.time.isoformat(timespec="milliseconds"),
            checksum=write_png(self._run_directory.get_frame_path(*key), image),
            source_checksum=placed.source_checksum,
            calibration=self._calibration_name,
            view={
                "rect": list(placed.rect),
                "pose": tracking_result.pose.coefficients.round(4).tolist(),
                "moved_px": round(tracking_result.displacement_px, 3),
                "rectify": self._options.rectify.model_dump(),
            }
            | ({"mono": True} if self._calibration.is_monochrome else {}),
            mask_checksum=mask_checksum,
            spray=context.spray.metadata if context.spray else None,
            checks=placed.checks | checks | metrics,
        )

    def _store_photo(self, photo: Photo, frame: Frame) -> tuple[str, str]:
        data = photo.get_file_bytes()
        digest = compute_checksum(data)
        # Other frames may refer to the same photo, so a retake must not overwrite it.
        stem = f"photos/{frame.pass_name}/{frame.dataset}/{frame.id}.{digest[:8]}"
        for suffix, content in {**photo.companions, photo.suffix: data}.items():
            write_atomically(self._run_directory.path / (stem + suffix), content)
        return stem + photo.suffix, digest


def _get_shown_image(placed: PlacedImage, canvas: Image) -> Image:
    """Return the source without the detail that the display lost, which would count as water."""
    size = get_size(placed.source)
    is_downscaled = size[0] > placed.rect.width
    return resize_image(canvas[placed.rect.slices], size) if is_downscaled else placed.source
