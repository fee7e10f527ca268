"""Sample a point on an emissive primitive, as seen from a reference point `origin`.

A triangle, or a cell of a textured triangle, is sampled by area, or by solid angle if that is
large. A sphere is sampled within the cone that it subtends. The three functions at the end are the
only ones in `lights` that dispatch on the primitive's type.
"""

from math import pi

import taichi as ti

from taichi_pt.kernels.geometry.instance import get_translation, vector_to_world
from taichi_pt.kernels.geometry.primitive import is_sphere, is_triangle
from taichi_pt.kernels.geometry.records import SurfacePoint
from taichi_pt.kernels.geometry.sphere import get_radius
from taichi_pt.kernels.layout.geometry import Instance, Primitive
from taichi_pt.kernels.layout.lights import CELL_BITS, EmitterRecord
from taichi_pt.kernels.layout.materials import MaterialRecord, SubmeshRecord
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.kernels.math import (
    FLOAT_TINY,
    Template,
    cross,
    dot,
    fast_max,
    load3,
    load_float,
    normalize,
    saturate,
    vec2,
    vec3,
)
from taichi_pt.kernels.sampling.spherical_triangle import (
    project_triangle,
    sample_spherical_triangle,
)
from taichi_pt.kernels.sampling.warps import (
    build_basis,
    disk_to_cap,
    sample_disk,
    sample_triangle,
    to_world,
)

SOLID_ANGLE_THRESHOLD = 0.1
"""A triangle is sampled by solid angle if its area / distance^2 exceeds this."""


@ti.dataclass
class Triangle:
    """A triangle abc in render space."""

    to_a: vec3  # from the reference point
    ab: vec3
    ac: vec3
    area_normal: vec3  # the front normal times the area


@ti.dataclass
class ShapeSample:
    """A point on a primitive. Its solid-angle pdf is 1 / (`area` * `solid_angle_per_area`)."""

    direction: vec3
    distance: ti.f32
    front: ti.i32  # whether the reference point sees the front side
    area: ti.f32  # of the primitive or the cell
    solid_angle_per_area: ti.f32  # cos / distance^2 when sampling by area


@ti.func
def load_emitter_point(scene: Template, offset: int, u: vec2, instance: int) -> SurfacePoint:
    """Load the `EmitterRecord` at `offset`, with barycentrics that are uniform over its cell.

    For a primitive that is not a triangle, its sampler replaces the barycentrics.
    """
    barycentrics = sample_triangle(u)
    if ti.static(scene.features.textures):
        packed_cell = scene.lights[offset + EmitterRecord.CELL]
        resolution, cell = packed_cell >> CELL_BITS, packed_cell & ((1 << CELL_BITS) - 1)
        row, column = cell // resolution, cell % resolution
        b = (vec2(row, column) + barycentrics.yz) / resolution
        # Grid cells beyond the diagonal are mirrored onto the inverted cells of the subdivision.
        b = ti.select(row + column < resolution, b, 1 - b)
        barycentrics = vec3(1 - b[0] - b[1], b)
    return SurfacePoint(
        load3(scene.lights, offset + Primitive.VERTEX_INDICES),
        scene.lights[offset + Primitive.FACE],
        scene.lights[offset + EmitterRecord.SUBMESH],
        barycentrics,
        instance,
    )


@ti.func
def _load_triangle(scene: Template, point: Template, origin: vec3) -> Triangle:
    a = load3(scene.vertices, 3 * point.vertex_indices[0])
    ab = load3(scene.vertices, 3 * point.vertex_indices[1]) - a
    ac, area_scale = load3(scene.vertices, 3 * point.vertex_indices[2]) - a, 0.5
    if ti.static(scene.features.instances):
        scene_data = ti.static(scene.scene_data)
        instance = point.instance
        if instance != 0:
            a = vector_to_world(scene_data, instance, a) + get_translation(scene_data, instance)
            ab = vector_to_world(scene_data, instance, ab)
            ac = vector_to_world(scene_data, instance, ac)
            area_scale *= load_float(scene_data, instance + Instance.HANDEDNESS)
    return Triangle(a - origin, ab, ac, cross(ab, ac) * area_scale)


@ti.func
def _use_solid_angle_sampling(scene: Template, submesh_index: int, triangle: Template):
    """Return whether `triangle` subtends enough solid angle to repay the cost of sampling that."""
    to_centroid = triangle.to_a + (triangle.ab + triangle.ac) * (1 / 3)
    min_area = SOLID_ANGLE_THRESHOLD * dot(to_centroid, to_centroid)
    return (
        (dot(triangle.area_normal, triangle.area_normal) > min_area**2)
        & (scene.materials[submesh_index * MaterialRecord.SIZE + SubmeshRecord.IS_SUBDIVIDED] == 0)
        & (scene.params[KernelParams.AREA_SAMPLING_ONLY] == 0)
    )


