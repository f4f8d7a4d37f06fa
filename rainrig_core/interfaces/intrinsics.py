"""The pinhole model of the camera that took a dataset's image."""

from typing import NamedTuple, Self


class Intrinsics(NamedTuple):
    """A pinhole camera's intrinsics, in pixels of the upright image as loaded.

    As in OpenCV, the centre of the top left pixel is (0, 0).

    Args:
        fx: The horizontal focal length.
        fy: The vertical focal length.
        cx: The column of the principal point.
        cy: The row of the principal point.
    """

    fx: float
    fy: float
    cx: float
    cy: float

    def scale_image(self, scale_x: float, scale_y: float) -> Self:
        """Return the intrinsics after the image's width and height are multiplied by these."""
        return type(self)(
            self.fx * scale_x,
            self.fy * scale_y,
            (self.cx + 0.5) * scale_x - 0.5,
            (self.cy + 0.5) * scale_y - 0.5,
        )

    def crop_image(self, left: float, top: float) -> Self:
        """Return the intrinsics of the crop whose top left pixel is (`left`, `top`)."""
        return self._replace(cx=self.cx - left, cy=self.cy - top)
