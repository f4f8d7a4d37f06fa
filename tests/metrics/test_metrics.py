import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from rainrig_core import VOID, metrics, read_image
from rainrig_core.evaluation.score_estimate import ScoreEstimate
from rainrig_core.metrics.segmentation import create_iou_aggregation
from tests.support import SHARED_DATA, make_street_image, requires_real_data


@given(st.integers(7, 400), st.integers(7, 400), st.integers(1, 90), st.integers(0, 255))
def test_psnr_and_ssim_agree_with_scikit_image(width, height, noise, level):
    rng = np.random.default_rng(width)
    clean = cv2.convertScaleAbs(
        cv2.resize(make_street_image(height), (width, height)), None, noise / 90, level
    )
    noisy = np.uint8(np.clip(clean + rng.normal(-noise, noise, clean.shape), 0, 255))
    x, y = (cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)[..., 0] for image in (noisy, clean))
    assert metrics.ssim(noisy, clean) == pytest.approx(structural_similarity(x, y), abs=1e-4)
    assert metrics.psnr(noisy, clean) == pytest.approx(peak_signal_noise_ratio(y, x), abs=1e-4)


def test_identical_images_have_finite_scores_at_any_size():
    for image in (make_street_image(0), make_street_image(0)[:1, :2]):
        assert (metrics.psnr(image, image), metrics.ssim(image, image)) == (100, 1)


@requires_real_data
def test_qian_rainy_images_have_the_reference_psnr():
    directory = SHARED_DATA / "qian/test_a"
    pairs = [(directory / f"data/{n}_rain.png", directory / f"gt/{n}_clean.png") for n in range(29)]
    assert round(np.mean([metrics.psnr(*map(read_image, pair)) for pair in pairs]), 2) == 23.81


def test_a_colour_cast_is_fully_corrected():
    cast = cv2.transform(
        make_street_image(3), np.array([[0.7, 0.1, 0, 9], [0, 0.8, 0, 20], [0.1, 0, 0.6, 5]])
    )
    assert (
        metrics.psnr(
            metrics.apply_colour_correction(cast, make_street_image(3)), make_street_image(3)
        )
        > 50
    )


def test_iou_matches_hand_computed_values():
    truth = np.uint8([[0, 0, 0, 1, 1, VOID]])
    prediction = np.uint8([[0, 0, 1, 1, VOID, 2]])
    matrix = metrics.confusion(truth, prediction, 3)
    assert metrics.compute_class_ious(matrix) == [2 / 3, 1 / 3, None]
    assert metrics.mean_iou(matrix) == 0.5
    histograms = {"image": metrics.count_id_pairs(truth, prediction)}
    assert ScoreEstimate(create_iou_aggregation("abc"), histograms, {}).get_scores() == {
        "miou": 0.5,
        "pixel_accuracy": 3 / 5,
        "iou": {"a": 2 / 3, "b": 1 / 3, "c": None},
    }


def test_pixel_counts_are_exact_beyond_float32_precision():
    mask = np.zeros((4099, 4099), np.uint8)
    assert metrics.confusion(mask, mask, 2)[0, 0] == 4099**2
