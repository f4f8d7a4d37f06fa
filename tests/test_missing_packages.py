"""Under Python 3.15, gphoto2 and onnxruntime are absent, and errors say how to get them."""

import sys

import numpy as np
import pytest

from rainrig_core import InputError, diagnose, load_derainer
from tests.support import write_onnx_model


@pytest.fixture(autouse=True)
def _remove_packages(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    for name in ("gphoto2", "onnxruntime"):
        monkeypatch.setitem(sys.modules, name, None)


def test_doctor_names_both_packages_and_the_python_version():
    notes = [note for note in diagnose()["notes"] if "with Python 3.14" in note]
    assert ["gphoto2" in notes[0], "onnxruntime" in notes[1]] == [True, True]


def test_the_onnx_derainer_names_the_package_and_the_python_version():
    options = {"size": "any", "layout": "nchw", "channels": "rgb", "scale": "0..1"}
    with pytest.raises(InputError, match=r'onnxruntime .* "\.\[onnx\]"` with Python 3.14'):
        load_derainer(write_onnx_model("Identity"), **options).derain(np.zeros((8, 8, 3), np.uint8))
