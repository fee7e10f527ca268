"""Scattering at a surface: BSDF set-up, a light sample, and the path's next ray."""

from typing import Any, NamedTuple

import taichi as ti

from taichi_pt.kernels.bsdf.bsdf import (
    BSDF_TYPES,
    sample_bsdf,
    samples_diffuse_lobe,
    select_lobe,
    setup_bsdf,
)
from taichi_pt.kernels.bsdf.principled import has_interior_medium
from taichi_pt.kernels.bsdf.records import LobeFlag
from taichi_pt.kernels.geometry.primitive import is_unbounded
from taichi_pt.kernels.geometry.surface import offset_ray_origin
from taichi_pt.kernels.guiding.guide import get_guiding_cell, warp_sample
from taichi_pt.kernels.guiding.training import (
    FIXED_POINT_SCALE,
    MAX_TRAINING_DEPTH,
    accumulate_guiding_sum,
    record_bounce,
)
from taichi_pt.kernels.integrator.absorption import eval_sigma_a
from taichi_pt.kernels.integrator.direct_light import sample_direct_light
from taichi_pt.kernels.integrator.roulette import compute_survival_probability
from taichi_pt.kernels.integrator.state import PathFlag
from taichi_pt.kernels.layout.guiding import GuidingSums, GuidingTable
from taichi_pt.kernels.layout.params import Diagnostic, KernelParams
from taichi_pt.kernels.math import FLOAT_LARGE, Template, dot, fast_max, max_component, vec2
from taichi_pt.kernels.sampling.dimensions import Dimension
from taichi_pt.kernels.sampling.sobol import hash_u32, sobol_2d, u32_to_unit_float
from taichi_pt.kernels.sampling.warps import Basis, sample_disk, to_world


class ScatterEvent(NamedTuple):
    """What light sampling and BSDF sampling at one vertex share, bundled as one `Template`."""

    bsdf: Any
    basis: Any  # the shading frame
    wo: Any  # in that frame
    seed: Any  # of this vertex's sample dimensions
    random_bits: Any  # for the decisions that are not stratified
    guiding_cell: Any  # or -1
    sigma_a_transmitted: Any  # of the medium on the far side
    transmitted_flags: Any  # that medium's `PathFlag.UNBOUNDED_MEDIUM`


@ti.func
def get_max_depth(scene: Template, path: Template) -> int:
    max_depth = int(scene.params[KernelParams.MAX_BOUNCES])
    return ti.select(path.flags & PathFlag.FEEDS_INDIRECT, max_depth, ti.min(max_depth, 1))


@ti.func
def _guide_bounce(
    scene: Template, thread: Template, path: Template, event: Template, u: Template
) -> float:
    """Warp `u`, and return the bounce's expected contribution to the pixel, or 0 if it is unknown."""
    cell, throughput = event.guiding_cell, dot(path.throughput, event.bsdf.color)
    expected = throughput * scene.guiding_tables[cell * GuidingTable.SIZE + GuidingTable.BOUNCE_RMS]
    weight = warp_sample(scene.guiding_tables, cell, u)
    if thread.guiding.scale > 0 and path.depth < ti.min(
        get_max_depth(scene, path) - 1, MAX_TRAINING_DEPTH
    ):
        record_bounce(thread.guiding, path.depth, cell, u, 1 / weight)
        word, value = GuidingSums.BOUNCE_THROUGHPUT_SQUARED, FIXED_POINT_SCALE * throughput**2
        accumulate_guiding_sum(thread.guiding.sums, cell, word, value, thread.pixel.dither)
    path.throughput *= weight
    path.rr_throughput_scale *= weight
    path.pixel_estimate = ti.select(path.pixel_estimate > 0, path.pixel_estimate, expected)
    return expected


