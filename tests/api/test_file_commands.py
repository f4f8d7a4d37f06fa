"""`derain`, `segment` and `evaluate` on files, without a recipe."""

import json
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from rainrig_core import (
    CITYSCAPES,
    InputError,
    Rain,
    derain_files,
    evaluate_files,
    find_label_set,
    load_derainer,
    pair_by_name,
    psnr,
    rain_files,
    read_image,
    segment_files,
)
from rainrig_core.media import read_ids
from tests.support import (
    SHARED_DATA,
    dataset_layouts,
    load_cityscapes_scorer,
    make_street_image,
    requires_real_data,
    run_cli,
    write_file,
)
from tests.support.videos import read_frames, write_video


def test_derain_processes_images_and_video_with_default_options(tmp_path):
    sizes = {"a.jpg": (67, 33), "a.png": (1, 1), "é b/c.bmp": (130, 97)}
    for name, (width, height) in sizes.items():
        write_file(tmp_path / "in" / name, make_street_image(0, (140, 100))[:height, :width])
    write_file(tmp_path / "in/broken.png", "not an image")
    write_video(tmp_path / "in/clip.mp4", [make_street_image(n) for n in range(3)], 12)
    result = run_cli("derain", "in", "--out", "out")
    assert (result.returncode, "broken.png" in result.stderr, "Wrote 4" in result.stdout) == (
        1,
        True,
        True,
    )
    for name, output_name in zip(sizes, ["a.jpg.png", "a.png", "é b/c.png"], strict=True):
        expected = load_derainer().derain(read_image(tmp_path / "in" / name))
        assert np.array_equal(read_image(tmp_path / "out" / output_name), expected)
    assert [12 * f.timestamp_s for f in read_frames(tmp_path / "out/clip.mp4")] == [0, 1, 2]
    assert len(evaluate_files("out", "in")["pictures"]) == 3


def test_a_large_photo_is_derained_at_the_scale_of_its_drops_and_keeps_its_detail():
    clean = make_street_image(0, (2001, 1203))
    rainy = Rain(1, pane_mm=50, pupil_mm=2.5, water=0.2)(clean).image
    at_default_size, at_full_size = (
        load_derainer(working_side=side).derain(rainy) for side in (None, "full")
    )
    assert psnr(at_default_size, clean) > max(psnr(at_full_size, clean), psnr(rainy, clean)) + 0.5
    assert psnr(load_derainer().derain(clean), clean) >= 38


@pytest.mark.parametrize(
    ("model", "options", "expected_message"),
    [
        ("compat", {}, "Did you mean 'compact'"),
        ("gone.safetensors", {}, "There is no file"),
        ("pix2pixhd", {}, "is untrained"),
        ("compact", {"widht": 3}, "Did you mean 'width'"),
    ],
)
def test_invalid_model_is_rejected_before_any_write(model, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        derain_files(write_file(Path("a.png"), make_street_image(0)), "out", model, options=options)
    assert not Path("out").exists()


def test_segment_writes_ids_colours_or_overlays(tmp_path):
    image_path, model_directory = (
        write_file(tmp_path / "a.png", make_street_image(0)),
        str(dataset_layouts.write_segformer("model")),
    )
    for output in ("ids", "colours", "overlay"):
        options = {"folder": model_directory, "labels": "cityscapes"}
        segment_files(image_path, output, "huggingface", output=output, options=options)
    colours = CITYSCAPES.colourize_ids(read_ids(Path("ids/a.png")))
    assert np.array_equal(read_image(Path("colours/a.png")), colours)
    assert (
        np.abs(read_image(Path("overlay/a.png")) - (colours / 2 + make_street_image(0) / 2)).max()
        <= 0.5
    )


def test_video_clusters_are_written_as_png_frames_with_elbow_plot(tmp_path):
    write_video(tmp_path / "<a>.mp4", [make_street_image(n, (64, 48)) for n in range(2)], 12)
    result = run_cli(
        "segment", "<a>.mp4", "--out", "out", "--model", "hierarchical", "--plot", "elbow.svg"
    )
    assert result.returncode == 0, result.stderr
    assert read_ids(tmp_path / "out/<a>.mp4/000001.png").shape == (48, 64)
    assert ElementTree.parse("elbow.svg").getroot()[0].text == "Elbow of <a>.mp4"


@pytest.mark.parametrize(
    ("convention", "convert_image"),
    [
        ("y", lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)[..., :1]),
        ("y16", lambda image: rgb2ycbcr(image)[..., :1]),
        ("rgb", lambda image: image),
    ],
)
def test_each_convention_agrees_with_scikit_image(tmp_path, convention, convert_image):
    root = dataset_layouts.write_qian(tmp_path / "qian") / "train"
    scores = evaluate_files(root / "data", root / "gt", convention=convention)
    expected = []
    for index in range(3):
        pair = [
            convert_image(read_image(root / name))
            for name in (f"data/{index}_rain.png", f"gt/{index}_clean.png")
        ]
        expected.append(
            [
                peak_signal_noise_ratio(*pair, data_range=255),
                structural_similarity(*pair, data_range=255, channel_axis=2),
            ]
        )
    actual_scores = [
        [row["psnr_db"], row["ssim"]] for row in (*scores["pictures"].values(), scores)
    ]
    np.testing.assert_allclose(
        actual_scores, [*expected, np.mean(expected, axis=0)], atol=1e-4, rtol=0
    )


