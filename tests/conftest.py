import shutil
from functools import partial

import pytest
from hypothesis import settings

import rainrig_core
from tests.support import PROJECT_ROOT, SMALL_RECIPE, write_file
from tests.support.third_party_rig import RigState

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(PROJECT_ROOT))
    for variable in (
        "CITYSCAPES_DATASET",
        "BDD100K_DATASET",
        "CAMVID_DATASET",
        "RAIDAR_DATASET",
        "ACDC_DATASET",
        "COCO_DATASET",
        "KITTI_DATASET",
        "RAINRIG_RUN",
    ):
        monkeypatch.delenv(variable, raising=False)
    RigState.reset_state()


@pytest.fixture
def recipe(tmp_path):
    return write_file(tmp_path / "small.yaml", SMALL_RECIPE)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "run"


@pytest.fixture(scope="session")
def _small_runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("small")
    recipe = write_file(directory / "small.yaml", SMALL_RECIPE)
    rainrig_core.run(recipe, out=directory / "calibrated", until="calibrate")
    shutil.copytree(directory / "calibrated", directory / "captured")
    rainrig_core.run(recipe, out=directory / "captured", until="capture")
    return directory


@pytest.fixture
def calibrated_directory(_small_runs, output_directory):
    """`output_directory`, with the small simulated rig calibrated in it."""
    return shutil.copytree(_small_runs / "calibrated", output_directory)


@pytest.fixture
def captured_directory(_small_runs, output_directory):
    """`output_directory`, with the small recipe captured in it."""
    return shutil.copytree(_small_runs / "captured", output_directory)


@pytest.fixture
def run_recipe(recipe, output_directory):
    """Runs the small recipe into `output_directory`, with `--set` overrides."""

    def run_with_settings(*settings, **options):
        return rainrig_core.run(recipe, settings=settings, **{"out": output_directory, **options})

    return run_with_settings


@pytest.fixture
def run_third_party_rig(run_recipe):
    """`run_recipe`, on the rig of `tests.support.third_party_rig`."""
    support = PROJECT_ROOT / "tests" / "support"
    return partial(
        run_recipe,
        rig=support / "third_party_rig.yaml",
        plugins=[support / "third_party_plugin.py"],
    )
