import base64
import json
import shutil
from html.parser import HTMLParser

from rainrig_core import calibrate, write_report
from rainrig_core.media import decode_photo
from tests.support import RecordingProgress, make_street_image, read_frame_records, write_file
from tests.support.videos import write_video

HTML_PAYLOAD = "<img src=x onerror=alert(1)> & [bold]"


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.links = "", []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def decode_images(self):
        assert all(link.startswith("data:image/") for link in self.links)
        return [decode_photo(base64.b64decode(link.partition(",")[2])) for link in self.links]


def test_report_embeds_scores_and_images(run_recipe, captured_directory):
    summary = run_recipe()
    page = ParsedPage(summary.report)
    assert all(f"{row['psnr_db']:.2f}" in page.text for row in summary.results["reconstruction"])
    assert "simulated" in page.text
    assert [image.shape for image in page.decode_images()] == [(96, 192, 3)] * 3 * 4


def test_report_escapes_user_text_and_needs_no_dataset(run_recipe, output_directory, tmp_path):
    for split in ("train", "val"):
        write_file(tmp_path / "data" / split / f"{HTML_PAYLOAD}.png", make_street_image(len(split)))
    run_recipe("passes=[]", f"dataset={{use: folder, root: data, terms: '{HTML_PAYLOAD}'}}")
    shutil.rmtree(tmp_path / "data")
    page = ParsedPage(write_report(output_directory))
    assert page.text.count(HTML_PAYLOAD) == 3
    assert len(page.decode_images()) == 1


def test_an_unfinished_run_has_a_report(captured_directory):
    assert "9 of 9" in ParsedPage(write_report(captured_directory)).text


def test_calibrate_writes_a_page_of_error_maps(calibrated_directory):
    (path,) = calibrate("simulated_small", out=calibrated_directory)
    page = ParsedPage(path)
    assert "Settle time" in page.text
    assert len(page.decode_images()) == 4


def test_report_can_be_written_during_a_run(run_recipe, output_directory):
    page_texts = []

    class ReportingProgress(RecordingProgress):
        def task(self, label, total):
            if label.startswith("Segmenting"):
                page_texts.append(ParsedPage(write_report(output_directory)).text)
            return super().task(label, total)

    run_recipe(
        "passes=[{name: wet, rain: any}]",
        "segment={use: unet, width: 4, train: {epochs: 2, crop: 32}}",
        progress=ReportingProgress(),
    )
    assert all(
        text in page_texts[0]
        for text in ("None yet.", "Training loss", "holdout mIoU", "Rain coverage")
    )


def test_report_size_is_independent_of_frame_count(captured_directory):
    initial_size, (*_, record) = (
        write_report(captured_directory).stat().st_size,
        read_frame_records(captured_directory),
    )
    with (captured_directory / "frames.jsonl").open("a") as file:
        file.writelines(json.dumps(record | {"id": str(index)}) + "\n" for index in range(100_000))
    assert "100009 of 9" in ParsedPage(write_report(captured_directory)).text
    assert (captured_directory / "report.html").stat().st_size < initial_size + 10_000


def test_real_footage_is_shown_before_and_after_and_never_scored(run_recipe, tmp_path):
    write_video(tmp_path / "drive/clip.mp4", [make_street_image(n, (64, 48)) for n in range(9)], 5)
    write_file(tmp_path / "drive/still.jpg", make_street_image(0, (64, 48)))
    summary = run_recipe("passes=[]", "derain={use: compact}", "footage=drive")
    assert [frame["id"] for frame in summary.results["footage"]] == [
        *(f"clip.mp4/00000{n}" for n in (1, 3, 5, 7)),
        "still.jpg",
    ]
    assert (summary.complete, summary.results["reconstruction"]) == (True, [])
    assert [image.shape for image in ParsedPage(summary.report).decode_images()].count(
        (48, 64, 3)
    ) == 10