@requires_real_data
def test_qian_test_a_psnr_matches_reference_value():
    directories = [SHARED_DATA / "qian/test_a" / name for name in ("data", "gt")]
    stdout = run_cli("evaluate", *directories).stdout
    assert "On full-range Y" in stdout
    assert stdout.split("Mean")[1].split()[0] == "23.81"
    limited_range_scores = json.loads(
        run_cli("evaluate", *directories, "--convention", "y16", "--json").stdout
    )
    assert (round(limited_range_scores["psnr_db"] - 23.81, 1), limited_range_scores["method"]) == (
        1.3,
        "Y from 16 to 235",
    )


def test_unpaired_and_mismatched_files_are_reported_and_excluded(tmp_path):
    for name in ("a/1.png", "a/2.png", "a/extra.png", "b/1.jpg", "b/other.png"):
        write_file(tmp_path / name, make_street_image(0))
    write_file(tmp_path / "b/2.png", make_street_image(0, (64, 64)))
    scores = evaluate_files("a", "b")
    assert list(scores["pictures"]) == ["1.png"]
    assert scores["problems"] == [
        "a/extra.png matches no file by name.",
        "b/other.png matches no file by name.",
        "a/2.png is 192x96, but b/2.png is 64x64.",
    ]


@given(
    st.sets(st.from_regex(r"(x/|y/)?[0-9]{1,2}", fullmatch=True), min_size=2, max_size=8),
    st.randoms(),
)
def test_files_pair_by_name_for_any_missing_subset(tmp_path_factory, stems, random):
    root, (shared, *rest) = tmp_path_factory.mktemp("pairs"), sorted(stems)
    sides = [{shared, "z/0", *random.sample(rest, len(rest) - 1)} for _ in range(2)]
    for stem in sides[0]:
        write_file(root / f"a/{stem}_rain.JPG", "")
    for stem in sides[1]:
        write_file(root / f"b/{stem}_clean.png", "")
    pairing = pair_by_name(root / "a", root / "b")
    assert set(pairing.pairs) == {
        (root / f"a/{stem}_rain.JPG", root / f"b/{stem}_clean.png") for stem in sides[0] & sides[1]
    }
    assert len(pairing.strays) == len(sides[0] ^ sides[1])


def test_equal_names_in_different_subdirectories_are_not_paired(tmp_path):
    for name in ("a/train/1.png", "b/val/1.png", "b/test/1.png", "flat/1.png"):
        write_file(tmp_path / name, "")
    assert pair_by_name(Path("a"), Path("b")).pairs == []
    assert len(pair_by_name(Path("flat"), Path("a")).pairs) == 1
    with pytest.raises(InputError, match="both match the same file"):
        pair_by_name(Path("flat"), Path("b"))


