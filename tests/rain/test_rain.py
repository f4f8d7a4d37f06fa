"""`Rain`, and its physics against values worked out another way."""

import math
import pickle
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rainrig_core import Geometry, InputError, Rain, psnr, rain_files, read_image, verify
from rainrig_core.digests import compute_pixel_checksum
from rainrig_core.interfaces.weather import PRESETS
from rainrig_core.media import read_ids
from rainrig_core.rain import water
from rainrig_core.rain.crop_rain import CropRain
from rainrig_core.rain.lighting import Outdoors, create_indoor_lighting
from rainrig_core.rain.optics import render_layer
from rainrig_core.rain.state import RainState
from rainrig_core.rain.view import View
from tests.support import make_street_image, read_frame_records, run_cli, write_file
from tests.support.videos import read_frames, write_video

IMAGE = make_street_image(0, (320, 200))


def create_single_drop(view, radius_mm, **columns):
    pane, drop = view.create_pane(89), np.zeros((1, water.COLUMN_COUNT))
    drop[0, [water.X, water.Y, water.ANGLE]] = pane.width_mm / 2, pane.height_mm / 2, 0.9
    drop[:, water.VOLUME] = water.compute_cap_volume(radius_mm, drop[0, water.ANGLE])
    for name, value in columns.items():
        drop[0, getattr(water, name)] = value
    return drop, pane


@pytest.mark.parametrize(
    ("f_number", "lens_mm", "glass_mm"), [(2, 320, 170), (4, 320, 250), (2.8, 900, 600)]
)
def test_a_speck_blurs_to_the_thin_lens_circle_of_confusion(f_number, lens_mm, glass_mm):
    focal_mm, pitch_mm, speck_mm = 18, 0.233, lens_mm - glass_mm
    on_sensor_mm = focal_mm**2 / (f_number * (lens_mm - focal_mm)) * (lens_mm - speck_mm) / speck_mm
    expected_px = on_sensor_mm / (focal_mm / (lens_mm - focal_mm)) / pitch_mm

    geometry = Geometry(screen_to_lens_mm=lens_mm, screen_to_glass_mm=glass_mm)
    view = View.from_geometry((400, 400), geometry, pitch_mm, focal_mm / f_number)
    layer = render_layer(
        *create_single_drop(view, 0.05),
        view,
        create_indoor_lighting(np.zeros((8, 8, 3), np.float32)),
    )
    shadow = 1 - layer.composite_radiance(np.ones((400, 400, 3), np.float32))[..., 0]
    assert 2 * math.sqrt(np.sum(shadow > shadow.max() / 2) / math.pi) == pytest.approx(
        expected_px, rel=0.06
    )


