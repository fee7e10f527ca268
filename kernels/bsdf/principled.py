"""The principled BSDF, of which glass is a special case.

From the top, the layers are a clear coat, sheen, and one GGX interface that blends a conductor with
a dielectric. Below the dielectric, light is transmitted or scattered diffusely. Each layer
attenuates those below it by its albedo, as in OpenPBR, because glTF's Fresnel mix does not conserve
energy. Refraction follows Walter et al. 2007, "Microfacet Models for Refraction through Rough
Surfaces".
"""

import taichi as ti

from taichi_pt.kernels.bsdf import ggx
from taichi_pt.kernels.bsdf.albedo import Albedos, eval_energy_compensation, eval_layer_albedos
from taichi_pt.kernels.bsdf.diffuse import eval_bump_shadowing, pdf_diffuse
from taichi_pt.kernels.bsdf.records import UNEVALUATED, BsdfEval, BsdfSample
from taichi_pt.kernels.bsdf.sheen import MIN_ROUGHNESS, eval_sheen
from taichi_pt.kernels.layout.materials import MaterialRecord
from taichi_pt.kernels.math import (
    FLOAT_TINY,
    Template,
    dot,
    fast_max,
    fast_min,
    max_component,
    normalize,
    saturate,
    vec2,
    vec3,
    vec4,
)
from taichi_pt.kernels.sampling.warps import (
    build_basis,
    disk_to_cosine_hemisphere,
    to_local,
    to_world,
)
from taichi_pt.kernels.textures.parameters import get_vec3

COAT_IOR = 1.5
_COAT_F0 = ((COAT_IOR - 1) / (COAT_IOR + 1)) ** 2
_MIN_IOR_CONTRAST = 1e-3
"""At an IOR of 1 all microfacets refract alike, so the half vector would be undefined."""
_COAT, _SHEEN, _BASE = range(3)


@ti.func
def has_interior_medium(scene: Template, submesh_index: int, material_params: Template):
    """Return whether the material refracts into a volume, as opposed to a thin wall or nothing."""
    return (material_params[MaterialRecord.TRANSMISSION] > 0) & (
        scene.materials[submesh_index * MaterialRecord.SIZE + MaterialRecord.THIN] == 0
    )


