"""Spheres. A record holds the index of the centre's vertex, and the radius as a float."""

from math import pi

import taichi as ti

from taichi_pt.kernels.math import (
    EPSILON,
    Template,
    dot,
    ivec3,
    load3,
    max_component,
    normalize,
    vec2,
    vec3,
)
from taichi_pt.kernels.sampling.angles import fast_atan2


@ti.func
def get_radius(record: Template) -> float:
    return ti.bit_cast(record[1], ti.f32)


@ti.func
def intersect_sphere(
    scene: Template,
    record: ivec3,
    origin: vec3,
    direction: vec3,
    far_side: int,
    candidate: Template,
):
    """Fill in `candidate` with the first intersection ahead, or with the one on the `far_side`.

    Haines, Günther and Akenine-Möller 2019, "Precision Improvements for Ray/Sphere Intersection".
    """
    offset = origin - load3(scene.vertices, 3 * record[0])
    radius, t_center = get_radius(record), -dot(offset, direction)
    closest = offset + t_center * direction
    discriminant = radius * radius - dot(closest, closest)
    if discriminant > 0:
        half_chord, power = ti.sqrt(discriminant), dot(offset, offset) - radius * radius
        larger_root = t_center + ti.select(t_center < 0, -half_chord, half_chord)
        enters = (power > 0) & (far_side == 0)
        candidate.distance = ti.select(enters | (t_center < 0), power / larger_root, larger_root)
        position = closest + ti.select(enters, -half_chord, half_chord) * direction
        candidate.barycentrics, candidate.front = position / radius, ti.select(enters, 1, 0)


@ti.func
def compute_sphere_surface(scene: Template, point: Template, surface: Template):
    """Fill in the exact position, the outward normal and the position's error bound."""
    center = load3(scene.vertices, 3 * point.vertex_indices[0])
    radius = get_radius(point.vertex_indices)
    surface.normal = normalize(point.barycentrics)
    surface.origin = center + radius * surface.normal
    surface.offset = 8 * EPSILON * (max_component(ti.abs(center)) + 2 * radius) + 1e-12


@ti.func
def compute_sphere_uv(position: vec3) -> vec2:
    """Longitude and latitude, each from -0.5 to 0.5, with the poles on the y axis."""
    ring_radius = ti.sqrt(position[0] * position[0] + position[2] * position[2])
    longitude = fast_atan2(position[0], position[2])
    return vec2(longitude / (2 * pi), fast_atan2(position[1], ring_radius) / pi)
