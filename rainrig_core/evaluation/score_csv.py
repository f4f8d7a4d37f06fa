"""Per-image scores as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rainrig_core.storage.run_directory import RunDirectory

_FORMULA_START = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")  # full-width forms too


def get_image_scores_path(run_directory: RunDirectory) -> Path:
    return run_directory.get_output_directory("evaluate", "scores.csv")


def encode_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Return UTF-8 CSV in which no text is a spreadsheet formula. An absent value is empty."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_STRINGS)
    writer.writerow(map(_escape_formula, columns))
    writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)
    return buffer.getvalue().encode(errors="backslashreplace")


def encode_pair_scores(scores_by_name: Mapping[str, Mapping[str, Any]]) -> bytes:
    """Return a line for each pair of files, with a column for each score and metric plugin."""
    rows = [
        {"id": name, **scores, **scores.get("metrics", {})}
        for name, scores in scores_by_name.items()
    ]
    columns = dict.fromkeys(key for row in rows for key in row if key != "metrics")
    return encode_csv(list(columns), rows)


def _escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA_START.match(value) else value
