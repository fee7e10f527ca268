"""Next-event estimation by resampled importance sampling (RIS), and MIS with BSDF sampling.

Talbot, Cline and Egbert 2005, "Importance Resampling for Global Illumination": of several light
candidates, one is selected in proportion to its unoccluded contribution, and only that one gets a
shadow ray. The power heuristic counts each candidate as one light sample.
"""

from math import pi

import taichi as ti

from taichi_pt.kernels.bsdf.bsdf import eval_ris_correction, eval_ris_target
from taichi_pt.kernels.geometry.intersect import is_emitting_side
from taichi_pt.kernels.layout.features import LightType
from taichi_pt.kernels.layout.lights import LightRecord
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.kernels.lights.analytic import (
    eval_one_minus_cosine,
    sample_distant_light,
    sample_point_light,
)
from taichi_pt.kernels.lights.emitters import eval_emitter_inverse_pdf, sample_emitter
from taichi_pt.kernels.lights.environment import (
    eval_environment,
    eval_environment_color,
    eval_light_sampled_fraction,
    sample_environment,
)
from taichi_pt.kernels.lights.light_tree import find_emitter_cdf_value, traverse_light_tree
from taichi_pt.kernels.lights.records import NO_FACE, LightSample
from taichi_pt.kernels.lights.shape_sampling import eval_solid_angle_per_area
from taichi_pt.kernels.math import (
    FLOAT_LARGE,
    FLOAT_TINY,
    Template,
    dot,
    fast_min,
    load3,
    uvec2,
    vec2,
    vec3,
)
from taichi_pt.kernels.sampling.sobol import GOLDEN_RATIO_U32, u32_to_unit_float
from taichi_pt.kernels.sampling.warps import to_local


@ti.func
def get_light_mis_weight(bsdf_pdf: float, inverse_pdf: float, sample_count: float) -> float:
    """Return the power heuristic's weight for `sample_count` light samples and one BSDF sample."""
    ratio = fast_min(bsdf_pdf * inverse_pdf, 1e15)
    return sample_count * sample_count / (sample_count * sample_count + ratio * ratio + FLOAT_TINY)


@ti.func
def get_bsdf_mis_weight(
    scene: Template, bsdf_pdf: float, inverse_pdf: float, pmf_offset: int
) -> float:
    """Return the MIS weight of a BSDF sample that hits a light.

    `inverse_pdf` excludes the light's selection pmf, which is `scene.params[pmf_offset]`.
    `bsdf_pdf` is 0 if the ray's origin took no light sample, and the weight is then 1.
    """
    sample_count = scene.params[KernelParams.CANDIDATE_COUNT] * scene.params[pmf_offset]
    mis_weight = 1 - get_light_mis_weight(bsdf_pdf, inverse_pdf, sample_count)
    return ti.select(bsdf_pdf > 0, mis_weight, 1.0)


@ti.func
def eval_emitter_hit(
    scene: Template, point: Template, hit: Template, normal: vec3, radiance: vec3, path: Template
) -> vec3:
    """Return the MIS-weighted `radiance` of the emitter that `path` hits at `point`.

    `normal` is the emitter's geometric normal, facing the ray. `path.normal` and `path.bsdf_pdf`
    belong to the previous vertex, at `path.origin`.
    """
    cos_theta = -dot(normal, path.direction)
    mis_factor = eval_solid_angle_per_area(scene, point, path.origin, cos_theta, hit.distance)
    if ti.static(scene.features.light_tree):
        if scene.params[KernelParams.LIGHT_TREE] != 0 and path.bsdf_pdf > 0:
            cdf_value = find_emitter_cdf_value(scene.lights, point)
            scales = traverse_light_tree(scene.lights, path.origin, path.normal, cdf_value, True)
            mis_factor *= scales[1]
    inverse_pdf = eval_emitter_inverse_pdf(scene, point.submesh_index, radiance, mis_factor)
    mis_weight = get_bsdf_mis_weight(scene, path.bsdf_pdf, inverse_pdf, KernelParams.EMITTERS_PMF)
    is_emitting = is_emitting_side(scene, point.submesh_index, hit.front)
    return radiance * ti.select(is_emitting, mis_weight, 0.0)


@ti.func
def eval_miss(scene: Template, direction: vec3, bsdf_pdf: float, is_camera_ray: int) -> vec3:
    """Return the MIS-weighted radiance of the environment and distant lights for an escaped ray.

    A camera ray gets the background colour, and does not see distant lights.
    """
    params = ti.static(scene.params)
    radiance = load3(params, KernelParams.BACKGROUND_COLOR)
    if not is_camera_ray:
        radiance = eval_environment_color(scene, direction)
    if ti.static(scene.features.environment_map):
        environment = eval_environment(scene, direction)
        light_weight = 1 - get_bsdf_mis_weight(
            scene, bsdf_pdf, environment.inverse_pdf, KernelParams.ENVIRONMENT_PMF
        )
        light_weight *= eval_light_sampled_fraction(params, environment.radiance)
        radiance *= environment.radiance * (1 - light_weight)
    if ti.static(scene.features.distant_lights):
        light_count = ti.select(is_camera_ray, 0, int(params[KernelParams.DISTANT_LIGHT_COUNT]))
        for index in range(light_count):
            offset = scene.params_offset + KernelParams.LIGHTS + index * LightRecord.SIZE
            one_minus_cos_max = params[offset + LightRecord.ONE_MINUS_COS_ANGLE]
            if eval_one_minus_cosine(params, offset, direction) < one_minus_cos_max:
                mis_weight = get_bsdf_mis_weight(
                    scene, bsdf_pdf, 2 * pi * one_minus_cos_max, offset + LightRecord.PMF
                )
                radiance += load3(params, offset + LightRecord.COLOR) * mis_weight
    return radiance


