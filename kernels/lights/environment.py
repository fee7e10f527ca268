"""The environment: a constant colour, the studio's gradient, or an equirectangular map.

Only the map is light-sampled. The `environment` buffer holds its RGB texels, then a
piecewise-constant 2D distribution: the marginal CDF over rows, and the conditional CDF of each row.
"""

from math import pi

import taichi as ti

from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.kernels.lights.records import NO_FACE, UNSAMPLED_INVERSE_PDF, LightSample
from taichi_pt.kernels.math import (
    FLOAT_LARGE,
    FLOAT_TINY,
    Template,
    dot,
    fast_min,
    ivec2,
    load3,
    luminance,
    saturate,
    vec2,
    vec3,
)
from taichi_pt.kernels.sampling.angles import fast_atan2, fast_sincos

_MAP_SIZE = KernelParams.ENVIRONMENT_SIZE
_DISTRIBUTION_SIZE = KernelParams.ENVIRONMENT_SIZE + 2
_MARGINAL_ROW = -1


@ti.func
def eval_environment_color(scene: Template, direction: vec3) -> vec3:
    """Return the constant colour, or the factor on the map, plus the studio's gradient.

    The gradient is bright above the horizon and dim below it, which gives mirrors an edge to
    reflect. It falls off behind the subject, so that glass shows the backdrop's colour.
    """
    params = ti.static(scene.params)
    color = load3(params, KernelParams.ENVIRONMENT_COLOR)
    if ti.static(scene.features.distant_lights):  # the studio always has distant lights
        cos_theta = dot(direction, load3(params, KernelParams.ENVIRONMENT_UP))
        ground_weight = 0.12 + 0.7 * fast_min(ti.abs(cos_theta), 0.4)
        elevation_weight = ground_weight + (1 - ground_weight) * saturate(0.5 + 12 * cos_theta)
        forward = load3(params, scene.params_offset + KernelParams.ENVIRONMENT_FORWARD)
        t = saturate(1.2 - 1.5 * dot(direction, forward))
        backdrop_falloff = 0.2 + 0.8 * t * t * (3 - 2 * t)
        color += elevation_weight * backdrop_falloff * load3(params, KernelParams.STUDIO_DOME)
    return color


@ti.func
def _load_size(params: Template, offset: int) -> ivec2:
    return int(vec2(params[offset], params[offset + 1]))


@ti.func
def _lookup_map(scene: Template, uv: vec2) -> vec3:
    """Filter the map bilinearly, wrapping in u and clamping in v."""
    size = _load_size(scene.params, _MAP_SIZE)
    position, radiance = uv * size + 0.5, vec3(0)
    cell = int(position)
    for corner in range(4):
        step = ivec2(corner & 1, corner >> 1)
        texel, weights = cell + step - 1, ti.select(step, position - cell, 1 - position + cell)
        x = ti.select(texel[0] < 0, size[0] - 1, ti.select(texel[0] < size[0], texel[0], 0))
        y = ti.min(ti.max(texel[1], 0), size[1] - 1)
        radiance += weights[0] * weights[1] * load3(scene.environment, 3 * (y * size[0] + x))
    return radiance


@ti.func
def eval_light_sampled_fraction(params: Template, radiance: vec3) -> float:
    """Return the fraction of the map's `radiance` that is above the MIS compensation level.

    Light sampling estimates only that fraction. BSDF sampling alone estimates the remainder.
    """
    level = params[KernelParams.MIS_COMPENSATION_LEVEL]
    return saturate(1 - level / (luminance(radiance) + FLOAT_TINY))


@ti.func
def _get_cdf_offset(params: Template, row: int) -> int:
    """Return the offset of the conditional CDF of `row`, or of the CDF of `_MARGINAL_ROW`."""
    map_size, size = _load_size(params, _MAP_SIZE), _load_size(params, _DISTRIBUTION_SIZE)
    return 3 * map_size[0] * map_size[1] + ti.select(row < 0, 0, size[1] + 1 + row * (size[0] + 1))


