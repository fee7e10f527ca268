"""Low-distortion warps of the unit square, which preserve stratification, and local frames."""

from math import pi

import taichi as ti

from taichi_pt.kernels.math import Template, dot, fast_max, vec2, vec3
from taichi_pt.kernels.sampling.angles import fast_sincos_small


@ti.func
def sample_disk(u: vec2) -> vec2:
    """Return a uniform point of the unit disk, by the concentric mapping.

    Shirley and Chiu 1997, "A Low Distortion Map Between Disk and Square".
    """
    p = 2 * u - 1
    is_x_major = ti.abs(p[0]) > ti.abs(p[1])
    radius, minor = ti.select(is_x_major, p[0], p[1]), ti.select(is_x_major, p[1], p[0])
    p = radius * fast_sincos_small((pi / 4) * minor / ti.select(radius == 0, 1.0, radius))
    return ti.select(is_x_major, p, p.yx)


@ti.func
def disk_to_cap(p: vec2, cap_height: float) -> vec3:
    """Map the unit disk to the directions with z > 1 - `cap_height`, preserving uniformity."""
    one_minus_cosine = (p[0] * p[0] + p[1] * p[1]) * cap_height
    return vec3(
        p * ti.sqrt(fast_max(cap_height * (2 - one_minus_cosine), 0.0)), 1 - one_minus_cosine
    )


@ti.func
def disk_to_cosine_hemisphere(p: vec2) -> vec3:
    return vec3(p, ti.sqrt(fast_max(1 - p[0] * p[0] - p[1] * p[1], 1e-8)))


@ti.func
def sample_gaussian(u: vec2) -> vec2:
    """Return a 2D standard normal sample, truncated at a radius of 4."""
    p = sample_disk(u)
    radius_squared = fast_max(p[0] * p[0] + p[1] * p[1], 1e-4)
    return p * ti.sqrt(
        -2 * ti.log(1 - radius_squared * (1 - 3.3546e-4)) / radius_squared
    )  # exp(-4^2 / 2)


@ti.func
def sample_triangle(u: vec2) -> vec3:
    """Return uniformly distributed barycentrics, without a square root or a discontinuity."""
    half_min = 0.5 * ti.select(u[0] < u[1], u[0], u[1])
    return vec3(u[0] - half_min, u[1] - half_min, 1 - u[0] - u[1] + 2 * half_min)


@ti.dataclass
class Basis:
    x: vec3
    y: vec3
    z: vec3


@ti.func
def build_basis(n: vec3) -> Basis:
    """Return an orthonormal basis whose z axis is `n`.

    Duff et al. 2017, "Building an Orthonormal Basis, Revisited".
    """
    sign = ti.select(n[2] < 0, -1.0, 1.0)
    a = -1 / (sign + n[2])
    b = n[0] * n[1] * a
    x = vec3(1 + sign * n[0] * n[0] * a, sign * b, -sign * n[0])
    return Basis(x, vec3(b, sign + n[1] * n[1] * a, -n[1]), n)


@ti.func
def to_local(basis: Template, v: vec3) -> vec3:
    return vec3(dot(v, basis.x), dot(v, basis.y), dot(v, basis.z))


@ti.func
def to_world(basis: Template, v: vec3) -> vec3:
    return v[0] * basis.x + v[1] * basis.y + v[2] * basis.z
