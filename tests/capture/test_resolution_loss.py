import numpy as np

from rainrig_core import plan, read_image
from rainrig_core.capture import frame_processor
from tests.support import RecordingProgress, make_street_image, write_file

DRY_FOLDER = ("passes.rainy=null", "dataset={use: folder, root: data}")


def test_a_large_image_is_shown_whole_after_one_warning(
    run_recipe, recipe, calibrated_directory, tmp_path
):
    write_file(tmp_path / "data/a.png", make_street_image(0))
    assert plan(recipe, settings=DRY_FOLDER)["resolution"] is None
    large_image = np.pad(
        make_street_image(1, (880, 400)), ((10,), (10,), (0,)), constant_values=250
    )
    write_file(tmp_path / "data/b.png", large_image)
    message = plan(recipe, settings=DRY_FOLDER)["resolution"]
    assert "900x420" in message
    assert "only 50% of the resolution" in message

    progress, frame_counts = RecordingProgress(), []
    progress.warn = lambda text: frame_counts.append(
        (text, len(list(calibrated_directory.glob("frames/**/*.png"))))
    )
    run_recipe(*DRY_FOLDER, until="capture", progress=progress)
    assert frame_counts == [(message, 0)]
    frame = read_image(calibrated_directory / "frames/clear/folder/b.png")
    assert frame.shape == large_image.shape
    assert min(edge.mean() for edge in (frame[0], frame[-1], frame[:, 0], frame[:, -1])) > 240


def test_plan_states_the_display_size_that_a_real_rig_needs(recipe):
    message = plan(recipe, settings=["rig.display={use: monitor}"])["resolution"]
    assert message.startswith("Images of 192x96 keep their resolution only on a display")


def test_detail_that_the_display_loses_is_not_water(
    run_recipe, calibrated_directory, tmp_path, mocker
):
    detail = np.random.default_rng(0).choice(np.uint8([100, 180]), (125, 125, 1))
    write_file(tmp_path / "data/a.png", detail.repeat(4, 0).repeat(4, 1).repeat(3, 2))
    measure_water = mocker.spy(frame_processor, "measure_water")
    run_recipe(*DRY_FOLDER, until="capture")
    assert measure_water.spy_return.coverage < 0.02
