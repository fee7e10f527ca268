"""Dispatch on a primitive's type. No other kernel module interprets `Primitive.TYPE`.

A `record` is the first three words of a `Primitive`.
"""

# ruff: noqa: F841
# Assigning to a `Template` parameter sets the caller's variable.

import taichi as ti

from taichi_pt.kernels.geometry.plane import (
    compute_plane_surface,
    get_plane_normal,
    intersect_plane,
)
from taichi_pt.kernels.geometry.sphere import (
    compute_sphere_surface,
    compute_sphere_uv,
    get_radius,
    intersect_sphere,
)
from taichi_pt.kernels.geometry.triangle import compute_triangle_surface, intersect_triangle
from taichi_pt.kernels.layout.geometry import PrimitiveType
from taichi_pt.kernels.math import Template, cross, fast_max, fast_min, ivec3, load3, vec3


@ti.func
def is_triangle(record: Template):
    return record[2] >= 0


@ti.func
def is_sphere(record: Template):
    return record[2] == PrimitiveType.SPHERE


@ti.func
def is_unbounded(record: Template):
    return record[2] == PrimitiveType.PLANE


@ti.func
def get_instance(record: Template) -> int:
    """The offset of the `Instance` that the record stands for, or 0."""
    return ti.select(record[2] == PrimitiveType.INSTANCE, record[1], 0)


@ti.func
def bound_record(vertices: Template, record: ivec3, low: Template, high: Template):
    """Set `low` and `high` to its exact bounds. An unbounded primitive is in no BVH."""
    indices, radius = record, 0.0
    if not is_triangle(record):
        indices = record[0] + ivec3(0, 0, ti.select(get_instance(record) != 0, 1, 0))
        radius = ti.select(is_sphere(record), get_radius(record), 0.0)
    a, b = load3(vertices, 3 * indices[0]), load3(vertices, 3 * indices[1])
    c = load3(vertices, 3 * indices[2])
    low = fast_min(fast_min(a, b), c) - radius
    high = fast_max(fast_max(a, b), c) + radius


@ti.func
def count_intersections(record: Template) -> int:
    """A ray that passes through the near side of a sphere may still hit the far side."""
    return ti.select(is_sphere(record), 2, 1)


@ti.func
def intersect_record(
    scene: Template,
    record: ivec3,
    origin: vec3,
    direction: vec3,
    sheared_ray: Template,
    index: int,
    candidate: Template,
):
    """Fill in `candidate` with intersection `index`, if the ray's line has one."""
    if ti.static(scene.features.analytic or scene.features.instances):
        if is_triangle(record):
            intersect_triangle(scene, record, sheared_ray, candidate)
        elif ti.static(scene.features.analytic):
            if is_sphere(record):
                intersect_sphere(scene, record, origin, direction, index, candidate)
            elif record[2] == PrimitiveType.PLANE:
                intersect_plane(scene, record, origin, direction, candidate)
    else:
        intersect_triangle(scene, record, sheared_ray, candidate)


@ti.func
def compute_local_surface(
    scene: Template,
    point: Template,
    hit: Template,
    origin: vec3,
    direction: vec3,
    surface: Template,
):
    """Fill in `surface`, in the space of the primitive's vertices."""
    if ti.static(scene.features.analytic):
        if is_triangle(point.vertex_indices):
            compute_triangle_surface(scene, point, hit, origin, direction, surface)
        else:
            if is_sphere(point.vertex_indices):
                compute_sphere_surface(scene, point, surface)
            elif point.vertex_indices[2] == PrimitiveType.PLANE:
                compute_plane_surface(scene, point, surface)
            surface.normal = ti.select(hit.front, surface.normal, -surface.normal)
            surface.shading_normal = surface.normal
            surface.origin += surface.offset * surface.normal
    else:
        compute_triangle_surface(scene, point, hit, origin, direction, surface)


@ti.func
def get_projection_point(scene: Template, point: Template, position: Template, normal: Template):
    """Set the `position` and the unnormalised `normal` from which texture coordinates follow."""
    record = point.vertex_indices
    position, normal = point.barycentrics, point.barycentrics  # a sphere's are both its normal
    if is_triangle(record):
        a = load3(scene.vertices, 3 * record[0])
        ab, ac = load3(scene.vertices, 3 * record[1]) - a, load3(scene.vertices, 3 * record[2]) - a
        position = a + point.barycentrics[1] * ab + point.barycentrics[2] * ac
        normal = cross(ab, ac)
    elif record[2] == PrimitiveType.PLANE:
        normal = get_plane_normal(scene, record)


@ti.func
def apply_intrinsic_uv(
    record: Template, position: vec3, up: vec3, normal: vec3, uv: Template, tangent: Template
):
    """Replace a box projection's `uv` and `tangent`, if the primitive has its own."""
    if is_sphere(record):
        uv, tangent = compute_sphere_uv(position), cross(up, normal)
