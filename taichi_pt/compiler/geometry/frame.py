"""The normalised coordinate frames in which vertices are stored."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from taichi_pt.scene.bounds import BoundingSpheres
from taichi_pt.util.validation import Array


class NormalizedFrame(NamedTuple):
    """Render space, or an instanced mesh's object space: `p` maps to `(p - center) / scale`."""

    center: Array
    scale: float


def fit_frame(sphere_sets: Iterable[BoundingSpheres]) -> NormalizedFrame:
    """Return a frame in which the spheres fit in [-1, 1]^3.

    Its origin is the mean of their centres, because floats are most precise near zero.
    """
    sphere_sets = list(sphere_sets)
    if not sphere_sets:
        return NormalizedFrame(np.zeros(3), 1.0)
    total = np.sum([np.ones(len(centers)) @ centers for centers, _ in sphere_sets], axis=0)
    center = total / sum(len(centers) for centers, _ in sphere_sets)
    scale = max(np.abs(centers - center).max() + np.max(radii) for centers, radii in sphere_sets)
    return NormalizedFrame(center, float(scale) or 1.0)
