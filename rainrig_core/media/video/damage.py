"""The damaged parts of a video, and their description."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

_MAX_LISTED_SPAN_COUNT = 20
_MAX_SPAN_GAP_S = 0.25  # damage that is closer together is listed as one span


@dataclass
class DamageLog:
    """Collects times in seconds while a file is read."""

    lost_frames_s: set[float] = field(default_factory=set)
    concealed_frames_s: set[float] = field(default_factory=set)
    """The frames in which the decoder filled in missing blocks, as it does in a player."""
    lost_audio_s: set[float] = field(default_factory=set)
    gaps_s: list[tuple[float, float]] = field(default_factory=list)
    """The spans for which the demuxer found no packets."""
    truncation_s: tuple[float, float] | None = None
    """The time at which the file ends, and the one that its header declares."""
    read_error: str | None = None
    """Why reading stopped before the end of the file."""

    def describe_damage(self, path: Path) -> str | None:
        """Return an error message, or None if no damage has been found."""
        parts = [
            f"{label}: {len(times_s):,}, at {_format_spans([(t, t) for t in times_s])}"
            for label, times_s in (
                ("Undecodable frames, skipped", self.lost_frames_s),
                ("Frames decoded with errors", self.concealed_frames_s),
                ("Undecodable audio packets, skipped", self.lost_audio_s),
            )
            if times_s
        ]
        if self.gaps_s:
            parts.append(f"Frames are missing at {_format_spans(self.gaps_s)}")
        if self.truncation_s:
            parts.append("It ends at {:.2f} s of {:.2f} s".format(*self.truncation_s))
        if self.read_error:
            parts.append(f"The rest is unreadable: {self.read_error}")
        return f"{path} is damaged. {'. '.join(parts)}." if parts else None


def _format_spans(spans_s: Collection[tuple[float, float]]) -> str:
    merged: list[list[float]] = []
    for start_s, end_s in sorted(spans_s):
        if merged and start_s - merged[-1][1] <= _MAX_SPAN_GAP_S:
            merged[-1][1] = max(end_s, merged[-1][1])
        else:
            merged.append([start_s, end_s])
    texts = [
        f"{start_s:.2f} s" if start_s == end_s else f"{start_s:.2f} to {end_s:.2f} s"
        for start_s, end_s in merged[:_MAX_LISTED_SPAN_COUNT]
    ]
    if len(merged) > _MAX_LISTED_SPAN_COUNT:
        texts.append(f"and more up to {merged[-1][1]:.2f} s")
    return ", ".join(texts)
