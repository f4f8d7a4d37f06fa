"""A Dask cluster on the loopback interface."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from rainrig_core import InputError, Progress, cluster, evaluate_files, rain_files
from tests.support import (
    LOOPBACK_CLUSTER_OPTIONS,
    make_street_image,
    metric_plugin,
    run_cli,
    write_file,
)

PID_RECORDER_PLUGIN = """
import os
from pathlib import Path
from rainrig_core import Derainer, hookimpl

class PidRecorder(Derainer):
    def __init__(self, *, directory: str) -> None:
        self.directory = Path(directory)
    def derain(self, image):
        (self.directory / str(os.getpid())).touch()
        return 255 - image

@hookimpl
def rainrig_derainers():
    return {"pid_recorder": PidRecorder}
"""


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK_CLUSTER_OPTIONS) as local,
        Client(local) as client,
    ):
        yield client


class WorkerKiller(Progress):
    """Kills a worker after the first image of the task whose label starts with `task`."""

    def __init__(self, client, task):
        self._client, self._task, self.killed_pids = client, task, []

    @contextmanager
    def task(self, label, total):
        def kill_worker_once():
            if label.startswith(self._task) and not self.killed_pids:
                self.killed_pids.append(min(self._client.run(os.getpid).values()))
                os.kill(self.killed_pids[0], signal.SIGKILL)

        yield kill_worker_once


def read_png_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.png")}


def test_a_cluster_run_equals_a_local_run_after_a_worker_is_killed(run_recipe, client, tmp_path):
    (pid_directory := tmp_path / "pids").mkdir()
    settings = [
        "dataset={train: 2, val: 12, width: 96, height: 64}",
        "passes=[{name: rainy, rain: any}]",
        f"derain=[{{use: pid_recorder, directory: {pid_directory}}}, {{use: compact}}]",
        "segment={use: hierarchical, clusters: 3}",
    ]
    plugins, worker_killer = (
        [write_file(Path("pid_recorder.py"), PID_RECORDER_PLUGIN)],
        WorkerKiller(client, "Deraining"),
    )
    with cluster(client.scheduler.address):
        remote = run_recipe(*settings, plugins=plugins, out="remote", progress=worker_killer)
    assert worker_killer.killed_pids
    assert {int(path.name) for path in pid_directory.iterdir()} - {
        worker_killer.killed_pids[0],
        os.getpid(),
    }
    assert not (pid_directory / str(os.getpid())).exists()
    local = run_recipe(*settings, plugins=plugins, out="local")
    assert remote.results == local.results
    assert read_png_files(remote.folder) == read_png_files(local.folder)


def test_file_commands_give_the_same_results_on_a_cluster(client, tmp_path):
    for index in range(3):
        write_file(tmp_path / f"dry/{index}.png", make_street_image(index))
    rain_files("dry", "local")
    assert (
        run_cli("rain", "dry", "--out", "remote", "--cluster", client.scheduler.address).returncode
        == 0
    )
    assert read_png_files(tmp_path / "remote") == read_png_files(tmp_path / "local")
    options = {"metrics": ["mae"], "plugins": [metric_plugin.__file__]}
    with cluster(client.scheduler.address):
        remote = evaluate_files("local", "dry", **options)
    assert remote == evaluate_files("local", "dry", **options)


def test_an_invalid_scheduler_address_raises_input_error():
    with (
        pytest.raises(InputError, match="no Dask scheduler at nonsense://"),
        cluster("nonsense://"),
    ):
        pass
