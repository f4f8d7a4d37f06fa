"""The process that ends a `GuardedSprayer`'s leases.

It runs no driver code, so no driver can hang or crash it. That code runs in a driver process,
which the guard replaces after a timeout or a crash.
"""

import time
from contextlib import suppress
from typing import Any

from rainrig_core.devices.child_process import (
    ChildProcess,
    ChildProcessLostError,
    serve_until_terminated,
)
from rainrig_core.errors import DeviceError, RainRigError

_RETRY_INTERVAL_S = 0.5
_SHUTDOWN_TIMEOUT_S = 600  # how long to retry stopping the flow after the parent has exited


class LeaseGuard:
    def __init__(self) -> None:
        self._driver_process: ChildProcess | None = None
        self._pickled_details: bytes | None = None
        """The hardware's metadata, while the driver process is connected."""
        self._lease_deadline: float | None = None

    def connect_sprayer(
        self,
        serialized_driver: tuple[object, ...],
        call_timeout_s: float,
        connect_timeout_s: float,
        is_replacement: bool,
    ) -> bytes | None:
        self._serialized_driver = serialized_driver
        self._call_timeout_s, self._connect_timeout_s = call_timeout_s, connect_timeout_s
        if is_replacement:  # inherit the lost guard's lease, so that a failed connection is retried
            self._lease_deadline = time.monotonic()
        self.end_lease()  # an earlier program may have left the water on
        return self._pickled_details

    def renew_lease(self, pickled_burst: bytes, duration_s: float) -> None:
        self._require_connection()
        self._lease_deadline = time.monotonic()  # if this fails halfway, the water may be on
        self._call_driver("start_flow", pickled_burst)
        self._lease_deadline = time.monotonic() + duration_s

    def end_lease(self) -> None:
        self._require_connection()
        self._lease_deadline = time.monotonic()
        self._call_driver("stop_flow")
        self._lease_deadline = None

    def expire_lease(self) -> float | None:
        """End the lease if it has expired. Return the delay until the next call, or None."""
        if self._lease_deadline is not None and time.monotonic() >= self._lease_deadline:
            with suppress(RainRigError):
                self.end_lease()
            return None if self._lease_deadline is None else _RETRY_INTERVAL_S
        return self._lease_deadline and max(self._lease_deadline - time.monotonic(), 0)

    def shut_down(self) -> None:
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_S
        self._lease_deadline = self._lease_deadline and time.monotonic()
        while self.expire_lease() is not None and time.monotonic() < deadline:
            time.sleep(_RETRY_INTERVAL_S)
        if self._driver_process:
            self._close_driver_process(self._call_timeout_s)

    def _require_connection(self) -> None:
        """Connect unless that has succeeded, so that no stop is confirmed without the hardware."""
        if self._pickled_details is None:
            self._pickled_details = self._call_driver(
                "connect_hardware", *self._serialized_driver, timeout_s=self._connect_timeout_s
            )

    def _call_driver(self, method: str, *arguments: object, timeout_s: float | None = None) -> Any:
        try:
            self._driver_process = self._driver_process or ChildProcess(
                f"{__package__}.driver_process", "the sprayer's driver", self._call_timeout_s
            )
            return self._driver_process.call_method(method, *arguments, timeout_s=timeout_s)
        except (ChildProcessLostError, OSError) as error:
            self._close_driver_process(0)
            # To the parent, a `ChildProcessLostError` would mean that the guard itself is lost.
            raise DeviceError(f"{error} in `{method}`") from error
        except SystemExit:  # after SIGTERM, the pending reply would be read as that of the stop
            self._close_driver_process(0)
            raise

    def _close_driver_process(self, timeout_s: float) -> None:
        process, self._driver_process, self._pickled_details = self._driver_process, None, None
        if process:
            process.close(timeout_s)


if __name__ == "__main__":
    guard = LeaseGuard()
    serve_until_terminated(guard, guard.shut_down, guard.expire_lease)
