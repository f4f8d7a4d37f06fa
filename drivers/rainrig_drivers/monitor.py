"""A monitor, as a full-screen pyglet window."""

import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any

import numpy as np
import pyglet

from rainrig_core import DeviceError, DeviceFault, Display, Image

_IDLE_RESET_INTERVAL_S = 20
_SCREEN_SAVER_RESET = 0


class Monitor(Display):
    """A monitor, full screen and pixel for pixel. Esc stops the run."""

    incidental = ("screen",)

    def __init__(self, *, screen: str | None = None) -> None:
        self._screen_name, self._exit_stack = screen, ExitStack()
        self._window: Any = None
        self._size = (0, 0)

    @classmethod
    def discover(cls) -> dict[str, dict[str, Any]]:
        screens = sorted(_list_screens(), key=lambda screen: -screen.width * screen.height)
        return {
            " ".join(_list_screen_names(screen)[:2]): {"screen": _list_screen_names(screen)[1]}
            for screen in screens
        }

    @property
    def size(self) -> tuple[int, int]:
        return self._size

    def open(self) -> None:
        from wakepy import keep

        self._screen = screen = self._select_screen()
        # Mesa loads its LLVM symbols globally, and torch's triton, which bundles another LLVM, then
        # crashes on import. Importing it first lets a recipe train after capturing.
        with suppress(ImportError):
            import_module("triton")
        try:
            window = pyglet.window.Window(fullscreen=True, screen=screen, caption="RainRig")
        except Exception as error:  # pyglet's errors share no base class
            raise DeviceError(
                f"no OpenGL 3.3 window opens: {error}. Check the graphics driver"
            ) from error
        self._exit_stack.callback(window.close)
        self._exit_stack.enter_context(keep.presenting(on_fail="pass"))
        self._window, self._is_close_requested, self._needs_redraw = window, False, False
        window.set_mouse_visible(False)
        window.push_handlers(on_close=self._handle_close, on_expose=self._handle_expose)
        window.dispatch_events()
        self._size = (width, height) = window.get_framebuffer_size()
        _require_native_resolution(screen, self._size)
        self._texture = pyglet.image.Texture.create(width, height)
        self.show(np.zeros((height, width, 3), np.uint8))

    def show(self, image: Image) -> None:
        if self._window is None:
            raise DeviceError("the window is closed")
        width, height = self._size
        self._window.switch_to()
        self._window.dispatch_events()
        image_data = pyglet.image.ImageData(width, height, "RGB", image[::-1].tobytes())
        self._texture.blit_into(image_data, 0, 0, 0)
        self._reset_idle_timer()
        self._draw_texture()

    def poll(self) -> None:
        if self._window is None:
            return
        self._window.dispatch_events()
        if self._is_close_requested:
            self._is_close_requested = False
            raise KeyboardInterrupt
        if time.monotonic() - self._last_idle_reset_s > _IDLE_RESET_INTERVAL_S:
            self._reset_idle_timer()
        if self._needs_redraw:
            self._draw_texture()

    def details(self) -> Mapping[str, Any]:
        return {"screen": _list_screen_names(self._screen)[:2]}

    def close(self) -> None:
        self._window = self._texture = None
        self._exit_stack.close()

    def _draw_texture(self) -> None:
        self._window.switch_to()
        # A scaled desktop measures the window in points; the texture keeps one texel per pixel.
        self._texture.blit(0, 0, width=self._window.width, height=self._window.height)
        self._window.flip()
        pyglet.gl.glFinish()
        self._needs_redraw = False

    def _reset_idle_timer(self) -> None:
        """Reset the X server's screen saver and DPMS timer, which wakepy does not inhibit."""
        self._last_idle_reset_s = time.monotonic()
        if sys.platform == "linux":
            from pyglet.libs.x11 import xlib

            xlib.XForceScreenSaver(self._window._x_display, _SCREEN_SAVER_RESET)
            xlib.XSync(self._window._x_display, False)

    def _handle_close(self) -> bool:
        """pyglet sends this for Esc too."""
        self._is_close_requested = True
        return True

    def _handle_expose(self) -> None:
        self._needs_redraw = True

    def _select_screen(self) -> Any:
        """Select by name or geometry, because the enumeration order varies between programs."""
        screens = _list_screens()
        matches = [
            screen for screen in screens if self._screen_name in (None, *_list_screen_names(screen))
        ]
        if len(matches) != 1:
            screen_list = "; ".join(
                " or ".join(_list_screen_names(screen)[:2]) for screen in screens
            )
            raise DeviceFault(f"Set `screen:` to one of these monitors: {screen_list}.")
        return matches[0]


def _list_screens() -> list[Any]:
    try:
        return list(pyglet.display.get_display().get_screens())
    except Exception as error:
        hint = ", or set DISPLAY" if sys.platform == "linux" else ""
        raise DeviceError(
            f"there is no desktop ({error}). Run this on the rig's own desktop{hint}"
        ) from error


def _list_screen_names(screen: Any) -> list[str]:
    size = f"{screen.width}x{screen.height}"
    pixel_size = "{}x{}".format(*_get_pixel_size(screen))
    return [screen.get_monitor_name(), f"{size}{screen.x:+d}{screen.y:+d}", size, pixel_size]


def _get_pixel_size(screen: Any) -> tuple[int, int]:
    """macOS measures a screen in points, and the other systems in pixels."""
    scale = screen.get_scale() if sys.platform == "darwin" else 1
    return round(screen.width * scale), round(screen.height * scale)


def _require_native_resolution(screen: Any, framebuffer_size: tuple[int, int]) -> None:
    """Raise `DeviceFault` if the system would resample the window on its way to the panel."""
    if sys.platform == "darwin":
        # A scaled mode renders at twice its size in points, which may exceed the panel's.
        panel_size = max((mode.width, mode.height) for mode in screen.get_modes())
        is_native = framebuffer_size == _get_pixel_size(screen) and framebuffer_size <= panel_size
        hint = "In System Settings > Displays, choose the monitor's own resolution or half of it."
    else:
        mode = screen.get_mode() or screen
        panel_size = (mode.width, mode.height)
        is_native = framebuffer_size in (panel_size, _get_pixel_size(screen))
        hint = "Set the desktop's scaling to 100%, at the monitor's own resolution."
    if not is_native:
        sizes = (*framebuffer_size, *panel_size)
        raise DeviceFault("The window is {}x{}, but the monitor {}x{}. {}".format(*sizes, hint))
