"""Glassware on a table, with caustics from an area light."""

import numpy as np

from taichi_pt.scene.camera import Camera
from taichi_pt.scene.environment import Environment
from taichi_pt.scene.materials import Diffuse, Emissive, Glass
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.spheres import Spheres
from taichi_pt.scenes._mesh_builders import (
    make_quad,
    revolve_profile,
    smooth_polyline,
    transform_mesh,
    triangulate_grid,
)

# (radius, height), up the outside and down the inside.
_GOBLET_PROFILE = [
    (0, 0), (0.4, 0), (0.45, 0), (0.45, 0.05), (0.06, 0.09), (0.04, 0.4), (0.05, 0.72),
    (0.42, 0.9), (0.55, 1.3), (0.42, 1.85), (0.41, 1.88), (0.38, 1.88), (0.38, 1.85), (0.5, 1.3),
    (0.38, 0.95), (0.1, 0.83), (0, 0.83),
]  # fmt: skip
_TABLE_CLEARANCE = 0.002  # avoids coplanar glass and table surfaces


def glass() -> Scene:
    """A goblet, a cut stone, a frosted ring and two spheres."""
    radii, heights = smooth_polyline(_GOBLET_PROFILE).T
    goblet = transform_mesh(revolve_profile(heights, radii, 96), (0.1, _TABLE_CLEARANCE, -0.6))
    gemstone = transform_mesh(
        revolve_profile([0, 0, 0.18, 0.24, 0.6], [0, 0.3, 0.48, 0.48, 0], 9),
        (1.35, _TABLE_CLEARANCE, 0.5),
    )
    minor_angle = np.linspace(-np.pi, np.pi, 33)
    ring = revolve_profile(
        0.13 * np.sin(minor_angle).round(12) + 0.13, 0.4 + 0.13 * np.cos(minor_angle), 96
    )
    profile = smooth_polyline(
        [(0, 0, 6), (0, 0, -2), (0, 0, -3.5), (0, 1.5, -3.5), (0, 6, -3.5)], iteration_count=4
    )
    table = triangulate_grid(profile[:, None] + [(-9, 0, 0), (9, 0, 0)])
    light_quad = make_quad((-4.6, 3.6, -1.9), (0.9, 0.9, 0), (0, 0, 1.3))
    return Scene(
        Mesh(table, Diffuse((0.6, 0.57, 0.52)), smooth=True, name="table"),
        Mesh(light_quad, Emissive((1, 0.95, 0.85), 50, two_sided=False), smooth=False, name="lamp"),
        Mesh(goblet, Glass(), smooth=True, name="goblet"),
        Mesh(gemstone, Glass(1.77, color="#e04060", distance=0.5), smooth=False, name="stone"),
        Mesh(
            transform_mesh(ring, (0.1, _TABLE_CLEARANCE, 1.1)),
            Glass(roughness=0.25),
            smooth=True,
            name="ring",
        ),
        Spheres((-1.4, 0.5 + _TABLE_CLEARANCE, 0.1), 0.5, Glass(), name="ball"),
        Spheres(
            (-1, 0.25 + _TABLE_CLEARANCE, 1.3),
            0.25,
            Glass(color="#40a0e0", distance=0.5),
            name="marble",
        ),
        camera=Camera((0.3, 3, 6), (0.2, 0.5, 0), fov=30),
        environment=Environment((0.07, 0.08, 0.1)),
    )
