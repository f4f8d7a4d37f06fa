"""Pairing result files with their references by name, and scoring each pair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rainrig_core.errors import InputError, PictureError, format_truncated_list
from rainrig_core.evaluation.evaluator import score_pairs
from rainrig_core.interfaces.labels import LabelSet
from rainrig_core.interfaces.mask_decoding import MaskDecoder, MaskEncoding
from rainrig_core.interfaces.mask_detection import select_decoder
from rainrig_core.interfaces.mask_inference import validate_encoding
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import find_pictures
from rainrig_core.media.files import expand_path
from rainrig_core.media.masks import MaskSummary
from rainrig_core.media.pairing import Pairing, pair_files, select_annotations
from rainrig_core.media.video import VIDEO_SUFFIXES, is_video
from rainrig_core.recipe.labels import Labels, find_label_set


@dataclass(frozen=True)
class FileSet:
    """A file or a directory of results or references, and how its masks are encoded."""

    path: Path
    label_set: LabelSet | None = None
    encoding: MaskEncoding | None = None
    option_prefix: str = "--"
    """The prefix of this set's `encoding` and `labels` options, for error messages."""

    @classmethod
    def from_options(
        cls, path: Path | str, labels: Labels | str | None, encoding: str | None, option_prefix: str
    ) -> FileSet:
        label_set = find_label_set(labels) if labels else None
        valid_encoding = validate_encoding(label_set, encoding) if label_set and encoding else None
        return cls(expand_path(path), label_set, valid_encoding, option_prefix)

    def list_files(self) -> list[Path]:
        label_ids = not self.label_set or bool(self.label_set.stored_ids)
        images = select_annotations(find_pictures(self.path), label_ids=label_ids)
        return images or self.list_videos()

    def list_videos(self) -> list[Path]:
        is_searched = self.path.is_dir() and not self.label_set
        return find_pictures(self.path, VIDEO_SUFFIXES) if is_searched else []

    def select_decoder(self, summaries: Sequence[MaskSummary]) -> MaskDecoder:
        assert self.label_set is not None
        options = (f"{self.option_prefix}{name} {{}}" for name in ("encoding", "labels"))
        return select_decoder(self.label_set, summaries, self.encoding, *options)

    def pair_with(self, other: FileSet) -> Pairing:
        for path in (self.path, other.path):
            if not path.exists():
                raise InputError(f"There is no file or directory {path}.")
        if self.path.is_dir() != other.path.is_dir():
            raise InputError(
                f"{self.path} and {other.path} must both be files, or both be directories."
            )
        if not self.path.is_dir():
            return Pairing([(self.path, other.path)], [])
        pairing = pair_files(self.path, self.list_files(), other.path, other.list_files())
        if not pairing.pairs:
            raise InputError(f"No image in {self.path} has a matching name in {other.path}.")
        return pairing


class FilePairs:
    """The paired files, and in `problems` the reason for each file that is not scored."""

    def __init__(self, results: FileSet, references: FileSet, progress: Progress) -> None:
        self.results, self.references, self._progress = results, references, progress
        pairs, unpaired_paths = results.pair_with(references)
        root = results.path if results.path.is_dir() else results.path.parent
        self.paths = {pair[0].relative_to(root).as_posix(): pair for pair in pairs}
        """The result's and the reference's paths, by the result's relative path."""
        self.problems = [f"{path} matches no file by name." for path in unpaired_paths]
        self.are_videos = all(is_video(path) for pair in pairs for path in pair)
        if not self.are_videos and (videos := results.list_videos()):
            names = format_truncated_list([str(path) for path in videos])
            progress.warn(f"Not scored, because the directory also has images: {names}.")

    def score_files[Score](
        self,
        read_result: Callable[[Path], Any],
        read_reference: Callable[[Path], Any],
        compare: Callable[[Any, Any], Score],
    ) -> dict[str, Score]:
        """Return the score of each pair by name, and add those that fail to `problems`."""

        def read_pairs(name: str) -> list[tuple[Any, Any]]:
            result_path, reference_path = self.paths[name]
            result, reference = read_result(result_path), read_reference(reference_path)
            if result.shape[:2] != reference.shape[:2]:
                sizes = [f"{side.shape[1]}x{side.shape[0]}" for side in (result, reference)]
                raise PictureError(
                    f"{result_path} is {sizes[0]}, but {reference_path} is {sizes[1]}."
                )
            return [(result, reference)]

        scores = score_pairs(
            list(self.paths), read_pairs, compare, self._progress, "Scoring", self.add_error
        )
        return self.require_scores({name: score for name, (score,) in scores.items()})

    def add_error(self, name: str, error: PictureError) -> None:
        self.problems.append(str(error))

    def require_scores[Score](self, scores: dict[str, Score]) -> dict[str, Score]:
        if not scores:
            raise InputError("Nothing could be scored. " + self.problems[-1])
        return scores
