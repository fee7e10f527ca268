"""Directional albedo tables of the rough lobes, for energy compensation and layering.

After Turquin 2019, "Practical multiple scattering compensation for microfacet models". Rows are
indexed by roughness, and columns by sqrt(cos_theta_o). The `albedos` buffer holds the table of a
conductor with a Fresnel term of 1, and then a slice of `Albedos` for each tabulated IOR.
"""

from math import pi

import taichi as ti

from taichi_pt.kernels.bsdf import ggx
from taichi_pt.kernels.bsdf.sheen import MIN_ROUGHNESS, eval_sheen
from taichi_pt.kernels.math import (
    Floats,
    Template,
    dot,
    fast_max,
    fast_min,
    ivec3,
    vec2,
    vec3,
    vec4,
)
from taichi_pt.kernels.sampling.sobol import GOLDEN_RATIO_U32, u32_to_unit_float
from taichi_pt.kernels.sampling.warps import disk_to_cap, sample_disk

TABLE_RESOLUTION = 32
IOR_SLICE_COUNT = 64
"""Slice i has sign(ior - 1) * sqrt(|ior - 1| / (ior + 1)) = (2i + 1) / IOR_SLICE_COUNT - 1."""
_SAMPLE_COUNT = 1024


class Albedos:
    """Floats: the channels of one table entry."""

    REFLECTED = 0  # GGX reflection with a Fresnel term of 1
    GRAZING = 1  # the same, weighted by `eval_grazing_weight`
    GLASS = 2  # dielectric reflection plus refraction
    SHEEN = 3
    SIZE = 4


@ti.kernel
def tabulate_albedo(ior: float, is_ior_slice: Template, table: Floats):
    """Fill `table` with the `Albedos` slice for `ior` if `is_ior_slice`, else the conductor's table."""
    for entry in range(TABLE_RESOLUTION * TABLE_RESOLUTION):
        roughness = entry // TABLE_RESOLUTION / (TABLE_RESOLUTION - 1)
        alpha = ti.max(roughness * roughness, 1e-4)
        cos_theta = ti.max((entry % TABLE_RESOLUTION / (TABLE_RESOLUTION - 1)) ** 2, 1e-4)
        wo, total = vec3(ti.sqrt(1 - cos_theta * cos_theta), 0, cos_theta), vec4(0)
        for i in range(_SAMPLE_COUNT):
            disk = sample_disk(
                vec2(
                    (i + 0.5) / _SAMPLE_COUNT,
                    u32_to_unit_float(ti.u32(i + 1) * ti.u32(GOLDEN_RATIO_U32)),
                )
            )
            h = ggx.sample_visible_normal(alpha, wo, disk)
            reflected = ggx.eval_smith_g1(alpha, fast_max(ggx.reflect(wo, h)[2], 0.0))
            total[Albedos.REFLECTED] += reflected
            if ti.static(is_ior_slice):
                fresnel = ggx.fresnel_dielectric(dot(wo, h), ior)
                transmitted = ggx.eval_smith_g1(alpha, fast_max(-ggx.refract(wo, h, ior)[2], 0.0))
                total[Albedos.GRAZING] += reflected * ggx.eval_grazing_weight(fresnel, ior)
                total[Albedos.GLASS] += fresnel * reflected + (1 - fresnel) * transmitted
                sheen_roughness = fast_max(roughness, MIN_ROUGHNESS)
                total[Albedos.SHEEN] += (
                    2 * pi * eval_sheen(sheen_roughness, wo, disk_to_cap(disk, 1.0))
                )
        for channel in ti.static(range(Albedos.SIZE if is_ior_slice else 1)):
            table[entry * ti.static(Albedos.SIZE if is_ior_slice else 1) + channel] = (
                total[channel] / _SAMPLE_COUNT
            )


@ti.func
def eval_energy_compensation(albedo: float, f0: vec3) -> vec3:
    """Return the factor that restores multiple scattering, given the single-scatter `albedo`."""
    return 1 + f0 * (1 / albedo - 1)


@ti.func
def eval_conductor_albedo(table: Template, roughness: float, cos_theta: float) -> float:
    """Interpolate the conductor's table bilinearly."""
    position = vec2(roughness, ti.sqrt(cos_theta)) * (TABLE_RESOLUTION - 1)
    cell = ti.min(int(position), TABLE_RESOLUTION - 2)
    t, offset = position - cell, cell[0] * TABLE_RESOLUTION + cell[1]
    lower_row = vec2(table[offset], table[offset + 1])
    row = lower_row + t[0] * (
        vec2(table[offset + TABLE_RESOLUTION], table[offset + TABLE_RESOLUTION + 1]) - lower_row
    )
    return row[0] + t[1] * (row[1] - row[0])


@ti.func
def eval_layer_albedos(table: Template, roughness: float, cos_theta: float, ior: float) -> vec4:
    """Interpolate `Albedos` trilinearly, between the two slices around `ior`."""
    ior_coordinate = ti.sqrt(ti.abs(ior - 1) / (ior + 1)) * ti.select(ior < 1, -1.0, 1.0)
    slice_position = fast_min(
        fast_max((ior_coordinate + 1) * (IOR_SLICE_COUNT / 2) - 0.5, 0.0), IOR_SLICE_COUNT - 1.0
    )
    position = vec3(slice_position, vec2(roughness, ti.sqrt(cos_theta)) * (TABLE_RESOLUTION - 1))
    cell = ti.min(int(position), ivec3(IOR_SLICE_COUNT, TABLE_RESOLUTION, TABLE_RESOLUTION) - 2)
    fraction, total = position - cell, vec4(0)
    for corner in range(8):
        step = ivec3(corner >> 2, corner >> 1, corner) & 1
        index, weights = cell + step, ti.select(step, fraction, 1 - fraction)
        offset = (
            TABLE_RESOLUTION * TABLE_RESOLUTION
            + ((index[0] * TABLE_RESOLUTION + index[1]) * TABLE_RESOLUTION + index[2])
            * Albedos.SIZE
        )
        entry = vec4(table[offset], table[offset + 1], table[offset + 2], table[offset + 3])
        total += weights[0] * weights[1] * weights[2] * entry
    return total
