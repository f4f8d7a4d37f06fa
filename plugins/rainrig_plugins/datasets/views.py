"""The option `views` of stereo datasets."""

from typing import Annotated, Literal

from pydantic import Field

View = Literal["left", "right"]
Views = Annotated[tuple[View, ...], Field(min_length=1)]


def describe_missing_view(directory_name: str) -> str:
    return f"There is no {directory_name}, so its right views are missing."
