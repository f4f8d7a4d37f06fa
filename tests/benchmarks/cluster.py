"""A Dask cluster compared with local threads. On one machine, this measures Dask's overhead."""

from functools import partial

from distributed import LocalCluster

import rainrig_core
from rainrig_core import derain_files, rain_files
from rainrig_core.workers import get_worker_count
from tests.benchmarks.comparison import (
    LARGE,
    OUTPUT_DIRECTORY,
    SMALL,
    Comparison,
    create_image_directory,
)
from tests.support import LOOPBACK_CLUSTER_OPTIONS


def create_cluster_comparisons():
    with LocalCluster(
        n_workers=get_worker_count(), threads_per_worker=1, **LOOPBACK_CLUSTER_OPTIONS
    ) as local_cluster:
        address = local_cluster.scheduler_address

        def run_on_cluster(job):
            with rainrig_core.cluster(address):
                job()

        for step, function, imports in [
            ("rain", rain_files, "rainrig_core.api.rain_files"),
            ("derain", derain_files, "rainrig_core.api.predict_files, torch"),
        ]:
            for directory, _, name in (
                create_image_directory(*count_and_size) for count_and_size in (SMALL, LARGE)
            ):
                run_locally = partial(function, directory, OUTPUT_DIRECTORY)
                arguments = [step, directory, "--out", OUTPUT_DIRECTORY, "--cluster", address]
                yield Comparison(
                    f"`{step}` on Dask",
                    "local threads",
                    name,
                    run_locally,
                    partial(run_on_cluster, run_locally),
                    arguments,
                    imports,
                )
