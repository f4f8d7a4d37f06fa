"""The wheel, outside the checkout. It borrows this environment's dependencies."""

import json
import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support import PROJECT_ROOT


@pytest.mark.slow
def test_the_wheel_runs_the_demo_to_its_promised_figures(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def call(*arguments):
        result = subprocess.run(
            list(map(str, arguments)), capture_output=True, text=True, env=environment
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    pip, home = (sys.executable, "-m", "pip"), tmp_path / "venv"
    call(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, PROJECT_ROOT)
    venv.create(home)
    call(*pip, "--python", home, "install", "--no-deps", "--no-index", *tmp_path.glob("*.whl"))
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    where = "import rainrig_core as a, rainrig_plugins as b, rainrig_drivers as c; print(a, b, c)"
    assert call(home / "bin/python", "-c", where).count(str(home)) == 3

    assert "This is a demo run" in call(home / "bin/rainrig", "run", "cityscapes_windshield")
    folder = tmp_path / "runs/cityscapes_windshield-demo"
    assert "This is a demo run" in (folder / "report.html").read_text()
    results = json.loads((folder / "results.json").read_text())
    miou = {each["pictures"]: each["miou"] for each in results["segmentation"]}
    psnr = {each["pictures"]: each["psnr_db"] for each in results["reconstruction"]}
    lost = miou["original"] - miou["rainy"]
    assert lost >= miou["original"] / 4
    assert miou["derained"] - miou["rainy"] >= lost / 2
    assert psnr["derained"] >= psnr["colour_corrected"] + 3
    assert miou["photographed"] >= 0.98 * miou["original"]
