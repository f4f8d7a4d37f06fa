"""Rectifies stored photos again, without opening any device."""

from dataclasses import replace
from functools import cache

import numpy as np

from rainrig_core.capture.pending_passes import PendingPass
from rainrig_core.data.error_collection import SkippedImages
from rainrig_core.data.run_reader import RunReader
from rainrig_core.digests import compute_checksum
from rainrig_core.errors import InputError
from rainrig_core.interfaces.photo import Photo
from rainrig_core.media import get_size
from rainrig_core.metrics import psnr
from rainrig_core.recipe.schema import Capture
from rainrig_core.rectification.calibration_record import Calibration
from rainrig_core.rectification.rectifier import Rectifier
from rainrig_core.rectification.screen_layout import Rect
from rainrig_core.selection import SampleRecord
from rainrig_core.storage.frames import match_colour_mode
from rainrig_core.storage.run_directory import write_png


def rectify_stored_photos(
    options: Capture, reader: RunReader, skipped: SkippedImages, pending_pass: PendingPass
) -> None:
    run_directory, frames = reader.run_directory, dict(pending_pass.records_to_rectify)

    @cache
    def load_rectifier(name: str) -> tuple[int, Rectifier]:
        calibration = Calibration.load(run_directory.get_calibration_directory(name))
        return calibration.shrink, Rectifier(calibration, options.rectify, options.per_screen)

    def reprocess_frame(record: SampleRecord) -> None:
        frame = frames[record]
        path = run_directory.path / str(frame.photo)
        data = path.read_bytes()
        if compute_checksum(data) != frame.photo_checksum:
            raise InputError(f"{path} is damaged. Delete it and its frames to take them again.")
        shrink, rectifier = load_rectifier(str(frame.calibration))
        source = match_colour_mode(pending_pass.source.read_image(record).image, frame)
        view = frame.view
        pixels = Photo.from_bytes(data, path.suffix).decode_pixels(shrink)
        image = rectifier(
            pixels, Rect(*view["rect"]), get_size(source), np.array(view["pose"]), view["moved_px"]
        )
        checksum = write_png(
            run_directory.get_frame_path(pending_pass.name, record.dataset, record.id), image
        )
        metrics = {} if pending_pass.settings.spray else {"psnr_db": round(psnr(image, source), 2)}
        view = view | {"rectify": options.rectify.model_dump()}
        run_directory.frames.add_frames(
            replace(frame, checksum=checksum, view=view, checks=frame.checks | metrics)
        )

    if frames:
        skipped.map_readable_records(reprocess_frame, frames, f"Rectifying {pending_pass.name}")
