"""The `source` layout, and the validation of an export's output directory."""

import os
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from rainrig_core import InputError, export_run, open_run, psnr, read_image, run
from rainrig_core.storage.destination import stage_directory
from rainrig_plugins.datasets.folder import FolderDataset
from tests.support import RecordingProgress, dataset_layouts, make_street_image, write_file

SIZE = (64, 40)


def render_run(dataset="{use: folder, root: data}", **options):
    recipe_text = f"dataset: {dataset}\npasses: [{{name: rainy, rain: {{coverage: 0.3}}}}]"
    return run(
        write_file(Path("r.yaml"), recipe_text), out="run", until="capture", **options
    ).folder


def read_tree(root):
    paths = (path for path in Path(root).rglob("*") if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def save_images(count=3):
    for index in range(count):
        write_file(Path(f"data/image_2/{index}.png"), make_street_image(index, SIZE))


def test_every_file_that_is_not_replaced_is_copied():
    save_images()
    for name in ("calib/0.txt", "boxes é.json", "README.md", "LICENSE", "image_2/times.txt"):
        write_file(Path("data", name), f"The content of {name}")
    Path("data/lost.bin").symlink_to("nowhere")
    export_run(render_run(), "out")
    source, export = read_tree("data"), read_tree("out")
    assert export.keys() == source.keys() | {"README_2.md", "rainrig_export.json"}
    assert {name for name in source if source[name] != export[name]} == {
        f"image_2/{index}.png" for index in range(3)
    }
    assert "cannot be read: 1 in the root (lost.bin)" in export["README_2.md"].decode()


def test_dry_images_without_frames_are_omitted():
    dataset_layouts.write_cityscapes(Path("data"))
    write_file(
        Path("data/leftImg8bit/test/bonn/bonn_000000_000019_leftImg8bit.png"), make_street_image(0)
    )
    progress = RecordingProgress()
    export_run(render_run("{use: cityscapes, root: data}", limit=2), "out", progress=progress)
    image_names = {name for name in read_tree("out") if name.startswith("leftImg8bit")}
    assert image_names == {item["id"] for item in open_run("run")}
    assert len(list(Path("out").glob("gtFine/*/*/*_labelIds.png"))) == 2
    assert any("did not read these images: 1 in leftImg8bit" in text for text in progress.warnings)
    assert "has no frame in this pass" in Path("out/README.md").read_text()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_a_rotated_image_keeps_its_stored_orientation(suffix):
    Path("data").mkdir()
    for orientation in range(1, 9):
        exif = PIL.Image.Exif()
        exif[0x0112] = orientation
        PIL.Image.fromarray(make_street_image(orientation, SIZE)).save(
            f"data/{orientation}{suffix}", exif=exif
        )
    export_run(render_run(), "out")
    for item in open_run("run"):
        assert psnr(read_image(Path("out", item["id"])), item["rainy"]) > 30
        with (
            PIL.Image.open(f"out/{item['id']}") as copy,
            PIL.Image.open(f"data/{item['id']}") as source,
        ):
            assert copy.size == source.size


def test_each_image_keeps_its_name_and_format():
    formats = {
        "a.jfif": "JPEG",
        "a.JPG": "JPEG",
        "a.b c.bmp": "BMP",
        "ü.avif": "AVIF",
        "a.tga": "TGA",
    }
    Path("data").mkdir()
    for seed, (name, image_format) in enumerate(formats.items()):
        PIL.Image.fromarray(make_street_image(seed, SIZE)).save(f"data/{name}", image_format)
    assert export_run(render_run(), "out")["frames"] == len(formats)
    for item in open_run("run"):
        with PIL.Image.open(f"out/{item['id']}") as copy:
            assert copy.format == formats[item["id"]]
            assert psnr(np.asarray(copy), item["rainy"]) > 30


def test_masks_outside_the_root_are_copied():
    for index in range(2):
        write_file(Path(f"data/{index}.jpg"), make_street_image(index, SIZE))
        write_file(Path(f"truth/{index}.png"), np.full(SIZE[::-1], index, np.uint8))
    export_run(render_run("{use: folder, root: data, masks: truth, labels: cityscapes}"), "out")
    assert read_tree("out/labels") == read_tree("truth")
    copy = FolderDataset(root=Path("out"), masks=Path("out/labels"), labels="cityscapes")
    assert [sample.labels().max() for sample in copy.samples()] == [0, 1]


def test_export_to_working_directory_keeps_its_inode(tmp_path, monkeypatch):
    save_images()
    run_directory = render_run().resolve()
    Path("out/lost+found").mkdir(parents=True)
    write_file(Path("out/.rainrig-staging/stale.png"), "")
    monkeypatch.chdir("out")
    inode = Path().stat().st_ino
    export_run(run_directory, ".")
    assert sorted(os.listdir()) == ["README.md", "image_2", "lost+found", "rainrig_export.json"]  # noqa: PTH208
    assert (tmp_path / "out").stat().st_ino == inode


def test_second_writer_to_a_directory_is_rejected():
    save_images()
    with stage_directory(Path("out"), "file") as staging_directory:
        write_file(staging_directory / "file", "first")
        with pytest.raises(InputError, match="Another command is writing"):
            export_run(render_run(), "out")
    assert read_tree("out") == {"file": b"first"}


def test_a_file_saved_during_the_export_is_kept():
    def write_conflicting_files():
        with stage_directory(Path("out"), "file") as staging_directory:
            write_file(staging_directory / "file", "exported")
            write_file(Path("out/file"), "the user's")

    with pytest.raises(InputError, match="not an empty directory"):
        write_conflicting_files()
    assert read_tree("out") == {"file": b"the user's"}


def test_card_marks_unfinished_run_as_incomplete():
    save_images()
    frame_log = render_run() / "frames.jsonl"
    frame_log.write_text("".join(frame_log.read_text().splitlines(keepends=True)[:2]))
    export_run("run", "out")
    assert (
        "**Incomplete.** The pass rainy has 2 of its 3 frames." in Path("out/README.md").read_text()
    )
