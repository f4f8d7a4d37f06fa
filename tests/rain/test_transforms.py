"""`Rain` inside albumentations' and torchvision's own pipelines."""

import pickle

import albumentations
import numpy as np
import PIL.Image
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from rainrig_core import InputError
from rainrig_plugins.transforms import AlbumentationsRain, TorchvisionRain

IMAGE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
TENSOR = torch.from_numpy(IMAGE).permute(2, 0, 1)
MASK = IMAGE[..., 0] // 64


def create_pipeline(seed, pipeline_class=albumentations.Compose, **options):
    return pipeline_class([AlbumentationsRain(p=1, coverage=(0.3, 0.6))], seed=seed, **options)


def test_albumentations_changes_only_the_image():
    pipeline = create_pipeline(
        0,
        bbox_params=albumentations.BboxParams("pascal_voc"),
        keypoint_params=albumentations.KeypointParams("xy"),
        strict=True,
    )
    result = pipeline(image=IMAGE, mask=MASK, bboxes=[[4, 6, 32, 24, 1]], keypoints=[[8, 9]])
    assert not np.array_equal(result["image"], IMAGE)
    assert np.array_equal(result["mask"], MASK)
    assert np.allclose(result["bboxes"], [[4, 6, 32, 24, 1]])
    assert np.allclose(result["keypoints"], [[8, 9]])


@pytest.mark.parametrize("image", [IMAGE / np.float32(255), IMAGE[..., 0], IMAGE[..., :1]])
def test_albumentations_keeps_the_format(image):
    result = create_pipeline(0)(image=image)["image"]
    assert (result.dtype, result.shape) == (image.dtype, image.shape)


@pytest.mark.parametrize("data_format", ["json", "yaml"])
def test_albumentations_seeds_and_serializes(tmp_path, data_format):
    path = tmp_path / "pipeline"
    albumentations.save(create_pipeline(3), path, data_format)
    restored = albumentations.load(path, data_format)
    restored.set_random_seed(3)
    first, second, other = (
        pipeline(image=IMAGE)["image"]
        for pipeline in (create_pipeline(3), restored, create_pipeline(4))
    )
    assert np.array_equal(first, second)
    assert not np.array_equal(first, other)


def test_albumentations_replays():
    result = albumentations.ReplayCompose([AlbumentationsRain(p=1, severity=3)])(image=IMAGE)
    replayed = albumentations.ReplayCompose.replay(result["replay"], image=IMAGE)
    assert np.array_equal(replayed["image"], result["image"])
    assert not np.array_equal(result["image"], IMAGE)


@pytest.mark.parametrize("seed", [None, 0])
def test_p_is_the_fraction_of_rainy_results(seed):
    torch.manual_seed(0)
    first, second = AlbumentationsRain(0.3, 0, severity=2), TorchvisionRain(0.3, seed, severity=2)
    for transform in (lambda: first(image=IMAGE)["image"], lambda: second(IMAGE)):
        is_rainy = [not np.array_equal(transform(), IMAGE) for _ in range(100)]
        assert np.mean(is_rainy) == pytest.approx(0.3, abs=0.14)


def test_torchvision_changes_only_the_image():
    target = {
        "boxes": tv_tensors.BoundingBoxes([[4, 6, 32, 24]], format="XYXY", canvas_size=(48, 64)),
        "keypoints": tv_tensors.KeyPoints([[8, 9]], canvas_size=(48, 64)),
        "mask": tv_tensors.Mask(MASK),
        "pil_mask": PIL.Image.fromarray(MASK),
        "labels": torch.tensor([1]),
    }
    pipeline = v2.Compose([TorchvisionRain(severity=3)])
    image, result = pipeline(tv_tensors.Image(TENSOR), target)
    assert not torch.equal(image, TENSOR)
    assert [result[name] is target[name] for name in target] == [True] * 5


@pytest.mark.parametrize(
    "image",
    [
        IMAGE,
        PIL.Image.fromarray(IMAGE),
        TENSOR / 255,
        tv_tensors.Image(TENSOR),
        tv_tensors.Video(TENSOR.expand(2, 2, -1, -1, -1)),
    ],
)
def test_torchvision_keeps_the_format(image):
    result = TorchvisionRain(severity=3)(image)
    assert type(result) is type(image)
    assert np.asarray(result).dtype == np.asarray(image).dtype
    assert np.shape(result) == np.shape(image)
    assert not np.array_equal(result, image)


def test_torchvision_seeds_pickles_and_replays():
    transform, results = TorchvisionRain(preset="downpour"), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        results.append(pickle.loads(pickle.dumps(transform))(TENSOR))
    torch.manual_seed(1)
    assert torch.equal(transform.transform(TENSOR, transform.make_params([TENSOR])), results[0])
    assert [torch.equal(results[0], result) for result in results[1:]] == [True, False]
    assert torch.equal(TorchvisionRain(seed=5)(TENSOR), TorchvisionRain(seed=5)(TENSOR))


@pytest.mark.parametrize("transform_class", [AlbumentationsRain, TorchvisionRain])
def test_invalid_options_are_refused(transform_class):
    with pytest.raises(InputError, match="p: expected"):
        transform_class(p=2)
    with pytest.raises(InputError, match="severty"):
        transform_class(severty=2)
