"""A finished run, as a dataset that includes its passes."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from rainrig_core import Dataset, Sample, open_run


class RunDataset(Dataset):
    """The images and passes of an earlier run, so that one capture serves many experiments."""

    root_variable = "RAINRIG_RUN"

    def __init__(
        self, *, root: Path, dataset: str | None = None, source: Path | None = None
    ) -> None:
        run = open_run(root, dataset=dataset, data=source)
        self._samples = run.list_samples()
        original = self._original = run.get_single_dataset()
        self.label_set, self.terms = original.label_set, original.terms
        self.box_classes, self.provenance = original.box_classes, run.provenance

    def samples(self) -> Iterable[Sample]:
        return self._samples

    def filter_image_lists(self, sample_ids: Collection[str]) -> Mapping[Path, bytes]:
        return self._original.filter_image_lists(sample_ids)
