"""Mapping over images, so that one unreadable file does not abort the batch."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from rainrig_core.errors import PictureError, catch_image_error
from rainrig_core.interfaces.progress import Progress
from rainrig_core.selection import SampleRecord
from rainrig_core.workers import map_on_cluster

type ErrorHandler[Item] = Callable[[Item, PictureError], None]


def raise_error(item: object, error: PictureError) -> None:
    """The `ErrorHandler` for a batch in which no item may be skipped."""
    raise error


def map_collecting_errors[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    on_error: ErrorHandler[Item],
    progress: Progress,
    label: str,
    *,
    mapper: Callable[..., Iterator[Any]] = map_on_cluster,
) -> dict[Item, Result]:
    """Return `function(item)` by item, computed in parallel by `mapper`.

    An item that raises `PictureError` is omitted, and is passed to `on_error` on this thread.
    """
    outcomes = mapper(partial(catch_image_error, function), items)
    return collect_outcomes(outcomes, items, on_error, progress, label)


def collect_outcomes[Item, Result](
    outcomes: Iterator[Result | PictureError],
    items: Sequence[Item],
    on_error: ErrorHandler[Item],
    progress: Progress,
    label: str,
) -> dict[Item, Result]:
    """Like `map_collecting_errors`, for a pipeline that yields one outcome per item."""
    results = {}
    try:
        for outcome, item in zip(progress.track(outcomes, label, len(items)), items, strict=True):
            if isinstance(outcome, PictureError):
                on_error(item, outcome)
            else:
                results[item] = outcome
    finally:
        if isinstance(outcomes, Generator):
            outcomes.close()  # no thread may still be writing when the caller releases its lock
    return results


class SkippedImages:
    """The images of a run that could not be read. Each is reported once and never retried."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.reasons: dict[str, str] = {}
        """Error messages by image name."""

    def __contains__(self, record: SampleRecord | str) -> bool:
        return str(record) in self.reasons

    def add_error(self, record: SampleRecord | str, error: PictureError) -> None:
        if record not in self:
            self.reasons[str(record)] = str(error)
            self._progress.warn(f"Skipping {record}. {error}")

    def map_readable_records[Result](
        self,
        function: Callable[[SampleRecord], Result],
        records: Iterable[SampleRecord],
        label: str,
    ) -> dict[SampleRecord, Result]:
        """Map `function` over the records not yet skipped, and skip those for which it fails."""
        remaining_records = [record for record in records if record not in self]
        return map_collecting_errors(
            function, remaining_records, self.add_error, self._progress, label
        )