@ti.func
def setup_principled(
    scene: Template,
    submesh_index: int,
    material_params: Template,
    front: int,
    wo: vec3,
    bsdf: Template,
):
    """Compute the lobe weights and the lobe selection pmfs of `bsdf` for the direction `wo`.

    The caller has set `bsdf.color` to the base colour, and `coat_normal` and `is_camera_vertex`.
    """
    ior = material_params[MaterialRecord.IOR]
    bsdf.ior = ti.select(ti.abs(ior - 1) < _MIN_IOR_CONTRAST, 1 + _MIN_IOR_CONTRAST, ior)
    bsdf.thin = ti.select(has_interior_medium(scene, submesh_index, material_params), 0, 1)
    bsdf.ior = ti.select(bsdf.thin | front, bsdf.ior, 1 / bsdf.ior)

    layer_transmittance, albedos, coat_albedo, sheen_albedo = 1.0, vec4(0), 0.0, 0.0
    for layer in range(ti.static(_COAT if scene.features.coated else _BASE), _BASE + 1):
        roughness, cos_theta, layer_ior, layer_weight = (
            material_params[MaterialRecord.ROUGHNESS],
            wo[2],
            bsdf.ior,
            1.0,
        )
        if ti.static(scene.features.coated):
            if layer == _COAT:
                roughness, cos_theta = (
                    material_params[MaterialRecord.COAT_ROUGHNESS],
                    dot(wo, bsdf.coat_normal),
                )
                layer_ior, layer_weight = COAT_IOR, material_params[MaterialRecord.COAT]
            elif layer == _SHEEN:
                roughness = fast_max(material_params[MaterialRecord.SHEEN_ROUGHNESS], MIN_ROUGHNESS)
                layer_ior, layer_weight = (
                    COAT_IOR,
                    max_component(get_vec3(material_params, MaterialRecord.SHEEN)),
                )
        if layer_weight > 0:
            cos_theta = saturate(cos_theta)
            if ggx.roughness_to_alpha(roughness) > 0:
                albedos = eval_layer_albedos(scene.albedos, roughness, cos_theta, layer_ior)
            else:
                albedos = vec4(
                    1,
                    ggx.eval_grazing_weight(
                        ggx.fresnel_dielectric(cos_theta, layer_ior), layer_ior
                    ),
                    1,
                    0,
                )
            if ti.static(scene.features.coated):
                if layer == _COAT:
                    bsdf.coat, bsdf.coat_alpha = layer_weight, ggx.roughness_to_alpha(roughness)
                    coat_albedo = _COAT_F0 * albedos[Albedos.REFLECTED]
                    coat_albedo = layer_weight * (
                        coat_albedo + (1 - _COAT_F0) * albedos[Albedos.GRAZING]
                    )
                    layer_transmittance -= coat_albedo
                elif layer == _SHEEN:
                    bsdf.sheen = get_vec3(material_params, MaterialRecord.SHEEN) * (
                        layer_transmittance / fast_max(albedos[Albedos.SHEEN], 1.0)
                    )
                    bsdf.sheen_roughness = roughness
                    sheen_albedo = max_component(bsdf.sheen) * albedos[Albedos.SHEEN]
                    layer_transmittance = fast_max(layer_transmittance - sheen_albedo, 0.0)

    base_color, reflection_albedo = bsdf.color, albedos[Albedos.REFLECTED]
    multiscatter = (
        scene.materials[submesh_index * MaterialRecord.SIZE + MaterialRecord.MULTISCATTER] != 0
    )
    # Texture filtering can round a weight to slightly above 1.
    metal_weight = layer_transmittance * saturate(material_params[MaterialRecord.METALLIC])
    transmission = saturate(material_params[MaterialRecord.TRANSMISSION])
    bsdf.alpha = ggx.roughness_to_alpha(material_params[MaterialRecord.ROUGHNESS])
    bsdf.grazing_metal = metal_weight * ti.select(
        multiscatter, eval_energy_compensation(reflection_albedo, base_color), 1.0
    )
    bsdf.metal = base_color * bsdf.grazing_metal
    bsdf.grazing_specular = material_params[MaterialRecord.SPECULAR]
    f0 = ggx.eval_dielectric_f0(bsdf.ior) * get_vec3(material_params, MaterialRecord.SPECULAR_COLOR)
    bsdf.specular = fast_min(f0, 1.0) * bsdf.grazing_specular
    bsdf.opaque = (layer_transmittance - metal_weight) * (1 - transmission)
    specular_albedo = (
        bsdf.specular * reflection_albedo
        + (bsdf.grazing_specular - bsdf.specular) * albedos[Albedos.GRAZING]
    )
    bsdf.color = base_color * (bsdf.opaque * fast_max(1 - max_component(specular_albedo), 0.0))
    glossy_weight = metal_weight * (0.05 + max_component(base_color)) + bsdf.opaque * max_component(
        specular_albedo
    )
    if ti.static(scene.features.glass):
        glass_albedo = ti.select(
            multiscatter, ti.select(bsdf.thin, reflection_albedo, albedos[Albedos.GLASS]), 1.0
        )
        bsdf.transmission_weight, bsdf.transmission_tint = (
            (layer_transmittance - metal_weight) * transmission / glass_albedo,
            base_color,
        )
        glossy_weight += (layer_transmittance - metal_weight) * transmission

    # A dim highlight is the noisiest part of a directly visible surface, so at the camera vertex
    # the square root gives weak lobes more samples. At deeper vertices the resulting uneven weights
    # would multiply into fireflies.
    lobe_pmfs = fast_max(
        vec3(glossy_weight, coat_albedo, max_component(bsdf.color) + sheen_albedo), 0.0
    )
    lobe_pmfs = ti.select(bsdf.is_camera_vertex, ti.sqrt(lobe_pmfs), lobe_pmfs)
    lobe_pmfs /= lobe_pmfs.sum() + FLOAT_TINY
    bsdf.glossy_pmf, bsdf.coat_pmf = lobe_pmfs[0], lobe_pmfs[1]


