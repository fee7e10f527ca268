"""Infinite planes. A record holds the indices of two vertices: a point, and the normal."""

import taichi as ti

from taichi_pt.kernels.math import EPSILON, FLOAT_TINY, Template, dot, ivec3, load3, vec3

_MAX_DISTANCE = 1e9  # in render space; squared distances must stay finite


@ti.func
def get_plane_normal(scene: Template, record: Template) -> vec3:
    return load3(scene.vertices, 3 * record[1])


@ti.func
def intersect_plane(
    scene: Template, record: ivec3, origin: vec3, direction: vec3, candidate: Template
):
    normal = get_plane_normal(scene, record)
    slope, height = (
        dot(normal, direction),
        dot(normal, origin - load3(scene.vertices, 3 * record[0])),
    )
    if ti.abs(height) < _MAX_DISTANCE * ti.abs(slope) - FLOAT_TINY:
        candidate.distance = -height / slope
        candidate.barycentrics = origin + candidate.distance * direction
        candidate.front = ti.select(slope < 0, 1, 0)


@ti.func
def compute_plane_surface(scene: Template, point: Template, surface: Template):
    """Fill in the exact position, the front normal and the position's error bound."""
    anchor = load3(scene.vertices, 3 * point.vertex_indices[0])
    surface.normal = get_plane_normal(scene, point.vertex_indices)
    height = dot(point.barycentrics - anchor, surface.normal)
    surface.origin = point.barycentrics - height * surface.normal
    magnitude = dot(ti.abs(surface.normal), ti.abs(surface.origin) + ti.abs(anchor))
    surface.offset = 8 * EPSILON * magnitude + 1e-12
