"""Lambertian reflection."""

from math import pi

import taichi as ti

from taichi_pt.kernels.bsdf.records import BsdfSample
from taichi_pt.kernels.math import Template, dot, fast_max, saturate, vec2, vec3
from taichi_pt.kernels.sampling.warps import disk_to_cosine_hemisphere

_SHADOWING_SLOPE = 4.0  # the shadowing term's slope, relative to the cosine's


@ti.func
def pdf_diffuse(wi: vec3) -> float:
    return fast_max(wi[2], 0.0) * (1 / pi)


@ti.func
def sample_diffuse(albedo: vec3, disk: vec2) -> BsdfSample:
    wi = disk_to_cosine_hemisphere(disk)
    return BsdfSample(wi, albedo, wi[2] * (1 / pi))


@ti.func
def eval_bump_shadowing(features: Template, bsdf: Template, wi: vec3) -> float:
    """Return the term that softens a normal map's shadow terminator at the unmapped horizon.

    After Chiang, Li and Burley 2019, "Taming the Shadow Terminator". Our falloff is narrower, and
    is divided by the albedo of the shadowed lobe, which has a closed form, so that energy is
    conserved.
    """
    shadowing = 1.0
    if ti.static(features.normal_maps):
        albedo = (
            1
            + _SHADOWING_SLOPE
            - ti.sqrt(1 + _SHADOWING_SLOPE * (_SHADOWING_SLOPE - 2 * bsdf.unmapped[2]))
        ) / 2
        shadowing = saturate(_SHADOWING_SLOPE * dot(wi, bsdf.unmapped) / wi[2]) / fast_max(
            albedo, 0.25
        )
    return shadowing