@ti.func
def is_delta(bsdf: Template):
    """Return whether all lobes are delta lobes, so that light sampling contributes nothing."""
    delta_pmf = ti.select(bsdf.alpha > 0, 0.0, bsdf.glossy_pmf)
    return delta_pmf + ti.select(bsdf.coat_alpha > 0, 0.0, bsdf.coat_pmf) > 1 - 1e-6


@ti.dataclass
class FresnelTerms:
    reflected: vec3
    transmitted: vec3
    transmission_pmf: ti.f32


@ti.func
def _eval_fresnel_terms(features: Template, bsdf: Template, cos_theta: float) -> FresnelTerms:
    """Return the weighted reflectance and transmittance of one microfacet of the base layer."""
    fresnel, one_minus_cosine = ggx.fresnel_dielectric(cos_theta, bsdf.ior), 1 - cos_theta
    grazing_weight = ggx.eval_grazing_weight(fresnel, bsdf.ior)
    dielectric = saturate(bsdf.specular + (bsdf.grazing_specular - bsdf.specular) * grazing_weight)
    metal = bsdf.metal + (bsdf.grazing_metal - bsdf.metal) * (
        one_minus_cosine * one_minus_cosine * one_minus_cosine * one_minus_cosine * one_minus_cosine
    )
    terms = FresnelTerms(metal + bsdf.opaque * dielectric, vec3(0), 0.0)
    if ti.static(features.glass):
        dielectric = ti.select(fresnel < 1, dielectric, 1.0)
        terms.reflected += bsdf.transmission_weight * dielectric
        terms.transmitted = bsdf.transmission_tint * (
            bsdf.transmission_weight * (1 - max_component(dielectric))
        )
        transmitted_sum = terms.transmitted.sum()
        terms.transmission_pmf = transmitted_sum / (
            transmitted_sum + terms.reflected.sum() + FLOAT_TINY
        )
    return terms


@ti.func
def eval_radiance_scale(bsdf: Template) -> float:
    """Return the factor 1 / eta^2 by which refraction scales radiance, or 1 for a thin wall."""
    return ti.select(bsdf.thin, 1.0, 1 / (bsdf.ior * bsdf.ior))


