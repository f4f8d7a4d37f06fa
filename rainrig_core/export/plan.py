"""The files and metadata that an export will write."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from itertools import chain, count

type ContentReader = Callable[[], bytes | Iterator[bytes]]


@dataclass
class ExportPlan:
    description: str
    """A Markdown description of the layout."""
    files: dict[str, ContentReader] = field(default_factory=dict)
    """The content reader of each file, by path relative to the output directory."""
    omissions: list[str] = field(default_factory=list)
    """A description of each kind of omitted data, with the reason."""
    split_patterns: dict[str, str] = field(default_factory=dict)
    """A glob pattern for each Hugging Face split."""
    has_class_ids: bool = True
    """Whether labels are written as the label set's ids, rather than copied."""
    omitted_frame_count: int = 0


def find_unused_name(stem: str, used_names: Container[str], suffix: str = "") -> str:
    """Return `stem + suffix`, numbered if its case-folded form is in `used_names`."""
    names = chain([stem + suffix], (f"{stem}_{number}{suffix}" for number in count(2)))
    return next(name for name in names if name.casefold() not in used_names)
