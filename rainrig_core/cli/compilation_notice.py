"""Telling the user when numba compiles, which stalls a command for tens of seconds."""

import sys
import time
from typing import Any

_POLL_INTERVAL_S = 0.25
_NOTICE = "Compiling code for this machine. This takes a minute or so, and the result is cached."


def announce_compilation() -> None:
    """Wait until numba is imported, then print a notice at its first cache miss.

    Run this on a daemon thread. Importing numba in advance would slow down every command.
    """
    while "numba" not in sys.modules:
        time.sleep(_POLL_INTERVAL_S)
    import numba  # blocks until the other thread's import is complete

    class CompilationListener(numba.core.event.Listener):
        has_announced = False

        def on_start(self, event: Any) -> None:
            if not self.has_announced:
                self.has_announced = True
                print(_NOTICE, file=sys.stderr)

        def on_end(self, event: Any) -> None:
            pass

    numba.core.event.register("numba:compile", CompilationListener())  # type: ignore[no-untyped-call]
