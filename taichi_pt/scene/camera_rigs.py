"""Sets of cameras around a scene."""

from collections.abc import Iterable
from itertools import product
from math import atan, radians, sin, tan

import numpy as np

from taichi_pt.scene.bounds import compute_bounds, iter_bounding_spheres
from taichi_pt.scene.camera import Camera, Point, compute_orbit_direction, get_upright_axes
from taichi_pt.scene.scene import Scene, validate_scene
from taichi_pt.util.validation import (
    validate_integer,
    validate_number,
    validate_positive,
    validate_triple,
)

_FILL_FRACTION = 0.95  # of the image's shorter side
_GOLDEN_ANGLE = 180 * (3 - 5**0.5)


def orbit_cameras(
    scene: Scene,
    count: int,
    *,
    elevation: float = 20,
    start: float = 0,
    target: Point | None = None,
    distance: float | None = None,
    fov: float = 40,
    aspect: float = 1,
) -> list[Camera]:
    """Return `count` cameras on a circle about the scene's up axis, anticlockwise from above.

    The first is `start` degrees from the front. By default they look at the centre of the shapes,
    from a distance at which all shapes fit any image whose width / height is at least `aspect`.
    """
    orbit_fractions = np.arange(validate_integer("count", count, 1)) / count
    azimuths = validate_number("start", start) + 360 * orbit_fractions
    angles = product(azimuths, [validate_number("elevation", elevation, -90, 90)])
    return _create_cameras(scene, angles, target, distance, fov, aspect)


def hemisphere_cameras(
    scene: Scene,
    count: int,
    *,
    elevation: tuple[float, float] = (0, 90),
    seed: int | None = None,
    target: Point | None = None,
    distance: float | None = None,
    fov: float = 40,
    aspect: float = 1,
) -> list[Camera]:
    """Return `count` cameras on a Fibonacci spiral, uniform in area between two elevations.

    With a `seed` they are sampled at random instead. Other parameters are as in `orbit_cameras`.
    """
    indices = np.arange(validate_integer("count", count, 1))
    if np.shape(elevation) != (2,):
        raise ValueError(f"elevation must be (lowest, highest) in degrees, got {elevation!r}")
    low, high = (sin(radians(validate_number("elevation", angle, -90, 90))) for angle in elevation)
    area_fractions, azimuths = (indices + 0.5) / count, indices * _GOLDEN_ANGLE
    if seed is not None:
        rng = np.random.default_rng(validate_integer("seed", seed, 0))
        area_fractions, azimuths = (rng.random((count, 2)) * (1, 360)).T
    angles = zip(azimuths, np.degrees(np.arcsin(low + area_fractions * (high - low))), strict=True)
    return _create_cameras(scene, angles, target, distance, fov, aspect)


def _create_cameras(
    scene: Scene,
    angles: Iterable[tuple[float, float]],
    target: Point | None,
    distance: float | None,
    fov: float,
    aspect: float,
) -> list[Camera]:
    _, up, front = get_upright_axes(validate_scene(scene).up)
    slope = tan(radians(validate_number("fov", fov, 1e-6, 179) / 2))
    slope *= _FILL_FRACTION * min(validate_positive("aspect", aspect), 1)
    sphere_sets = (
        list(iter_bounding_spheres(scene.shapes)) if target is None or distance is None else []
    )
    if not sphere_sets and (target is None or distance is None):
        raise ValueError("scene has no shape with finite bounds to frame: pass target and distance")
    if target is None:
        target = compute_bounds(sphere_sets).mean(axis=0)
    center = np.array(validate_triple("target", target))
    if distance is None:
        bounding_radius = max(
            (np.linalg.norm(points - center, axis=1) + radii).max() for points, radii in sphere_sets
        )
        distance = float(bounding_radius or 1) / sin(atan(slope))
    distance = validate_positive("distance", distance)
    return [
        Camera(
            center + distance * compute_orbit_direction(front, up, azimuth, elevation),
            center,
            up=compute_orbit_direction(front, up, azimuth, elevation + 90),
            fov=fov,
        )
        for azimuth, elevation in angles
    ]
