"""The base classes of devices, and the context that they receive."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from pydantic import Field, model_validator

from rainrig_core.interfaces.events import Burst, Event
from rainrig_core.interfaces.photo import Photo
from rainrig_core.interfaces.settings import Settings
from rainrig_core.media import Image, Size


class Geometry(Settings):
    """The positions of the lens and the glass. The defaults are those of Rainy Screens.

    Attributes:
        screen_to_lens_mm: The distance from the screen to the lens.
        screen_to_glass_mm: The distance from the screen to the glass; less than the above.
        tilt_deg: The tilt of the glass.
    """

    screen_to_lens_mm: float = Field(320, gt=0)
    screen_to_glass_mm: float = Field(170, gt=0)
    tilt_deg: float = Field(20, ge=0, lt=90)

    @model_validator(mode="after")
    def _validate_glass_position(self) -> Self:
        if self.screen_to_glass_mm >= self.screen_to_lens_mm:
            raise ValueError("the glass must stand between the screen and the lens")
        return self


class Clock(Protocol):
    """The rig's monotonic clock. Its time is virtual when every device is simulated."""

    def now(self) -> float:
        """Return the current time in seconds."""

    def sleep(self, seconds: float) -> None:
        """Block for `seconds`, or advance virtual time by that much."""


@dataclass(frozen=True, eq=False)
class Bench:
    """The context that `Device.attach` receives."""

    clock: Clock
    seed: int
    """The recipe's random seed."""
    geometry: Geometry
    subscribe: Callable[[Callable[[Event], None]], None]
    """Registers a listener, which is called with every event on the main thread."""
    folder: Path | None = None
    """A directory for state that must persist across processes. It may not exist yet."""
    ask: Callable[[str], bool] = lambda request: False
    """Shows a request to the operator and blocks until it is confirmed. False if unattended."""


class Device:
    """The base class of all devices. The constructor takes the options and accesses no hardware."""

    simulated: bool = False
    """Whether the device has no hardware and uses only the bench's clock."""
    incidental: tuple[str, ...] = ()
    """Options that don't affect the images, such as a port, and so may change during a run."""
    exclusive_resources: tuple[str, ...] = ()
    """Names of what no other device of the rig may use, such as "GPIO 17"."""

    @classmethod
    def discover(cls) -> Mapping[str, Mapping[str, Any]]:
        """List the connected devices, for `rainrig doctor`.

        Returns:
            The options that select each device, by its description.
        """
        return {}

    def attach(self, bench: Bench) -> None:
        """Receive the rig's context. Called once, before `open`.

        Args:
            bench: The clock, the geometry and the event subscription of the rig.
        """

    def open(self) -> None:
        """Connect. Called again after `close` to recover from a `DeviceError`.

        Raises:
            DeviceError: The connection failed, and a retry may succeed.
            DeviceFault: A retry can't succeed.
        """

    def close(self) -> None:
        """Disconnect. Must be safe to call twice, and after a failed `open`."""

    def details(self) -> Mapping[str, Any]:
        """Return metadata of the open device, such as its serial number, for `run.json`."""
        return {}


class Camera(Device, ABC):
    """The base class of camera drivers."""

    max_pending: int = 1
    """The maximum number of pending photos that may be unfetched while `shoot` runs."""

    @abstractmethod
    def shoot(self) -> Photo:
        """Expose after this call begins, and return once the screen may change.

        Returns:
            The photo, whose download may still be pending.

        Raises:
            DeviceError: The shot failed, and a retry may succeed.
            DeviceFault: A retry can't succeed.
        """


class Display(Device, ABC):
    """The base class of display drivers. Its methods are called only on the main thread."""

    @property
    @abstractmethod
    def size(self) -> Size:
        """The width and height in pixels. Valid after `open`."""

    @abstractmethod
    def show(self, image: Image) -> None:
        """Display an image.

        Args:
            image: 8-bit RGB, of exactly `size`.

        Raises:
            DeviceError: The update failed, and a retry may succeed.
        """

    def poll(self) -> None:
        """Process window events. Called during every wait."""


class Sprayer(Device, ABC):
    """The base class of sprayer drivers."""

    nozzles: int = 1
    """The number of nozzles that a burst can select."""
    manual: bool = False
    """Whether the operator sprays by hand."""

    @abstractmethod
    def spray(self, burst: Burst) -> None:
        """Replace the current burst, and return without waiting for its end.

        Args:
            burst: The pressure and the nozzles. The device must stop by itself after
                `burst.seconds`.

        Raises:
            DeviceError: The command failed, and a retry may succeed.
            DeviceFault: A retry can't succeed, as with an empty tank.
        """

    @abstractmethod
    def stop(self) -> None:
        """Stop the pump immediately. May be called while another call is in progress.

        Raises:
            DeviceError: The device did not confirm the stop.
        """


class Accessory(Device, ABC):
    """The base class of any other device on the rig, such as a wiper or a lamp."""

    @abstractmethod
    def apply_settings(self, settings: Any) -> None:
        """Change to the state that `settings` describes, and return once it is reached.

        Args:
            settings: A pass's values for this accessory. If the parameter is annotated with a
                subclass of `Settings`, they are validated with the recipe and arrive as an
                instance of it; otherwise they arrive as a dict. With no values, the accessory
                must be idle.

        Raises:
            DeviceError: The command failed, and a retry may succeed.
            DeviceFault: A retry can't succeed.
        """

    def validate_settings(self, settings: Any) -> None:
        """Check a pass's values against the options. Called before the run, without `open`.

        Args:
            settings: The values, as `apply_settings` will receive them.

        Raises:
            ValueError: The accessory can't apply `settings`.
        """

    def wipe_glass(self) -> None:
        """Clear the glass, and return once the wiper is out of view. Only a wiper overrides this.

        Raises:
            DeviceError: The wipe failed, and a retry may succeed.
            DeviceFault: A retry can't succeed.
        """
        raise NotImplementedError