def test_a_glint_takes_the_apertures_shape():
    view = View((400, 400), 20, 400, 1.0, 8, blade_count=5)
    drop, pane = create_single_drop(view, 0.5, SHAPE=0.99 / 997)
    dark = np.zeros((400, 400, 3), np.float32)
    lighting = create_indoor_lighting(dark)._replace(outdoors=Outdoors(sun=1), sun=np.full(3, 20.0))
    glint = render_layer(drop, pane, view, lighting).composite_radiance(dark)[..., 0]
    (outline,), _ = cv2.findContours(
        np.uint8(glint > glint.max() / 2), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    assert len(cv2.approxPolyDP(outline, 8, closed=True)) == 5


def test_thick_mud_hides_the_scene_and_thin_mud_tints_it():
    view = View((200, 200), 20, 200, 1.0, 0.05)
    halves = np.zeros((200, 200, 3), np.float32)
    halves[:, 100:] = 1

    def measure_contrast(mud):
        radiance = render_layer(
            *create_single_drop(view, 3, MUD=mud), view, create_indoor_lighting(halves)
        ).composite_radiance(halves)
        return abs(radiance[100, 85, 1] - radiance[100, 115, 1]), radiance[100, 115]

    assert measure_contrast(0)[0] > 0.9 > measure_contrast(0.06)[0] > 0.3
    hidden, (red, green, blue) = measure_contrast(1)
    assert (hidden < 0.01, red > green > blue) == (True, True)


@given(
    st.sampled_from(["any", *PRESETS]),
    st.integers(1, 500),
    st.integers(1, 300),
    st.integers(0, 999),
)
def test_pixels_outside_the_mask_are_untouched(preset, width, height, seed):
    dry_image = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    before = dry_image.copy()
    image, mask = Rain(seed, preset=preset, focus=0, fine_spray=0)(dry_image)
    assert (image.shape, set(np.unique(mask)) <= {0, 255}) == (dry_image.shape, True)
    assert np.array_equal(image[mask == 0], before[mask == 0])
    assert np.array_equal(dry_image, before)


def test_the_default_ranges_widely_and_almost_always_has_a_mask():
    rain = Rain()
    results = [rain(IMAGE) for _ in range(200)]
    faint, heavy = np.quantile([psnr(result.image, IMAGE) for result in results], [0.95, 0.05])
    assert (faint > 33, heavy < 23) == (True, True)
    assert np.mean([result.mask.any() for result in results]) > 0.97


@given(st.sampled_from(["any", *PRESETS]), st.floats(0.03, 0.9), st.integers(0, 999))
def test_a_chosen_coverage_is_met(preset, coverage, seed):
    mask = Rain(seed, preset=preset, coverage=coverage)(make_street_image(0, (640, 400))).mask
    assert np.mean(mask > 0) == pytest.approx(coverage, abs=0.05)


@pytest.mark.parametrize(
    "options", [{"pupil_mm": 0.01}, {"drop_mm": 0.1, "pane_mm": 600}, {"drop_mm": 3, "pane_mm": 5}]
)
def test_the_highest_coverage_is_met_with_a_bounded_number_of_drops(options):
    state = RainState(Rain(coverage=0.95, **options).sample_parameters((320, 200)))
    assert len(state.drops) < 100_000
    assert np.mean(state.render(IMAGE, state.drops)[1] > 0) == pytest.approx(0.95, abs=0.05)


def test_seed_and_key_decide_the_rain_and_it_pickles():
    rain = Rain(3)
    first, copy = rain(IMAGE).image, pickle.loads(pickle.dumps(rain))
    assert np.array_equal(first, Rain(3)(IMAGE).image)
    assert np.array_equal(rain(IMAGE).image, copy(IMAGE).image)
    assert not np.array_equal(first, rain(IMAGE).image)
    assert np.array_equal(rain(IMAGE, key="a").image, Rain(3)(IMAGE, key="a").image)


class RainyDataset(torch.utils.data.Dataset):
    rain = Rain(preset="downpour")

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.rain.transform(IMAGE)


def test_each_data_loader_worker_and_each_epoch_gets_its_own_rain():
    def load_two_epochs():
        seeded = torch.Generator().manual_seed(0)
        loader = torch.utils.data.DataLoader(RainyDataset(), num_workers=2, generator=seeded)
        return [batch.numpy().tobytes() for _ in range(2) for batch in loader]

    batches = load_two_epochs()
    assert len(set(batches)) == 8
    assert batches == load_two_epochs()


def test_it_composes_with_torchvision_and_albumentations():
    import albumentations
    from torchvision.transforms import v2

    expected = Rain(1)(IMAGE).image
    for steps in (
        [Rain(1).transform, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)],
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), Rain(1).transform],
    ):
        tensor = v2.Compose(steps)(PIL.Image.fromarray(IMAGE))
        assert np.allclose(tensor.permute(1, 2, 0) * 255, expected, atol=0.01)
    pipeline = albumentations.Compose([albumentations.Lambda(image=Rain(1).transform)])
    result = pipeline(image=IMAGE, mask=IMAGE[..., 0])
    assert np.array_equal(result["image"], expected)
    assert np.array_equal(result["mask"], IMAGE[..., 0])
    assert Rain(1)(IMAGE[..., 1]).image.shape == IMAGE.shape[:2]


@pytest.mark.parametrize(
    ("options", "dry_image", "expected"),
    [
        ({"preset": "drizle"}, IMAGE, "Did you mean 'drizzle'?"),
        ({"coverag": 0.2}, IMAGE, "Did you mean 'coverage'?"),
        ({"water": (0.5, 0.1)}, IMAGE, "water: expected a number, or a low and a high"),
        ({}, IMAGE * 1.0, "uint8, or floats from 0 to 1"),
        ({}, IMAGE[..., :2], "grey, RGB or RGBA"),
    ],
)
def test_bad_input_is_named(options, dry_image, expected):
    with pytest.raises(InputError, match=expected):
        Rain(**options)(dry_image)


