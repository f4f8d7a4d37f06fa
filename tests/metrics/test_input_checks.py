import numpy as np
import pytest

from rainrig_core import (
    CITYSCAPES,
    Rain,
    find_label_set,
    metrics,
    pair_by_name,
    read_image,
)
from rainrig_core.evaluation.evaluator import estimate_image_scores
from rainrig_core.simulation.streets import draw_street
from tests.support import SHARED_DATA, requires_real_data


def make_street(seed):
    return draw_street((192, 96), np.random.default_rng(seed))


def describe_pairs(pairs):
    return metrics.describe_input_mismatches(
        {str(index): metrics.inspect_pair(*pair) for index, pair in enumerate(pairs)}
    )


def test_identical_pairs_are_excluded_from_the_mean_psnr_of_every_column():
    scores = {
        "a": [(20, 0.5), (30, 0.7), (100, 1)],
        "b": [(22, 0.6), (32, 0.8), (100, 1)],
        "black": [(100, 1.0), (60, 0.9), (100, 1)],
    }
    columns = [
        {
            name: dict(zip(("psnr_db", "ssim"), row[index], strict=True))
            for name, row in scores.items()
        }
        for index in range(3)
    ]
    rainy, derained, copy = (means for _, means in estimate_image_scores(columns, [], {}))
    assert (rainy["psnr_db"], rainy["identical"]) == (21, ["black"])
    assert rainy["ssim"] == pytest.approx(0.7)
    assert (derained["psnr_db"], derained["identical"]) == (31, ["black"])
    assert (copy["psnr_db"], copy["identical"]) == (100, ["a", "b", "black"])


@pytest.mark.parametrize(("x_px", "y_px"), [(3, 0), (-2, 5), (0, 1), (12, 12)])
def test_a_shift_is_detected_under_rain(x_px, y_px):
    references = [make_street(seed)[0] for seed in range(4)]
    rainy = [Rain(seed, coverage=0.2)(image).image for seed, image in enumerate(references)]
    assert describe_pairs(zip(rainy, references, strict=True)) == []
    shifted = [np.roll(image, (y_px, x_px), (0, 1)) for image in rainy]
    (message,) = describe_pairs(zip(shifted, references, strict=True))
    assert f"(x {x_px:+}, y {y_px:+} pixels)" in message


def test_masks_are_detected_but_constant_images_are_not():
    ids, black = make_street(0)[1], np.zeros((96, 192, 3), np.uint8)
    for mask in (CITYSCAPES.colourize_ids(ids), np.dstack([ids] * 3)):
        assert "--labels" in describe_pairs([(black, mask)])[0]
        assert "--labels" in describe_pairs([(mask, mask)])[0]
    assert describe_pairs([(black, black), (black[:1, :1], black[:1, :1] + 9)]) == []


def test_renumbered_predictions_are_detected():
    truth = np.uint8([0, 0, 1, 2, 2, 8, 11, 13]).reshape(1, -1)
    label_ids = find_label_set("cityscapes_label_ids")
    for prediction, expected in [
        (label_ids.decode_stored_ids(truth, "test"), "predictions are Cityscapes train ids"),
        (label_ids.encode_stored_ids(truth), "or the predictions the reverse"),
        (truth + 1, "higher by 1"),
    ]:
        assert expected in metrics.describe_id_mismatch(
            metrics.confusion(truth, prediction, 19), CITYSCAPES
        )
    for prediction in (truth, *(np.full_like(truth, value) for value in (0, 1, 7, 255))):
        assert not metrics.describe_id_mismatch(
            metrics.confusion(truth, prediction, 19), CITYSCAPES
        )


def test_confusion_accepts_any_integer_valued_mask():
    expected = metrics.confusion(np.uint8([[0, 1, 255]]), np.uint8([[1, 1, 0]]), 2)
    actual = metrics.confusion(np.float32([[0, 1, -100]]), np.array([[True, True, False]]), 2)
    assert actual.tolist() == expected.tolist() == [[0, 1, 0], [0, 1, 0]]
    assert metrics.confusion(np.uint16([[800]]), np.uint8([[3]]), 847)[800, 3] == 1


@requires_real_data
@pytest.mark.parametrize(
    "directory", ["qian/train", "real_drops/robotcar", "real_drops/sharp", "real_drops/soft"]
)
def test_real_pairs_report_a_mismatch_only_when_shifted(directory):
    names = ("data", "gt") if "qian" in directory else ("rainy", "clean")
    paths = pair_by_name(*(SHARED_DATA / directory / name for name in names)).pairs
    pairs = [(read_image(rainy), read_image(clean)) for rainy, clean in paths]
    assert describe_pairs(pairs) == []
    assert not any(describe_pairs([pair]) for pair in pairs)
    if "sharp" not in directory:  # its rainy images are focused on the drops
        assert describe_pairs((np.roll(rainy, 4, 1), clean) for rainy, clean in pairs)
