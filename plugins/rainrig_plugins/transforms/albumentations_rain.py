"""`Rain` as an albumentations transform."""

import sys
from typing import Any

from albumentations import ImageOnlyTransform

from rainrig_core import InputError, Rain


class AlbumentationsRain(ImageOnlyTransform):  # type: ignore[misc]
    """Renders drops onto `image`, `images` and additional image targets. Other targets are kept.

    Args:
        p: The probability that a call adds rain.
        seed: Seeds the transform when it is called directly. Inside a `Compose`, the seed of the
            `Compose` replaces it.
        **options: The options of `Rain`.

    Raises:
        InputError: If `p` is not from 0 to 1, or an option is unknown or out of range.
    """

    def __init__(self, p: float = 0.5, seed: int | None = None, **options: Any) -> None:
        if not 0 <= p <= 1:
            raise InputError(f"p: expected a probability from 0 to 1, not {p!r}.")
        super().__init__(p=p)
        self.set_random_seed(seed)
        self._rain, self._options = Rain(**options), options

    def get_params(self) -> dict[str, Any]:
        # Forked DataLoader workers inherit the same generator, and must not repeat each other.
        data = sys.modules.get("torch.utils.data")
        worker = data and data.get_worker_info()
        return {"key": self.py_random.getrandbits(53) ^ (worker.seed % 2**53 if worker else 0)}

    def apply(self, img: Any, key: int, **_: Any) -> Any:
        return self._rain(img, key=key).image

    def get_transform_init_args(self) -> dict[str, Any]:
        return dict(self._options)
