import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rainrig_core.rectification.geometry import fit_screen_map
from rainrig_core.rectification.tags import TagRing
from rainrig_core.simulation.lens import Lens
from tests.support import requires_real_data
from tests.support.graycode import measure_holdout_errors_px

sizes = st.tuples(st.integers(1, 5000), st.integers(1, 5000))


@settings(max_examples=12)
@given(st.floats(-180, 180), st.booleans(), st.floats(-0.08, 0.15), st.floats(-8, 8))
def test_the_screen_map_fit_is_robust_to_noise_and_outliers(
    roll_deg, mirrored, distortion, skew_deg
):
    lens = Lens(
        (3000, 2000), (1920, 1080), 1400, 0.25, 0.8, distortion, roll_deg, skew_deg, mirrored, 20
    )
    rng = np.random.default_rng(0)
    sensor_points = rng.uniform(0, lens.sensor, (20_000, 2))
    screen_points = lens.project_to_screen(*sensor_points.T)
    visible = ((screen_points > 0) & (screen_points < lens.screen)).all(1)
    sensor_points, screen_points = sensor_points[visible], screen_points[visible]
    measured = screen_points + rng.normal(0, 0.1, screen_points.shape)
    measured[::30] = rng.uniform(0, lens.screen, measured[::30].shape)
    errors = fit_screen_map(measured, sensor_points, lens.screen).compute_error_px(
        screen_points, sensor_points
    )
    assert np.sqrt(np.mean(errors**2)) < 0.05


def test_too_few_points_are_refused():
    with pytest.raises(ValueError, match="only 5 points"):
        fit_screen_map(np.zeros((5, 2)), np.zeros((5, 2)), (100, 100))


@requires_real_data
def test_the_map_fits_a_real_capture():
    dense, homography = measure_holdout_errors_px()
    assert dense < 0.5 < homography


@given(st.sampled_from([(480, 270), (1080, 1920)]), st.lists(sizes, min_size=1, max_size=6))
def test_layout_preserves_aspect_ratios_without_overlaps(screen, image_sizes):
    ring = TagRing(screen, cell=3)
    rects = ring.layout.arrange_images(image_sizes, slot_count=len(image_sizes))
    occupied = ring.draw_tags(
        np.zeros((*screen[::-1], 3), np.uint8), np.ones_like(ring.generate_code(0))
    )[..., 0]
    for rect, (width, height) in zip(rects, image_sizes, strict=True):
        assert abs(rect.width * height - rect.height * width) <= max(width, height)
        single_image = ring.layout.compose_screen(
            [np.full((height, width, 3), 9, np.uint8)], [rect]
        )[..., 0]
        assert (single_image[rect.slices] == 9).all()
        assert not occupied[single_image > 0].any()
        occupied[rect.slices] = 255


def test_the_mean_luminance_of_the_tags_is_low():
    ring = TagRing.create_decodable((2560, 1440), density=1.1, blur_px=0.8)
    screen = ring.draw_tags(np.zeros((1440, 2560, 3), np.uint8), ring.generate_code(0))
    assert np.mean((screen / 255) ** 2.2) < 0.002
