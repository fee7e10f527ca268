"""The parameters and results of BSDFs."""

import taichi as ti

from taichi_pt.kernels.math import vec3


class LobeFlag:
    """Bits of `Bsdf.flags`, which is all that the integrator knows of a material's type."""

    NON_DELTA = 1  # light samples can contribute
    DIFFUSE = 2  # it has a cosine-sampled base, even if of zero weight, which guiding may warp
    TRANSMISSION = 4


@ti.dataclass
class Bsdf:
    material_type: ti.i32
    flags: ti.i32
    color: vec3  # a diffuse albedo, or a tint on a conductor's Fresnel term
    alpha: ti.f32  # GGX width; 0 is a mirror
    eta: vec3
    k: vec3


@ti.dataclass
class MultiLobeBsdf:
    """A `Bsdf` for `Features.multi_lobe`. Each colour includes the transmittance of upper layers."""

    material_type: ti.i32
    flags: ti.i32
    color: vec3
    alpha: ti.f32  # or Oren-Nayar's roughness
    eta: vec3
    k: vec3
    is_camera_vertex: ti.i32
    unmapped: vec3  # the shading normal without its normal map
    glossy_pmf: ti.f32  # of the microfacet lobe or the Phong lobe
    specular: vec3  # the Phong lobe's albedo, or the dielectric's F0
    exponent: ti.f32
    metal: vec3  # the metallic F0
    grazing_metal: vec3
    grazing_specular: ti.f32
    opaque: ti.f32  # the weight of the dielectric over the diffuse base
    transmission_weight: ti.f32  # and of the dielectric that transmits
    transmission_tint: vec3
    ior: ti.f32  # of the far side, relative to this side
    thin: ti.i32
    coat: ti.f32
    coat_alpha: ti.f32
    coat_normal: vec3
    coat_pmf: ti.f32
    sheen: vec3
    sheen_roughness: ti.f32


@ti.dataclass
class BsdfSample:
    wi: vec3
    weight: vec3  # value / pdf
    pdf: ti.f32  # 0 for a delta lobe
    eta: ti.f32  # the relative index of refraction if the sample is transmitted; else 0


@ti.dataclass
class BsdfEval:
    value: vec3
    pdf: ti.f32


UNEVALUATED = -1.0
"""The `pdf` of a multi-lobe sample that has only its direction so far."""
