"""A camera plugin that replays cached photos, so that rendering time is not measured."""

import time
import zlib
from typing import ClassVar

from rainrig_core import Bench, Camera, Photo, Shown, hookimpl
from rainrig_core.devices.clocks import VirtualClock
from rainrig_core.simulation.camera import SimulatedCamera


class ReplayCamera(Camera):
    """Returns 24 MP JPEGs, with the latencies `shoot_s` and `download_s`."""

    simulated = True
    incidental = ("shoot_s", "download_s")
    is_recording = False
    photos: ClassVar[dict] = {}

    def __init__(self, *, settle_s: float = 0, shoot_s: float = 0, download_s: float = 0) -> None:
        self._settle_s, self._shoot_s, self._download_s = settle_s, shoot_s, download_s
        self._shown_events = []

    def attach(self, bench):
        self._bench, self._renderer = bench, None
        bench.subscribe(self._handle_event)

    def _handle_event(self, event):
        if isinstance(event, Shown):
            self._shown_events = [*self._shown_events[-1:], event]

    def shoot(self):
        start_time = self._bench.clock.now()
        is_settled = start_time - self._shown_events[-1].time_s >= self._settle_s
        screen = self._shown_events[-1 if is_settled else 0].image
        key = zlib.crc32(screen[:16])  # these rows contain the frame tags
        photo = self.photos.get(key) or self._render_photo(screen)
        if self.is_recording:
            self.photos[key] = photo
        self._bench.clock.sleep(start_time + self._shoot_s - self._bench.clock.now())

        def download_photo():
            time.sleep(self._download_s)
            return photo

        return Photo.pending(download_photo)

    def _render_photo(self, screen):
        if self._renderer is None:
            listeners, camera = (
                [],
                SimulatedCamera(width=6000, height=4000, blur_px=1.1, screen_lag_s=0),
            )
            camera.attach(Bench(VirtualClock(), 0, self._bench.geometry, listeners.append))
            camera.open()
            self._renderer = (camera, listeners[0])
        camera, send_event = self._renderer
        send_event(Shown(0, screen))
        return camera.shoot().fetch_photo()


@hookimpl
def rainrig_cameras():
    return {"replay": "tests.benchmarks.replay_camera:ReplayCamera"}
