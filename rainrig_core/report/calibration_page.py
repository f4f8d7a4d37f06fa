"""An HTML page with a calibration's metrics and error maps."""

from pathlib import Path

import cv2
import numpy as np

from rainrig_core.media import Array, encode_image
from rainrig_core.rectification.calibration_record import Calibration
from rainrig_core.report.tables import Table
from rainrig_core.report.templating import encode_data_url, write_page

_METRIC_FORMATS = {
    "dense_error_px": ("Alignment error (median, per point seen)", "{:.3f} screen px"),
    "homography_error_px": ("The same with a homography alone", "{:.3f} screen px"),
    "probe_psnr_db": ("A dry test image against its source", "{:.1f} dB"),
    "colour_error_levels": ("Colour error (median)", "{:.2f} of 255"),
    "sensor_px_per_screen_px": ("Sensor pixels to a screen pixel", "{:.2f}"),
    "blur_px": ("Blur (sigma)", "{:.2f} screen px"),
    "noise_levels": ("Noise", "{:.2f} of 255"),
    "moire": ("Moiré on white, before it is divided out", "{:.2%}"),
    "vignetting": ("Light lost in the darkest corner", "{:.0%}"),
    "flare": ("Flare at the centre of a white screen, before it is subtracted", "{:.1%}"),
    "chromatic_aberration_px": ("Chromatic aberration, before it is corrected", "{:.2f} screen px"),
    "black_level": ("Black, as a share of white", "{:.2%}"),
    "settle_s": ("Settle time", "{:.3f} s"),
}


def write_calibration_page(directory: Path) -> Path:
    """Write `calibration.html` into a calibration directory, and return its path."""
    calibration = Calibration.load(directory)
    rows = [
        [label, value_format.format(calibration.figures[key])]
        for key, (label, value_format) in _METRIC_FORMATS.items()
        if key in calibration.figures  # an earlier release measured fewer
    ]
    white, maps = calibration.white[..., 1], calibration.maps
    heat_maps = [
        _render_heat_map("Alignment error", maps["dense_error_px"], 0.25, "screen px"),
        _render_heat_map(
            "Alignment error with a homography alone", maps["homography_error_px"], 1, "screen px"
        ),
        _render_heat_map(
            "Error in a dry test image", cv2.blur(maps["probe_error_levels"], (5, 5)), 8, "of 255"
        ),
        _render_heat_map("Light lost", 100 * (1 - white / white.max()), 25, "%"),
    ]
    metrics_table = Table("Figures", ["Measure", "Value"], rows)
    return write_page(
        directory / "calibration.html",
        "calibration.html",
        name=directory.name,
        metrics_table=metrics_table,
        maps=heat_maps,
    )


def _render_heat_map(
    title: str, values: Array, min_upper_limit: float, unit: str
) -> dict[str, str]:
    """Return the data URL and caption of a heat map of `values`.

    The colour scale reaches at least `min_upper_limit`, so that small errors appear small.
    """
    upper_limit = max(min_upper_limit, float(values.max()))
    colours = cv2.applyColorMap(
        np.clip(255 * values / upper_limit, 0, 255).astype(np.uint8), cv2.COLORMAP_VIRIDIS
    )
    url = encode_data_url(encode_image(cv2.cvtColor(colours, cv2.COLOR_BGR2RGB)), ".png")
    caption = f"{title}: from 0 (purple) to {upper_limit:.2g} {unit} (yellow)"
    return {"url": url, "caption": caption}
