"""Conformance suites for derainers and segmenters."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest
import safetensors.numpy

from rainrig_core.interfaces.label_sets import CITYSCAPES
from rainrig_core.interfaces.models import Model, Pair, Segmenter, TrainingJob
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Array, Image
from rainrig_core.simulation.streets import draw_street
from rainrig_core.tasks.output_validation import validate_output_ids, validate_output_image
from rainrig_core.testing.base import Conformance


class ModelConformance(Conformance):
    train: ClassVar[Mapping[str, Any]] = {}
    """Trainer options for a very short training."""

    def predict_image(self, model: Any, image: Image) -> Any:
        """Return the output of `model` for `image`, after validating its dtype and shape."""
        raise NotImplementedError

    def create_target(self, model: Any, image: Image, labels: Image) -> Any:
        """Return the training target for `image`, whose Cityscapes class ids are `labels`."""
        label_set = getattr(model, "label_set", None)
        return labels % len(label_set.classes) if label_set else image

    @pytest.fixture
    def model(self) -> Any:
        model = self._create_model()
        if model.needs_weights:
            self._fit_model(model)
        return model

    @pytest.mark.parametrize("size", [(64, 32), (97, 61), (33, 130)])
    def test_any_size_is_accepted_and_input_is_unmodified(
        self, model: Any, size: tuple[int, int]
    ) -> None:
        image = _make_street_pair(0, size)[0]
        self.predict_image(model, image)
        assert np.array_equal(image, _make_street_pair(0, size)[0]), "the input image was modified"

    def test_output_is_deterministic(self, model: Any) -> None:
        first, _, repeated = (
            self.predict_image(model, _make_street_pair(seed)[0]) for seed in (0, 1, 0)
        )
        assert np.all(first == repeated), "outputs are cached, so must be deterministic"

    def test_saved_weights_load_as_the_same_model(self, tmp_path: Path) -> None:
        trained, loaded = self._create_model(), self._create_model()
        if type(trained).fit is Model.fit:
            pytest.skip("the model does not implement `fit`")
        safetensors.numpy.save_file(self._fit_model(trained), tmp_path / "model.safetensors")
        loaded.load(tmp_path / "model.safetensors")
        image = _make_street_pair(9)[0]
        assert np.all(self.predict_image(loaded, image) == self.predict_image(trained, image))

    def _create_model(self) -> Any:
        model = self.make()
        if isinstance(model, Segmenter) and type(model).fit is not Model.fit:
            model.label_set = model.label_set or CITYSCAPES
        return model

    def _fit_model(self, model: Any) -> dict[str, Array]:
        label_set, pairs, saved_weights = getattr(model, "label_set", None), [], {}
        for image, labels in map(_make_street_pair, range(4)):
            pairs.append((image, self.create_target(model, image, labels)))
        options = dict(model.train_options(**self.train) if model.train_options else self.train)

        def save_weights(weights: Mapping[str, Array]) -> None:
            saved_weights.update(
                {name: np.array(array, order="C") for name, array in weights.items()}
            )

        model.fit(
            TrainingJob(
                "model", pairs[1:], pairs[:1], options, 0, label_set, Progress(), save_weights
            )
        )
        assert saved_weights, "fit() must call job.save()"
        return saved_weights


class DerainerConformance(ModelConformance):
    """Checks a `Derainer`: shape, determinism, RGB order and weight loading. Implement `make`."""

    def predict_image(self, model: Any, image: Image) -> Image:
        return validate_output_image(model.derain(image), image)

    def test_colours_stay_in_rgb_order(self, model: Any) -> None:
        red, _, blue = self.predict_image(
            model, np.full((64, 64, 3), (200, 90, 40), np.uint8)
        ).mean((0, 1))
        assert red > blue, "red and blue are swapped"


class SegmenterConformance(ModelConformance):
    """Checks a `Segmenter`: shape, class ids, determinism and weight loading. Implement `make`."""

    def predict_image(self, model: Any, image: Image) -> Image:
        return validate_output_ids(model.segment(image), image, model.label_set)


def _make_street_pair(seed: int, size: tuple[int, int] = (96, 64)) -> Pair:
    return draw_street(size, np.random.default_rng(seed))
