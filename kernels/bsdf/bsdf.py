"""BSDF set-up, evaluation and sampling. No other kernel module dispatches on the material type."""

import taichi as ti

from taichi_pt.kernels.bsdf import albedo, conductor, diffuse, ggx, oren_nayar_phong, principled
from taichi_pt.kernels.bsdf.records import (
    UNEVALUATED,
    Bsdf,
    BsdfEval,
    BsdfSample,
    LobeFlag,
    MultiLobeBsdf,
)
from taichi_pt.kernels.layout.features import MaterialType
from taichi_pt.kernels.layout.materials import MaterialRecord
from taichi_pt.kernels.math import (
    FLOAT_LARGE,
    Template,
    dot,
    fast_max,
    fast_min,
    normalize,
    saturate,
    vec2,
    vec3,
)
from taichi_pt.kernels.sampling.warps import build_basis, to_local
from taichi_pt.kernels.textures.parameters import get_vec3

_MIN_REFLECTION_COSINE = 1e-3
BSDF_TYPES = {False: Bsdf, True: MultiLobeBsdf}
"""By `Features.multi_lobe`. Every member costs compile time, used or not."""


@ti.func
def has_bsdf(scene: Template, submesh_index: int):
    return (
        scene.materials[submesh_index * MaterialRecord.SIZE + MaterialRecord.TYPE]
        != MaterialType.EMISSIVE
    )


@ti.func
def ensure_valid_reflection(normal: vec3, geometric_normal: vec3, wo: vec3) -> vec3:
    """Bend a shading `normal` that would reflect `wo` below the surface."""
    reflected = ggx.reflect(wo, normal)
    deficit = _MIN_REFLECTION_COSINE - dot(reflected, geometric_normal)
    if deficit > 0 or dot(normal, wo) < 0:
        normal = normalize(wo + normalize(reflected + fast_max(deficit, 0.0) * geometric_normal))
    return normal


@ti.func
def _setup_conductor(
    scene: Template,
    submesh_index: int,
    material_params: Template,
    tint: vec3,
    wo: vec3,
    bsdf: Template,
):
    bsdf.eta = get_vec3(material_params, MaterialRecord.ETA)
    bsdf.k = get_vec3(material_params, MaterialRecord.K)
    f0, roughness = (
        get_vec3(material_params, MaterialRecord.COLOR),
        material_params[MaterialRecord.ROUGHNESS],
    )
    if ti.static(scene.features.textures):
        if bsdf.k[0] < 0:  # with eta = 1 the reflectance is k^2 / (4 + k^2)
            bsdf.k = 2 * ti.sqrt(f0 / fast_max(1 - f0, 1e-6))
        f0 = conductor.eval_conductor_f0(bsdf.eta, bsdf.k)
    bsdf.color, bsdf.alpha = tint, ggx.roughness_to_alpha(roughness)
    if scene.materials[submesh_index * MaterialRecord.SIZE + MaterialRecord.MULTISCATTER] != 0:
        single_scattering = albedo.eval_conductor_albedo(scene.albedos, roughness, saturate(wo[2]))
        bsdf.color *= albedo.eval_energy_compensation(single_scattering, f0)


@ti.func
def setup_lobes(
    scene: Template,
    submesh_index: int,
    material_params: Template,
    tint: vec3,
    front: int,
    wo: vec3,
    bsdf: Template,
):
    """Fill in `bsdf`, which has its type and its normals already."""
    bsdf.color = tint * get_vec3(material_params, MaterialRecord.COLOR)
    bsdf.flags = LobeFlag.NON_DELTA | LobeFlag.DIFFUSE
    if ti.static(scene.features.conductor):
        if bsdf.material_type == MaterialType.CONDUCTOR:
            _setup_conductor(scene, submesh_index, material_params, tint, wo, bsdf)
            bsdf.flags = ti.select(bsdf.alpha > 0, LobeFlag.NON_DELTA, 0)
    if ti.static(scene.features.oren_nayar_phong):
        if bsdf.material_type == MaterialType.OREN_NAYAR_PHONG:
            oren_nayar_phong.setup_oren_nayar_phong(material_params, bsdf)
    if ti.static(scene.features.principled):
        if bsdf.material_type == MaterialType.PRINCIPLED:
            principled.setup_principled(scene, submesh_index, material_params, front, wo, bsdf)
            bsdf.flags ^= ti.select(principled.is_delta(bsdf), LobeFlag.NON_DELTA, 0)
            bsdf.flags |= ti.select(bsdf.transmission_weight > 0, LobeFlag.TRANSMISSION, 0)


