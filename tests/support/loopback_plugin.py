"""A plugin that simulates the optical path between the real drivers.

It reads the image from the X screen and the spray state from the firmware's pump pin, and gives
the rendered photo to the virtual camera.
"""

import os

import numpy as np
from PIL import ImageGrab

from rainrig_core import Bench, Burst, Geometry, Shown, Sprayed, hookimpl
from rainrig_core.devices.clocks import VirtualClock
from tests.support.emulators import VirtualCardDslr, read_pin_history
from tests.support.third_party_rig import ThirdPartyCamera

_listeners, _clock, _camera = [], VirtualClock(), ThirdPartyCamera()
_camera.attach(Bench(_clock, 0, Geometry(), _listeners.append))


@hookimpl
def rainrig_cameras():
    return {"virtual_gphoto2": VirtualCardDslr}


@hookimpl
def rainrig_event(event):
    if isinstance(event, Shown):
        is_pumping = read_pin_history(os.environ["PIN_LOG"])[-1].pump > 0
        _listeners[0](Sprayed(_clock.now(), Burst(1, 1) if is_pumping else None))
        _listeners[0](Shown(0, np.asarray(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]))))
        VirtualCardDslr.load_scene(_camera.shoot().get_file_bytes())
