"""The `gphoto2` driver's capture rate, relative to the limit that the device latencies impose."""

import shutil
import threading
import time
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

from rainrig_core import hookimpl, run
from rainrig_core.simulation.camera import SimulatedCamera
from rainrig_drivers.dslr.camera import Dslr
from tests.support import read_frame_records, write_file
from tests.support.camera_bodies import MockSession

FRAME_COUNT, SHOOT_S, DOWNLOAD_S = 30, 0.35, 0.25
RECIPE = f"""
dataset: {{use: simulated, train: {FRAME_COUNT}, val: 0, width: 192, height: 96}}
rig: {{camera: {{use: emulated_dslr}}, display: {{use: simulated, width: 480, height: 270}}}}
passes: [{{name: clear}}]
"""


class PacedSession(MockSession):
    """A camera that does one thing at a time. Rendering is included in its latencies."""

    def __init__(self, renderer, is_paced):
        menus = {"expprogram": ["M"], "capturemode": ["Single"], "imagequality": ["Fine"]}
        super().__init__(menus)
        self._renderer, self._is_paced, self._lock = renderer, is_paced, threading.Lock()

    def call_method(self, method, *arguments):
        with self._lock:
            start_s = time.perf_counter()
            result = super().call_method(method, *arguments)
            latency_s = {"expose_photo": SHOOT_S, "download_files": DOWNLOAD_S}.get(method, 0)
            time.sleep(max(self._is_paced * latency_s - (time.perf_counter() - start_s), 0))
            return result

    def create_files(self):
        return [(".jpg", self._renderer.shoot().fetch_photo().get_file_bytes())]


class EmulatedDslr(Dslr):
    """The `gphoto2` driver on a `PacedSession`."""

    def __init__(self) -> None:
        super().__init__(serial="1")

    def attach(self, bench):
        self._renderer = SimulatedCamera(
            width=640, height=384, aperture=6.3, screen_pitch_mm=0.5, screen_lag_s=0, shot_s=0
        )
        self._renderer.attach(bench)

    def open(self):
        self._renderer.open()
        session = PacedSession(self._renderer, not self.simulated)
        with patch("rainrig_drivers.dslr.camera._start_session_process", return_value=session):
            super().open()


@hookimpl
def rainrig_cameras():
    return {"emulated_dslr": "tests.benchmarks.dslr_rate:EmulatedDslr"}


def measure_dslr_rate():
    recipe, figures = write_file(Path("r.yaml"), RECIPE), {}
    with patch.object(EmulatedDslr, "simulated", True):
        run(recipe, out="calibrated", until="calibrate", plugins=[__file__])
    for settle_s in (0.1, 0.25):
        directory = Path(shutil.copytree("calibrated", f"run{settle_s}"))
        settings = [f"capture.settle_s={settle_s}"]
        run(recipe, out=directory, until="capture", plugins=[__file__], settings=settings)
        times = sorted(datetime.fromisoformat(row["time"]) for row in read_frame_records(directory))
        rate = (FRAME_COUNT - 1) / (times[-1] - times[0]).total_seconds()
        limit_s = SHOOT_S + max(DOWNLOAD_S, settle_s)
        figures[f"settle_{settle_s}_s"] = {
            "frames_per_s": rate,
            "share_of_device_limit": rate * limit_s,
            "share_without_overlap": limit_s / (SHOOT_S + DOWNLOAD_S + settle_s),
        }
    return figures