def test_miou_from_files_equals_cityscapes_scripts(tmp_path):
    scripts = load_cityscapes_scorer()

    rng, pairs = np.random.default_rng(0), []
    for index in range(3):
        truth = np.kron(rng.integers(0, 30, (9, 12)), np.ones((4, 4))).astype(np.uint8)
        prediction = np.where(
            rng.random(truth.shape) < 0.3, rng.integers(0, 33, truth.shape), truth
        )
        pairs.append(
            [
                str(
                    write_file(
                        tmp_path / f"results/bonn_{index}_leftImg8bit.png", np.uint8(prediction)
                    )
                ),
                str(write_file(tmp_path / f"gt/bonn/bonn_{index}_gtFine_labelIds.png", truth)),
            ]
        )
        write_file(tmp_path / f"gt/bonn/bonn_{index}_gtFine_color.png", make_street_image(0))
        write_file(
            tmp_path / f"train_ids/bonn_{index}.png",
            find_label_set("cityscapes_label_ids").read(Path(pairs[-1][0])),
        )
    expected_scores = scripts.evaluateImgLists(*zip(*pairs, strict=True), scripts.args)
    actual_scores = evaluate_files("results", "gt", labels="cityscapes_label_ids")
    assert (actual_scores["miou"], actual_scores["problems"]) == (
        pytest.approx(expected_scores["averageScoreClasses"], abs=1e-12),
        [],
    )
    for name, iou in actual_scores["iou"].items():
        assert (np.nan if iou is None else iou) == pytest.approx(
            expected_scores["classScores"][name], nan_ok=True
        )
    assert (
        evaluate_files(
            "train_ids", "gt", labels="cityscapes_label_ids", result_labels="cityscapes"
        )["iou"]
        == actual_scores["iou"]
    )
    with pytest.raises(InputError, match="the id 19, unknown.*--labels cityscapes_label_ids"):
        evaluate_files("results", "gt", labels="cityscapes")


def test_clusters_are_measured_from_files(tmp_path):
    root = dataset_layouts.write_camvid(tmp_path / "camvid")
    segment_files(root / "val", "clusters", "gmm", options={"clusters": 4})
    stdout = run_cli(
        "evaluate", "clusters", root / "valannot", "--labels", "camvid", "--pictures", root / "val"
    ).stdout
    assert all(
        text in stdout
        for text in ("Davies-Bouldin ↓", "Silhouette* ↑", "Beta-CV* ↓", "NMI ↑", "sample of 2,000")
    )
    assert evaluate_files(
        root / "valannot", root / "valannot", labels="camvid", pictures=root / "val"
    )["nmi"] == pytest.approx(1)


def test_single_input_accepts_an_output_file_name(tmp_path):
    write_file(tmp_path / "in/a.png", make_street_image(0))
    rain_files("in/a.png", "out")
    rain_files("in/a.png", "wet.png", masks="drops.png")
    assert Path("wet.png").read_bytes() == Path("out/a.png").read_bytes()
    assert read_ids(Path("drops.png")).max() == 255
    write_video(tmp_path / "clip.mp4", [make_street_image(0)] * 2, 12)
    derain_files("clip.mp4", "dry.mp4")
    assert len(read_frames(Path("dry.mp4"))) == 2
    for source, out, expected_message in [
        ("in/a.png", "wet.jpg", "a name that ends in .png"),
        ("in", "wet.png", "Pass an output directory"),
        ("in/a.png", "in/a.png", "would replace"),
    ]:
        with pytest.raises(InputError, match=expected_message):
            rain_files(source, out)


def test_run_directory_resolves_to_its_only_trained_model(run_recipe, output_directory):
    entry = "use: unet, width: 4, train: {epochs: 1, crop: 32}"
    run_recipe("passes=[]", f"segment={{{entry}}}")
    assert (
        segment_files(write_file(Path("a.png"), make_street_image(0)), "ids.png", output_directory)[
            "written"
        ]
        == 1
    )
    with pytest.raises(InputError, match="has trained no derainer"):
        load_derainer(output_directory)
    run_recipe("passes=[]", f"segment={{name: other, {entry}}}")
    with pytest.raises(InputError, match="Choose one: .*other.*unet"):
        segment_files("a.png", "ids.png", output_directory)
