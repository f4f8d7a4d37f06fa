"""Converts termination signals to `KeyboardInterrupt`, so that they share one teardown path."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def _install_handler(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Keep ignored signals ignored, such as SIGHUP under nohup.
    signal_numbers = [
        signal_number
        for signal_number in _TERMINATION_SIGNALS
        if signal.getsignal(signal_number) != signal.SIG_IGN
    ]
    previous_handlers = {
        signal_number: signal.signal(signal_number, handler) for signal_number in signal_numbers
    }
    try:
        yield
    finally:
        for signal_number, previous in previous_handlers.items():
            signal.signal(signal_number, signal.SIG_DFL if previous is None else previous)


@contextmanager
def interrupt_on_first_signal() -> Iterator[Callable[[], None]]:
    """Raise `KeyboardInterrupt` on the first signal, and ignore later ones during teardown.

    Yield a function that makes all further signals ignored.
    """
    is_stopping = threading.Event()

    def raise_interrupt(signal_number: int, frame: FrameType | None) -> None:
        if not is_stopping.is_set():
            is_stopping.set()
            raise KeyboardInterrupt

    with _install_handler(raise_interrupt):
        yield is_stopping.set
