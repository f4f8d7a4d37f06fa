"""Detection of the encoding that all the masks of a dataset share."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from rainrig_core.errors import PictureError
from rainrig_core.interfaces.label_sets import CITYSCAPES, CITYSCAPES_LABEL_IDS
from rainrig_core.interfaces.labels import VOID, LabelSet
from rainrig_core.interfaces.mask_decoding import MaskDecoder, MaskEncoding
from rainrig_core.interfaces.mask_inference import create_decoder, infer_decoder, suggest_remedy
from rainrig_core.media.masks import MaskSummary, load_mask
from rainrig_core.workers import parallel_map

_SAMPLE_SIZE = 24
_MAX_SAMPLE_SIZE = 1000
# Of the changes of id in CamVid and BDD100K masks, at most 4% are ramps; after interpolation, 28%.
_MAX_RAMP_FRACTION = 0.2
_MIN_EDGE_COUNT = 32
_NOISE_EDGE_FRACTION = 0.25
_MAX_IGNORED_FRACTION = 0.1
_LABEL_IDS = CITYSCAPES_LABEL_IDS.get_stored_ids()


def detect_mask_encoding(
    label_set: LabelSet, paths: Iterable[Path], encoding: MaskEncoding | None = None
) -> MaskDecoder:
    """Detect the encoding of a dataset's masks from a sample of its files.

    Args:
        label_set: The classes that the masks contain.
        paths: All the mask files of the dataset.
        encoding: An encoding that overrides the detection.

    Returns:
        A picklable decoder, which rejects any file that contradicts the detected encoding.

    Raises:
        InputError: `encoding` is unknown or is incompatible with `label_set`.
        PictureError: The encoding is ambiguous or inconsistent, or the masks do not match
            `label_set`.
    """
    summaries = summarize_sample(paths)
    return select_decoder(label_set, summaries, encoding, "`mask_encoding: {}`", "`labels: {}`")


def summarize_sample(paths: Iterable[Path]) -> list[MaskSummary]:
    """Read the largest masks, which have the most classes, and evenly spaced ones.

    The sample depends only on the set of files. It grows while all its pixels are equal.
    """
    paths = sorted(paths, key=str)
    by_size = sorted(paths, key=_get_file_size, reverse=True)
    evenly_spaced = paths[:: max(1, len(paths) // _SAMPLE_SIZE)]
    summaries = _summarize_files(dict.fromkeys([*evenly_spaced, *by_size[:_SAMPLE_SIZE]]))
    for start in range(_SAMPLE_SIZE, min(len(paths), _MAX_SAMPLE_SIZE), _SAMPLE_SIZE):
        if len({value for summary in summaries for value in summary.values.values()}) > 1:
            break
        summaries += _summarize_files(by_size[start : start + _SAMPLE_SIZE])
    return summaries


def select_decoder(
    label_set: LabelSet,
    summaries: Sequence[MaskSummary],
    encoding: MaskEncoding | None,
    encoding_option: str,
    labels_option: str,
) -> MaskDecoder:
    """Return the decoder for `summaries`, or raise `PictureError` naming the option to set.

    The options are spelled as the user sets them, with `{}` for the value.
    """
    if encoding:
        return create_decoder(label_set, summaries, encoding)
    decoder, rejection = MaskDecoder(label_set, "ids"), None
    try:
        decoder = infer_decoder(label_set, summaries, encoding_option)
    except PictureError as error:
        rejection = error
    exact_summaries = [summary for summary in summaries if not summary.format.inexact_reason]
    pixel_counts = _count_numbers(exact_summaries, decoder.encoding)
    if exact_summaries and decoder.encoding in ("ids", "grey") and None not in pixel_counts:
        subject = f"The masks, such as {exact_summaries[0].format.path},"
        if rejection and any(summary.format.palette for summary in exact_summaries):
            subject = f"{rejection} By their indices, the masks"
        override = f" If the ids are right, set {encoding_option.format('ids')}." * (not rejection)
        if _is_interpolated(exact_summaries):
            raise PictureError(
                f"{subject} appear to be interpolated or antialiased: at class borders they hold "
                f"intermediate values. {suggest_remedy(label_set, encoding_option)}{override}"
            )
        if mismatch := _describe_numbering_mismatch(
            label_set, pixel_counts, exact_summaries, labels_option
        ):
            raise PictureError(f"{subject} {mismatch}{override}")
    if rejection:
        raise rejection
    return decoder


def _get_file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _summarize_files(paths: Iterable[Path]) -> list[MaskSummary]:
    def summarize_file(path: Path) -> MaskSummary | None:
        try:
            return load_mask(path).compute_summary()
        except PictureError:
            return None  # reported when its sample is read

    return [summary for summary in parallel_map(summarize_file, paths) if summary]


def _count_numbers(summaries: Sequence[MaskSummary], encoding: str) -> Counter[float | None]:
    pixel_counts = Counter[float | None]()
    for summary in summaries:
        for code, value in summary.values.items():
            number = value.level if encoding == "grey" else value.number
            pixel_counts[number] += summary.pixel_counts[code]
    return pixel_counts


def _is_interpolated(summaries: Sequence[MaskSummary]) -> bool:
    counts = zip(*(summary.gradient_counts for summary in summaries), strict=True)
    pixel_count, edge_count, ramp_count = map(sum, counts)
    has_regions = _MIN_EDGE_COUNT <= edge_count < _NOISE_EDGE_FRACTION * pixel_count
    return bool(has_regions and ramp_count > _MAX_RAMP_FRACTION * edge_count)


def _describe_numbering_mismatch(
    label_set: LabelSet,
    pixel_counts: Counter[float | None],
    summaries: Sequence[MaskSummary],
    labels_option: str,
) -> str | None:
    """Return the predicate of an error message if the ids belong to another label set."""
    numbers, class_count = pixel_counts.keys(), len(label_set.classes)
    stored_ids = label_set.get_stored_ids()
    declares_void = class_count <= 2 and label_set.stored_ids and stored_ids.get(0) != VOID
    if numbers == {0, VOID} and stored_ids.get(VOID) == VOID and not declares_void:
        return (
            f"hold only 0 and 255, and '{label_set.name}' reads 255 as void. "
            "Binary masks need a label set of two classes, without ids or `void`."
        )
    if list(label_set.classes) != list(CITYSCAPES.classes):
        return None
    high_ids = {number for number in range(class_count, VOID) if number in numbers}
    if label_set.stored_ids == _LABEL_IDS:
        # Label ids are 21 for vegetation, 23 for sky and 26 for cars; train id 0, road, is ignored.
        ignored_count = sum(pixel_counts[id] for id in _LABEL_IDS if _LABEL_IDS[id] == VOID)
        has_evidence = (
            VOID in numbers
            or ignored_count > _MAX_IGNORED_FRACTION * pixel_counts.total()
            or "trainid" in summaries[0].format.path.name.lower()
        )
        if has_evidence and numbers <= {*range(class_count + 1), VOID}:
            return (
                f"appear to hold Cityscapes train ids, but '{label_set.name}' expects label ids: "
                f"no id is above {class_count}. Set {labels_option.format(CITYSCAPES.name)}."
            )
    elif not label_set.stored_ids and numbers <= _LABEL_IDS.keys():
        road_id = next(number for number, class_id in _LABEL_IDS.items() if class_id == 0)
        is_road_dominant = len(numbers) > 2 and pixel_counts.most_common(1)[0][0] == road_id
        if high_ids - {class_count} or is_road_dominant:
            evidence = (
                f"the id {min(high_ids)}, unknown to" if high_ids else f"mostly {road_id}, rare in"
            )
            return (
                f"appear to hold Cityscapes label ids, not train ids: {evidence} "
                f"'{label_set.name}'. Set {labels_option.format(CITYSCAPES_LABEL_IDS.name)}."
            )
    return None
