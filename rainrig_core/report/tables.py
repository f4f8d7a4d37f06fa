"""`results.json` as tables, for the HTML report and the terminal."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from rainrig_core.metrics.clustering import MEASURES, SAMPLE_PIXEL_COUNT
from rainrig_core.metrics.reconstruction import CONVENTIONS
from rainrig_core.report.formatting import (
    Record,
    describe_intervals,
    format_difference,
    format_fraction,
    format_score,
    format_variant_label,
    get_difference,
    get_split,
    list_image_scores,
)
from rainrig_core.report.model_scores import ModelScores, list_model_scores

MEASURE_TITLES = {
    key: f"{measure.title}{'*' * measure.is_sampled} {'↑' if measure.higher_is_better else '↓'}"
    for key, measure in MEASURES.items()
}
MEASURES_NOTE = (
    "Means over frames. ↑: higher is better; ↓: lower is. *: "
    f"from a sample of {SAMPLE_PIXEL_COUNT:,} pixels."
)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    """A cell may have an interval on a second line."""
    label_column_count: int = 1
    """The number of leading columns that hold text rather than numbers."""
    note: str = ""


def create_score_tables(results: Record) -> list[Table]:
    if not results:
        return []
    tables = [
        _create_reconstruction_table(results),
        _create_gain_table(results),
        *_create_model_tables(results),
        *_create_clustering_tables(results),
        _create_fidelity_table(results),
    ]
    return [table for table in tables if table.rows]


def create_detail_tables(results: Record) -> list[Table]:
    return [
        table
        for model in list_model_scores(results)
        for table in (_create_class_table(model), _create_worst_frame_table(model))
        if table.rows
    ]


def join_sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _create_reconstruction_table(results: Record) -> Table:
    """Tabulate the image scores in the format of Table 1 of Rainy Screens."""
    trained_on = {
        model["name"]: model["trained_on"]
        for model in results["models"]
        if model["stage"] == "derain"
    }
    wet_records = [
        record for record in results["reconstruction"] if record["pictures"] != "photographed"
    ]
    titles = list_image_scores(results)
    keys_by_variant = {"Rainy": [*titles], "Colour fit": ["psnr_db", "ssim"], "Derained": [*titles]}
    rows = []
    for (dataset, name), group in groupby(
        wet_records, lambda record: (record["dataset"], record["pass"])
    ):
        rainy, corrected, *derained = group
        for record in derained or [None]:
            model = f"{record['derainer']}: {trained_on[record['derainer']]}" if record else "none"
            columns = zip((rainy, corrected, record), keys_by_variant.values(), strict=True)
            scores = [format_score(column, key) for column, keys in columns for key in keys]
            rows.append([dataset, get_split(rainy), name, model, str(rainy["frames"]), *scores])
    header = ["Dataset", "Split", "Pass", "Derainer: trained on", "Frames"]
    header += [f"{name} {titles[key]}" for name, keys in keys_by_variant.items() for key in keys]
    note = (
        f"Against the originals, on {_describe_convention(results)}; PSNR in dB. Colour fit is "
        "the rainy image after its optimal affine colour map, which is the baseline for a derainer."
    )
    note = join_sentences(note, describe_intervals(wet_records))
    return Table("Reconstruction", header, rows, 4, note)


def _create_gain_table(results: Record) -> Table:
    titles = list_image_scores(results)
    rows = [
        [record["dataset"], record["pass"], record["derainer"]]
        + [format_difference(get_difference(record, "rainy", key), key) for key in titles]
        for record in results["reconstruction"]
        if record["derainer"] and "differences" in record
    ]
    header = ["Dataset", "Pass", "Derainer", *titles.values()]
    return Table("Derained minus rainy, paired by image", header, rows, 3)


def _create_fidelity_table(results: Record) -> Table:
    titles = list_image_scores(results)
    records = [row for row in results["reconstruction"] if row["pictures"] == "photographed"]
    rows = [
        [record["dataset"], get_split(record), record["pass"], str(record["frames"])]
        + [format_score(record, key) for key in titles]
        for record in records
    ]
    header = ["Dataset", "Split", "Pass", "Frames", *titles.values()]
    note = f"Dry photographs against the originals, on {_describe_convention(results)}."
    return Table("Photographed", header, rows, 3, join_sentences(note, describe_intervals(records)))


def _create_model_tables(results: Record) -> Iterator[Table]:
    """Tabulate mIoU or mAP in the format of Table 3 of Rainy Screens, with columns per model."""
    for (score_list, dataset), group in groupby(
        list_model_scores(results), lambda model: (model.score_list, model.dataset)
    ):
        models = list(group)
        names = [f"{model.name} " * (len(models) > 1) for model in models]
        header = [name + title for name in names for title in score_list.titles.values()]
        rows = [
            [format_variant_label(row[0]), str(row[0]["frames"])]
            + [format_score(record, key) for record in row for key in score_list.titles]
            for row in zip(*(model.records for model in models), strict=True)
        ]
        notes = [
            f"On the {record['frames']} frames of {format_variant_label(record)}, the originals "
            f"have an {score_list.main_title} of "
            f"{format_fraction(record['original'][score_list.main_key])} with {model.name}."
            for model in models
            for record in model.records
            if "original" in record and not record["derainer"]
        ]
        subject = f"{dataset}, {get_split(models[0].records[0])} split"
        yield Table(
            f"{score_list.key.capitalize()}: {models[0].title if len(models) == 1 else subject}",
            ["Images", "Frames", *header],
            rows,
            note=join_sentences(*notes, describe_intervals(models[0].records)),
        )


def _create_clustering_tables(results: Record) -> Iterator[Table]:
    """Tabulate the clustering measures in the format of the rain study."""
    for (dataset, split), group in groupby(
        results.get("clustering", []), lambda record: (record["dataset"], get_split(record))
    ):
        records = list(group)
        rows = [
            [record["segmenter"], format_variant_label(record), str(record["frames"])]
            + [format_score(record, key) for key in MEASURES]
            for record in records
        ]
        header = ["Segmenter", "Images", "Frames", *MEASURE_TITLES.values()]
        note = join_sentences(MEASURES_NOTE, describe_intervals(records))
        yield Table(f"Clustering measures: {dataset}, {split} split", header, rows, 2, note)


def _create_class_table(model: ModelScores) -> Table:
    score_list = model.score_list
    columns = [record[score_list.class_key] for record in model.records]
    rows = [
        [name, *(format_fraction(column[name]) for column in columns)]
        for name in columns[0]
        if any(column[name] is not None for column in columns)
    ]
    header = [f"{format_variant_label(row)}, {row['frames']} frames" for row in model.records]
    title = f"{score_list.class_title} by class: {model.title}"
    return Table(title, ["Class", *header], rows, note=score_list.absent_class_note)


def _create_worst_frame_table(model: ModelScores) -> Table:
    key, title = model.score_list.main_key, model.score_list.main_title
    rows = [
        [format_variant_label(record), frame["id"]]
        + [format_fraction(frame[name]) for name in (f"original_{key}", key)]
        for record in model.records
        for frame in record.get("worst", ())
    ]
    header = ["Images", "Frame", f"Original {title}", title]
    return Table(f"Worst of {model.records[0]['frames']} frames: {model.title}", header, rows, 2)


def _describe_convention(results: Record) -> str:
    first: Record = next(iter(results["reconstruction"]), {})
    return CONVENTIONS[first.get("convention", "y")]
