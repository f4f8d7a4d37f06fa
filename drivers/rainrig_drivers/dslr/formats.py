"""Interprets the choices of a camera's image quality setting."""

import re
from collections.abc import Sequence

# libgphoto2 selects the labels of Nikon's quality codes by USB id. A body that it doesn't list,
# such as the Zf, the Z6 III or the D6, gets the old labels although it uses the new codes.
_OLD_NIKON_CODES = {
    "JPEG Basic": 0,
    "JPEG Normal": 1,
    "JPEG Fine": 2,
    "NEF (Raw)": 4,
    "NEF+Basic": 5,
    "NEF+Normal": 6,
    "NEF+Fine": 7,
}
_GRADES = ("Basic", "Basic*", "Normal", "Normal*", "Fine", "Fine*")
_NEW_NIKON_LABELS = dict(
    enumerate(
        [
            *(f"JPEG {grade}" for grade in _GRADES),
            "TIFF",
            "NEF (Raw)",
            *(f"NEF+{grade}" for grade in _GRADES),
        ]
    )
)


def correct_labels(choices: Sequence[str]) -> dict[str, str]:
    """Return the true label of each of libgphoto2's `choices`."""
    has_new_codes = "NEF (Raw)" in choices and "Unknown value 0008" in choices
    if not has_new_codes:
        return {choice: choice for choice in choices}
    codes = _OLD_NIKON_CODES | {f"Unknown value {code:04x}": code for code in _NEW_NIKON_LABELS}
    return {choice: _NEW_NIKON_LABELS.get(codes.get(choice, -1), choice) for choice in choices}


def is_unknown_label(label: str) -> bool:
    """Panasonic's choices are bare codes."""
    return label.startswith("Unknown") or label.isdigit()


def parse_format(label: str) -> str | None:
    """Return "jpeg", "raw" or "both", or None for any other format."""
    if is_unknown_label(label) or re.search(r"HEIF|TIFF|[sm]RAW", label):
        return None
    if "+" in label:
        return "both"
    return "raw" if re.search("RAW|NEF", label, re.IGNORECASE) else "jpeg"


def rank_quality(label: str) -> tuple[bool, ...]:
    """Return a sort key: full resolution first, then the least compression."""
    patterns = (r"Small|Medium|\bc?[MS]\d?\b", r"\bc(RAW|L)\b", "Fine", r"Extra|X\.|\*")
    reduced, compact, fine, finest = (bool(re.search(pattern, label)) for pattern in patterns)
    return not reduced, not compact, fine, finest
