"""The rows of `results.json` for one segmenter or detector on one dataset."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from rainrig_core.report.formatting import Record, get_split


@dataclass(frozen=True, eq=False)
class ScoreList:
    """The keys and titles of one list of `results.json`."""

    key: str
    model_key: str
    titles: Mapping[str, str]
    """By score key, with the main score first."""
    class_key: str
    class_title: str
    absent_class_note: str

    @property
    def main_key(self) -> str:
        return next(iter(self.titles))

    @property
    def main_title(self) -> str:
        return self.titles[self.main_key]


SEGMENTATION = ScoreList(
    "segmentation",
    "segmenter",
    {"miou": "mIoU", "pixel_accuracy": "Pixel accuracy"},
    "iou",
    "IoU",
    "A class neither present nor predicted has a dash, and is not in the mean.",
)
DETECTION = ScoreList(
    "detection",
    "detector",
    {"map": "mAP", "map50": "mAP50"},
    "ap",
    "AP",
    "A class with no true box is not in the mean.",
)
SCORE_LISTS = (SEGMENTATION, DETECTION)


@dataclass(frozen=True)
class ModelScores:
    score_list: ScoreList
    records: list[Record]
    """One for each image variant, with the original first."""

    @property
    def name(self) -> str:
        return str(self.records[0][self.score_list.model_key])

    @property
    def dataset(self) -> str:
        return str(self.records[0]["dataset"])

    @property
    def title(self) -> str:
        return f"{self.name} on {self.dataset}, {get_split(self.records[0])} split"


def list_model_scores(results: Record) -> Iterator[ModelScores]:
    for score_list in SCORE_LISTS:
        for _, records in groupby(
            results.get(score_list.key, ()), itemgetter("dataset", score_list.model_key)
        ):
            yield ModelScores(score_list, list(records))