@ti.func
def setup_bsdf(
    scene: Template,
    vertex: Template,
    wo_world: vec3,
    is_camera_vertex: int,
    force_diffuse: int,
    bsdf: Template,
    basis: Template,
) -> vec3:
    """Fill in `bsdf` and its shading frame `basis` at a `SurfaceVertex`. Return `wo` in that frame."""
    features = ti.static(scene.features)
    submesh_index, normal = vertex.point.submesh_index, vertex.normals.base
    bsdf.material_type = int(
        scene.materials[submesh_index * MaterialRecord.SIZE + MaterialRecord.TYPE]
    )
    if ti.static(features.diagnostic):
        bsdf.material_type = ti.select(force_diffuse, MaterialType.DIFFUSE, bsdf.material_type)
    if ti.static(
        (features.conductor or features.multi_lobe) and (features.smooth or features.normal_maps)
    ):
        is_glossy = bsdf.material_type == MaterialType.CONDUCTOR
        is_glossy |= bsdf.material_type == MaterialType.PRINCIPLED
        if ti.static(features.oren_nayar_phong):
            is_glossy |= get_vec3(vertex.material_params, MaterialRecord.SPECULAR_COLOR).sum() > 0
        if is_glossy:
            normal = ensure_valid_reflection(normal, vertex.surface.normal, wo_world)
    basis = build_basis(normal)
    wo = to_local(basis, wo_world)
    wo[2] = fast_max(wo[2], 1e-6)
    if ti.static(features.normal_maps and features.multi_lobe):
        is_mapped = (get_vec3(vertex.material_params, MaterialRecord.NORMAL) != 0).any()
        bsdf.unmapped = ti.select(
            is_mapped, to_local(basis, vertex.surface.shading_normal), vec3(0, 0, 1)
        )
    if ti.static(features.principled):
        bsdf.is_camera_vertex = is_camera_vertex
    if ti.static(features.coated):
        coat_normal = ensure_valid_reflection(vertex.normals.coat, vertex.surface.normal, wo_world)
        bsdf.coat_normal = to_local(basis, coat_normal)
    setup_lobes(
        scene, submesh_index, vertex.material_params, vertex.vertex_color, vertex.front, wo, bsdf
    )
    return wo


@ti.func
def select_lobe(bsdf: Template, u: Template) -> float:
    """Return `u[0]`, which selects a lobe, and remap it to [0, 1) to keep it stratified."""
    u_lobe, glossy_end, specular_end = u[0], bsdf.glossy_pmf, bsdf.glossy_pmf + bsdf.coat_pmf
    low = ti.select(
        u_lobe < glossy_end, 0.0, ti.select(u_lobe < specular_end, glossy_end, specular_end)
    )
    high = ti.select(
        u_lobe < glossy_end, glossy_end, ti.select(u_lobe < specular_end, specular_end, 1.0)
    )
    u[0] = fast_min((u_lobe - low) / (high - low), 1 - 2.0**-24)
    return u_lobe


@ti.func
def samples_diffuse_lobe(features: Template, bsdf: Template, u_lobes: vec2):
    """Whether `sample_bsdf` will sample the cosine distribution, given `u_lobes`."""
    is_diffuse = (bsdf.flags & LobeFlag.DIFFUSE) != 0
    if ti.static(features.multi_lobe):
        is_diffuse &= u_lobes[0] >= bsdf.glossy_pmf + bsdf.coat_pmf
    return is_diffuse


@ti.func
def _eval_multi_lobe(
    features: Template, bsdf: Template, wo: vec3, wi: vec3, single_lobe: Template
) -> BsdfEval:
    """Return `single_lobe` if the material has only one."""
    result = single_lobe
    if ti.static(features.oren_nayar_phong):
        if bsdf.material_type == MaterialType.OREN_NAYAR_PHONG:
            result = oren_nayar_phong.eval_oren_nayar_phong(features, bsdf, wo, wi)
    if ti.static(features.principled):
        if bsdf.material_type == MaterialType.PRINCIPLED:
            result = principled.eval_principled(features, bsdf, wo, wi)
    return result


@ti.func
def eval_ris_target(features: Template, bsdf: Template, wo: vec3, wi: vec3) -> BsdfEval:
    """The exact density, and a value that is exact once multiplied by `eval_ris_correction`.

    For a single lobe the density stands in for the value: it resamples as well, and is cheaper.
    """
    pdf = diffuse.pdf_diffuse(wi)
    if ti.static(features.conductor):
        if bsdf.material_type == MaterialType.CONDUCTOR:
            pdf = conductor.pdf_conductor(bsdf, wo, wi)
    result = BsdfEval(vec3(pdf), pdf)
    if ti.static(features.multi_lobe):
        result = _eval_multi_lobe(features, bsdf, wo, wi, result)
    return result


@ti.func
def eval_ris_correction(features: Template, bsdf: Template, wo: vec3, wi: vec3) -> vec3:
    factor = ti.select(bsdf.material_type == MaterialType.DIFFUSE, bsdf.color, 1.0)
    if ti.static(features.conductor):
        if bsdf.material_type == MaterialType.CONDUCTOR:
            factor = conductor.eval_conductor_weight(bsdf, wo, wi, normalize(wo + wi))
    return factor


@ti.func
def sample_bsdf(
    features: Template, bsdf: Template, wo: vec3, disk: vec2, u_lobes: vec2
) -> BsdfSample:
    sample = diffuse.sample_diffuse(bsdf.color, disk)
    if ti.static(features.conductor):
        if bsdf.material_type == MaterialType.CONDUCTOR:
            sample = conductor.sample_conductor(bsdf, wo, disk)
    if ti.static(features.oren_nayar_phong):
        if bsdf.material_type == MaterialType.OREN_NAYAR_PHONG:
            sample = oren_nayar_phong.sample_oren_nayar_phong_direction(bsdf, wo, disk, u_lobes[0])
    if ti.static(features.principled):
        if bsdf.material_type == MaterialType.PRINCIPLED:
            sample = principled.sample_principled_direction(features, bsdf, wo, disk, u_lobes)
            if sample.wi[2] < 0:
                sample.eta = ti.select(bsdf.thin, 1.0, bsdf.ior)
    if ti.static(features.multi_lobe):
        if sample.pdf == UNEVALUATED:
            result = _eval_multi_lobe(features, bsdf, wo, sample.wi, BsdfEval())
            sample.weight = result.value / fast_max(result.pdf, 1 / FLOAT_LARGE)
            sample.pdf = result.pdf
    return sample
