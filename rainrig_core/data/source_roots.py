"""The directory that a dataset's sample ids start from, which may be above the recipe's `root`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rainrig_core.interfaces.datasets import Sample


def find_source_root(sample: Sample) -> Path | None:
    """Return the directory below which `sample.id` is the image's path, if there is one."""
    path = sample.files.get("image")
    if path is None or not path.as_posix().endswith(f"/{sample.id}"):
        return None
    return path.parents[sample.id.count("/")]


def list_enclosing_roots(roots: Sequence[Path], samples: Iterable[Sample]) -> list[Path]:
    """Return `roots`, and the root of each dataset that one of them is a subdirectory of."""
    ancestors = {ancestor for root in roots for ancestor in root.absolute().parents}
    return [*roots, *ancestors.intersection(map(find_source_root, samples))]
