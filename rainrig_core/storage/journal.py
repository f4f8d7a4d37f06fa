"""An append-only JSON Lines file that tolerates a truncated last line."""

import json
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rainrig_core.errors import InputError


class Journal:
    def __init__(self, path: Path, *, durable: bool = False, expendable: bool = False) -> None:
        """A `durable` journal has each line on disk before `append_records` returns.

        An `expendable` one, such as a cache, omits damaged lines instead of raising `InputError`.
        """
        self._path, self._durable, self._expendable = path, durable, expendable
        self._lock = threading.Lock()
        self._ends_with_newline = False

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            for line_number, line in enumerate(file, start=1):
                if not line.endswith(b"\n"):
                    return  # truncated by a crash, or still being written
                record = None
                with suppress(ValueError):
                    record = json.loads(line)
                if isinstance(record, dict):
                    yield record
                elif not self._expendable:
                    raise InputError(f"{self._path}:{line_number}: this line is damaged.")

    def append_records(self, *records: Mapping[str, Any]) -> None:
        if not records:
            return
        lines = [
            json.dumps(record, separators=(",", ":"), allow_nan=False) + "\n" for record in records
        ]
        with self._lock:
            if not self._ends_with_newline:
                self._drop_partial_line()
            self._ends_with_newline = False
            with self._path.open("ab") as file:
                file.write("".join(lines).encode())
                if self._durable:
                    file.flush()
                    os.fsync(file.fileno())
            self._ends_with_newline = True

    def _drop_partial_line(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a+b") as file:
            file.seek(0)
            file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
