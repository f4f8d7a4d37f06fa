"""Partitioning a capture between several rigs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rainrig_core.digests import compute_digest, hash_to_fraction
from rainrig_core.errors import InputError
from rainrig_core.selection.sample_selection import SampleRecord


class Shard(NamedTuple):
    number: int
    """The one-based index of the shard."""
    total: int

    @classmethod
    def from_string(cls, text: str) -> Shard:
        match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(
                f"--shard: expected i/n with i from 1 to n, such as 2/3, not {text!r}."
            )
        return cls(int(match[1]), int(match[2]))

    @classmethod
    def from_manifest(cls, manifest: Mapping[str, Any]) -> Shard | None:
        stored = manifest.get("shard")
        return cls(stored["index"], stored["count"]) if stored else None

    def list_excluded_records(self, records: Sequence[SampleRecord]) -> set[SampleRecord]:
        """Return the records of other shards. The assignment hashes the id, so it is stable."""
        return {
            record
            for record in records
            if int(hash_to_fraction("shard", str(record)) * self.total) + 1 != self.number
        }

    def to_manifest_entry(self, records: Sequence[SampleRecord]) -> dict[str, Any]:
        """Return the `run.json` entry, with a digest by which `merge` compares the selections."""
        selection_digest = compute_digest(sorted((str(record), record.split) for record in records))
        return {"index": self.number, "count": self.total, "pictures": selection_digest[:16]}

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"
