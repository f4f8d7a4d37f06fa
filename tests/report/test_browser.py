"""The report in Chromium."""

import io
import shutil

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import sync_playwright

from tests.support import write_file
from tests.support.robustness_run import run_robustness

HTML_PAYLOAD = "<img src=x onerror=alert(1)>'\""


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page(offline=True)
        browser.close()


def test_slider_and_overlays_switch_layers_and_names_are_escaped(run_recipe, page, tmp_path):
    write_file(
        tmp_path / f"data/images/val/{HTML_PAYLOAD}.png",
        np.full((96, 192, 3), (0, 0, 250), np.uint8),
    )
    write_file(tmp_path / f"data/masks/val/{HTML_PAYLOAD}.png", np.zeros((96, 192), np.uint8))
    write_file(tmp_path / "red.py", PLUGIN_SOURCE)
    summary = run_recipe(
        "dataset={use: folder, root: data, labels: {classes: {grass: [0, 250, 0]}}}",
        "passes=[{name: rainy, rain: {coverage: 0.01}}]",
        "derain={use: red}",
        "segment={use: gmm}",
        plugins=["red.py"],
    )
    unexpected_events = []
    page.on("console", lambda message: unexpected_events.append(message.text))
    page.on("pageerror", unexpected_events.append)
    page.on("dialog", unexpected_events.append)
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "data:")) or unexpected_events.append(request.url)
        ),
    )
    page.goto(summary.report.as_uri())
    figure = page.locator(".compare").first
    layers = figure.locator(".layers")

    def get_dominant_channels():
        """Return the dominant colour channel at 10%, 40% and 90% of the width."""
        screenshot = np.asarray(PIL.Image.open(io.BytesIO(layers.screenshot())).convert("RGB"))
        return "".join(
            "rgb"[np.median(screenshot[:, int(x * screenshot.shape[1])], 0).argmax()]
            for x in (0.1, 0.4, 0.9)
        )

    assert HTML_PAYLOAD in figure.locator("figcaption").inner_text()
    assert get_dominant_channels() == "bbr"
    layers.click(position={"x": layers.bounding_box()["width"] / 4, "y": 20})
    assert get_dominant_channels() == "brr"
    figure.get_by_label("Labels").select_option("truth")
    assert get_dominant_channels() == "ggg"
    figure.get_by_label("Labels").select_option("by gmm")
    assert figure.locator("img[data-segmenter]:visible").count() == 2
    figure.get_by_label("Labels").select_option("none")
    figure.get_by_label("Right").select_option("Original")
    assert get_dominant_channels() == "bbb"
    assert page.locator("svg", has_text="Elbow of gmm").is_visible()
    assert unexpected_events == []


def test_report_opens_with_the_chart_its_table_and_the_worst_frames(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(run_robustness("first").report.resolve().as_uri())
    answer = page.locator(".answer").first
    for element in (answer.locator("svg"), answer.locator("tr").last):
        box = element.bounding_box()
        assert box["x"] + box["width"] <= 1280
        assert box["y"] + box["height"] <= 800
    assert answer.locator("path.interval").count() == 12
    image_widths = page.locator(".panels img").evaluate_all("all => all.map(i => i.naturalWidth)")
    assert image_widths == [64] * 3 * 4


PLUGIN_SOURCE = """
from rainrig_core import Derainer, hookimpl

class Red(Derainer):
    def derain(self, image):
        return image[..., ::-1]

@hookimpl
def rainrig_derainers():
    return {"red": Red}
"""
