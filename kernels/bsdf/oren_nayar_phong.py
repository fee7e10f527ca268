"""An Oren-Nayar diffuse lobe plus a Phong lobe.

The first follows Portsmouth, Kutz and Hill 2024, "EON: A practical energy-preserving rough diffuse
BRDF". The second is normalised as in Lafortune and Willems 1994, "Using the modified Phong
reflectance model for physically based rendering".
"""

from math import pi

import taichi as ti

from taichi_pt.kernels.bsdf.diffuse import eval_bump_shadowing, pdf_diffuse
from taichi_pt.kernels.bsdf.records import UNEVALUATED, BsdfEval, BsdfSample
from taichi_pt.kernels.layout.materials import MaterialRecord
from taichi_pt.kernels.math import (
    FLOAT_TINY,
    Template,
    dot,
    fast_max,
    fast_min,
    saturate,
    vec2,
    vec3,
)
from taichi_pt.kernels.sampling.warps import build_basis, disk_to_cosine_hemisphere, to_world
from taichi_pt.kernels.textures.parameters import get_vec3

# The constants of Fujii's Oren-Nayar model (FON), on which EON builds.
_FON_C1 = 1 / 2 - 2 / (3 * pi)
_FON_C2 = 2 / 3 - 28 / (15 * pi)


@ti.func
def setup_oren_nayar_phong(material_params: Template, bsdf: Template):
    bsdf.alpha, bsdf.exponent = (
        material_params[MaterialRecord.ROUGHNESS],
        material_params[MaterialRecord.EXPONENT],
    )
    bsdf.specular = saturate(get_vec3(material_params, MaterialRecord.SPECULAR_COLOR))
    bsdf.color = fast_min(bsdf.color, 1 - bsdf.specular)  # textured albedos may sum to more than 1
    bsdf.glossy_pmf = bsdf.specular.sum() / ((bsdf.specular + bsdf.color).sum() + FLOAT_TINY)


@ti.func
def _eval_albedo_deficit(cos_theta: float) -> float:
    """Return 1 - single-scattering albedo, in units of roughness / (1 + _FON_C1 * roughness)."""
    x = 1 - cos_theta
    polynomial = x * (0.0571085289 + x * (0.491881867 + x * (-0.332181442 + x * 0.0714429953)))
    return fast_max(_FON_C1 - polynomial, 0.0)


@ti.func
def _eval_oren_nayar(color: vec3, roughness: float, wo: vec3, wi: vec3) -> vec3:
    """Return the BRDF times pi."""
    normalization, tangential_dot = 1 / (1 + _FON_C1 * roughness), wo[0] * wi[0] + wo[1] * wi[1]
    single_scatter = normalization * (
        1 + roughness * tangential_dot / ti.select(tangential_dot > 0, fast_max(wo[2], wi[2]), 1.0)
    )
    mean_albedo = normalization * (1 + _FON_C2 * roughness)
    multiple_scatter = (
        normalization
        * roughness
        * _eval_albedo_deficit(wo[2])
        * _eval_albedo_deficit(wi[2])
        / (_FON_C1 - _FON_C2)
    )
    return color * (
        single_scatter + multiple_scatter * color * mean_albedo / (1 - color * (1 - mean_albedo))
    )


@ti.func
def eval_oren_nayar_phong(features: Template, bsdf: Template, wo: vec3, wi: vec3) -> BsdfEval:
    result = BsdfEval()
    if wi[2] > 0:
        color = _eval_oren_nayar(bsdf.color, bsdf.alpha, wo, wi) * eval_bump_shadowing(
            features, bsdf, wi
        )
        result = BsdfEval(color * pdf_diffuse(wi), (1 - bsdf.glossy_pmf) * pdf_diffuse(wi))
        cos_to_mirror = dot(wi, vec3(-wo.xy, wo[2]))
        if bsdf.glossy_pmf > 0 and cos_to_mirror > 0:
            phong_term = fast_min(cos_to_mirror, 1.0) ** bsdf.exponent / (2 * pi)
            result.value += bsdf.specular * ((bsdf.exponent + 2) * phong_term * wi[2])
            result.pdf += bsdf.glossy_pmf * (bsdf.exponent + 1) * phong_term
    return result


@ti.func
def sample_oren_nayar_phong_direction(
    bsdf: Template, wo: vec3, disk: vec2, u_lobe: float
) -> BsdfSample:
    wi = disk_to_cosine_hemisphere(disk)
    if u_lobe < bsdf.glossy_pmf:
        radius_squared = fast_max(disk[0] * disk[0] + disk[1] * disk[1], 1e-12)
        cos_theta = fast_max(1 - radius_squared, 1e-12) ** (1 / (bsdf.exponent + 1))
        lobe_direction = vec3(
            disk * ti.sqrt(fast_max(1 - cos_theta * cos_theta, 0.0) / radius_squared), cos_theta
        )
        wi = to_world(build_basis(vec3(-wo.xy, wo[2])), lobe_direction)
    return BsdfSample(wi, vec3(0), UNEVALUATED)
