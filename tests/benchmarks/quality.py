"""How good the models' results are, on real images."""

import numpy as np
from sklearn.mixture import GaussianMixture

from rainrig_core import load_derainer, pair_by_name, psnr, read_image, ssim
from rainrig_plugins.segment.clustering.gmm import fit_mixture, sample_pixels
from tests.benchmarks import load_images
from tests.support import SHARED_DATA

RAINY_SETS = {
    "qian": ("qian/test_a/data", "qian/test_a/gt"),
    **{
        name: (f"real_drops/{name}/rainy", f"real_drops/{name}/clean")
        for name in ("robotcar", "sharp", "soft")
    },
}
DRY_SETS = {
    "qian": "qian/test_a/gt/*",
    "bdd100k": "bdd100k/images/*/val/*",
    "coco": "coco/val2017/*",
    "camvid": "camvid/val/*",
}
NIGHT_LEVEL, LAMP_LEVEL = 50, 240


def score_real_rain(model_name="compact"):
    """Score a derainer on real drops, and measure what it does to dry images and their lamps."""
    if not SHARED_DATA.is_dir():
        return "needs the shared data"
    model, figures = load_derainer(model_name), {}
    for name, directories in RAINY_SETS.items():
        paths = pair_by_name(*(SHARED_DATA / directory for directory in directories)).pairs
        pairs = [(model.derain(read_image(rainy)), read_image(clean)) for rainy, clean in paths]
        figures[name] = {
            score.__name__: np.mean([score(*pair) for pair in pairs]) for score in (psnr, ssim)
        }
    lamp_ratios = []
    for name, pattern in DRY_SETS.items():
        scores = []
        for image in map(read_image, sorted(SHARED_DATA.glob(pattern))):
            derained, is_lamp = model.derain(image), image.max(2) >= LAMP_LEVEL
            scores.append(psnr(derained, image))
            if name == "bdd100k" and image.mean() < NIGHT_LEVEL and is_lamp.any():
                lamp_ratios.append(derained[is_lamp].mean() / image[is_lamp].mean())
        figures[f"dry {name}"] = {
            "mean": np.mean(scores),
            "worst": min(scores),
            "under 40 dB": sum(score < 40 for score in scores),
        }
    return figures | {"lamp brightness": {"mean": np.mean(lamp_ratios), "worst": min(lamp_ratios)}}


def measure_gmm_likelihood():
    """What `gmm` gains or loses in log-likelihood by fitting only a sample of the pixels."""
    image = list(load_images(31, (1920, 1080)))[-1]
    pixels = image.reshape(-1, 3).astype(float)
    theirs = GaussianMixture(5, random_state=0).fit(pixels).score(pixels)
    return {"gain": (fit_mixture(sample_pixels(image), 5).score(pixels) - theirs) / abs(theirs)}