@ti.func
def _sample_light_records(scene: Template, origin: vec3, normal: vec3, u: uvec2) -> LightSample:
    """Select a `LightRecord`, and sample it according to its type.

    `u[1]` selects the record, because the emitter list needs all 32 bits of `u[0]`.
    """
    params, features = ti.static(scene.params, scene.features)
    u_light, remaining = u32_to_unit_float(u[1]), int(params[KernelParams.LIGHT_COUNT])
    offset = scene.params_offset + KernelParams.LIGHTS
    while remaining > 1:
        middle = offset + (remaining >> 1) * LightRecord.SIZE
        offset = ti.select(params[middle + LightRecord.CDF_FIRST] <= u_light, middle, offset)
        remaining -= remaining >> 1
    pmf, light_type = params[offset + LightRecord.PMF], params[offset + LightRecord.TYPE]
    u_remapped = fast_min((u_light - params[offset + LightRecord.CDF_FIRST]) / pmf, 1 - 2.0**-24)
    u_point, sample = vec2(u32_to_unit_float(u[0]), u_remapped), LightSample()
    if ti.static(features.distant_lights):
        if light_type == LightType.DISTANT:
            sample = sample_distant_light(params, offset, u_point)
    if ti.static(features.point_lights):
        if light_type == LightType.POINT:
            sample = sample_point_light(params, offset, origin)
    if ti.static(features.environment_map):
        if light_type == LightType.ENVIRONMENT:
            sample = sample_environment(scene, u_point)
    if ti.static(features.mesh_lights):
        if light_type == LightType.EMITTERS:
            remapped_bits = (ti.u32(u_remapped * 2.0**24) << 8) | (u[1] & ti.u32(255))
            sample = sample_emitter(scene, origin, normal, uvec2(u[0], remapped_bits))
    sample.radiance /= pmf
    sample.inverse_pdf /= pmf
    return sample


@ti.func
def sample_light_candidate(scene: Template, origin: vec3, normal: vec3, u: uvec2) -> LightSample:
    """Sample one of all the lights. `normal` is zero for a receiver that is lit from both sides."""
    if ti.static(scene.features.has_light_records):
        return _sample_light_records(scene, origin, normal, u)
    else:
        return sample_emitter(scene, origin, normal, u)


@ti.func
def sample_lights(
    scene: Template,
    origin: vec3,
    normal: vec3,
    basis: Template,
    bsdf: Template,
    wo: vec3,
    u: uvec2,
    u_resample: float,
    ignore_occlusion: int,
) -> LightSample:
    """Return the light sample that RIS selects from a rank-1 lattice of candidates, offset by `u`.

    Its `radiance` is the complete estimate of reflected direct light, including the BSDF and the
    MIS weight but not visibility. With `ignore_occlusion`, emitters get an MIS weight of 1, because
    the path takes no BSDF sample of them.
    """
    candidate_count = scene.params[KernelParams.CANDIDATE_COUNT]
    u_step = uvec2(ti.u32(4294967040.0 / ti.max(candidate_count, 1)), ti.u32(GOLDEN_RATIO_U32))
    selected, weight_sum = LightSample(), 0.0
    for _ in range(int(candidate_count)):
        candidate = sample_light_candidate(scene, origin, normal, u)
        u += u_step
        target = eval_ris_target(scene.features, bsdf, wo, to_local(basis, candidate.direction))
        if ti.static(scene.features.ignores_occlusion):
            target.pdf = ti.select(ignore_occlusion & (candidate.face != NO_FACE), 0.0, target.pdf)
        mis_weight = get_light_mis_weight(target.pdf, candidate.inverse_pdf, candidate_count)
        candidate.radiance *= target.value * mis_weight
        resampling_weight = candidate.radiance.sum()
        if resampling_weight > 1 / FLOAT_LARGE:
            # Weighted reservoir sampling. `u_resample` is remapped to [0, 1) after each decision.
            weight_sum += resampling_weight
            u_scaled = u_resample * weight_sum
            if u_scaled <= resampling_weight:
                selected, u_resample = candidate, u_scaled / resampling_weight
            else:
                previous_sum = weight_sum - resampling_weight
                u_resample = fast_min((u_scaled - resampling_weight) / previous_sum, 1.0)
    if weight_sum > 0:
        wi = to_local(basis, selected.direction)
        correction = eval_ris_correction(scene.features, bsdf, wo, wi)
        ris_weight = weight_sum / (selected.radiance.sum() * candidate_count)
        selected.radiance *= correction * ris_weight
    return selected