def test_in_video_drops_persist_and_coverage_is_stable():
    masks = [
        result.mask > 0
        for result in Rain(2, preset="drizzle", mist=0, smears=0).video([IMAGE] * 300, fps=10)
    ]

    def compute_iou(one, other):
        return (one & other).sum() / (one | other).sum()

    assert compute_iou(masks[20], masks[21]) > 0.9 > 0.6 > compute_iou(masks[20], masks[-1])
    assert masks[-1].mean() == pytest.approx(masks[0].mean(), rel=0.35)


def test_the_command_keeps_names_and_never_replaces_an_input(tmp_path):
    for name in ("a.jpg", "a.png", "deep/b c.JPG"):
        write_file(tmp_path / "in" / name, IMAGE)
    write_file(tmp_path / "in/broken.png", "rubbish")
    write_video(tmp_path / "in/clip.mov", [IMAGE] * 5, 12)
    for _ in range(2):
        result = run_cli(
            "rain",
            "in",
            "--out",
            "in/wet",
            "--masks",
            "masks",
            "--model",
            "mud",
            "--set",
            "coverage=0.3",
        )
        assert (result.returncode, "broken.png" in result.stderr) == (1, True)
    names = sorted(path.relative_to("in/wet").as_posix() for path in Path("in/wet").rglob("?*.???"))
    assert names == ["a.jpg.png", "a.png", "clip.mp4", "deep/b c.png"]
    expected = Rain(preset="mud", coverage=0.3)(IMAGE, key=f"a.png:{compute_pixel_checksum(IMAGE)}")
    assert np.array_equal(read_image(Path("in/wet/a.png")), expected.image)
    assert np.array_equal(read_ids(Path("masks/a.png")), expected.mask)
    frames = read_frames(Path("in/wet/clip.mp4"))
    assert [psnr(frame.image, IMAGE) < 30 for frame in frames] == [True] * 5
    for source, out, masks in [("in/a.png", "in", None), ("in", "in", None), ("in", "x", "x")]:
        with pytest.raises(InputError, match="would replace"):
            rain_files(source, out, masks=masks)


def test_a_recipe_renders_rain_with_no_rig(run_recipe, output_directory):
    passes = "passes=[{name: light, rain: {coverage: 0.1}}, {name: muddy, rain: mud, repeats: 2}]"
    summary = run_recipe("rig=null", passes)
    assert "the rain of light and muddy is rendered" in summary.provenance
    lines = read_frame_records(output_directory)
    assert len({line["checksum"] for line in lines}) == 27
    assert [line["checks"]["coverage"] for line in lines[:9]] == pytest.approx([0.1] * 9, abs=0.04)
    (output_directory / "frames/light/simulated/val/000000.png").unlink()
    run_recipe("rig=null", passes)
    assert (len(read_frame_records(output_directory)), verify(output_directory)["ok"]) == (28, True)
    with pytest.raises(InputError, match="passes.light.rain.coverage"):
        run_recipe("rig=null", passes, "passes.light.rain.coverage=0.2")


def test_training_renders_new_rain_for_each_crop(run_recipe, mocker):
    spy = mocker.spy(CropRain, "render_pair")
    assert run_recipe(
        "passes=[]",
        "derain={use: compact, weights: null, width: 4, train: {rain: lens, epochs: 2, crop: 48}}",
        "derain.train={dry: 0, batch_size: 4}",
    ).complete
    keys = [call.args[3] for call in spy.call_args_list if call.args[1].shape[:2] == (48, 48)]
    assert len(set(keys)) == len(keys) == 2 * 5 * 4


def test_a_model_that_does_not_crop_gets_pairs_that_are_already_wet(run_recipe):
    source = """
import numpy as np
from rainrig_core import Derainer, hookimpl

class Inspecting(Derainer):
    def fit(self, job):
        (wet, dry), (again, _) = job.train[0], job.train[0]
        assert job.rain is None and (wet != dry).any() and (wet != again).any()
        assert (job.holdout[0][0] == job.holdout[0][0]).all()
        job.save({"w": np.zeros(1)})
    def derain(self, image):
        return image

@hookimpl
def rainrig_derainers():
    return {"inspecting": Inspecting}
"""
    settings = ("passes=[]", "derain={use: inspecting, train: {rain: downpour}}")
    assert run_recipe(*settings, plugins=[write_file(Path("lab.py"), source)]).complete