@ti.func
def _sample_triangle_light(
    scene: Template, offset: int, point: Template, origin: vec3, u: vec2
) -> ShapeSample:
    """Use the area sample in `point`, or replace it with a solid-angle sample."""
    triangle = _load_triangle(scene, point, origin)
    to_a, ab, ac, normal = triangle.to_a, triangle.ab, triangle.ac, triangle.area_normal
    to_point = to_a + point.barycentrics[1] * ab + point.barycentrics[2] * ac
    area_squared = dot(normal, normal) + FLOAT_TINY
    inverse_area, solid_angle = ti.rsqrt(area_squared), 0.0
    if _use_solid_angle_sampling(scene, point.submesh_index, triangle):
        spherical_triangle = project_triangle(to_a, ab, ac)
        solid_angle = spherical_triangle.solid_angle
        if solid_angle > 0:
            to_point = sample_spherical_triangle(spherical_triangle, u)
            projected_area = ti.abs(dot(to_point, normal)) + 1e-9 / inverse_area
            to_point *= ti.abs(dot(to_a, normal)) / projected_area  # intersect the triangle's plane
            if ti.static(scene.features.colors or scene.features.textures):
                from_a = to_point - to_a
                b = vec2(dot(cross(from_a, ac), normal), dot(cross(ab, from_a), normal))
                b = saturate(b / dot(cross(ab, ac), normal))
                point.barycentrics = vec3(1 - b.sum(), b)
    distance_squared = dot(to_point, to_point) + FLOAT_TINY
    inverse_distance = ti.rsqrt(distance_squared)
    direction, area = to_point * inverse_distance, area_squared * inverse_area
    cos_theta = -dot(normal, direction) * inverse_area
    if ti.static(scene.features.textures):
        area /= (scene.lights[offset + EmitterRecord.CELL] >> CELL_BITS) ** 2
    solid_angle_per_area = ti.select(
        solid_angle > 0, solid_angle * inverse_area, ti.abs(cos_theta) * inverse_distance**2
    )
    distance, front = distance_squared * inverse_distance, ti.select(cos_theta > 0, 1, 0)
    return ShapeSample(direction, distance, front, area, solid_angle_per_area)


@ti.func
def _eval_one_minus_cos_max(distance_squared: float, radius: float) -> float:
    """Return 1 - cos(half-angle) of the cone that a sphere subtends, or 2 from inside it."""
    sin2_max = radius * radius / (distance_squared + FLOAT_TINY)
    return ti.select(sin2_max < 1, sin2_max / (1 + ti.sqrt(fast_max(1 - sin2_max, 0.0))), 2.0)


@ti.func
def _sample_sphere_light(scene: Template, point: Template, origin: vec3, u: vec2) -> ShapeSample:
    """Sample the sphere's cone uniformly, and store the hit's normal in `point.barycentrics`."""
    to_center = load3(scene.vertices, 3 * point.vertex_indices[0]) - origin
    radius, distance_squared = get_radius(point.vertex_indices), dot(to_center, to_center)
    one_minus_cos_max = _eval_one_minus_cos_max(distance_squared, radius)
    is_outside = one_minus_cos_max < 2
    local_direction = disk_to_cap(sample_disk(u), one_minus_cos_max)
    sin2_theta = local_direction[0] ** 2 + local_direction[1] ** 2
    half_chord = ti.sqrt(fast_max(radius * radius - distance_squared * sin2_theta, 0.0))
    t_center = ti.sqrt(distance_squared) * local_direction[2]
    distance = t_center + ti.select(is_outside, -half_chord, half_chord)
    axis = ti.select(distance_squared > 1e-30, normalize(to_center), vec3(0, 0, 1))
    direction = to_world(build_basis(axis), local_direction)
    point.barycentrics = normalize(direction * distance - to_center)
    area, front = 4 * pi * radius * radius, ti.select(is_outside, 1, 0)
    return ShapeSample(direction, distance, front, area, 2 * pi * one_minus_cos_max / area)


@ti.func
def sample_shape(
    scene: Template, offset: int, point: Template, origin: Template, u: Template
) -> ShapeSample:
    """Sample the emitter at `offset`, and update `point`, which is from `load_emitter_point`."""
    sample = ShapeSample()
    if is_triangle(point.vertex_indices):
        sample = _sample_triangle_light(scene, offset, point, origin, u)
    elif ti.static(scene.features.analytic):
        if is_sphere(point.vertex_indices):
            sample = _sample_sphere_light(scene, point, origin, u)
    return sample


@ti.func
def sample_shape_by_area(scene: Template, offset: int, u: vec2) -> SurfacePoint:
    """Return a point that is uniform over the emitter at `offset`, with no reference point."""
    point = load_emitter_point(scene, offset, u, 0)
    if is_sphere(point.vertex_indices):
        point.barycentrics = disk_to_cap(sample_disk(u), 2.0)
    return point


@ti.func
def eval_solid_angle_per_area(
    scene: Template, point: Template, origin: vec3, cos_theta: float, distance: float
) -> float:
    """Return the `solid_angle_per_area` with which `sample_shape` would generate `point`."""
    solid_angle_per_area = cos_theta / (distance * distance + FLOAT_TINY)
    if is_triangle(point.vertex_indices):
        triangle = _load_triangle(scene, point, origin)
        if _use_solid_angle_sampling(scene, point.submesh_index, triangle):
            solid_angle = project_triangle(triangle.to_a, triangle.ab, triangle.ac).solid_angle
            solid_angle_per_area = ti.select(
                solid_angle > 0, solid_angle / triangle.area_normal.norm(), solid_angle_per_area
            )
    elif ti.static(scene.features.analytic):
        if is_sphere(point.vertex_indices):
            to_center = load3(scene.vertices, 3 * point.vertex_indices[0]) - origin
            radius = get_radius(point.vertex_indices)
            one_minus_cos_max = _eval_one_minus_cos_max(dot(to_center, to_center), radius)
            solid_angle_per_area = one_minus_cos_max / (2 * radius * radius)
    return solid_angle_per_area
