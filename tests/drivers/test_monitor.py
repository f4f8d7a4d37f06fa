"""pyglet on a virtual X screen."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from PIL import ImageGrab

from rainrig_core import DeviceFault
from rainrig_core.testing import DisplayConformance
from rainrig_drivers.monitor import Monitor
from tests.support import make_street_image, run_cli
from tests.support.emulators import wait_until


def capture_screenshot(screen):
    return np.asarray(ImageGrab.grab(xdisplay=screen))


class TestMonitor(DisplayConformance):
    @pytest.fixture(autouse=True)
    def _attach_screen(self, screen):
        self.screen = screen

    def make(self):
        return Monitor()

    def screenshot(self):
        return capture_screenshot(self.screen)


@pytest.fixture
def monitor(screen):
    with closing(Monitor(screen="640x360")) as monitor:
        monitor.open()
        yield monitor


def test_show_resets_the_screen_saver(monitor, screen):
    subprocess.run(["xset", "s", "noblank", "s", "activate"], check=True)
    assert not capture_screenshot(screen).all(-1).any()
    monitor.show(make_street_image(0, (640, 360)))
    assert np.array_equal(capture_screenshot(screen), make_street_image(0, (640, 360)))


def test_escape_stops_the_run(monitor):
    subprocess.run(["xdotool", "mousemove", "9", "9", "key", "Escape"], check=True)
    with pytest.raises(KeyboardInterrupt):
        wait_until(monitor.poll, 5)


def test_an_unknown_or_ambiguous_screen_is_rejected(screen, mocker):
    assert list(Monitor.discover().values()) == [{"screen": "640x360+0+0"}]
    with pytest.raises(DeviceFault, match=r"one of these monitors: .*640x360\+0\+0"):
        Monitor(screen="HDMI-9").open()
    import pyglet

    screens = pyglet.display.get_display().get_screens()
    mocker.patch("rainrig_drivers.monitor._list_screens", return_value=screens * 2)
    with pytest.raises(DeviceFault, match="Set `screen:`"):
        Monitor().open()


@pytest.mark.parametrize(("panel_size", "is_native"), [((640, 360), True), ((480, 270), False)])
def test_a_hidpi_screen_on_macos_opens_unless_it_is_resampled(
    monitor, screen, mocker, panel_size, is_native
):
    import pyglet

    monitor.close()  # it has loaded triton before OpenGL, as `Monitor.open` must
    (x_screen,) = pyglet.display.get_display().get_screens()
    window_class = pyglet.window.Window
    in_points = mocker.Mock(x=0, y=0, width=320, height=180, get_scale=lambda: 2.0)
    in_points.get_mode.return_value = in_points
    in_points.get_modes.return_value = [mocker.Mock(width=panel_size[0], height=panel_size[1])]
    mocker.patch("rainrig_drivers.monitor.sys", platform="darwin")
    mocker.patch("rainrig_drivers.monitor._list_screens", return_value=[in_points])
    mocker.patch(
        "pyglet.window.Window", lambda **options: window_class(**options | {"screen": x_screen})
    )
    with closing(Monitor()) as monitor:
        if is_native:
            monitor.open()
            monitor.show(image := make_street_image(0, (640, 360)))
            assert np.array_equal(capture_screenshot(screen), image)
        else:
            with pytest.raises(DeviceFault, match="640x360, but the monitor 480x270.*Displays"):
                monitor.open()


def test_a_missing_display_variable_raises_an_error_with_a_hint(recipe, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    result = run_cli("run", recipe, "--set", "rig.display.use=monitor")
    assert (result.returncode, "set DISPLAY" in result.stderr) == (1, True)


def test_torch_is_not_loaded_by_a_window_and_can_train_after_one(screen):
    code = """
import sys
from rainrig_drivers.monitor import Monitor
monitor = Monitor()
monitor.open()
monitor.close()
assert "torch" not in sys.modules
import torch
torch.optim.AdamW([torch.zeros(1, requires_grad=True)]).step()
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
