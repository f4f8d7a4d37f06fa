"""The command that plans a rig from its parts."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import rainrig_core
from rainrig_core.cli.options import JsonOption, OverwriteOption
from rainrig_core.cli.streams import print_json

commands = typer.Typer()


@commands.command("design", no_args_is_help=True)
def design_rig(
    sensor_mm: Annotated[
        str, typer.Option(metavar="WxH", help="The sensor's size, as in 22.3x14.9.")
    ],
    sensor_px: Annotated[
        str, typer.Option(metavar="WxH", help="The size of a photo, as in 6000x4000.")
    ],
    focal_length_mm: Annotated[
        float, typer.Option(help="The actual focal length, not the 35 mm equivalent.")
    ],
    aperture: Annotated[float, typer.Option(help="The f-number.")],
    monitor_inches: Annotated[float, typer.Option(help="The monitor's diagonal.")],
    monitor_px: Annotated[
        str, typer.Option(metavar="WxH", help="The monitor's resolution, as in 2560x1440.")
    ],
    lens_to_glass_mm: Annotated[
        float | None,
        typer.Option(
            help="From the lens to the glass. [default: 47% of the distance to the screen]"
        ),
    ] = None,
    tilt_deg: Annotated[float, typer.Option(help="The tilt of the glass from the vertical.")] = 20,
    drop_mm: Annotated[float, typer.Option(help="The diameter of a typical drop.")] = 2,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the matching simulated rig here.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Compute a rig's layout from its camera and monitor."""
    from rainrig_core.cli.terminal import print_message

    design = rainrig_core.design_rig(
        sensor_mm=_parse_size("--sensor-mm", sensor_mm, float),
        sensor_px=_parse_size("--sensor-px", sensor_px, int),
        focal_length_mm=focal_length_mm,
        aperture=aperture,
        monitor_inches=monitor_inches,
        monitor_px=_parse_size("--monitor-px", monitor_px, int),
        lens_to_glass_mm=lens_to_glass_mm,
        tilt_deg=tilt_deg,
        drop_mm=drop_mm,
        out=out,
        overwrite=overwrite,
    )
    if as_json:
        print_json(design)
        return
    values_by_label = {
        "Screen": "{:.0f}x{:.0f} mm".format(*design["screen_mm"]),
        "Screen to lens": f"{design['screen_to_lens_mm']:.0f} mm",
        "Screen to glass": f"{design['screen_to_glass_mm']:.0f} mm",
        "Glass": "at least {:.0f}x{:.0f} mm".format(*design["glass_mm"]),
        "Sampling": f"{design['sensor_px_per_display_px']:.2f} sensor pixels per display pixel",
        "Screen blur": f"{design['screen_blur_px']:.2f} display pixels (sigma)",
        "Largest image": "{}x{} without downscaling".format(*design["max_image_size"]),
        f"A {drop_mm:g} mm drop": f"{design['drop_px']:.0f} display pixels wide, "
        f"blurred over {design['drop_blur_px']:.0f}",
        "Simulated rig": str(out or "add --out FILE to write it"),
    }
    for label, value in values_by_label.items():
        print_message(f"{label + ':':<17}{value}")
    for warning in design["warnings"]:
        print_message(f"Warning: {warning}")


def _parse_size[Number](
    option: str, text: str, parse_number: Callable[[str], Number]
) -> tuple[Number, Number]:
    try:
        width, height = map(parse_number, text.lower().split("x"))
    except ValueError:
        raise rainrig_core.InputError(f"{option}: expected WIDTHxHEIGHT, not '{text}'.") from None
    return width, height
