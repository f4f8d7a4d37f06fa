"""The depth that effects receive: from a sample, a ground plane or a model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainrig_core import CITYSCAPES, InputError, Intrinsics, PictureError, load_effects
from rainrig_core.effects.ground_plane import compute_ground_depth
from rainrig_core.effects.hole_filling import fill_holes
from tests.support import make_street_image
from tests.support.depth import add_stereo_holes, create_street_sample


def compute_transmission(depth_m):
    return np.exp(-2.996 * depth_m / 80)


def test_drawn_streets_have_the_depth_of_their_camera():
    sample = create_street_sample(1, (192, 96))
    depth_m, labels, (_, fy, _, cy) = sample.load_depth(), sample.labels(), sample.intrinsics
    assert np.array_equal(np.isinf(depth_m), labels == CITYSCAPES.get_class_id("sky"))
    rows, columns = np.nonzero((labels == CITYSCAPES.get_class_id("road")) & (depth_m < 15))
    assert np.median(depth_m[rows, columns] * (rows - cy) / fy) == pytest.approx(1.5, rel=0.01)


@pytest.mark.parametrize("hole", [np.nan, 0, -1])
def test_a_hole_across_an_edge_is_filled_with_no_halo(hole):
    image = np.random.default_rng(0).integers(60, 64, (40, 60, 3), np.uint8)
    expected = np.full((40, 60), 70, np.float32)
    image[10:30, 30:50], expected[10:30, 30:50] = (150, 40, 40), 5
    depth_m = expected.copy()
    depth_m[5:35, 12:33] = hole
    assert np.array_equal(fill_holes(depth_m, image, 20), expected)


@pytest.mark.parametrize("index", range(4))
def test_stereo_holes_in_a_street_barely_change_its_fog(index):
    sample = create_street_sample(index, (512, 256))
    expected = sample.load_depth()
    depth_m = add_stereo_holes(expected)
    filled = fill_holes(depth_m, sample.image(), sample.intrinsics.cy)
    errors = abs(compute_transmission(filled) - compute_transmission(expected))
    assert errors[np.isnan(depth_m)].mean() < 0.03


@given(height=st.integers(1, 12), width=st.integers(1, 12), seed=st.integers(0, 99))
def test_filling_keeps_known_depths_and_invents_none(height, width, seed):
    rng = np.random.default_rng(seed)
    depth_m = rng.choice(np.float32([np.nan, np.nan, 0, 4, 9]), (height, width))
    depth_m[rng.integers(height), rng.integers(width)] = 4
    filled = fill_holes(depth_m, rng.integers(0, 100, (height, width, 3), np.uint8), height / 2)
    assert np.array_equal(filled[depth_m > 0], depth_m[depth_m > 0])
    assert set(filled.ravel()) <= {4, 9}


def test_ground_plane_follows_the_horizon_and_the_camera_height():
    image = np.full((100, 200, 3), 80, np.uint8)
    depth_m = compute_ground_depth(image, Intrinsics(100, 150, 100, 50), 40, 2, 60)
    assert depth_m[[0, 44, 50, 99], 7] == pytest.approx([60, 60, 30, 300 / 59])


def test_ground_plane_puts_a_blue_sky_far_away_but_not_a_blue_bus():
    image, intrinsics = np.full((100, 200, 3), 60, np.uint8), Intrinsics(100, 100, 100, 50)
    image[30:48, 80:120] = (110, 160, 230)
    assert compute_ground_depth(image, intrinsics, 50, 1.4, 40).max() == 40
    image[:15] = (110, 160, 230)
    depth_m = compute_ground_depth(image, intrinsics, 50, 1.4, 40)
    assert depth_m[5].min() > 1000
    assert depth_m[20:].max() == 40


def test_depth_with_no_known_value_falls_back_to_the_ground_plane():
    image, fog = make_street_image(0), load_effects("fog")
    assert np.array_equal(fog(image, depth_m=np.full(image.shape[:2], np.nan)), fog(image))


@pytest.mark.parametrize(
    ("depth_m", "message"),
    [
        (np.ones((48, 96)), r"depth_m has shape \(48, 96\), but the image has \(96, 192\)"),
        (np.full((96, 192), 12_000.0), "median of 1.2e\\+04 m, so its units are probably wrong"),
        (np.full((96, 192), 0.3), "median of 0.3 m, so its units"),
        (np.full((96, 192), 200, np.uint8), "dtype uint8"),
    ],
)
def test_wrong_depth_is_refused(depth_m, message):
    with pytest.raises(PictureError, match=message):
        load_effects("fog")(make_street_image(0), depth_m=depth_m)


def test_huggingface_estimator_runs_a_metric_model_and_refuses_a_relative_one(tmp_path):
    import transformers

    backbone = transformers.Dinov2Config(
        hidden_size=8,
        num_hidden_layers=4,
        num_attention_heads=1,
        image_size=56,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    for kind in ("metric", "relative"):
        config = transformers.DepthAnythingConfig(
            backbone_config=backbone,
            reassemble_hidden_size=8,
            neck_hidden_sizes=[4] * 4,
            fusion_hidden_size=4,
            head_hidden_size=4,
            depth_estimation_type=kind,
            max_depth=80,
        )
        transformers.DepthAnythingForDepthEstimation(config).save_pretrained(tmp_path / kind)
        transformers.DPTImageProcessor(size={"height": 56, "width": 56}).save_pretrained(
            tmp_path / kind
        )
    metric, relative = (
        load_effects("fog", depth={"model": {"use": "huggingface", "folder": tmp_path / kind}})
        for kind in ("metric", "relative")
    )
    image = make_street_image(0)
    # An untrained metric head predicts half of `max_depth`.
    expected = metric(image, depth_m=np.full(image.shape[:2], 40.0))
    assert abs(metric(image).astype(int) - expected).max() <= 1
    with pytest.raises(InputError, match="does not predict depth in metres"):
        relative(image)


def test_false_stereo_matches_in_the_sky_are_discarded():
    image, depth_m = np.full((60, 80, 3), 50, np.uint8), np.full((60, 80), 20, np.float32)
    image[:25], depth_m[:25] = (110, 160, 230), np.nan
    depth_m[5:12, 10:40] = 6
    filled = fill_holes(depth_m, image, 30)
    assert np.isinf(filled[:25]).all()
    assert (filled[25:] == 20).all()


def test_a_white_wall_in_a_sparse_laser_scan_is_not_sky():
    image, depth_m = np.full((120, 512, 3), 50, np.uint8), np.full((120, 512), np.nan, np.float32)
    image[:60, :200] = image[:60, 300:] = 250
    depth_m[30::4, :300:4], depth_m[62::4, 300::4] = 12, 12
    filled = fill_holes(depth_m, image, 60)
    assert (filled[:, :300] == 12).all()
    assert np.isinf(filled[:60, 300:]).all()
