"""An executor on a daemon thread, so that a hung call doesn't block process exit."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class SerialExecutor:
    """Runs submitted jobs in order on one thread."""

    def __init__(self, name: str) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._jobs = queue.SimpleQueue()
        threading.Thread(target=self._run_jobs, name=f"rainrig-{name}", daemon=True).start()

    def submit[Result](self, job: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        self._jobs.put((job, future))
        return future

    def shut_down(self) -> None:
        """End the thread after the submitted jobs."""
        self._jobs.put(None)

    def _run_jobs(self) -> None:
        for job, future in iter(self._jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except BaseException as error:
                    future.set_exception(error)
            del job, future  # release the last photo while the queue is empty
