"""Remote calls to an object in a child process, which isolates crashes and hangs."""

import faulthandler
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from rainrig_core.errors import DeviceError, RainRigError

_END_OF_STREAM = object()
_KILL_TIMEOUT_S = 3  # a process that is blocked in a kernel driver may outlast SIGKILL


class ChildProcessLostError(DeviceError):
    """The child process crashed or timed out, and has been killed."""


class ChildProcess:
    """Runs `python -m module` in a separate process group, for a library that can crash or hang.

    Args:
        module: The name of a module that calls `serve_requests`.
        label: The subject of error messages, such as the library's name.
        timeout_s: The default timeout of a call.
        **environment: Additional environment variables.
    """

    def __init__(self, module: str, label: str, timeout_s: float, **environment: str) -> None:
        self._label, self._timeout_s, self._lock = label, timeout_s, threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._replies = self._process.stdin, _start_reader(self._process.stdout)

    def call_method(self, method: str, *arguments: object, timeout_s: float | None = None) -> Any:
        """Call a method of the served object. The arguments and the result are pickled.

        Args:
            method: The name of the method.
            *arguments: Its positional arguments.
            timeout_s: Replaces the default timeout.

        Returns:
            The method's result.

        Raises:
            ChildProcessLostError: The child crashed or timed out.
            RainRigError: The method raised this error.
        """
        timeout_s = timeout_s or self._timeout_s
        with self._lock:
            try:
                _send_message(self._requests, (method, arguments, timeout_s))
                reply = self._replies.get(timeout=timeout_s)
            except queue.Empty:
                self._terminate_process(0)
                raise ChildProcessLostError(f"{self._label} hung for {timeout_s:g} s") from None
            except OSError, ValueError:
                reply = _END_OF_STREAM
            if reply is _END_OF_STREAM:
                self._terminate_process(0)
                raise ChildProcessLostError(f"{self._label} crashed")
        if isinstance(reply, RainRigError):
            raise reply
        return reply

    def close(self, timeout_s: float | None = 5) -> None:
        """Close the request pipe. Kill the child after `timeout_s`, unless that is None."""
        with self._lock:
            self._terminate_process(timeout_s)

    def _terminate_process(self, timeout_s: float | None) -> None:
        with suppress(OSError):
            self._requests.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(3 if timeout_s is None else timeout_s)
        if timeout_s is None or self._process.poll() is not None:
            return
        if sys.platform != "win32":  # a program that the child started may hold the device
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_KILL_TIMEOUT_S)


def serve_requests(target: object, run_timer: Callable[[], float | None] = lambda: None) -> None:
    """Serve the calls of the parent's `ChildProcess`, until the parent closes it or exits.

    Args:
        target: The object whose methods are called.
        run_timer: Called between requests. It returns the maximum delay in seconds until its
            next call, or None for no limit.
    """
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keep a library's output out of the reply stream
    requests = _start_reader(os.fdopen(os.dup(0), "rb"))
    while True:
        try:
            request = requests.get(timeout=run_timer())
        except queue.Empty:
            continue
        if request is _END_OF_STREAM:
            return
        method, arguments, timeout_s = request
        # Exit on a hang and release the device, even if the parent has been killed.
        faulthandler.dump_traceback_later(2 * timeout_s, exit=True)
        try:
            reply = getattr(target, method)(*arguments)
        except RainRigError as error:
            reply = error
        finally:
            faulthandler.cancel_dump_traceback_later()
        with suppress(OSError):
            _send_message(replies, reply)


def serve_until_terminated(
    target: object,
    shut_down: Callable[[], None],
    run_timer: Callable[[], float | None] = lambda: None,
) -> None:
    """Run `serve_requests` until it returns or SIGTERM arrives, then call `shut_down`."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        serve_requests(target, run_timer)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        shut_down()


def _send_message(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _start_reader(pipe: IO[bytes]) -> queue.SimpleQueue[Any]:
    """Read messages into a queue on a thread, because pipes have no portable timeout."""
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def read_messages() -> None:
        with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(pipe))
        messages.put(_END_OF_STREAM)

    threading.Thread(target=read_messages, daemon=True).start()
    return messages
