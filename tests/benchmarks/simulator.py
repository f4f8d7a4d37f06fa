"""`Rain` beside albumentations' `Spatter` and nrtk's water droplets."""

from functools import partial
from statistics import median

import cv2

from rainrig_core import Rain, rain_files
from tests.benchmarks import create_clip, load_images, measure_seconds, transform_video
from tests.benchmarks.comparison import (
    LARGE,
    OUTPUT_DIRECTORY,
    SMALL,
    Comparison,
    create_image_directory,
)

SIZES = {(256, 256): 301, (2048, 1024): 101, (3840, 2160): 31}


def measure_frame_times():
    def measure_median_ms(transform, images):
        transform(images[0])
        return 1000 * median(measure_seconds(partial(transform, image)) for image in images)

    threads, figures = cv2.getNumThreads(), {}
    cv2.setNumThreads(1)
    for size, count in SIZES.items():
        sources = list(load_images(8, size))
        images = [sources[index % 8] for index in range(count)]
        peer_times_ms = {"spatter": measure_median_ms(_create_spatter(), images[: count // 4])}
        if size == min(SIZES):  # it takes most of a minute for a large frame
            peer_times_ms["nrtk"] = measure_median_ms(_create_droplets(), images[:5])
        for preset in ("any", "downpour"):
            ms = measure_median_ms(Rain(seed=12, preset=preset), images)
            ratios = {f"times_{peer}": time_ms / ms for peer, time_ms in peer_times_ms.items()}
            figures["{}x{} {}".format(*size, preset)] = {"ms": ms, **ratios}
    cv2.setNumThreads(threads)
    return figures


def create_rain_comparisons():
    def create_comparison(feature, source, name, peer):
        api, arguments = (
            partial(rain_files, source, OUTPUT_DIRECTORY),
            ["rain", source, "--out", OUTPUT_DIRECTORY],
        )
        return Comparison(
            feature, "albumentations' `Spatter`", name, peer, api, arguments, "albumentations"
        )

    def run_peer(paths):
        for path in paths:
            cv2.imwrite(OUTPUT_DIRECTORY / f"{path.stem}.png", spatter(cv2.imread(path)))

    spatter = _create_spatter()
    for directory, paths, name in (create_image_directory(*spec) for spec in (SMALL, LARGE)):
        yield create_comparison("`rain`", directory, name, partial(run_peer, paths))
    for path, name in (create_clip(30, SMALL[1]), create_clip(60, (1920, 1080))):
        yield create_comparison(
            "`rain` on video", path, name, partial(transform_video, path, OUTPUT_DIRECTORY, spatter)
        )


def _create_droplets():
    from nrtk.impls.perturb_image.environment import WaterDropletPerturber

    perturber = WaterDropletPerturber(seed=0)
    return lambda image: perturber(image=image)[0]


def _create_spatter():
    import albumentations

    transform = albumentations.Spatter(p=1)
    return lambda image: transform(image=image)["image"]
