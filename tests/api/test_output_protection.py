"""Commands replace only their own results, and account for every input file."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from rainrig_core import (
    InputError,
    Progress,
    Rain,
    RainRigError,
    curate,
    derain_files,
    new_plugin,
    rain_files,
    segment_files,
)
from rainrig_core.media import write_atomically
from tests.support import RecordingProgress, make_street_image, write_file
from tests.support.videos import write_video

IMAGE = make_street_image(0, (64, 48))
PLUGIN_SOURCE = """
from rainrig_core import Derainer, Elbow, Segmenter, hookimpl

class Inverter(Derainer):
    def derain(self, image):
        return 255 - image

class Threshold(Segmenter):
    def segment(self, image):
        return image[..., 0] // 128
    def elbow(self, image):
        return Elbow({1: 9.0, 2: 2.0, 3: 1.0}, 2)

@hookimpl
def rainrig_derainers():
    return {"inverter": Inverter}

@hookimpl
def rainrig_segmenters():
    return {"threshold": Threshold}
"""


def run_derain(source="in", out="out", **options):
    return derain_files(source, out, "inverter", plugins=["lab.py"], **options)


def run_segment(source="in", out="out", **options):
    return segment_files(source, out, "threshold", plugins=["lab.py"], **options)


COMMANDS = {
    "rain": (lambda **options: rain_files("in", "out", **options), "out/b.png"),
    "masks": (lambda **options: rain_files("in", "wet", masks="out", **options), "out/b.png"),
    "derain": (run_derain, "out/b.png"),
    "segment": (run_segment, "out/b.png"),
    "plot": (lambda **options: run_segment(plot="out/elbow.svg", **options), "out/elbow.svg"),
    "curate": (lambda **options: curate("in", "out", **options), "out/contact_sheet.jpg"),
    "new-plugin": (lambda **options: new_plugin("camera", "x", "out", **options), "out/README.md"),
}


@pytest.fixture(autouse=True)
def _input_files():
    write_file(Path("lab.py"), PLUGIN_SOURCE)
    for name in "ab":
        write_file(Path(f"in/{name}.png"), IMAGE)


def read_tree(directory="."):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in Path(directory).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def list_visible_files(directory):
    return sorted(name for name in read_tree(directory) if not name.startswith("."))


@pytest.mark.parametrize(("run_command", "target"), COMMANDS.values(), ids=COMMANDS)
def test_only_own_unchanged_results_are_replaced(run_command, target):
    for _ in range(2):  # a pre-existing file, then an edited result
        write_atomically(Path(target), b"ground truth")
        before = read_tree()
        with pytest.raises(InputError, match=f"{target}.*--overwrite"):
            run_command()
        assert read_tree() == before
        run_command(overwrite=True)
        assert Path(target).read_bytes() != b"ground truth"
        run_command()


def test_results_of_another_command_or_input_are_protected():
    rain_files("in", "out", masks="masks")
    shutil.copytree("in", "val")
    for run_command in (
        run_derain,
        lambda: rain_files("val", "out"),
        lambda: rain_files("in", "masks"),
    ):
        with pytest.raises(InputError, match="--overwrite"):
            run_command()
    assert rain_files("in/a.png", "out", Rain(1))["written"] == 1
    with pytest.raises(InputError, match="would replace in/a.png"):
        rain_files("in/a.png", "in", overwrite=True)


def test_a_moved_project_and_results_beside_their_inputs_can_be_rerun():
    write_file(Path("project/a.jpg"), IMAGE)
    run_derain("project", "project")
    Path("project").rename("moved")
    assert run_derain("moved", "moved")["written"] == 1
    assert list_visible_files("moved") == ["a.jpg", "a.png"]


def test_a_rerun_after_a_failure_works_and_removes_partial_files(mocker):
    rain_files("in", "out")
    patch = mocker.patch("os.fsync", side_effect=[None, OSError(28, "No space left on device")])
    with pytest.raises(RainRigError, match=r"out/.\.png: No space"):
        rain_files("in", "out", Rain(1))
    mocker.stop(patch)
    Path("out/.rainrig-0123456789abcdef.partial").touch()
    rain_files("in", "out", Rain(2))
    assert sorted(read_tree("out")) == [".rainrig-outputs.jsonl", "a.png", "b.png"]


@pytest.mark.parametrize(("out", "frames"), [("out", "out/clip.mp4"), ("ids.mp4", "ids.mp4")])
def test_frames_of_a_longer_video_are_removed(out, frames):
    for frame_count in (3, 2):
        write_video(Path("clip.mp4"), [IMAGE] * frame_count, 10)
        run_segment("clip.mp4", out)
    assert list_visible_files(frames) == ["000000.png", "000001.png"]
    run_segment("clip.mp4", out, output="overlay")
    assert Path(frames).is_file()
    run_segment("clip.mp4", out)
    assert Path(frames).is_dir()


def test_result_of_removed_input_moves_to_stale_directory():
    run_derain()
    run_derain("in/a.png", "out/named.png")
    expected = Path("out/b.png").read_bytes()
    Path("in/b.png").unlink()
    run_derain(progress=(progress := RecordingProgress()))
    assert list_visible_files("out") == ["a.png", "named.png"]
    assert Path("out/.rainrig-stale/1/b.png").read_bytes() == expected
    assert "b.png" in progress.warnings[0]


def test_a_second_job_on_a_directory_is_refused_and_single_files_queue():
    class ConcurrentJobProgress(Progress):
        @contextmanager
        def task(self, label, total):
            with pytest.raises(InputError, match="Another command is writing"):
                run_derain(overwrite=True)
            yield lambda: None

    assert run_derain(progress=ConcurrentJobProgress())["written"] == 2
    paths = [write_file(Path(f"many/{index}.png"), IMAGE) for index in range(6)]
    with ThreadPoolExecutor(6) as executor:
        list(executor.map(lambda path: rain_files(path, "queued"), paths))
    assert rain_files("many", "queued")["written"] == 6


def test_concurrent_atomic_writes_leave_one_complete_file():
    contents = [bytes([index]) * 100_000 for index in range(8)]
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(lambda data: write_atomically(Path("shared/file"), data), contents))
    assert [data in contents for data in read_tree("shared").values()] == [True]


def test_names_of_the_maximum_length_work():
    write_file(Path("in", "x" * 251 + ".jpg"), IMAGE)
    write_video(Path("in", "y" * 251 + ".mp4"), [IMAGE], 10)
    assert run_derain() == {"written": 4, "problems": [], "ignored": []}


def test_every_input_file_is_used_or_listed():
    write_file(Path("in/depth.png"), np.arange(3000, 6072, dtype=np.uint16).reshape(48, 64))
    write_file(Path("in/notes.txt"), "")
    write_file(Path("in/photo.nef"), "")
    Path("in/second_drive").symlink_to("unmounted")
    os.mkfifo("in/pipe.png")
    summary = run_derain()
    assert (summary["written"], list_visible_files("out")) == (2, ["a.png", "b.png"])
    assert summary["ignored"] == ["in/notes.txt (no image or video suffix)"]
    names = ["pipe.png", "second_drive", "photo.nef", "depth.png"]
    assert all(name in text for name, text in zip(names, summary["problems"], strict=True))
