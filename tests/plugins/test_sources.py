import random

import numpy as np
import PIL.Image
import pytest

from rainrig_core import CITYSCAPES, VOID, InputError, open_run, psnr, read_image
from rainrig_plugins.datasets.camvid import CamVid
from rainrig_plugins.datasets.folder import FolderDataset
from rainrig_plugins.datasets.pairs import PairsDataset
from rainrig_plugins.datasets.raidar import Raidar
from rainrig_plugins.datasets.video import VideoDataset
from tests.support import (
    SHARED_DATA,
    RecordingProgress,
    dataset_layouts,
    make_street_image,
    requires_real_data,
    write_file,
)
from tests.support.dataset_trees import IMAGE, write_tree
from tests.support.videos import write_video

RENDERED_PASS = "passes=[{name: rainy, rain: {coverage: 0.2}}]"


@requires_real_data
def test_real_camvid_and_qian_have_the_expected_splits_labels_and_psnr():
    camvid, qian = (
        list(dataset.samples())
        for dataset in (
            CamVid(root=SHARED_DATA / "camvid"),
            PairsDataset(root=SHARED_DATA / "qian"),
        )
    )
    assert [
        [sample.split for sample in samples].count(split)
        for samples in (camvid, qian)
        for split in ("train", "val")
    ] == [367, 101, 4, 29]
    assert set(np.unique(camvid[0].labels())) - set(range(11)) == {VOID}
    assert (
        round(
            np.mean([psnr(pair.rainy(), pair.image()) for pair in qian if pair.split == "val"]), 2
        )
        == 23.81
    )


@pytest.mark.parametrize(
    "layout",
    [
        ("rainy_images/{}.jpg", "rainy_sseg/{}.png"),
        ("0.Rainy/Part1/Part1.1/{}/{}.jpg", "0.Rainy/semantic/{}.png"),
        ("0.Rainy/{}.png", "0.Rainy/{}_label.png"),
    ],
)
def test_raidar_reads_each_layout(tmp_path, layout):
    root = dataset_layouts.write_raidar(tmp_path / "data", *layout)
    write_file(root / "1.Sunny/00000000.jpg", make_street_image(0))
    samples = list(Raidar(root=root).samples())
    assert [sample.id for sample in samples] == [
        layout[0].format(*[f"{index:05d}000"] * 2) for index in range(4)
    ]
    assert np.array_equal(
        CITYSCAPES.colourize_ids(samples[1].labels()),
        read_image(root / layout[1].format("00001000")),
    )
    with pytest.raises(InputError, match="None of the 1 images"):
        list(Raidar(root=root, weather="sunny").samples())
    (sunny_sample,) = Raidar(root=root, weather="sunny", unlabelled=True).samples()
    assert sunny_sample.labels() is None


@pytest.mark.parametrize(
    ("image_name", "mask_name"),
    [("images/val/a.jpg", "masks/val/a.png"), ("val/Images/a.JPG", "val/labels/a_mask.png")],
)
def test_folder_dataset_pairs_masks_by_name_and_reports_unpaired_masks(
    run_recipe, tmp_path, image_name, mask_name
):
    root = tmp_path / "data"
    for name in (image_name, image_name.replace("/a.", "/0_unlabelled.")):
        write_file(root / name, make_street_image(0))
    for name, class_id in ((mask_name, 3), (mask_name.replace("/a", "/0_stray"), 4)):
        write_file(root / name, np.full((96, 192), class_id, np.uint8))
    unlabelled, labelled = FolderDataset(root=root, labels="camvid").samples()
    assert (unlabelled.labels(), labelled.id, labelled.split, labelled.labels()[0, 0]) == (
        None,
        image_name,
        "val",
        3,
    )
    assert len(list(FolderDataset(root=root).samples())) == 2
    progress = RecordingProgress()
    run_recipe("dataset={use: folder, root: data, labels: camvid}", "passes=[]", progress=progress)
    assert ["0_stray" in warning for warning in progress.warnings] == [True]


