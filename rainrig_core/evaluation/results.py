"""The types of `results.json`, which docs/run-format.md describes."""

from typing import Any, NotRequired, TypedDict

from rainrig_core.metrics import ExternalMeasures, InternalMeasures


class Difference(TypedDict):
    """A score minus its baseline's on the same images, with its paired 95% interval."""

    value: float
    interval: list[float] | None


class Resampling(TypedDict):
    """What the bootstrap draws (`images`, `scenes` or `blocks`), and how many of them there are."""

    unit: str
    count: int


class MetricDescription(TypedDict):
    """One `Metric` plugin, as it was configured."""

    use: str
    options: dict[str, Any]
    higher_is_better: bool


_VariantKeys = TypedDict(
    "_VariantKeys",
    {
        "dataset": str,
        "split": str,
        "pictures": str,
        "pass": str | None,
        "severity": int | None,
        "derainer": str | None,
        "frames": int,
        "intervals": dict[str, list[float] | None],
        "resampled": Resampling,
        "differences": dict[str, dict[str, Difference]],
    },
)


class ReconstructionRow(_VariantKeys):
    """The mean PSNR, SSIM and plugin metrics of one image variant against the originals."""

    convention: str
    psnr_db: float
    ssim: float
    metrics: dict[str, float | None]
    identical: list[str]
    mixups: list[str]


class SegmentationScores(TypedDict):
    """The scores of one confusion matrix, with `iou` by class name."""

    miou: float | None
    pixel_accuracy: float | None
    iou: dict[str, float | None]


class CoverageBin(TypedDict):
    """The mIoU of the frames in one bin of rain coverage. `coverage` is their mean."""

    coverage: float
    frames: int
    miou: float | None


class FrameScores(TypedDict):
    """The mIoU of one frame and of its original."""

    id: str
    coverage: float | None
    miou: float
    original_miou: float


class SegmentationRow(_VariantKeys, SegmentationScores):
    """The scores of one segmenter on one image variant."""

    segmenter: str
    labels: str
    mixups: list[str]
    original: NotRequired[SegmentationScores]
    class_differences: NotRequired[dict[str, Difference]]
    by_coverage: NotRequired[list[CoverageBin]]
    worst: NotRequired[list[FrameScores]]


class DetectionRow(_VariantKeys):
    """The scores of one detector on one image variant, with `ap` by class name."""

    detector: str
    map: float | None
    map50: float | None
    ap: dict[str, float | None]
    unmatched_classes: dict[str, list[str]]
    original: NotRequired[dict[str, Any]]
    class_differences: NotRequired[dict[str, Difference]]
    by_coverage: NotRequired[list[dict[str, Any]]]
    worst: NotRequired[list[dict[str, Any]]]


class ClusteringRow(_VariantKeys, InternalMeasures, ExternalMeasures):
    """The mean clustering measures of one segmenter on one image variant. None if undefined."""

    segmenter: str
    sampled_pixels: int
    original: NotRequired[dict[str, float | None]]


class DatasetDescription(TypedDict):
    """The images and files of one dataset that were and were not scored."""

    split: str
    images: int
    split_sizes: dict[str, int]
    frames_by_pass: dict[str, int]
    unlabelled: list[str]
    unused_files: dict[str, list[str]]
    notes: list[str]


class ModelDescription(TypedDict):
    """One model of a run, and the data that it was trained on."""

    stage: str
    name: str
    use: str
    trained_on: str
    file: str | None
    pictures: int | None
    terms: list[str]


class RunResults(TypedDict, total=False):
    """The contents of `results.json`. It has no keys if the run stopped before `evaluate`."""

    format_version: int
    fingerprint: str
    severity_version: int
    metric_descriptions: dict[str, MetricDescription]
    reconstruction: list[ReconstructionRow]
    segmentation: list[SegmentationRow]
    clustering: list[ClusteringRow]
    detection: list[DetectionRow]
    examples: list[dict[str, Any]]
    footage: list[dict[str, Any]]
    skipped_footage: dict[str, str]
    datasets: dict[str, DatasetDescription]
    models: list[ModelDescription]
    left_out: list[str]
