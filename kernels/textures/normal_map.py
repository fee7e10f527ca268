"""Tangent-space normal maps."""

import taichi as ti

from taichi_pt.kernels.geometry.instance import vector_to_world
from taichi_pt.kernels.layout.geometry import Instance
from taichi_pt.kernels.math import (
    Template,
    cross,
    dot,
    fast_max,
    load_float,
    max_component,
    normalize,
    vec3,
)
from taichi_pt.kernels.sampling.warps import Basis, to_world
from taichi_pt.kernels.textures.coordinates import eval_tangent


@ti.func
def compute_tangent_frame(scene: Template, point: Template, normal: vec3, front: int) -> Basis:
    """Build the tangent frame around the shading `normal`.

    On the back side (`front` is 0) the frame is negated, so that bumps appear as dents.
    """
    signed_tangent = eval_tangent(scene, point)
    tangent, sign = signed_tangent.xyz, signed_tangent[3]
    if ti.static(scene.features.instances):
        if point.instance != 0:
            tangent = vector_to_world(scene.scene_data, point.instance, tangent)
            sign *= load_float(scene.scene_data, point.instance + Instance.HANDEDNESS)
    tangent /= fast_max(max_component(ti.abs(tangent)), 1e-30)
    tangent = normalize(tangent - dot(tangent, normal) * normal)
    return Basis(ti.select(front, tangent, -tangent), sign * cross(normal, tangent), normal)


@ti.func
def apply_normal_map(frame: Template, tangent_space_normal: vec3) -> vec3:
    """Return the mapped normal. A zero `tangent_space_normal` gives the normal of `frame`."""
    return normalize(
        to_world(frame, vec3(tangent_space_normal.xy, fast_max(tangent_space_normal[2], 0.02)))
    )