def test_raindrop_clarity_has_a_wet_pass_and_a_blurred_dry_one(run_recipe, output_directory):
    images = {"Clear": IMAGE, "Blur": IMAGE // 2, "Drop": IMAGE // 3}
    for name in (f"{scene:05d}/{frame:05d}.png" for scene in (1, 2) for frame in (1, 2)):
        write_tree({f"DayRainDrop/{role}/{name}": image for role, image in images.items()})
    assert run_recipe("dataset={use: pairs, root: data}", "passes=[]").problems == []
    items = list(open_run(output_directory))
    assert np.array_equal([items[0]["original"], items[0]["rainy"]], [IMAGE, IMAGE // 3])
    assert np.array_equal(open_run(output_directory, passes=["blur"])[0]["clear"], IMAGE // 2)
    splits = [item["split"] for item in items]
    assert splits[0] == splits[1] != splits[2] == splits[3]


def write_numbered_clip(path, count):
    write_video(path, (np.full((32, 48, 3), 8 * index, np.uint8) for index in range(count)), 5)
    return path


def test_video_dataset_reads_every_nth_frame_in_any_order(tmp_path):
    clip = write_numbered_clip(tmp_path / "data/é clip.mp4", 30)
    samples = list(VideoDataset(root=clip, every=4, scene_s=2).samples())
    assert [sample.id for sample in samples[:2]] == ["é clip.mp4/000000", "é clip.mp4/000004"]
    assert (len(samples), len({sample.scene for sample in samples})) == (8, 3)
    assert [sample.id for sample in VideoDataset(root=clip.parent, every=4).samples()] == [
        sample.id for sample in samples
    ]
    for sample in random.Random(0).choices(samples, k=30):
        assert abs(sample.image().mean() - 8 * int(sample.id[-6:])) < 4


def test_a_run_combines_rendered_and_paired_datasets(run_recipe, tmp_path):
    write_numbered_clip(tmp_path / "clips/a.mp4", 30)
    write_file(tmp_path / "clips/broken.mp4", "not a video")
    qian = dataset_layouts.write_qian(tmp_path / "qian")
    write_file(qian / "test_a/gt/9_clean.png", make_street_image(0))
    write_file(qian / "test_a/data/9_rain.png", make_street_image(0, (64, 64)))
    summary = run_recipe(
        "dataset=[{use: video, root: clips, scene_s: 1}, {use: pairs, root: qian}]", RENDERED_PASS
    )
    assert [problem.split()[0] for problem in summary.problems] == [
        "video/broken.mp4/000000",
        "pairs/test_a/gt/9_clean.png",
    ]
    assert [path.name for path in (summary.folder / "frames/rainy").iterdir()] == ["video"]
    (paired_record,) = (
        record
        for record in summary.results["reconstruction"]
        if (record["dataset"], record["pictures"]) == ("pairs", "rainy")
    )
    assert paired_record["psnr_db"] == psnr(
        *(read_image(qian / "test_a" / name) for name in ("data/3_rain.png", "gt/3_clean.png"))
    )


def test_subsampling_the_train_split_leaves_val_unchanged(run_recipe, output_directory):
    run_recipe("dataset.select={train: 2}", RENDERED_PASS)
    assert [item["split"] for item in open_run(output_directory)] == ["train"] * 2 + ["val"] * 3


def test_a_run_decodes_mixed_image_formats_and_reports_a_truncated_file(
    run_recipe, output_directory, tmp_path
):
    image, root = make_street_image(0), tmp_path / "données brutes"
    rgb, grey = PIL.Image.fromarray(image), PIL.Image.fromarray(image).convert("L")
    rotation_exif = PIL.Image.Exif()
    rotation_exif[0x0112] = 6
    files = {
        "grey.png": (grey, grey, {}),
        "alpha.png": (rgb.convert("RGBA"), rgb, {}),
        "palette.png": (rgb.quantize(), rgb.quantize(), {}),
        "sixteen.png": (PIL.Image.fromarray(np.uint16(grey) * 257), grey, {}),
        "cmyk.jpg": (rgb.convert("CMYK"), rgb, {"quality": 100}),
        "cmyk.tif": (rgb.convert("CMYK"), rgb, {}),
        "turned.JPG": (rgb.rotate(90, expand=True), rgb, {"exif": rotation_exif, "quality": 100}),
        "a.webp": (rgb, rgb, {"lossless": True}),
        "a.jpg": (rgb, rgb, {"quality": 100}),
        "a.png": (grey, grey, {}),
        "sub folder/été.tiff": (rgb, rgb, {"compression": "tiff_lzw"}),
    }
    for system_file in (
        "._a.jpg",
        "Thumbs.db",
        ".DS_Store",
        "sub folder/desktop.ini",
        "__MACOSX/a.jpg",
    ):
        write_file(root / system_file, "not an image")
    for name, (saved_image, _, options) in files.items():
        saved_image.save(root / name, **options)
    (root / "cut.png").write_bytes((root / "a.png").read_bytes()[:500])
    summary = run_recipe(
        f"dataset={{use: folder, root: {root}}}", RENDERED_PASS, "derain={use: compact}"
    )
    assert [problem.split()[0] for problem in summary.problems] == ["folder/cut.png"]
    items = {item["id"]: item for item in open_run(output_directory)}
    assert items.keys() == files.keys()
    for name, (_, expected, _) in files.items():
        is_dry = items[name]["mask"] == 0
        assert (
            psnr(
                items[name]["rainy"][is_dry][None],
                np.asarray(expected.convert("RGB"))[is_dry][None],
            )
            > 45
        ), name


PARTLY_RAINY_PLUGIN = """
from rainrig_core import Dataset, Sample, hookimpl
from tests.support import make_street_image

class OptionalRainSample(Sample):
    def image(self):
        return make_street_image(int(self.id))

    def rainy(self):
        return self.image() // 2 if self.id != "0" else None

class PartlyRainyDataset(Dataset):
    def samples(self):
        return [OptionalRainSample(str(index), "val") for index in range(3)]

@hookimpl
def rainrig_datasets():
    return {"partly_rainy": PartlyRainyDataset}
"""


def test_a_sample_whose_rainy_returns_none_is_not_scored(run_recipe, tmp_path):
    plugins = [write_file(tmp_path / "partly_rainy.py", PARTLY_RAINY_PLUGIN)]
    summary = run_recipe("dataset={use: partly_rainy}", "passes=[]", plugins=plugins)
    assert summary.complete
    assert summary.results["reconstruction"][0]["frames"] == 2
