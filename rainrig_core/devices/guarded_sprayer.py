"""A base class for sprayers whose hardware has no timer of its own."""

import pickle
import sys
import threading
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from rainrig_core.devices.child_process import ChildProcess, ChildProcessLostError
from rainrig_core.errors import DeviceError, DeviceFault, RainRigError
from rainrig_core.interfaces.devices import Sprayer
from rainrig_core.interfaces.events import Burst

DRIVER_CALL_TIMEOUT_S = 10
_CONNECT_TIMEOUT_S = 25  # includes importing the driver, which is slow on a single-board computer
# A request may follow a retried stop, and each of the two may have to connect first.
_GUARD_TIMEOUT_S = 2 * (_CONNECT_TIMEOUT_S + DRIVER_CALL_TIMEOUT_S) + 10


class GuardedSprayer(Sprayer):
    """A sprayer whose leases are ended by a guard process, which outlives a killed run.

    The guard starts a driver process, which constructs its own instance from the same options,
    and only that instance accesses the hardware. If a call takes over 10 s or crashes that
    process, the guard starts another one, which stops the water. Implement `start_flow` and
    `stop_flow`, which need no timer.
    """

    _constructor_arguments: tuple[tuple[Any, ...], dict[str, Any]]
    _guard_lock: threading.RLock
    _guard: ChildProcess | None = None

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        sprayer = super().__new__(cls)
        sprayer._constructor_arguments = (arguments, options)
        sprayer._guard_lock = threading.RLock()
        return sprayer

    def connect_hardware(self) -> Mapping[str, Any] | None:
        """Connect, in the driver process. A call to `stop_flow` follows.

        Returns:
            Metadata for `details`, if there is any.
        """
        return None

    @abstractmethod
    def start_flow(self, burst: Burst) -> None:
        """Turn the water on or change its flow, in the driver process, and return immediately.

        Args:
            burst: The pressure, which is above 0, and the nozzles.
        """

    @abstractmethod
    def stop_flow(self) -> None:
        """Turn the water off, in the driver process. If this raises, the guard calls it again."""

    def disconnect_hardware(self) -> None:
        """Disconnect, in the driver process, after the last `stop_flow`."""

    def open(self) -> None:
        with self._guard_lock:
            self.close()
            self._start_guard(is_replacement=False)

    def spray(self, burst: Burst) -> None:
        if burst.pressure == 0:
            self.stop()
        else:
            self._call_guard("renew_lease", pickle.dumps(burst), float(burst.seconds))

    def stop(self) -> None:
        self._call_guard("end_lease")

    def details(self) -> Mapping[str, Any]:
        return self._hardware_details

    def close(self) -> None:
        with self._guard_lock:
            with suppress(RainRigError):
                self.stop()
            guard, self._guard = self._guard, None
            if guard:
                guard.close(timeout_s=None)  # after a failed stop, the guard keeps retrying

    def _start_guard(self, *, is_replacement: bool) -> ChildProcess:
        """Start a guard, which first connects and stops the flow."""
        driver = self._serialize_driver()
        self._guard = ChildProcess(
            f"{__package__}.guard_process", "the sprayer's guard process", _GUARD_TIMEOUT_S
        )
        pickled_details = self._guard.call_method(
            "connect_sprayer", driver, DRIVER_CALL_TIMEOUT_S, _CONNECT_TIMEOUT_S, is_replacement
        )
        self._hardware_details: Mapping[str, Any] = pickle.loads(pickled_details)
        return self._guard

    def _serialize_driver(self) -> tuple[list[str], str, str | None, bytes]:
        """Return what the driver process needs to import and construct this class."""
        module = sys.modules[type(self).__module__]
        try:
            if module.__name__ == "__main__":
                raise pickle.PicklingError("it is defined in the main script")
            constructor_call = pickle.dumps((type(self), *self._constructor_arguments))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise DeviceFault(
                f"The guard process can't construct {type(self).__name__}: {error}. Define it at "
                "the top level of a module, with options that can be pickled."
            ) from error
        return sys.path, module.__name__, module.__file__, constructor_call

    def _call_guard(self, method: str, *arguments: object) -> None:
        with self._guard_lock:
            if self._guard is None:
                raise DeviceError("the sprayer is not open")
            try:
                self._guard.call_method(method, *arguments)
            except ChildProcessLostError:
                self._start_guard(is_replacement=True).call_method(method, *arguments)
