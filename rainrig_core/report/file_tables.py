"""The result of `evaluate_files` as tables."""

from collections.abc import Mapping

from rainrig_core.errors import format_truncated_list
from rainrig_core.report.formatting import (
    Record,
    describe_intervals,
    format_fraction,
    format_score,
    list_image_scores,
)
from rainrig_core.report.model_scores import SEGMENTATION
from rainrig_core.report.tables import (
    MEASURE_TITLES,
    MEASURES_NOTE,
    Table,
    join_sentences,
)


def create_file_tables(scores: Record) -> list[Table]:
    """Format `scores`, the result of `evaluate_files`, as tables."""
    scores_by_row = {**scores["pictures"], "All" if "iou" in scores else "Mean": scores}

    def create_table(title: str, subject: str, titles: Mapping[str, str], note: str) -> Table:
        rows = [
            [name, *(format_score(row_scores, key) for key in titles)]
            for name, row_scores in scores_by_row.items()
        ]
        note = join_sentences(note, describe_intervals([scores]))
        return Table(title, [subject, *titles.values()], rows, note=note)

    if "psnr_db" in scores:
        titles = list_image_scores(scores) | {"psnr_db": "PSNR, dB"}
        if "flicker" in scores:  # a row for each frame would bury the means
            scores_by_row = {f"Mean of {len(scores['pictures']):,}": scores}
            titles["flicker"] = "Flicker ↓"
        return [
            create_table(
                f"On {scores['method']}",
                "Frames" if "flicker" in scores else "Image",
                titles,
                _describe_identical(scores),
            )
        ]
    if "iou" not in scores:
        note = f"{MEASURES_NOTE} The references are read as {scores['encoding']}."
        return [create_table("Clustering measures", "Image", MEASURE_TITLES, note)]
    class_rows = [[name, format_fraction(iou)] for name, iou in scores["iou"].items()]
    encodings = f"The masks are read as {scores['encoding']}."
    if scores["result_encoding"] != scores["encoding"]:
        encodings = (
            f"The references are read as {scores['encoding']}, "
            f"and the results as {scores['result_encoding']}."
        )
    return [
        Table("By class", ["Class", "IoU"], class_rows, note=SEGMENTATION.absent_class_note),
        create_table(
            f"In the label set {scores['labels']}", "Mask", SEGMENTATION.titles, encodings
        ),
    ]


def _describe_identical(scores: Record) -> str:
    if not (names := scores["identical"]):
        return ""
    if len(names) == len(scores["pictures"]):
        return "Every image is identical to its reference, so the PSNR is at its cap."
    return (
        "Identical to their references, and excluded from the mean PSNR: "
        f"{format_truncated_list(names)}."
    )
