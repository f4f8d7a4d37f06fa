"""Every built-in plugin that needs no emulator passes its conformance suite."""

from typing import ClassVar

import numpy as np
import pytest

from rainrig_core import testing
from rainrig_core.registry import Registry
from rainrig_core.simulation.camera import SimulatedCamera
from rainrig_core.simulation.dataset import SimulatedDataset
from rainrig_core.simulation.display import SimulatedDisplay
from rainrig_core.simulation.sprayer import SimulatedSprayer
from rainrig_plugins.datasets.bdd100k import Bdd100k
from rainrig_plugins.datasets.cityscapes import Cityscapes
from rainrig_plugins.datasets.folder import FolderDataset
from rainrig_plugins.derain.compact.plugin import Compact
from rainrig_plugins.derain.pix2pixhd.network import Generator
from rainrig_plugins.derain.pix2pixhd.plugin import Pix2PixHd
from rainrig_plugins.segment.unet.plugin import UNet
from rainrig_plugins.training import Network
from tests.support import make_street_image, write_file


class TestSimulatedCamera(testing.CameraConformance):
    def make(self):
        return SimulatedCamera(width=640, height=384)


class TestSimulatedDisplay(testing.DisplayConformance):
    def make(self):
        return SimulatedDisplay()


class TestSimulatedSprayer(testing.SprayerConformance):
    def make(self):
        return SimulatedSprayer(nozzles=2)

    def is_flowing(self):
        return self.device.is_flowing


class TestSimulatedDataset(testing.DatasetConformance):
    def make(self):
        return SimulatedDataset(train=3, val=1)


class TestDatasetsOnDisk(testing.DatasetConformance):
    @pytest.fixture(
        autouse=True,
        params=[
            (FolderDataset, "a.png", "unused/.a.png"),
            (
                Cityscapes,
                "leftImg8bit/val/a/a_0_0_leftImg8bit.png",
                "gtFine/val/a/a_0_0_gtFine_labelIds.png",
            ),
            (Bdd100k, "images/10k/val/a.png", "labels/sem_seg/masks/val/a.png"),
        ],
    )
    def _dataset_tree(self, request, tmp_path):
        (self.plugin, self.id, labels), self.root = request.param, tmp_path / "data"
        write_file(self.root / self.id, make_street_image(0))
        write_file(self.root / labels, np.full((96, 192), 7, np.uint8))

    def make(self):
        return self.plugin(root=self.root)

    def known_picture(self):
        return self.id, make_street_image(0)


class TestCompact(testing.DerainerConformance):
    train: ClassVar = {"epochs": 1}

    def make(self):
        return Compact(width=4)


class TestUNet(testing.SegmenterConformance):
    train: ClassVar = {"epochs": 1}

    def make(self):
        return UNet(width=4)


class TestPix2PixHd(testing.DerainerConformance):
    train: ClassVar = {"epochs": 1, "lambda_perc": 0}

    def make(self):
        return Pix2PixHd(width=2, blocks=1)

    def test_colours_stay_in_rgb_order(self, mocker):
        """From random weights, the colours converge much faster with a pixel loss."""
        mocker.patch.object(Generator, "create_objective", Network.create_objective)
        self.train = {"epochs": 40, "learning_rate": 0.01}
        self._fit_model(model := Pix2PixHd(width=8, depth=1, blocks=1))
        output = self.predict_image(model, make_street_image(0)).astype(float)
        assert np.mean((output - make_street_image(0)) ** 2) < np.mean(
            (output - make_street_image(0)[..., ::-1]) ** 2
        )


class TestOtherSegmenters(testing.SegmenterConformance):
    @pytest.fixture(autouse=True, params=["pixel_cnn", "deeplabv3plus", "gmm", "hierarchical"])
    def _segmenter_options(self, request):
        self.name, is_deeplab = request.param, request.param == "deeplabv3plus"
        self.options = {"encoder": "resnet18"} if is_deeplab else {}
        self.train = {"epochs": 1, "crop": 32} | ({"pretrained": None} if is_deeplab else {})

    def make(self):
        return Registry().create_plugin("segmenter", self.name, self.options)
