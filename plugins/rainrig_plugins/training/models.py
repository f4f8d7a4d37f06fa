"""Base classes of the derainers and segmenters that are torch networks, built-in or not."""

from rainrig_core import Derainer, Image, InputError, Segmenter
from rainrig_plugins.training.learner import Learner


class TorchDerainer(Learner, Derainer):
    def derain(self, image: Image) -> Image:
        return self.predict(image)


class TorchSegmenter(Learner, Segmenter):
    def segment(self, image: Image) -> Image:
        return self.predict(image)

    @property
    def class_count(self) -> int:
        """The number of classes in `label_set`. Raises `InputError` if there is no label set."""
        if self.label_set is None:
            raise InputError(
                "This segmenter has no label set. Train it, give it a model file as `weights`, or "
                "name the classes of a plain state dict with `labels`."
            )
        return len(self.label_set.classes)
