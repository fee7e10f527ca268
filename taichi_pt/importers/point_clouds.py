"""Estimation of the sphere radius with which a point cloud is rendered."""

from math import log2

import numpy as np

from taichi_pt.util.validation import Array


def estimate_point_radius(points: Array) -> float:
    """Return the radius at which spheres just cover the surface that `points` sample, if any.

    The distances to the 4th and 16th nearest neighbours in a random subset give the intrinsic
    dimension, which scales the spacing of the subset to that of all points.
    """
    rng = np.random.default_rng(0)
    diagonal = float(np.linalg.norm(np.ptp(points, axis=0))) or 1.0
    subset = points[rng.choice(len(points), min(len(points), 8192), replace=False)]
    if len(subset) <= 17:
        return diagonal / 20
    subset = (subset - subset[0]) / diagonal
    distances_squared = sum((axis[:96, None] - axis) ** 2 for axis in subset.T)
    distances_squared = np.where(distances_squared > 0, distances_squared, 1)
    distances_squared = np.partition(distances_squared, (3, 15), axis=1)
    distance_4, distance_16 = np.sqrt(np.median(distances_squared[:, [3, 15]], axis=0))
    dimension = np.clip(2 / max(log2(distance_16 / distance_4), 0.1), 1, 3)
    spacing = distance_4 * (len(subset) / len(points)) ** (1 / dimension)
    min_radius = 0.1 / len(points) ** 0.5  # keeps a cloud of a few dense clusters visible
    radius = spacing * (0.6 if dimension < 2.4 else 0.3)
    return diagonal * float(np.clip(radius, min_radius, 1 / 20))
