"""Next-event estimation."""

import taichi as ti

from taichi_pt.kernels.bsdf.records import LobeFlag
from taichi_pt.kernels.geometry.records import Ray
from taichi_pt.kernels.geometry.surface import offset_ray_origin
from taichi_pt.kernels.integrator.absorption import eval_transmittance
from taichi_pt.kernels.integrator.roulette import compute_nee_probability
from taichi_pt.kernels.integrator.state import PathFlag
from taichi_pt.kernels.lights.sampler import sample_lights
from taichi_pt.kernels.math import FLOAT_LARGE, FLOAT_TINY, Template, dot
from taichi_pt.kernels.sampling.dimensions import Dimension
from taichi_pt.kernels.sampling.sobol import hash_u32, sobol_2d, u32_to_unit_float


@ti.func
def spawn_shadow_ray(
    features: Template, surface: Template, light: Template, is_transmission: int
) -> Ray:
    origin = offset_ray_origin(features, surface, light.direction, is_transmission)
    ray = Ray(origin, light.direction, light.t_max)
    if ti.static(features.smooth):  # an origin above the shadow terminator must aim again
        if dot(origin - surface.origin, surface.normal) > 0 and light.t_max < FLOAT_LARGE:
            to_light = surface.origin + light.t_max * light.direction - origin
            ray.t_max = ti.sqrt(dot(to_light, to_light) + FLOAT_TINY)
            ray.direction = to_light / ray.t_max
    return ray


@ti.func
def sample_direct_light(
    scene: Template,
    thread: Template,
    path: Template,
    surface: Template,
    event: Template,
    shadow: Template,
):
    """Sample a light from a `ScatterEvent`, and queue its `shadow` ray unless it contributes nothing."""
    features = ti.static(scene.features)
    path.normal = event.basis.z
    if ti.static(features.glass and features.light_tree):
        path.normal = ti.select(event.bsdf.flags & LobeFlag.TRANSMISSION, 0.0, path.normal)
    shadow.guiding_cell, shadow.nee_probability = (
        ti.select(path.depth > 0, event.guiding_cell, -1),
        0.0,
    )
    if (
        path.depth > 0 or path.flags & PathFlag.FEEDS_DIRECT
    ) and event.bsdf.flags & LobeFlag.NON_DELTA:
        shadow.nee_probability = 1.0
        if shadow.guiding_cell >= 0:
            shadow.nee_probability = compute_nee_probability(
                scene, thread, path, shadow.guiding_cell
            )
            shadow.nee_probability *= (
                u32_to_unit_float(hash_u32(~event.random_bits)) < shadow.nee_probability
            )
    if shadow.nee_probability > 0:
        u = sobol_2d(path.sample_index, event.seed + ti.u32(Dimension.LIGHT))
        u_reservoir = u32_to_unit_float(hash_u32(event.random_bits))
        ignores_occlusion = ti.select(path.flags & PathFlag.IGNORES_OCCLUSION, 1, 0)
        light = sample_lights(
            scene, surface.origin, path.normal, event.basis, event.bsdf, event.wo, u, u_reservoir,
            ignores_occlusion,
        )  # fmt: skip
        is_transmission = dot(light.direction, event.basis.z) < 0
        shadow.ray = spawn_shadow_ray(features, surface, light, is_transmission)
        shadow.face, shadow.instance, shadow.solid_angle = (
            light.face,
            light.instance,
            light.inverse_pdf,
        )
        shadow.contribution = light.radiance * path.throughput / shadow.nee_probability
        if ti.static(features.glass):
            medium_flags = ti.select(is_transmission, event.transmitted_flags, path.flags)
            if light.t_max < FLOAT_LARGE or medium_flags & PathFlag.UNBOUNDED_MEDIUM:
                sigma_a = ti.select(is_transmission, event.sigma_a_transmitted, path.sigma_a)
                shadow.contribution *= eval_transmittance(light.t_max, sigma_a)
        if shadow.contribution.sum() > 0:
            path.flags |= PathFlag.SHADOW_RAY_PENDING
