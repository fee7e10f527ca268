"""A conductor: GGX microfacets with the exact Fresnel equations."""

import taichi as ti

from taichi_pt.kernels.bsdf.ggx import eval_smith_g1, pdf_reflection, reflect, sample_visible_normal
from taichi_pt.kernels.bsdf.records import BsdfSample
from taichi_pt.kernels.math import FLOAT_TINY, Template, dot, fast_max, normalize, vec2, vec3


@ti.func
def fresnel_conductor(cos_theta: float, eta: vec3, k: vec3) -> vec3:
    """Return the unpolarised Fresnel reflectance.

    `a2b2` is a^2 + b^2, where a + ib = sqrt((`eta` + i`k`)^2 - sin^2).
    """
    cos2 = cos_theta * cos_theta
    sin2 = 1 - cos2
    real_part = eta * eta - k * k - sin2
    a2b2 = ti.sqrt(real_part * real_part + 4 * eta * eta * k * k)
    two_a_cos = ti.sqrt(fast_max(2 * (a2b2 + real_part), 0.0)) * cos_theta
    reflectance_s = (a2b2 + cos2 - two_a_cos) / (a2b2 + cos2 + two_a_cos + FLOAT_TINY)
    p_term = cos2 * a2b2 + sin2 * sin2
    # This is the mean of the s- and p-polarised reflectances.
    return fast_max(reflectance_s * p_term / (p_term + two_a_cos * sin2 + FLOAT_TINY), 0.0)


@ti.func
def eval_conductor_f0(eta: vec3, k: vec3) -> vec3:
    """Return the reflectance at normal incidence."""
    return 1 - 4 * eta / ((eta + 1) * (eta + 1) + k * k)


@ti.func
def pdf_conductor(bsdf: Template, wo: vec3, wi: vec3) -> float:
    pdf = 0.0
    if wi[2] > 0 and bsdf.alpha > 0:
        pdf = pdf_reflection(bsdf.alpha, wo, normalize(wo + wi))
    return pdf


@ti.func
def eval_conductor_weight(bsdf: Template, wo: vec3, wi: vec3, h: vec3) -> vec3:
    """Return value / pdf for the half vector `h`: the tint times F times G1(`wi`)."""
    reflectance = bsdf.color * fresnel_conductor(dot(wo, h), bsdf.eta, bsdf.k)
    return reflectance * eval_smith_g1(bsdf.alpha, wi[2])


@ti.func
def sample_conductor(bsdf: Template, wo: vec3, disk: vec2) -> BsdfSample:
    """Sample a visible normal, and reflect `wo`. A direction below the horizon has zero weight."""
    h = sample_visible_normal(bsdf.alpha, wo, disk)
    sample = BsdfSample(reflect(wo, h), vec3(0), 0.0)
    if sample.wi[2] > 0:
        sample.weight = eval_conductor_weight(bsdf, wo, sample.wi, h)
        if bsdf.alpha > 0:
            sample.pdf = pdf_reflection(bsdf.alpha, wo, h)
    return sample
