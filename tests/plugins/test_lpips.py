"""The built-in LPIPS metric."""

from functools import cache

import pytest
import torch
import torchvision
from torchmetrics.image import LearnedPerceptualImagePatchSimilarity

from rainrig_core import PictureError
from rainrig_core.testing import MetricConformance
from rainrig_plugins.metrics.lpips import Lpips
from tests.support import make_street_image, require_pretrained_weights

create_default_metric = cache(Lpips)


@require_pretrained_weights("vgg16.tv_in1k")
class TestLpips(MetricConformance):
    def make(self):
        return create_default_metric()


def test_score_equals_that_of_the_public_torchmetrics_class(tmp_path, monkeypatch):
    """The backbone is random, and is stored where torchvision keeps its downloads."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    url = torchvision.models.SqueezeNet1_1_Weights.DEFAULT.url
    path = tmp_path / "hub/checkpoints" / url.rpartition("/")[2]
    path.parent.mkdir(parents=True)
    torch.save(torchvision.models.squeezenet1_1().state_dict(), path)
    images = [make_street_image(seed, (64, 48)) for seed in (0, 1)]
    batches = [torch.tensor(image).permute(2, 0, 1)[None] / 127.5 - 1 for image in images]
    with monkeypatch.context() as patch:  # the class cannot otherwise read its own linear layers
        patch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
        expected = float(LearnedPerceptualImagePatchSimilarity("squeeze")(*batches))
    for metric in (Lpips("squeeze"), Lpips("squeeze", path)):
        assert metric.compute_score(*images) == pytest.approx(expected, rel=1e-3)


def test_a_tiny_image_is_rejected():
    image = make_street_image(0, (64, 48))[:8]
    with pytest.raises(PictureError, match="at least 32x32 pixels, not 64x8"):
        Lpips().compute_score(image, image)
