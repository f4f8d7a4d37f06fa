"""`derain_video`: its interface, and the estimate over time with a network of known errors."""

from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest

from rainrig_core import Derainer, RainRigError, derain_files
from rainrig_core.metrics import psnr
from rainrig_plugins.derain.compact.video import derain_frames
from rainrig_plugins.derain.compact.water_estimate import LOOKAHEAD_FRAME_COUNT
from tests.support.videos import read_frames, write_video

PLUGIN = """
from rainrig_core import Derainer, hookimpl

class Counter(Derainer):
    def __init__(self, *, frame_count: int = 3):
        self.frame_count = frame_count

    def derain(self, image):
        image[:] = 200
        return image

    def derain_video(self, frames):
        for index, frame in enumerate((list(frames) * 2)[: self.frame_count]):
            yield frame * 0 + 50 * index

@hookimpl
def rainrig_derainers():
    return {"counter": Counter}
"""


def run_counter(**arguments):
    Path("counter.py").write_text(PLUGIN)
    write_video(Path("in.mp4"), [np.full((32, 48, 3), 99, np.uint8)] * 3, 10)
    derain_files("in.mp4", "out.mp4", "counter", plugins=["counter.py"], **arguments)
    return [frame.image.mean() for frame in read_frames(Path("out.mp4"))]


def test_the_command_uses_derain_video_unless_it_is_per_frame():
    assert run_counter() == pytest.approx([0, 50, 100], abs=3)
    assert run_counter(per_frame=True) == pytest.approx([200] * 3, abs=3)


@pytest.mark.parametrize("frame_count", [2, 4])
def test_a_wrong_frame_count_is_refused(frame_count):
    with pytest.raises(RainRigError, match="one image for each frame"):
        run_counter(options={"frame_count": frame_count})
    assert not Path("out.mp4").exists()


def test_frames_keep_their_format():
    class Inverter(Derainer):
        def derain(self, image):
            return 255 - image

        def derain_video(self, frames):
            return (255 - frame for frame in frames)

    (result,) = Inverter().derain_video([PIL.Image.new("RGB", (8, 8), (5, 5, 5))])
    assert result.getpixel((0, 0)) == (250, 250, 250)


def create_scene(seed, frame_count):
    """Return grey frames of a moving texture."""
    texture = cv2.resize(np.random.default_rng(seed).integers(40, 160, (6, 8), np.uint8), (96, 64))
    return [np.dstack([np.roll(texture, index, 1)] * 3) for index in range(frame_count)]


def add_drop(frame, left):
    """The drop raises red alone, so that `predict_with_noise` finds it at any shift."""
    frame = frame.copy()
    frame[16:48, left : left + 24, 0] += 90
    return frame


def predict_with_noise(image):
    noise = np.random.default_rng(int(image.sum())).integers(-4, 5, (*image.shape[:2], 1))
    return (image[..., [1, 1, 1]] + noise).astype(np.uint8)


def compute_psnrs(rainy, clean, long_side=None):
    results = derain_frames(predict_with_noise, rainy, lambda frame: long_side)
    return np.array([psnr(*pair, "rgb") for pair in zip(results, clean, strict=True)])


PER_FRAME_PSNR_DB = 39.9  # of uniform noise from -4 to 4


def test_errors_average_out_under_a_static_drop():
    clean = create_scene(0, 30)
    assert compute_psnrs([add_drop(f, 8) for f in clean], clean).min() > PER_FRAME_PSNR_DB + 5


def test_a_downscaled_frame_is_corrected_at_its_own_size():
    clean = create_scene(0, 12)
    rainy = [add_drop(frame, 8) for frame in clean]
    assert compute_psnrs(rainy, clean, 48).min() > psnr(rainy[0], clean[0], "rgb") + 12


def test_a_cut_resets_the_estimate():
    clean = create_scene(0, 15) + create_scene(1, 15)
    rainy = [add_drop(frame, 8 if index < 15 else 60) for index, frame in enumerate(clean)]
    assert compute_psnrs(rainy, clean).min() > PER_FRAME_PSNR_DB + 4


def test_water_that_moves_across_the_frame_is_still_removed():
    clean = create_scene(0, 30)
    rainy = [add_drop(frame, 2 * index) for index, frame in enumerate(clean)]
    assert compute_psnrs(rainy, clean).mean() > PER_FRAME_PSNR_DB - 3


def test_frames_are_read_a_bounded_number_ahead():
    frames = iter(create_scene(0, 100))
    next(derain_frames(predict_with_noise, frames, lambda frame: None))
    assert 100 - len(list(frames)) <= LOOKAHEAD_FRAME_COUNT + 5
