"""Rendering the frames of a recipe's passes that need no rig."""

from collections.abc import Generator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from rainrig_core.data.error_collection import collect_outcomes
from rainrig_core.data.run_index import RunIndex
from rainrig_core.data.run_reader import RunReader
from rainrig_core.effects.pass_source import PassSource, SourceImage
from rainrig_core.errors import PictureError, catch_image_error
from rainrig_core.interfaces.progress import Progress
from rainrig_core.interfaces.weather import RENDERER_VERSION
from rainrig_core.media import get_size
from rainrig_core.rain.augmenter import Rain
from rainrig_core.recipe.experiment import Experiment
from rainrig_core.rendering.sequences import (
    ImageRenderer,
    PassRain,
    SequenceTimestamps,
    get_render_order,
)
from rainrig_core.selection import SampleRecord
from rainrig_core.storage.frames import Frame
from rainrig_core.storage.run_directory import move_to_unused_name, write_png
from rainrig_core.workers import call_on_cluster, map_on_cluster

_SUPERSEDED_DIRECTORY = "superseded"


class _RenderJob(NamedTuple):
    record: SampleRecord
    source: SourceImage
    renderer: ImageRenderer | None


def render_passes(
    experiment: Experiment, index: RunIndex, reader: RunReader, progress: Progress
) -> None:
    """Render and store the missing frames of each rendered pass."""
    timestamps = SequenceTimestamps(index.all_records)
    for pass_name, settings in experiment.recipe.passes_by_name.items():
        if settings.is_rendered:
            renderer = _PassRenderer(experiment, pass_name, index, reader, timestamps, progress)
            expected_records = index.expected_records[pass_name]
            renderer.render_frames(reader.list_missing_records(pass_name, expected_records))
            renderer.render_frames(renderer.list_superseded_records())


class _PassRenderer:
    """Workers read, render and store frames. Between them, this thread advances the water."""

    def __init__(
        self,
        experiment: Experiment,
        pass_name: str,
        index: RunIndex,
        reader: RunReader,
        timestamps: SequenceTimestamps,
        progress: Progress,
    ) -> None:
        self._experiment, self._pass_name, self._index = experiment, pass_name, index
        self._reader, self._timestamps, self._progress = reader, timestamps, progress

    def render_frames(self, records: list[SampleRecord]) -> None:
        skipped, label = self._index.skipped, f"Rendering {self._pass_name}"
        if records := [record for record in records if record not in skipped]:
            records.sort(key=get_render_order)
            with closing(self._create_jobs(records)) as jobs:
                outcomes = map_on_cluster(self._store_frame, jobs)
                collect_outcomes(outcomes, records, skipped.add_error, self._progress, label)

    def list_superseded_records(self) -> list[SampleRecord]:
        """If the pass mixes renderer versions, return the records with another version's frame."""
        run_directory = self._reader.run_directory
        if not run_directory.frames.has_mixed_renderers(self._pass_name):
            return []
        records = [
            record
            for record in self._index.expected_records[self._pass_name]
            if _is_superseded(self._reader.get_frame(record, self._pass_name))
        ]
        if records:
            self._progress.warn(
                f"{self._pass_name}: another release, which draws different rain, rendered "
                f"{len(records):,} of its frames. They are rendered again with renderer version "
                f"{RENDERER_VERSION}, and kept in {run_directory.path / _SUPERSEDED_DIRECTORY}."
            )
        return records

    def _create_jobs(self, records: list[SampleRecord]) -> Generator[_RenderJob | PictureError]:
        pass_source, rain = (
            PassSource(self._experiment, self._reader, self._pass_name),
            self._create_rain(),
        )
        sources = map_on_cluster(partial(catch_image_error, pass_source.read_image), records)
        try:
            for record, source in zip(records, sources, strict=True):
                if isinstance(source, PictureError):
                    yield source
                else:
                    size = get_size(source.image)
                    renderer = rain.create_renderer(record, size) if rain else None
                    yield _RenderJob(record, source, renderer)
        finally:
            if isinstance(sources, Generator):
                sources.close()

    def _create_rain(self) -> PassRain | None:
        recipe = self._experiment.recipe
        settings, key_prefix = recipe.passes_by_name[self._pass_name], self._pass_name
        if settings.rain is None:
            return None
        if settings.rain.severity is not None:  # all levels wet one pane; only repeats differ
            key_prefix = key_prefix.removeprefix(settings.name)
        return PassRain(Rain(recipe.seed, **dict(settings.rain)), key_prefix, self._timestamps)

    def _store_frame(self, job: _RenderJob | PictureError) -> PictureError | None:
        if isinstance(job, PictureError):
            return job
        record, (image, source_checksum, checks), renderer = job
        run_directory, key = (
            self._reader.run_directory,
            (self._pass_name, record.dataset, record.id),
        )
        mask = np.zeros(image.shape[:2], np.uint8)
        if renderer:
            image, mask = call_on_cluster(renderer, image)
        if _is_superseded(self._reader.get_frame(record, self._pass_name)):
            for path in (run_directory.get_frame_path(*key), run_directory.get_mask_path(*key)):
                if path.exists():
                    name = path.relative_to(run_directory.path)
                    move_to_unused_name(path, run_directory.path / _SUPERSEDED_DIRECTORY / name)
        coverage = round(cv2.countNonZero(mask) / mask.size, 4)
        frame = Frame(
            *key,
            split=record.split,
            time=datetime.now(UTC).isoformat(timespec="milliseconds"),
            checksum=write_png(run_directory.get_frame_path(*key), image),
            source_checksum=source_checksum,
            mask_checksum=write_png(run_directory.get_mask_path(*key), mask),
            checks=checks
            | {"coverage": coverage, "retakes": [], "renderer_version": RENDERER_VERSION},
        )
        run_directory.frames.add_frames(frame)
        return None


def _is_superseded(frame: Frame | None) -> bool:
    return frame is not None and frame.renderer_version != RENDERER_VERSION
