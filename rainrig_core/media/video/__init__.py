"""Reading and writing video files. Only the submodules import PyAV, which takes 0.1 s."""

from pathlib import Path

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv"),
    *(".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".vob", ".ogv", ".mxf", ".dv", ".y4m"),
    *(".h264", ".h265", ".hevc"),
)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES
