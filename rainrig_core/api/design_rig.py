"""`rainrig design`: the distances and optics of a rig, from the specifications of its parts."""

import math
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pydantic import Field, ValidationError

from rainrig_core.capture.resolution_loss import estimate_shown_size
from rainrig_core.errors import InputError
from rainrig_core.interfaces.devices import Geometry
from rainrig_core.interfaces.settings import Settings
from rainrig_core.media import Size
from rainrig_core.media.files import expand_path
from rainrig_core.rain.view import View
from rainrig_core.simulation.display import Side
from rainrig_core.storage.outputs import write_output_file

_FILL = 0.92  # the fraction of the frame that the screen spans, which leaves room for a knock
_MAX_SIMULATED_SIDE = 8192
_LENS_BLUR_PX = 0.6  # the sigma of a good lens and the pixel's own area, in sensor pixels
_DIFFRACTION_SIGMA_MM = 0.42 * 550e-6  # of the Airy disc in green light, per unit of f-number
_MIN_CLEARANCE_MM = 20
_MAX_BLUR_PX = 1.4  # calibration refuses more


class RigDesign(TypedDict):
    """The result of `design_rig`. Sizes in `px` are in display pixels."""

    screen_mm: tuple[float, float]
    screen_to_lens_mm: float
    """To the lens's entrance pupil."""
    screen_to_glass_mm: float
    glass_mm: tuple[float, float]
    """The smallest pane that covers the screen, as the lens sees it."""
    sensor_px_per_display_px: float
    screen_blur_px: float
    """The sigma of the screen's blur, from diffraction and a good lens."""
    drop_px: float
    """The diameter of a drop, before defocus."""
    drop_blur_px: float
    """The diameter of the circle of confusion on the glass."""
    max_image_size: Size
    """The largest image that is shown without downscaling."""
    warnings: list[str]
    rig: str
    """The matching simulated rig file, as YAML."""


class _Parts(Settings):
    sensor_mm: tuple[Annotated[float, Field(ge=1, le=200)], Annotated[float, Field(ge=1, le=200)]]
    sensor_px: tuple[
        Annotated[int, Field(ge=160, le=20_000)], Annotated[int, Field(ge=160, le=20_000)]
    ]
    focal_length_mm: float = Field(ge=1, le=200)
    aperture: float = Field(ge=1, le=64)
    monitor_inches: float = Field(ge=2, le=120)
    monitor_px: tuple[Side, Side]
    lens_to_glass_mm: float | None = Field(gt=0)
    tilt_deg: float = Field(ge=0, le=60)
    drop_mm: float = Field(ge=0.2, le=6)

    @property
    def pitch_mm(self) -> float:
        return 25.4 * self.monitor_inches / math.hypot(*self.monitor_px)

    @property
    def sensor_pitch_mm(self) -> float:
        """Square pixels. A video mode may crop the sensor along one axis."""
        return min(mm / px for mm, px in zip(self.sensor_mm, self.sensor_px, strict=True))


def design_rig(
    *,
    sensor_mm: tuple[float, float],
    sensor_px: Size,
    focal_length_mm: float,
    aperture: float,
    monitor_inches: float,
    monitor_px: Size,
    lens_to_glass_mm: float | None = None,
    tilt_deg: float = 20,
    drop_mm: float = 2,
    out: Path | str | None = None,
    overwrite: bool = False,
) -> RigDesign:
    """Compute a rig's distances and optics with a thin-lens model, and its simulated rig.

    Args:
        sensor_mm: The sensor's width and height.
        sensor_px: The width and height of a photo.
        focal_length_mm: The lens's actual focal length, not its 35 mm equivalent.
        aperture: The f-number.
        monitor_inches: The monitor's diagonal.
        monitor_px: The monitor's width and height.
        lens_to_glass_mm: By default 47% of the distance to the screen, as in Rainy Screens.
        tilt_deg: The tilt of the glass from the vertical.
        drop_mm: The diameter of a typical drop.
        out: The file to write the simulated rig to.
        overwrite: Whether to replace an `out` file that this function did not write.

    Returns:
        The distances, the sampling, and the size and blur of a drop.

    Raises:
        InputError: A value is out of range, the glass doesn't fit, or `out` needs `overwrite`.
    """
    try:
        parts = _Parts(
            sensor_mm=sensor_mm,
            sensor_px=sensor_px,
            focal_length_mm=focal_length_mm,
            aperture=aperture,
            monitor_inches=monitor_inches,
            monitor_px=monitor_px,
            lens_to_glass_mm=lens_to_glass_mm,
            tilt_deg=tilt_deg,
            drop_mm=drop_mm,
        )
    except ValidationError as error:
        messages = (f"{item['loc'][0]}: {item['msg']}." for item in error.errors())
        raise InputError("\n".join(dict.fromkeys(messages))) from None
    design = _compute_design(parts)
    if out:
        write_output_file(
            expand_path(out), design["rig"].encode(), command="design", overwrite=overwrite
        )
    return design


