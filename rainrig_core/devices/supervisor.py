"""Runs one device's calls on a dedicated thread, with timeouts and retries."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from rainrig_core.devices.threads import SerialExecutor
from rainrig_core.errors import DeviceError, DeviceFault, RainRigError
from rainrig_core.interfaces.devices import Device

POLL_INTERVAL_S = 0.02
_CLOSE_TIMEOUT_S = 10.0
_RETRY_DELAYS_S = (0, 0.5, 2, 5)  # every retry after the first also reopens the device


class DeviceTimeoutError(DeviceError):
    """A call exceeded its timeout, and may never return."""


def wait_for_result[Result](
    future: Future[Result], timeout_s: float | None, poll: Callable[[], None]
) -> Result:
    """Wait for `future`, calling `poll` meanwhile. `timeout_s` is always in real time."""
    start_s = time.monotonic()
    while not wait([future], POLL_INTERVAL_S).done:
        if timeout_s is not None and time.monotonic() - start_s > timeout_s:
            future.cancel()
            raise DeviceTimeoutError(f"no answer in {timeout_s:g} s")
        poll()
    return future.result()


class DeviceSupervisor[AnyDevice: Device]:
    def __init__(
        self,
        label: str,
        create_device: Callable[[], AnyDevice],
        *,
        timeout_s: float | None,
        poll: Callable[[], None],
        recover: Callable[[str, float], None],
        use_thread: bool = True,
    ) -> None:
        """`recover(reason, delay_s)` stops the pump and waits before a retry."""
        self.label, self.timeout_s, self.device = label, timeout_s, create_device()
        self._create_device, self._poll, self._recover = create_device, poll, recover
        self._executor = SerialExecutor(label) if use_thread else None
        self.restore_state: Callable[[AnyDevice], None] = lambda device: None
        """Called after each reopen, which resets the device."""
        self._is_hung = False
        self._last_call: Future[Any] | None = None

    @property
    def is_busy(self) -> bool:
        return self._last_call is not None and not self._last_call.done()

    def call_once[Result](self, action: Callable[[AnyDevice], Result]) -> Result:
        """Call `action` once. Wrap any foreign exception in a non-retryable `RainRigError`."""
        device = self.device
        try:
            if self._executor is None:
                return action(device)
            future = self._executor.submit(lambda: action(device))
            self._last_call = future
            return wait_for_result(future, self.timeout_s, self._poll)
        except RainRigError as error:
            self._is_hung |= isinstance(error, DeviceTimeoutError)
            raise
        except Exception as error:
            raise RainRigError(
                f"The {self.label} failed: {type(error).__name__}: {error}"
            ) from error

    def call_with_retry[Result](self, action: Callable[[AnyDevice], Result]) -> Result:
        """Call `action`, retrying on `DeviceError`.

        Reopen the device after two failures or a timeout. Raise `DeviceFault` after five failures.
        """
        failure_count = 0
        while True:
            try:
                if failure_count > 1 or self._is_hung:
                    self.reopen_device()
                return self.call_once(action)
            except DeviceError as error:
                failure_count += 1
                self.back_off(error, failure_count)

    def back_off(self, error: DeviceError, failure_count: int) -> None:
        """Wait before a retry, or raise `DeviceFault` if `failure_count` exceeds the limit."""
        if failure_count > len(_RETRY_DELAYS_S):
            raise DeviceFault(
                f"The {self.label} failed {failure_count} times in a row, "
                f"even when reopened: {error}"
            ) from error
        self._recover(
            f"The {self.label} failed: {error}. Trying again.", _RETRY_DELAYS_S[failure_count - 1]
        )

    def reopen_device(self) -> None:
        if not self._is_hung:
            with suppress(RainRigError):
                self.call_once(lambda device: device.close())
        if self._is_hung:
            # Calls to a device must not overlap, so a hung instance is replaced.
            self._release_executor()
            self.device, self._executor, self._is_hung = (
                self._create_device(),
                SerialExecutor(self.label),
                False,
            )
        self.call_once(lambda device: device.open())
        self.call_once(self.restore_state)

    def enqueue_call(self, action: Callable[[AnyDevice], object]) -> None:
        """Queue `action` after the device's pending calls, without waiting for it."""
        device = self.device
        if self._executor is not None:
            self._executor.submit(lambda: action(device))

    def close(self) -> None:
        # A call with no timeout is blocked on an operator prompt, which will not be answered.
        self._is_hung |= self.is_busy and self.timeout_s is None
        self.timeout_s = min(self.timeout_s or _CLOSE_TIMEOUT_S, _CLOSE_TIMEOUT_S)
        try:
            if not self._is_hung:
                self.call_once(lambda device: device.close())
        finally:
            self._release_executor()

    def _release_executor(self) -> None:
        if self._is_hung:
            self.enqueue_call(lambda device: device.close())
        if self._executor is not None:
            self._executor.shut_down()
