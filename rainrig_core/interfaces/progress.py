"""Progress reporting for long-running operations."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

_log = logging.getLogger("rainrig")


class Progress:
    """Logs messages to the `rainrig` logger. Subclass it to display progress."""

    def note(self, text: str) -> None:
        """Report an informational message.

        Args:
            text: The message.
        """
        _log.info("%s", text)

    def warn(self, text: str) -> None:
        """Report a warning.

        Args:
            text: The message.
        """
        _log.warning("%s", text)

    def ask(self, request: str) -> bool:
        """Prompt the operator for an action, and block until it is confirmed.

        Args:
            request: The instruction to display.

        Returns:
            True after confirmation, or False if the session is not interactive.
        """
        return False

    @contextmanager
    def task(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        """Open a progress task, as a context manager.

        Args:
            label: The description of the task.
            total: The step count.

        Returns:
            A context manager that yields a function to call after each step.
        """
        yield lambda: None

    def track[Item](self, items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
        """Iterate over items, counting each as one step of a task.

        Args:
            items: The items to iterate over.
            label: The description of the task.
            total: The item count.

        Returns:
            An iterator over `items`.
        """
        with self.task(label, total) as advance:
            for item in items:
                yield item
                advance()
