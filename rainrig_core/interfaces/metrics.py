"""The plugin kind that scores an image against its reference."""

from abc import ABC, abstractmethod

from rainrig_core.media import Image

LABEL_COLUMNS = (
    *("dataset", "split", "id", "scene", "pictures", "pass", "severity", "coverage"),
    *("derainer", "model"),
)
"""The columns that identify a line of a run's per-image CSV."""
RESERVED_COLUMNS = (*LABEL_COLUMNS, "psnr_db", "ssim", "miou", "pixel_accuracy", "map", "map50")
"""A metric's name becomes a column too, and so must differ from these."""


class Metric(ABC):
    """The base class of plugins that score an image against its reference, beside PSNR and SSIM."""

    higher_is_better: bool = True
    """False for a distance."""
    device: str | None = None
    """The torch device that the user chose, if any. It is set before the first `compute_score`."""

    @abstractmethod
    def compute_score(self, image: Image, reference: Image) -> float:
        """Score one image. RainRig makes one call at a time, and caches the result.

        Args:
            image: A rainy, derained or photographed image, as a `uint8` RGB array.
            reference: The ground truth, with the same shape and dtype.

        Returns:
            A finite number that depends only on the two images.

        Raises:
            PictureError: The metric is not defined for these images.
        """

    def list_missing_requirements(self) -> list[str]:
        """List what `compute_score` lacks, such as weights. It is called before any other work.

        Returns:
            One message per missing requirement.
        """
        return []
