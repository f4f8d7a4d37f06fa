"""Downloads pending photos in shot order, concurrently with the next shots."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress

from rainrig_core.devices.supervisor import DeviceTimeoutError, wait_for_result
from rainrig_core.devices.threads import SerialExecutor
from rainrig_core.errors import DeviceError, RainRigError
from rainrig_core.interfaces.photo import Photo

_CLOSE_TIMEOUT_S = 5.0


class DownloadQueue:
    def __init__(self, timeout_s: float, poll: Callable[[], None]) -> None:
        self._timeout_s, self._poll = timeout_s, poll
        self._executor = SerialExecutor("fetch")
        self._pending: deque[tuple[Future[None], Future[Photo]]] = deque()

    def start_download(self, photo: Photo) -> Future[Photo]:
        result: Future[Photo] = Future()

        def fetch_photo() -> None:
            try:
                _resolve_future(result, photo.fetch_photo())
            except RainRigError as error:
                _resolve_future(result, error)
            except BaseException as error:
                _resolve_future(
                    result, RainRigError(f"A download failed: {type(error).__name__}: {error}")
                )

        self._pending.append((self._executor.submit(fetch_photo), result))
        return result

    def wait_for_pending(self, max_pending_count: int) -> None:
        """Wait until at most `max_pending_count` remain. A timeout fails all pending downloads."""
        while len(self._pending) > max_pending_count:
            try:
                wait_for_result(self._pending[0][0], self._timeout_s, self._poll)
                self._pending.popleft()
            except DeviceTimeoutError as error:
                self._cancel_pending(DeviceError(f"a download gave {error}"))
                self._executor = SerialExecutor("fetch")

    def close(self) -> None:
        """Wait briefly for downloads: killing one inside native code aborts the interpreter."""
        wait([self._executor.submit(lambda: None)], _CLOSE_TIMEOUT_S)
        self._cancel_pending(RainRigError("The run has stopped."))

    def _cancel_pending(self, reason: RainRigError) -> None:
        while self._pending:
            job, result = self._pending.popleft()
            job.cancel()
            _resolve_future(result, reason)
        self._executor.shut_down()


def _resolve_future(future: Future[Photo], result: Photo | Exception) -> None:
    with suppress(InvalidStateError):  # the download completed after its timeout
        if isinstance(result, Photo):
            future.set_result(result)
        else:
            future.set_exception(result)
