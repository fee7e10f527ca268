"""World-space bounds of shapes."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from taichi_pt.util.validation import Array

_UNIT_BOX_CORNERS = np.array(list(product((0, 1), repeat=3)))


class BoundingSpheres(NamedTuple):
    """Spheres, or points if `radii` is 0, whose convex hull contains a shape."""

    points: Array
    radii: Array | float = 0.0

    @property
    def bounds(self) -> Array:
        """The minimum and maximum corners of their axis-aligned bounding box."""
        axes = np.ascontiguousarray(self.points.T)  # Contiguous rows reduce much faster.
        return np.array([(axes - self.radii).min(axis=1), (axes + self.radii).max(axis=1)])


class Bounded(Protocol):
    def iter_bounding_spheres(self, read_back: bool = True) -> Iterator[BoundingSpheres]: ...


def iter_bounding_spheres(
    shapes: Iterable[Bounded], read_back: bool = True
) -> Iterator[BoundingSpheres]:
    """Chain `Shape.iter_bounding_spheres` over `shapes`."""
    for shape in shapes:
        yield from shape.iter_bounding_spheres(read_back)


def compute_bounds(sphere_sets: Iterable[BoundingSpheres]) -> Array:
    """Return the minimum and maximum corners of the box that contains all `sphere_sets`."""
    boxes = np.array([spheres.bounds for spheres in sphere_sets])
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def transform_box_corners(bounds: Array, matrices: Array) -> Array:
    """Return the eight corners of the box `bounds` under each of `matrices`, as (n, 8, 3)."""
    corners = bounds[0] + _UNIT_BOX_CORNERS * (bounds[1] - bounds[0])
    return np.asarray(corners @ matrices[:, :3, :3].transpose(0, 2, 1) + matrices[:, None, :3, 3])