@ti.func
def sample_bounce(
    scene: Template, thread: Template, path: Template, surface: Template, event: Template
):
    """Sample the path's next ray from the BSDF, and apply Russian roulette."""
    features = ti.static(scene.features)
    u = u32_to_unit_float(sobol_2d(path.sample_index, event.seed + ti.u32(Dimension.BSDF)))
    u_lobes, expected_contribution = vec2(0), 0.0
    if ti.static(features.multi_lobe):
        u_lobes[0] = select_lobe(event.bsdf, u)
        if ti.static(features.glass):
            u_lobes[1] = u32_to_unit_float(
                sobol_2d(path.sample_index, event.seed + ti.u32(Dimension.LOBE))[0]
            )
    if event.guiding_cell >= 0 and samples_diffuse_lobe(features, event.bsdf, u_lobes):
        expected_contribution = _guide_bounce(scene, thread, path, event, u)
    sample = sample_bsdf(features, event.bsdf, event.wo, sample_disk(u), u_lobes)
    path.ray.direction = to_world(event.basis, sample.wi)
    path.ray.origin = offset_ray_origin(features, surface, path.ray.direction, sample.wi[2] < 0)
    path.throughput *= sample.weight
    path.bsdf_pdf = sample.pdf
    path.depth += 1
    if ti.static(features.glass):
        if sample.eta > 0:
            path.sigma_a = event.sigma_a_transmitted
            path.flags = path.flags & ~PathFlag.UNBOUNDED_MEDIUM | event.transmitted_flags
            path.rr_throughput_scale /= sample.eta * sample.eta

    survives = max_component(path.throughput) > 0
    if scene.params[KernelParams.ROULETTE] != 0:
        probability = compute_survival_probability(path, expected_contribution)
        survives &= u32_to_unit_float(event.random_bits) < probability
        path.throughput /= fast_max(probability, 1 / FLOAT_LARGE)
    path.flags |= ti.select(survives, PathFlag.ACTIVE, 0)


@ti.func
def _apply_overrides(path: Template, bsdf: Template, diagnostic: int, is_white: int):
    """Shadow catchers and diagnostics may replace the albedo, and ignore occlusion."""
    is_catcher = (path.flags & PathFlag.SHADOW_CATCHER) != 0
    bsdf.color = ti.select(is_white or is_catcher, 1.0, bsdf.color)
    ignores_occlusion = is_catcher | (diagnostic == Diagnostic.BRDF)
    ignores_occlusion |= (diagnostic == Diagnostic.NO_SHADOWS) & (
        (bsdf.flags & LobeFlag.NON_DELTA) != 0
    )
    path.flags &= ~PathFlag.IGNORES_OCCLUSION
    path.flags |= ti.select(ignores_occlusion, PathFlag.IGNORES_OCCLUSION, 0)


@ti.func
def scatter_path(
    scene: Template, thread: Template, path: Template, vertex: Template, shadow: Template
):
    features = ti.static(scene.features)
    diagnostic, is_white = 0, False
    if ti.static(features.diagnostic):
        diagnostic = int(scene.params[KernelParams.DIAGNOSTIC])
        is_white = (diagnostic == Diagnostic.IRRADIANCE) & (path.depth == 0)
    bsdf, basis = BSDF_TYPES[features.multi_lobe](), Basis()
    wo = setup_bsdf(scene, vertex, -path.ray.direction, path.depth == 0, is_white, bsdf, basis)
    if ti.static(features.ignores_occlusion):
        _apply_overrides(path, bsdf, diagnostic, is_white)

    sigma_a, medium_flags = path.sigma_a, path.flags & PathFlag.UNBOUNDED_MEDIUM
    if ti.static(features.glass):
        if has_interior_medium(scene, vertex.point.submesh_index, vertex.material_params):
            sigma_a = ti.select(vertex.front, eval_sigma_a(vertex.material_params), 0.0)
            enters_half_space = vertex.front and is_unbounded(vertex.point.vertex_indices)
            medium_flags = ti.select(enters_half_space, PathFlag.UNBOUNDED_MEDIUM, 0)
    seed, cell = thread.pixel.seed + ti.u32(path.depth * Dimension.PER_VERTEX), -1
    random_bits = hash_u32(hash_u32(seed + ti.u32(Dimension.UNSTRATIFIED)) ^ path.sample_index)
    if scene.guiding_tables.shape[0] > 1 and bsdf.flags & LobeFlag.DIFFUSE:
        cell = get_guiding_cell(scene.params, vertex.surface.origin, basis.z)

    event = ti.static(ScatterEvent(bsdf, basis, wo, seed, random_bits, cell, sigma_a, medium_flags))
    if ti.static(features.mesh_lights or features.has_light_records):
        sample_direct_light(scene, thread, path, vertex.surface, event, shadow)
    sample_bounce(scene, thread, path, vertex.surface, event)
