"""Opens the devices of a rig and coordinates their calls."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rainrig_core.devices.accessories import AccessoryGroup
from rainrig_core.devices.clocks import RealClock, VirtualClock
from rainrig_core.devices.downloads import DownloadQueue
from rainrig_core.devices.pump_leases import PumpController
from rainrig_core.devices.signals import interrupt_on_first_signal
from rainrig_core.devices.supervisor import POLL_INTERVAL_S, DeviceSupervisor, wait_for_result
from rainrig_core.devices.threads import SerialExecutor
from rainrig_core.errors import DeviceError, DeviceFault, RainRigError
from rainrig_core.interfaces.devices import Bench, Camera, Display
from rainrig_core.interfaces.events import Event, Shown, Wiped
from rainrig_core.interfaces.photo import Photo
from rainrig_core.interfaces.progress import Progress
from rainrig_core.media import Image, Size
from rainrig_core.recipe.experiment import Experiment, ImagingDevices
from rainrig_core.recipe.schema import Entry, Pass


@contextmanager
def open_bench(
    experiment: Experiment,
    progress: Progress,
    first_pass: Pass,
    *,
    directory: Path | None = None,
    needs_sprayer: bool = False,
    require_all_devices: bool = True,
) -> Iterator[LiveBench]:
    """Open a recipe's rig for `first_pass`. On any exit, stop the pump before closing devices.

    The sprayer is opened only if `needs_sprayer`. Unless `require_all_devices`, failures to open
    are recorded in `open_errors` instead of raised.
    """
    bench = LiveBench(experiment, progress, first_pass, directory, needs_sprayer)
    with interrupt_on_first_signal() as block_signals:
        try:
            bench.open_devices()
            if require_all_devices and bench.open_errors:
                raise DeviceFault("\n".join(bench.open_errors.values()))
            if not bench.open_errors:
                bench.accessories.apply_settings({})
            yield bench
        finally:
            try:
                block_signals()
            finally:
                stop_error = bench.close_devices()
        if stop_error:
            raise stop_error


class LiveBench:
    """The open devices. Call it from the main thread; every wait polls the display."""

    def __init__(
        self,
        experiment: Experiment,
        progress: Progress,
        first_pass: Pass,
        directory: Path | None,
        needs_sprayer: bool,
    ) -> None:
        recipe = experiment.recipe
        assert recipe.rig is not None
        self._registry, self.progress = experiment.registry, progress
        self._timeout_s, self.seed = recipe.capture.deadline_s, recipe.seed
        self._listeners: list[Callable[[Event], None]] = []
        self._is_virtual_time = experiment.is_simulated
        self.clock = VirtualClock() if self._is_virtual_time else RealClock()
        self._context = Bench(
            self.clock,
            recipe.seed,
            recipe.rig.geometry,
            self._listeners.append,
            directory,
            progress.ask,
        )
        self.open_errors: dict[str, str] = {}
        self._is_polling = False
        self._photo_failure_count = self._pre_failure_shot_count = 0
        camera, display = experiment.get_imaging_devices(first_pass)
        self._entries = {"camera": camera, "display": display}
        self._display: DeviceSupervisor[Display] = self._create_supervisor("display", display)
        self._camera: DeviceSupervisor[Camera] = self._create_supervisor("camera", camera)
        self._downloads = DownloadQueue(self._timeout_s, self._poll_display)
        self.pump: PumpController | None = None
        if recipe.rig.sprayer and needs_sprayer:
            self._entries["sprayer"] = experiment.get_device_entry("sprayer", first_pass)
            sprayer = self._create_supervisor("sprayer", self._entries["sprayer"])
            self.pump = PumpController(sprayer, self.clock, self.publish_event)
        self.accessories = AccessoryGroup(
            {
                name: self._create_supervisor("accessory", entry, name)
                for name, entry in recipe.rig.accessories.items()
            }
        )

    @property
    def screen(self) -> Size:
        width, height = self._display.device.size
        return int(width), int(height)

    @property
    def camera(self) -> Camera:
        return self._camera.device

    def open_devices(self) -> None:
        """Open every device, collecting the failures in `open_errors`."""
        for kind, supervisor in self._get_supervisors().items():
            try:
                supervisor.call_once(lambda device: device.open())
            except RainRigError as error:
                self.open_errors[kind] = f"The {supervisor.label} didn't open: {error}"
        self._is_polling = "display" not in self.open_errors

    def close_devices(self) -> RainRigError | None:
        """Close every device despite errors. Return the error of an unconfirmed pump stop."""
        self._is_polling = False
        stop_error = None
        try:
            if self.pump:
                self.pump.shut_down()
        except RainRigError as error:
            stop_error = error
            self.progress.warn(str(error))
        self._downloads.close()
        for supervisor in reversed(self._get_supervisors().values()):
            try:
                supervisor.close()
            except (RainRigError, KeyboardInterrupt) as error:
                self.progress.warn(f"The {supervisor.label} didn't close: {error}")
        return stop_error

    def get_device_details(self) -> dict[str, Any]:
        return {
            kind: {
                **supervisor.call_with_retry(lambda device: device.details()),
                "simulated": supervisor.device.simulated,
            }
            for kind, supervisor in self._get_supervisors().items()
            if kind not in self.open_errors
        }

    def select_imaging_devices(self, devices: ImagingDevices) -> None:
        """Rebuild the camera and the display, unless they already have these options."""
        for kind, entry in devices._asdict().items():
            if entry != self._entries[kind]:
                self._downloads.wait_for_pending(0)
                self._replace_device(kind, entry)

    def select_sprayer(self, entry: Entry) -> None:
        """Stop the pump and rebuild the sprayer, unless it already has these options."""
        if entry != self._entries["sprayer"]:
            self.stop_sprayer()
            self._replace_device("sprayer", entry)

    def show_image(self, image: Image) -> None:
        self._display.call_with_retry(lambda display: display.show(image))
        self.publish_event(Shown(self.clock.now(), image))

    def capture_photo(self) -> Future[Photo]:
        """Return once the screen may change. Read the future through `collect_result`."""
        self._downloads.wait_for_pending(self.camera.max_pending)
        photo = self._camera.call_with_retry(lambda camera: camera.shoot())
        if not isinstance(photo, Photo):
            raise RainRigError(
                f"The {self._camera.label} gave {type(photo).__name__}, not a Photo."
            )
        return self._downloads.start_download(photo)

    def capture_and_process[Result](
        self, process_photo: Callable[[Photo], Result]
    ) -> Result | None:
        """Capture and process one photo. Return None after a recoverable camera error."""
        photo = self.capture_photo()
        self._downloads.wait_for_pending(0)
        return self._call_with_recovery(lambda: process_photo(photo.result()))

    def collect_result[Result](
        self, future: Future[Result], *, later_shot_count: int
    ) -> Result | None:
        """Return the result of a photo's `future`, or None after a recoverable camera error."""
        self._downloads.wait_for_pending(later_shot_count)
        if self._pre_failure_shot_count:
            # This shot predates the last camera failure, so it doesn't count as another one.
            self._pre_failure_shot_count -= 1
            with suppress(DeviceError):
                return self.wait_for_result(future)
            return None
        result = self._call_with_recovery(lambda: self.wait_for_result(future))
        self._pre_failure_shot_count = later_shot_count if result is None else 0
        return result

    def wait_for_result[Result](self, future: Future[Result]) -> Result:
        """Wait for `future` with no timeout, polling the display."""
        return wait_for_result(future, None, self._poll_display)

    def _call_with_recovery[Result](self, action: Callable[[], Result]) -> Result | None:
        try:
            result = action()
        except DeviceError as error:
            self._photo_failure_count += 1
            self._camera.back_off(error, self._photo_failure_count)
            if self._photo_failure_count > 1:
                self._downloads.wait_for_pending(0)
                with suppress(DeviceError):  # the next shot retries
                    self._camera.reopen_device()
            return None
        self._photo_failure_count = 0
        return result

    def wait_seconds(self, seconds: float) -> None:
        self.wait_until(self.clock.now() + seconds)

    def wait_until(self, time_s: float) -> None:
        self._poll_display()
        if self._is_virtual_time:
            self.clock.sleep(time_s - self.clock.now())
            return
        while (remaining_s := time_s - self.clock.now()) > POLL_INTERVAL_S:
            self.clock.sleep(POLL_INTERVAL_S)
            self._poll_display()
        self.clock.sleep(remaining_s)

    def stop_sprayer(self) -> None:
        if self.pump:
            self.pump.force_stop()

    def require_wipe(self, reason: str) -> None:
        if not self.request_wipe(reason):
            raise DeviceFault(f"{reason} Wipe the glass dry, then run the same command again.")

    def request_wipe(self, reason: str) -> bool:
        """Stop the pump and have the glass wiped. Return False with no wiper and no operator."""
        self.stop_sprayer()
        if self.accessories.wipe_glass():
            self.progress.note(f"{reason} The wiper has run.")
        elif self.camera.simulated:
            self.progress.note(f"{reason} Wiping the simulated glass.")
        elif not self.prompt_operator(f"{reason} Wipe the glass dry, without moving it."):
            return False
        self.publish_event(Wiped(self.clock.now()))
        return True

    def prompt_operator(self, request: str) -> bool:
        """Wait for the operator to confirm `request`, polling the display."""
        executor = SerialExecutor("prompt")
        try:
            return self.wait_for_result(executor.submit(lambda: self.progress.ask(request)))
        finally:
            executor.shut_down()

    def publish_event(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)
        for problem in self._registry.publish_event(event):
            self.progress.warn(problem)

    def _get_supervisors(self) -> dict[str, DeviceSupervisor[Any]]:
        sprayer = {"sprayer": self.pump.sprayer} if self.pump else {}
        accessories = {
            f"accessory '{name}'": supervisor
            for name, supervisor in self.accessories.supervisors.items()
        }
        return {"display": self._display, "camera": self._camera, **accessories, **sprayer}

    def _create_supervisor(self, kind: str, entry: Entry, name: str = "") -> DeviceSupervisor[Any]:
        def create_device() -> Any:
            device = self._registry.create_plugin(kind, entry.use, entry.options)
            device.attach(self._context)
            return device

        supervisor = DeviceSupervisor(
            f"{kind} '{name or entry.use}'",
            create_device,
            timeout_s=self._timeout_s,
            poll=self._poll_display,
            recover=self._prepare_retry,
            use_thread=kind != "display",
        )
        if kind == "sprayer" and supervisor.device.manual:
            supervisor.timeout_s = None  # it waits for the operator
        return supervisor

    def _replace_device(self, kind: str, entry: Entry) -> None:
        """Close the device of `kind`, and open one with the options of `entry`."""
        previous, replacement = self._get_supervisors()[kind], self._create_supervisor(kind, entry)
        self._entries[kind] = entry
        if kind == "camera":
            self._camera = replacement
        elif kind == "display":
            self._display, self._is_polling = replacement, False
        elif self.pump:
            self.pump.sprayer = replacement
        previous.close()
        replacement.call_with_retry(lambda device: device.open())
        self._is_polling = True

    def _poll_display(self) -> None:
        if self._is_polling:
            # A persistent error recurs in the next `show`, which retries.
            with suppress(DeviceError):
                self._display.device.poll()

    def _prepare_retry(self, reason: str, delay_s: float) -> None:
        self.progress.note(reason)
        if self.pump:
            with suppress(DeviceFault):  # the sprayer itself failed, and its lease expires
                self.pump.stop_pump()
        self.wait_seconds(delay_s)
