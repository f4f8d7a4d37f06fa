"""The `hierarchical` segmenter."""

import math
from functools import partial
from itertools import product

import cv2
import numpy as np

from rainrig_plugins.segment.clustering.base import Clustering, ClusteringProblem

_MAX_CELL_COUNT = 14_400


class Hierarchical(Clustering):
    """Ward's clustering of neighbouring cells, with boundaries refined per pixel."""

    def create_problem(self, features: np.ndarray) -> ClusteringProblem:
        from sklearn.cluster import ward_tree
        from sklearn.feature_extraction.image import grid_to_graph

        cells = _downscale_features(features)
        points = cells.reshape(-1, cells.shape[2]).astype(np.float64)
        neighbours = grid_to_graph(*cells.shape[:2])
        merges = ward_tree(points, connectivity=neighbours)[0] if len(points) > 1 else np.empty(0)

        def cluster_pixels(cluster_count: int) -> np.ndarray:
            cell_ids = _cut_tree(merges, cluster_count).reshape(cells.shape[:2]).astype(np.uint8)
            return (
                cell_ids
                if cells.shape == features.shape
                else _refine_boundaries(features, cells, cell_ids)
            )

        return ClusteringProblem(points, partial(_cut_tree, merges), cluster_pixels)


def _downscale_features(features: np.ndarray) -> np.ndarray:
    height, width = features.shape[:2]
    scale = min(1, math.sqrt(_MAX_CELL_COUNT / (height * width)))
    size = [min(max(1, round(side * scale)), _MAX_CELL_COUNT) for side in (width, height)]
    planes = (
        cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in cv2.split(features)
    )
    return np.dstack(list(planes)).astype(np.float32)


def _cut_tree(merges: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return each leaf's cluster id when the merges are stopped at `cluster_count` groups."""
    leaf_count = len(merges) + 1
    merge_count = leaf_count - cluster_count
    roots = np.arange(leaf_count + merge_count)
    roots[merges[:merge_count]] = leaf_count + np.arange(merge_count)[:, None]
    while ((parents := roots[roots]) != roots).any():
        roots = parents
    return np.unique(roots[:leaf_count], return_inverse=True)[1]


def _refine_boundaries(features: np.ndarray, cells: np.ndarray, cell_ids: np.ndarray) -> np.ndarray:
    """Return pixel ids. Near a boundary, a pixel takes the id of the most similar of 3x3 cells."""
    cell_rows, cell_columns = (
        np.arange(pixel_count) * cell_count // pixel_count
        for pixel_count, cell_count in zip(features.shape[:2], cell_ids.shape, strict=True)
    )
    is_boundary = cv2.morphologyEx(cell_ids, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    ids: np.ndarray = cell_ids[cell_rows][:, cell_columns]
    rows, columns = np.nonzero(is_boundary[cell_rows][:, cell_columns])
    pixels, min_distance = features[rows, columns], np.full(len(rows), np.inf, np.float32)
    for row_offset, column_offset in product((0, -1, 1), repeat=2):
        cell = (
            np.clip(cell_rows[rows] + row_offset, 0, cell_ids.shape[0] - 1),
            np.clip(cell_columns[columns] + column_offset, 0, cell_ids.shape[1] - 1),
        )
        distance = np.square(pixels - cells[cell]).sum(axis=1)
        is_closer = distance < min_distance
        ids[rows[is_closer], columns[is_closer]], min_distance[is_closer] = (
            cell_ids[cell][is_closer],
            distance[is_closer],
        )
    return ids