def _compute_design(parts: _Parts) -> RigDesign:
    pitch_mm, (width, height) = parts.pitch_mm, parts.monitor_px
    if not 0.05 <= pitch_mm <= 2:
        raise InputError(
            f"monitor_inches and monitor_px give pixels of {pitch_mm:.3f} mm, not 0.05 to 2 mm."
        )
    density = _FILL * min(parts.sensor_px[0] / width, parts.sensor_px[1] / height)
    magnification = density * parts.sensor_pitch_mm / pitch_mm
    screen_mm = (width * pitch_mm, height * pitch_mm)
    geometry, glass_mm = _place_glass(
        parts, parts.focal_length_mm * (1 + 1 / magnification), screen_mm
    )
    view = View.from_geometry(
        parts.monitor_px, geometry, pitch_mm, parts.focal_length_mm / parts.aperture
    )
    diffraction_mm = _DIFFRACTION_SIGMA_MM * parts.aperture * (1 + magnification)
    sensor_blur_px = math.hypot(_LENS_BLUR_PX, diffraction_mm / parts.sensor_pitch_mm)
    design: RigDesign = {
        "screen_mm": screen_mm,
        "screen_to_lens_mm": geometry.screen_to_lens_mm,
        "screen_to_glass_mm": geometry.screen_to_glass_mm,
        "glass_mm": glass_mm,
        "sensor_px_per_display_px": density,
        "screen_blur_px": sensor_blur_px / density,
        "drop_px": parts.drop_mm * view.px_per_mm,
        "drop_blur_px": 2 * view.pane_blur_px,
        "max_image_size": estimate_shown_size(parts.monitor_px, parts.monitor_px, 1),
        "warnings": [],
        "rig": _format_simulated_rig(parts, geometry, sensor_blur_px),
    }
    design["warnings"] = _list_warnings(design)
    return design


def _place_glass(
    parts: _Parts, screen_to_lens_mm: float, screen_mm: tuple[float, float]
) -> tuple[Geometry, tuple[float, float]]:
    """Return the geometry, and the size of the pane that the screen's cone of light crosses."""
    paper = Geometry()
    distance_mm = parts.lens_to_glass_mm or screen_to_lens_mm * (
        1 - paper.screen_to_glass_mm / paper.screen_to_lens_mm
    )
    tilt = math.radians(parts.tilt_deg)
    slope_x, slope_y = (side / 2 / screen_to_lens_mm for side in screen_mm)
    # The depths at which the rays to the screen's top and bottom edges meet the tilted pane.
    near_mm, far_mm = (
        distance_mm / max(1 + sign * slope_y * math.tan(tilt), 1e-6) for sign in (1, -1)
    )
    if far_mm > screen_to_lens_mm - _MIN_CLEARANCE_MM:
        raise InputError(
            f"The screen is {screen_to_lens_mm:.0f} mm from the lens, so glass at "
            f"{distance_mm:.0f} mm and {parts.tilt_deg:g} degrees would not clear it. Lower "
            "lens_to_glass_mm or tilt_deg, or use a longer lens."
        )
    geometry = Geometry(
        screen_to_lens_mm=round(screen_to_lens_mm, 1),
        screen_to_glass_mm=round(screen_to_lens_mm - distance_mm, 1),
        tilt_deg=parts.tilt_deg,
    )
    pupil_mm = parts.focal_length_mm / parts.aperture
    height_mm = slope_y * (near_mm + far_mm) / math.cos(tilt)
    return geometry, (2 * slope_x * far_mm + pupil_mm, height_mm + pupil_mm)


def _list_warnings(design: RigDesign) -> list[str]:
    warnings = []
    if design["sensor_px_per_display_px"] < 1:
        warnings.append(
            "The camera has fewer pixels than the display, so it limits the frames' detail to "
            f"{design['sensor_px_per_display_px']:.0%} of the display's."
        )
    if design["screen_blur_px"] > _MAX_BLUR_PX:
        warnings.append(
            "The screen is too blurred to calibrate. Use a lower f-number, or more sensor pixels."
        )
    if design["drop_blur_px"] > 3 * design["drop_px"]:
        warnings.append(
            "Drops will be too blurred to have an outline. Use a higher f-number or a shorter lens."
        )
    return warnings


def _format_simulated_rig(parts: _Parts, geometry: Geometry, sensor_blur_px: float) -> str:
    scale = min(1, _MAX_SIMULATED_SIDE / max(parts.sensor_px))
    rig: dict[str, dict[str, Any]] = {
        "camera": {
            "use": "simulated",
            "width": round(scale * parts.sensor_px[0]),
            "height": round(scale * parts.sensor_px[1]),
            "focal_length_mm": parts.focal_length_mm,
            "aperture": parts.aperture,
            "blur_px": round(scale * sensor_blur_px, 2),
            "screen_pitch_mm": round(parts.pitch_mm, 4),
        },
        "display": {
            "use": "simulated",
            "width": parts.monitor_px[0],
            "height": parts.monitor_px[1],
        },
        "sprayer": {"use": "simulated", "drop_radius_mm": parts.drop_mm / 2},
        "geometry": geometry.model_dump(),
    }
    return "".join(
        f"{section}:\n" + "".join(f"  {key}: {value}\n" for key, value in options.items())
        for section, options in rig.items()
    )