@ti.func
def _convert_pmf_to_inverse_pdf(size: ivec2, pmf: float, sin_theta: float) -> float:
    """Convert the `pmf` of a cell, in a distribution of `size`, to an inverse solid-angle pdf."""
    return 2 * pi * pi * sin_theta / (pmf * size[0] * size[1] + FLOAT_TINY)


@ti.func
def eval_environment(scene: Template, direction: vec3) -> LightSample:
    """Return the map's unscaled radiance in `direction`, and the inverse pdf of sampling it."""
    params, cdf = ti.static(scene.params, scene.environment)
    x = dot(direction, load3(params, KernelParams.ENVIRONMENT_RIGHT))
    z = dot(direction, load3(params, KernelParams.ENVIRONMENT_FORWARD))
    sin_theta, size = ti.sqrt(x * x + z * z), _load_size(params, _DISTRIBUTION_SIZE)
    theta = fast_atan2(sin_theta, dot(direction, load3(params, KernelParams.ENVIRONMENT_UP)))
    uv = ti.min(ti.max(vec2(0.5 + fast_atan2(x, z) / (2 * pi), theta / pi), 0.0), 1.0)
    cell = ti.min(int(uv * size), size - 1)
    marginal = _get_cdf_offset(params, _MARGINAL_ROW) + cell[1]
    conditional = _get_cdf_offset(params, cell[1]) + cell[0]
    pmf = (cdf[marginal + 1] - cdf[marginal]) * (cdf[conditional + 1] - cdf[conditional])
    inverse_pdf = ti.select(
        pmf > 0, _convert_pmf_to_inverse_pdf(size, pmf, sin_theta), UNSAMPLED_INVERSE_PDF
    )
    return LightSample(direction, FLOAT_LARGE, NO_FACE, 0, _lookup_map(scene, uv), inverse_pdf)


@ti.func
def sample_environment(scene: Template, u: vec2) -> LightSample:
    """Importance-sample the radiance of the map that is above the MIS compensation level."""
    params, cdf = ti.static(scene.params, scene.environment)
    size, index, pmf, uv = _load_size(params, _DISTRIBUTION_SIZE), _MARGINAL_ROW, 1.0, vec2(0)
    for _ in range(2):  # binary search for the row, and then for the column in that row
        begin, count = _get_cdf_offset(params, index), ti.select(index < 0, size[1], size[0])
        u_axis = fast_min(ti.select(index < 0, u[0], u[1]), 1 - 2.0**-24)
        offset, remaining = begin, count
        while remaining > 1:
            offset += ti.select(cdf[offset + (remaining >> 1)] <= u_axis, remaining >> 1, 0)
            remaining -= remaining >> 1
        axis_pmf = cdf[offset + 1] - cdf[offset]
        index, pmf = offset - begin, pmf * axis_pmf
        uv = vec2((index + (u_axis - cdf[offset]) / axis_pmf) / count, uv[0])
    cos_phi, sin_phi = fast_sincos((uv[0] - 0.5) * (2 * pi))
    cos_theta, sin_theta = fast_sincos(uv[1] * pi)
    sin_theta = ti.abs(sin_theta)
    direction = (sin_theta * sin_phi) * load3(params, KernelParams.ENVIRONMENT_RIGHT)
    direction += (sin_theta * cos_phi) * load3(params, KernelParams.ENVIRONMENT_FORWARD)
    direction += cos_theta * load3(params, KernelParams.ENVIRONMENT_UP)
    inverse_pdf = _convert_pmf_to_inverse_pdf(size, pmf, sin_theta)
    radiance = _lookup_map(scene, uv)
    weight = eval_light_sampled_fraction(params, radiance) * inverse_pdf
    radiance *= weight * load3(params, KernelParams.ENVIRONMENT_COLOR)
    return LightSample(direction, FLOAT_LARGE, NO_FACE, 0, radiance, inverse_pdf)
