"""The depth maps and sequences of the `folder` dataset."""

import shutil

import numpy as np
import pytest

from rainrig_core import InputError
from rainrig_plugins.datasets.folder import FolderDataset
from tests.support.dataset_trees import IMAGE, ROOT, create_map, list_samples, write_tree

DEPTH_M = create_map(30, 5, np.float32)


@pytest.mark.parametrize(
    ("image_id", "depth_id", "values", "options"),
    [
        ("images/val/a.png", "depth/val/a.npy", DEPTH_M[None], {}),
        ("a.png", "depth/a_depth.tiff", DEPTH_M, {}),
        ("a.png", "depth/a.pfm", DEPTH_M, {}),
        ("a.jpg", "depth/a.png", np.uint16(DEPTH_M * 1000), {"depth_unit_m": 0.001}),
        ("x/rgb/a.png", "x/depth/a.png", np.uint8(DEPTH_M), {"depth_unit_m": 1, "depth": ROOT}),
    ],
)
def test_folder_reads_depth_maps(image_id, depth_id, values, options):
    write_tree({image_id: IMAGE, depth_id: values})
    (sample,) = list_samples(FolderDataset(root=ROOT, **{"depth": ROOT / "depth"} | options))
    np.testing.assert_allclose(sample.load_depth(), DEPTH_M, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("a.npy", DEPTH_M * 1000, "a.npy gives depths from 5000 to 3e.04 m.*`depth_unit_m`"),
        ("a.npy", DEPTH_M / 30, "a.npy gives depths .* units are probably wrong"),
        ("a.npy", -DEPTH_M, "a.npy has no positive depth"),
        ("a.npy", DEPTH_M.T, r"a.npy has the shape \(96, 48\), but .*a.png needs"),
        ("a.png", np.uint16(DEPTH_M), "a.png has uint16 values, whose unit is unknown"),
        ("a.png", IMAGE, r"a.png has the shape \(48, 96, 3\)"),
        ("a.npy", b"", "Can't read .*a.npy"),
        ("b.npy", DEPTH_M, "(?s)has a depth map of the same name.*Found:.*b.npy"),
    ],
)
def test_folder_names_a_wrong_depth_map(name, values, expected):
    write_tree({"a.png": IMAGE, f"depth/{name}": values})
    with pytest.raises(InputError, match=expected):
        list_samples(FolderDataset(root=ROOT, depth=ROOT / "depth"))[0].load_depth()


def test_a_run_skips_and_names_a_depth_map_in_wrong_units(run_recipe):
    write_tree(
        {"a.png": IMAGE, "depth/a.npy": DEPTH_M, "b.png": IMAGE, "depth/b.npy": DEPTH_M * 1e3}
    )
    summary = run_recipe(
        "dataset={use: folder, root: data, depth: data/depth}",
        "passes=[{name: fog, effects: [{use: fog, visibility_m: 50}]}]",
    )
    assert ["b.npy gives depths" in problem for problem in summary.problems] == [True]


def test_folder_takes_sequences_from_frame_numbers():
    expected = {
        "a/cam1_10_8bit.png": ("a/cam1_#_8bit", 1),
        "a/cam1_12_8bit.png": ("a/cam1_#_8bit", 1.2),
        "a/cam1_9_8bit.png": ("a/cam1_#_8bit", 0.9),
        "a/cam2_9_8bit.png": ("a/cam2_#_8bit", 0.9),
        "b/0.png": ("b/#", 0),
    }
    write_tree(dict.fromkeys(expected, IMAGE))
    samples = list_samples(FolderDataset(root=ROOT, fps=10))
    assert {sample.id: (sample.sequence, sample.timestamp_s) for sample in samples} == expected
    shutil.copy(ROOT / "b/0.png", ROOT / "b/100000.png")
    with pytest.raises(InputError, match="the frames of b/# are 10,000 s apart"):
        list_samples(FolderDataset(root=ROOT, fps=10))
