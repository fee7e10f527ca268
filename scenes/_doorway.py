"""A room that is lit only from the adjacent room, through a partly open door."""

import numpy as np

from taichi_pt.scene.camera import Camera
from taichi_pt.scene.materials import Diffuse, Emissive, Metal
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scenes._mesh_builders import (
    make_box,
    make_quad,
    merge_meshes,
    revolve_profile,
    smooth_polyline,
    transform_mesh,
)

_VASE_PROFILE = [
    (0, 0),
    (0.1, 0),
    (0.12, 0.02),
    (0.2, 0.2),
    (0.05, 0.38),
    (0.1, 0.48),
    (0.04, 0.42),
    (0, 0.4),
]


def doorway() -> Scene:
    """A room in which almost all visible surfaces receive only indirect light."""
    # Both rooms are one box, divided at z = -2 by a wall with a door from x = 0.6 to 1.6.
    partition = merge_meshes(
        make_box((-0.95, 1.4, -2), (3.1, 2.8, 0.15)),
        make_box((2.05, 1.4, -2), (0.9, 2.8, 0.15)),
        make_box((1.1, 2.45, -2), (1, 0.7, 0.15)),
    )
    door = transform_mesh(
        make_box((0.5, 1.05, 0), (1, 2.08, 0.05)), (0.6, 0, -1.9), yaw_degrees=-38
    )
    legs = (make_box((x, 0.35, z), (0.07, 0.7, 0.07)) for x in (-1.5, -0.1) for z in (-1, -0.2))
    table = merge_meshes(make_box((-0.8, 0.73, -0.6), (1.6, 0.06, 1)), *legs)
    radii, heights = smooth_polyline(_VASE_PROFILE).T
    vases = [
        transform_mesh(revolve_profile(heights, radii, 48), (x, 0.761, -0.6)) for x in (-1.2, -0.45)
    ]
    light_quad = make_quad(np.array([-1.2, 2.79, -4]), (1, 0, 0), (0, 0, 1))
    return Scene(
        Mesh(
            make_box((0, 1.4, -1), (5, 2.8, 8)),
            Diffuse((0.72, 0.7, 0.66)),
            smooth=False,
            name="rooms",
        ),
        Mesh(partition, Diffuse((0.5, 0.6, 0.68)), smooth=False, name="partition"),
        Mesh(door, Diffuse((0.45, 0.26, 0.12)), smooth=False, name="door"),
        Mesh(table, Diffuse((0.36, 0.2, 0.1)), smooth=False, name="table"),
        Mesh(vases[0], Diffuse((0.7, 0.12, 0.08)), smooth=True, name="red vase"),
        Mesh(vases[1], Metal("gold", roughness=0.45), smooth=True, name="gold vase"),
        Mesh(light_quad, Emissive((1, 0.92, 0.8), 350, two_sided=False), smooth=False, name="lamp"),
        camera=Camera((0.2, 1.5, 2.8), (0.2, 1.1, -2), fov=48),
    )
