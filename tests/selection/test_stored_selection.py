from pathlib import Path

from rainrig_core import open_run, plan, run
from tests.support import make_street_image, write_file


def test_a_limited_run_keeps_its_images_when_the_dataset_gains_a_split():
    recipe = write_file(
        Path("r.yaml"), "dataset: {use: folder, root: data}\npasses: [{name: a, rain: any}]"
    )
    for index in range(30):
        write_file(Path(f"data/train/{index}.png"), make_street_image(index, (48, 32)))
    run(recipe, out="run", limit=10, until="capture")
    expected_splits = {item["id"]: item["split"] for item in open_run("run")}
    assert set(expected_splits.values()) == {"train", "val"}

    for index in range(30, 40):
        write_file(Path(f"data/test/{index}.png"), make_street_image(index, (48, 32)))
    assert {item["id"]: item["split"] for item in open_run("run")} == expected_splits
    assert [plan(recipe, out="run", limit=limit)["frames"] for limit in (10, 12)] == [0, 2]
