"""The GGX microfacet distribution with separable Smith masking, and dielectric interfaces.

Visible normals are sampled as in Dupuy and Benyoub 2023, "Sampling Visible GGX Normals with
Spherical Caps". `ior` is relative: that of the far side over that of the incident side.
"""

from math import pi

import taichi as ti

from taichi_pt.kernels.math import FLOAT_TINY, dot, fast_max, normalize, vec2, vec3
from taichi_pt.kernels.sampling.warps import disk_to_cap

_MIN_ALPHA = 1e-4  # narrower lobes exceed 32-bit precision, and become delta lobes


@ti.func
def roughness_to_alpha(roughness: float) -> float:
    return ti.select(roughness * roughness < _MIN_ALPHA, 0.0, roughness * roughness)


@ti.func
def _eval_smith_g1_over_cosine(alpha: float, cos_theta: float) -> float:
    """Return G1 / `cos_theta`, which stays finite at the horizon."""
    return 2 / (
        cos_theta
        + ti.sqrt(alpha * alpha + (1 - alpha * alpha) * cos_theta * cos_theta)
        + FLOAT_TINY
    )


@ti.func
def eval_smith_g1(alpha: float, cos_theta: float) -> float:
    return cos_theta * _eval_smith_g1_over_cosine(alpha, cos_theta)


@ti.func
def pdf_reflection(alpha: float, wo: vec3, h: vec3) -> float:
    """Return the pdf of the reflection of `wo` about the visible normal `h`."""
    # sin^2 is computed from x and y, because 1 - z^2 cancels to zero for small `alpha`.
    denominator = (h[0] * h[0] + h[1] * h[1]) / alpha + h[2] * h[2] * alpha
    return _eval_smith_g1_over_cosine(alpha, wo[2]) / (4 * pi * denominator * denominator)


@ti.func
def sample_visible_normal(alpha: float, wo: vec3, disk: vec2) -> vec3:
    stretched_wo = normalize(vec3(wo.xy * alpha, wo[2]))
    h = disk_to_cap(disk, 1 + stretched_wo[2]) + stretched_wo
    return normalize(vec3(h.xy * alpha, fast_max(h[2], 1e-7)))


@ti.func
def reflect(v: vec3, normal: vec3) -> vec3:
    return 2 * dot(v, normal) * normal - v


@ti.func
def _eval_cos_transmitted(cos_theta: float, ior: float) -> float:
    """Return the cosine of the refracted angle, or 0 for total internal reflection."""
    return ti.sqrt(fast_max(1 - (1 - cos_theta * cos_theta) / (ior * ior), 0.0))


@ti.func
def refract(v: vec3, normal: vec3, ior: float) -> vec3:
    cos_theta = dot(v, normal)
    return (cos_theta / ior - _eval_cos_transmitted(cos_theta, ior)) * normal - v / ior


@ti.func
def fresnel_dielectric(cos_theta: float, ior: float) -> float:
    cos_transmitted = _eval_cos_transmitted(cos_theta, ior)
    r_perpendicular = (cos_theta - ior * cos_transmitted) / (
        cos_theta + ior * cos_transmitted + FLOAT_TINY
    )
    r_parallel = (ior * cos_theta - cos_transmitted) / (
        ior * cos_theta + cos_transmitted + FLOAT_TINY
    )
    return ti.select(
        cos_transmitted > 0,
        0.5 * (r_perpendicular * r_perpendicular + r_parallel * r_parallel),
        1.0,
    )


@ti.func
def eval_dielectric_f0(ior: float) -> float:
    amplitude = (ior - 1) / (ior + 1)
    return amplitude * amplitude


@ti.func
def eval_grazing_weight(fresnel: float, ior: float) -> float:
    """Return (`fresnel` - f0) / (1 - f0): the weight that blends a tinted f0 with a tinted f90."""
    return 1 - (1 - fresnel) / (1 - eval_dielectric_f0(ior))