@ti.func
def eval_principled(features: Template, bsdf: Template, wo: vec3, wi: vec3) -> BsdfEval:
    """Return the value and the pdf of all lobes except the delta lobes."""
    result = BsdfEval()
    if wi[2] > 0:
        result.value = bsdf.color * (pdf_diffuse(wi) * eval_bump_shadowing(features, bsdf, wi))
        result.pdf = fast_max(1 - bsdf.glossy_pmf - bsdf.coat_pmf, 0.0) * pdf_diffuse(wi)
        if ti.static(features.coated):
            if bsdf.sheen_roughness > 0:
                result.value += bsdf.sheen * eval_sheen(bsdf.sheen_roughness, wo, wi)
            if bsdf.coat_alpha > 0 and dot(wi, bsdf.coat_normal) > 0:
                basis = build_basis(bsdf.coat_normal)
                local_wo, h = to_local(basis, wo), to_local(basis, normalize(wo + wi))
                microfacet_pdf = ggx.pdf_reflection(bsdf.coat_alpha, local_wo, h)
                weight = bsdf.coat * ggx.fresnel_dielectric(dot(local_wo, h), COAT_IOR)
                weight *= ggx.eval_smith_g1(bsdf.coat_alpha, dot(wi, bsdf.coat_normal))
                result.value += weight * microfacet_pdf
                result.pdf += bsdf.coat_pmf * microfacet_pdf
    if bsdf.alpha > 0 and (wi[2] > 0 or bsdf.transmission_weight > 0):
        # A thin wall's transmission is its reflection lobe, mirrored to the other side.
        # `jacobian_ratio` converts the pdf of a reflection into that of a refraction.
        half_vector, jacobian_ratio = wo + vec3(wi.xy, ti.abs(wi[2])), 1.0
        if ti.static(features.glass):
            if wi[2] < 0 and not bsdf.thin:
                half_vector = (wo + bsdf.ior * wi) * ti.select(bsdf.ior > 1, -1.0, 1.0)
                length_squared = dot(half_vector, half_vector)
                jacobian_ratio = (
                    -4
                    * dot(wo, half_vector)
                    * dot(wi, half_vector)
                    * (bsdf.ior / length_squared) ** 2
                )
        h = normalize(half_vector)
        if (h[2] > 0) & (dot(wo, h) > 0) & (jacobian_ratio > 0):
            terms = _eval_fresnel_terms(features, bsdf, dot(wo, h))
            microfacet_pdf = ggx.pdf_reflection(bsdf.alpha, wo, h) * jacobian_ratio
            color = ti.select(
                wi[2] < 0, terms.transmitted * eval_radiance_scale(bsdf), terms.reflected
            )
            result.value += color * (ggx.eval_smith_g1(bsdf.alpha, ti.abs(wi[2])) * microfacet_pdf)
            event_pmf = ti.select(wi[2] < 0, terms.transmission_pmf, 1 - terms.transmission_pmf)
            result.pdf += bsdf.glossy_pmf * event_pmf * microfacet_pdf
    return result


@ti.func
def sample_principled_direction(
    features: Template, bsdf: Template, wo: vec3, disk: vec2, u_lobe: vec2
) -> BsdfSample:
    """Sample `wi`. `u_lobe[0]` selects the layer, and `u_lobe[1]` reflection or transmission."""
    sample = BsdfSample(disk_to_cosine_hemisphere(disk), vec3(0), UNEVALUATED)
    if u_lobe[0] < bsdf.glossy_pmf + bsdf.coat_pmf:
        is_coat, local_wo = u_lobe[0] >= bsdf.glossy_pmf, wo
        alpha, is_transmission = ti.select(is_coat, bsdf.coat_alpha, bsdf.alpha), False
        if ti.static(features.coated):
            local_wo = ti.select(is_coat, to_local(build_basis(bsdf.coat_normal), wo), wo)
        h = ggx.sample_visible_normal(alpha, local_wo, disk)
        terms = _eval_fresnel_terms(features, bsdf, dot(local_wo, h))
        sample.wi = ggx.reflect(local_wo, h)
        weight = terms.reflected / (bsdf.glossy_pmf * (1 - terms.transmission_pmf) + FLOAT_TINY)
        is_valid = sample.wi[2] > 0
        if ti.static(features.glass):
            is_transmission = (u_lobe[1] < terms.transmission_pmf) & (not is_coat)
            if is_transmission:
                thin_wi = vec3(sample.wi.xy, -sample.wi[2])
                sample.wi = ti.select(bsdf.thin, thin_wi, ggx.refract(wo, h, bsdf.ior))
                weight = terms.transmitted * (
                    eval_radiance_scale(bsdf) / (bsdf.glossy_pmf * terms.transmission_pmf)
                )
                is_valid = sample.wi[2] < 0
        if ti.static(features.coated):
            if is_coat:
                weight = vec3(
                    bsdf.coat * ggx.fresnel_dielectric(local_wo[2], COAT_IOR) / bsdf.coat_pmf
                )
                sample.wi = to_world(build_basis(bsdf.coat_normal), sample.wi)
                is_valid &= sample.wi[2] > 0
        if alpha == 0 or not is_valid:
            sample.weight, sample.pdf = ti.select(is_valid, weight, 0.0), 0.0
    return sample
