"""Controls the pump with short leases, which expire if the process dies."""

from collections.abc import Callable

from rainrig_core.devices.supervisor import DeviceSupervisor, DeviceTimeoutError, wait_for_result
from rainrig_core.devices.threads import SerialExecutor
from rainrig_core.errors import DeviceFault, RainRigError
from rainrig_core.interfaces.devices import Clock, Sprayer
from rainrig_core.interfaces.events import Burst, Event, Sprayed

_STOP_TIMEOUT_S = 5.0
_MAX_STOP_ATTEMPTS = 3


class PumpController:
    def __init__(
        self, sprayer: DeviceSupervisor[Sprayer], clock: Clock, publish: Callable[[Event], None]
    ) -> None:
        self.sprayer, self._clock, self._publish = sprayer, clock, publish
        self._may_be_on = self._is_shut_down = False
        self._lease_start_s = self._lease_end_s = self._previous_on_time_s = 0.0

    @property
    def on_time_s(self) -> float:
        """The cumulative time for which the pump has run."""
        return (
            self._previous_on_time_s
            + min(self._clock.now(), self._lease_end_s)
            - self._lease_start_s
        )

    def start_burst(self, burst: Burst) -> None:
        def start_lease(sprayer: Sprayer) -> None:
            if not self._is_shut_down:
                self._may_be_on = True
                sprayer.spray(burst)

        self.sprayer.call_with_retry(start_lease)
        if not self._is_shut_down:
            self._record_lease(burst)

    def stop_pump(self) -> None:
        """Stop the pump immediately, even while another call to the sprayer is blocked."""
        if not self._may_be_on:
            return
        # A pending `spray` could start the pump after this stop, so queue a second stop.
        if self.sprayer.is_busy:
            self.sprayer.enqueue_call(lambda sprayer: sprayer.stop())
        for remaining_attempts in reversed(range(_MAX_STOP_ATTEMPTS)):
            executor = SerialExecutor("stop")
            try:
                wait_for_result(
                    executor.submit(self.sprayer.device.stop), _STOP_TIMEOUT_S, lambda: None
                )
                break
            except Exception as error:
                if isinstance(error, DeviceTimeoutError) or not remaining_attempts:
                    raise DeviceFault(
                        f"The {self.sprayer.label} didn't confirm a stop: {error}. "
                        "Check that the water stops within seconds. If it doesn't, unplug the pump."
                    ) from error
            finally:
                executor.shut_down()
        self._may_be_on = False
        self._record_lease(None)

    def force_stop(self) -> None:
        """Stop the pump, with retries and a reopen if the first stop fails."""
        try:
            self.stop_pump()
        except RainRigError:
            self.sprayer.call_with_retry(lambda sprayer: sprayer.stop())
            self._may_be_on = False
            self._record_lease(None)

    def shut_down(self) -> None:
        """Stop the pump, and ignore all later bursts."""
        self._is_shut_down = True
        self.stop_pump()

    def _record_lease(self, burst: Burst | None) -> None:
        self._previous_on_time_s = self.on_time_s
        self._lease_start_s = self._clock.now()
        self._lease_end_s = self._lease_start_s + (burst.seconds if burst and burst.pressure else 0)
        self._publish(Sprayed(self._lease_start_s, burst))
