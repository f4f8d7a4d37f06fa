"""Stored per-image scores, so that another model or an interruption repeats no scoring."""

import json
from pathlib import Path
from typing import Any

from rainrig_core.digests import compute_digest
from rainrig_core.storage.journal import Journal


class ScoreCache:
    """Maps a digest of a comparison's inputs to its result."""

    def __init__(self, path: Path) -> None:
        self._path, self._journal = path, Journal(path, expendable=True)
        # Values stay serialized until they are read, which takes a tenth of the memory.
        self._texts = {
            line["key"]: line["value"]
            for line in self._journal
            if line == _create_line(line.get("key"), line.get("value"))
        }
        self._used_keys: set[str] = set()

    def __contains__(self, key: str) -> bool:
        return key in self._texts

    def read_value(self, key: str) -> Any:
        """Return the value as JSON, in which tuples and arrays are lists."""
        self._used_keys.add(key)
        return json.loads(self._texts[key])

    def write_value(self, key: str, value: object) -> None:
        """Thread-safe."""
        text = json.dumps(value, separators=(",", ":"), default=_convert_array)
        self._journal.append_records(_create_line(key, text))
        self._texts[key] = text

    def remove_unused_values(self) -> None:
        if len(self._used_keys) < len(self._texts):
            self._path.unlink()
            self._journal.append_records(
                *(_create_line(key, self._texts[key]) for key in sorted(self._used_keys))
            )


def _convert_array(array: Any) -> object:
    return (array.astype(int) if array.dtype == bool else array).tolist()  # 0 is shorter than false


def _create_line(key: object, text: object) -> dict[str, object]:
    """The checksum keeps a damaged value from becoming a score."""
    return {"key": key, "value": text, "checksum": compute_digest(key, text)[:16]}
