"""Clustering and scores, compared with scikit-learn, scikit-image and cityscapesScripts."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn import metrics
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.mixture import GaussianMixture

from rainrig_core import evaluate_files, find_label_set, read_image, segment_files, ssim
from rainrig_core.simulation.streets import draw_street
from tests.benchmarks.comparison import (
    LARGE,
    OUTPUT_DIRECTORY,
    SMALL,
    Comparison,
    create_image_directory,
)
from tests.support import load_cityscapes_scorer

CLUSTER_COUNT = 5
LABELS = "cityscapes_label_ids"


def create_clustering_comparisons():
    def cluster_with_gaussian_mixture(image):
        return GaussianMixture(CLUSTER_COUNT, random_state=0).fit_predict(_flatten_pixels(image))

    def cluster_with_ward(image):
        small = cv2.resize(image, (480, 270), interpolation=cv2.INTER_AREA)
        tree = AgglomerativeClustering(CLUSTER_COUNT, connectivity=grid_to_graph(270, 480))
        return tree.fit_predict(_flatten_pixels(small))

    for use, baseline_name, baseline, imports in [
        (
            "gmm",
            "`GaussianMixture` on all pixels",
            cluster_with_gaussian_mixture,
            "cv2, sklearn.mixture",
        ),
        (
            "hierarchical",
            "grid-connected Ward, at just 480x270",
            cluster_with_ward,
            "cv2, sklearn.cluster",
        ),
    ]:
        for size in (SMALL[1], (1920, 1080)):
            directory, (path,), name = create_image_directory(1, size)
            api = partial(
                segment_files, directory, OUTPUT_DIRECTORY, use, options={"clusters": CLUSTER_COUNT}
            )
            arguments = [
                "segment",
                directory,
                "--out",
                OUTPUT_DIRECTORY,
                "--model",
                use,
                f"--set=clusters={CLUSTER_COUNT}",
            ]
            yield Comparison(
                f"`{use}`",
                baseline_name,
                name,
                partial(baseline, read_image(path)),
                api,
                arguments,
                imports,
            )


def create_evaluation_comparisons():
    datasets = [
        _create_evaluation_directories(*count_and_size) for count_and_size in (SMALL, LARGE)
    ]
    for root, name in datasets:
        first_image, second_image = (read_image(root / side / "000.png") for side in "ab")
        baseline, size = partial(_compute_scikit_ssim, first_image, second_image), name.split()[-1]
        yield Comparison(
            "`ssim`", "scikit-image", size, baseline, partial(ssim, first_image, second_image)
        )
    for root, name in datasets:
        sides = [root / "a", root / "b"]
        yield Comparison(
            "PSNR and SSIM",
            "scikit-image",
            name,
            partial(_score_with_scikit_image, root),
            partial(evaluate_files, *sides),
            ["evaluate", *sides],
            "cv2, skimage.metrics.simple_metrics",
        )
    scorer = load_cityscapes_scorer(OUTPUT_DIRECTORY / "scores.json")
    for root, name in datasets:
        masks = [root / "prediction", root / "truth"]
        path_lists = [sorted(map(str, directory.iterdir())) for directory in masks]
        yield Comparison(
            "mIoU",
            f"cityscapesScripts, {'un' * (not scorer.CSUPPORT)}compiled",
            name,
            partial(scorer.evaluateImgLists, *path_lists, scorer.args),
            partial(evaluate_files, *masks, labels=LABELS),
            ["evaluate", *masks, "--labels", LABELS],
            scorer.__name__,
        )
    for root, name in (datasets[0], _create_evaluation_directories(3, LARGE[1])):
        masks, image_directory = [root / "clusters", root / "truth"], root / "a"
        yield Comparison(
            "clustering measures",
            "scikit-learn",
            name,
            partial(_score_with_scikit_learn, root),
            partial(evaluate_files, *masks, labels=LABELS, pictures=image_directory),
            ["evaluate", *masks, "--labels", LABELS, "--pictures", image_directory],
            "cv2, sklearn.metrics",
        )


def _create_evaluation_directories(count, size):
    _, paths, name = create_image_directory(count, size)
    root = Path(name)
    for index, path in enumerate(paths):
        image = read_image(path)
        ground_truth = find_label_set(LABELS).encode_stored_ids(
            draw_street(size, np.random.default_rng(index))[1]
        )
        sides = {"a": image, "b": image // 2, "clusters": image[..., 1] // 52}
        sides |= {"truth": ground_truth, "prediction": np.roll(ground_truth, (5, 9), (0, 1))}
        for side, content in sides.items():
            (root / side).mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(content).save(root / side / f"{path.stem}.png", compress_level=1)
    return root, name


def _flatten_pixels(image):
    return image.reshape(-1, 3).astype(float)


def _compute_luma(image):
    return cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb)[..., 0]


def _compute_scikit_ssim(first_image, second_image):
    return structural_similarity(_compute_luma(first_image), _compute_luma(second_image))


def _score_with_scikit_image(root):
    for path in (root / "a").iterdir():
        pair = [_compute_luma(cv2.imread(root / side / path.name)) for side in "ab"]
        peak_signal_noise_ratio(*pair)
        structural_similarity(*pair)


def _score_with_scikit_learn(root):
    for path in (root / "a").iterdir():
        points = _flatten_pixels(cv2.imread(path))
        ground_truth, ids = (
            cv2.imread(root / side / path.name, cv2.IMREAD_GRAYSCALE).ravel()
            for side in ("truth", "clusters")
        )
        metrics.davies_bouldin_score(points, ids)
        metrics.silhouette_score(points, ids, sample_size=2000, random_state=0)
        for metric in (
            metrics.cluster.pair_confusion_matrix,
            metrics.rand_score,
            metrics.fowlkes_mallows_score,
            metrics.homogeneity_score,
            metrics.normalized_mutual_info_score,
        ):
            metric(ground_truth, ids)
