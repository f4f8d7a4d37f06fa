"""The box datasets give the pixels that detection frameworks read, so that mAP equals theirs."""

import numpy as np
import PIL.Image

from rainrig_core import read_image
from rainrig_plugins.datasets.coco import CocoDataset
from tests.support import SHARED_DATA, requires_real_data


@requires_real_data
def test_coco_images_equal_pillows_although_some_have_an_icc_profile():
    converted_count = 0
    for sample in CocoDataset(root=SHARED_DATA / "coco").samples():
        with PIL.Image.open(sample.files["image"]) as image:
            assert np.array_equal(sample.image(), image.convert("RGB")), sample.id
        converted_count += not np.array_equal(sample.image(), read_image(sample.files["image"]))
    assert converted_count == 10
