"""Sample directions uniformly over the solid angle of a triangle.

Arvo 1995, "Stratified Sampling of Spherical Triangles", in the formulation of Peters 2021, "BRDF
Importance Sampling for Polygonal Lights", which needs one sine and one cosine. The solid angle
follows van Oosterom and Strackee 1983, "The Solid Angle of a Plane Triangle".
"""

import taichi as ti

from taichi_pt.kernels.math import FLOAT_TINY, Template, cross, dot, fast_max, normalize, vec2, vec3
from taichi_pt.kernels.sampling.angles import fast_atan2, fast_sincos

# Below this, rounding error dominates: the triangle is seen edge-on, or covers a hemisphere.
_MIN_TRIPLE_PRODUCT = 0.01


@ti.dataclass
class SphericalTriangle:
    a: vec3
    b: vec3
    c: vec3
    triple_product: ti.f32
    solid_angle: ti.f32  # 0 if the triangle must be sampled by area


@ti.func
def project_triangle(to_a: vec3, ab: vec3, ac: vec3) -> SphericalTriangle:
    """Project a triangle onto the unit sphere, given the vector to vertex a and two edges."""
    a, b, c = normalize(to_a), normalize(to_a + ab), normalize(to_a + ac)
    triple_product, solid_angle = ti.abs(dot(a, cross(b, c))), 0.0
    if triple_product > _MIN_TRIPLE_PRODUCT:
        solid_angle = 2 * fast_atan2(triple_product, 1 + dot(a, b) + dot(a + b, c))
    return SphericalTriangle(a, b, c, triple_product, solid_angle)


@ti.func
def sample_spherical_triangle(triangle: Template, u: vec2) -> vec3:
    """Return a uniformly distributed direction within `triangle`.

    `u[0]` selects the point `new_c` on the arc ac at which the sub-triangle has that fraction of
    the solid angle. `u[1]` selects a point on the arc from b to `new_c`.
    """
    a, b, c, half_area = triangle.a, triangle.b, triangle.c, 0.5 * u[0] * triangle.solid_angle
    cosine, sine = fast_sincos(half_area)
    axis = (triangle.triple_product * cosine - dot(a + b, c) * sine) * a + (
        (1 + dot(a, b)) * sine
    ) * c
    new_c = (2 * dot(a, axis) / (dot(axis, axis) + FLOAT_TINY)) * axis - a
    cos_arc = dot(b, new_c)
    cos_theta = 1 - u[1] * (1 - cos_arc)
    sine_ratio = ti.sqrt(u[1] * (1 + cos_theta) / fast_max(1 + cos_arc, 1e-7))
    return normalize((cos_theta - sine_ratio * cos_arc) * b + sine_ratio * new_c)
