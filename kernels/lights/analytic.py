"""Lights without geometry: distant lights (the sun and the studio's), point and spot lights.

`light_offset` is the offset of a `LightRecord` in `params`.
"""

from math import pi

import taichi as ti

from taichi_pt.kernels.layout.lights import LightRecord
from taichi_pt.kernels.lights.records import NO_FACE, LightSample
from taichi_pt.kernels.math import (
    EPSILON,
    FLOAT_LARGE,
    FLOAT_TINY,
    Template,
    dot,
    fast_max,
    load3,
    max_component,
    saturate,
    vec2,
    vec3,
)
from taichi_pt.kernels.sampling.warps import build_basis, disk_to_cap, sample_disk, to_world


@ti.func
def eval_one_minus_cosine(params: Template, light_offset: int, direction: vec3) -> float:
    """Return 1 - cos(angle from `direction` to the light's axis).

    It is computed from the chord, which avoids cancellation at small angles.
    """
    chord = direction - load3(params, light_offset + LightRecord.DIRECTION)
    return 0.5 * dot(chord, chord)


@ti.func
def sample_distant_light(params: Template, light_offset: int, u: vec2) -> LightSample:
    """Sample the light's cone uniformly. A cone with no solid angle is a delta light."""
    one_minus_cos_max = params[light_offset + LightRecord.ONE_MINUS_COS_ANGLE]
    basis = build_basis(load3(params, light_offset + LightRecord.DIRECTION))
    direction = to_world(basis, disk_to_cap(sample_disk(u), one_minus_cos_max))
    solid_angle = 2 * pi * one_minus_cos_max
    color = load3(params, light_offset + LightRecord.COLOR)
    radiance = color * ti.select(one_minus_cos_max > 0, solid_angle, 1.0)
    return LightSample(direction, FLOAT_LARGE, NO_FACE, 0, radiance, solid_angle)


@ti.func
def sample_point_light(params: Template, light_offset: int, origin: vec3) -> LightSample:
    """Sample a spot light. A point light is a spot light whose cone contains every direction."""
    to_light = load3(params, light_offset + LightRecord.POSITION) - origin
    distance_squared = dot(to_light, to_light) + FLOAT_TINY
    distance = ti.sqrt(distance_squared)
    direction = to_light / distance
    one_minus_cos_max = params[light_offset + LightRecord.ONE_MINUS_COS_ANGLE]
    cone_margin = one_minus_cos_max - eval_one_minus_cosine(params, light_offset, direction)
    falloff = saturate(cone_margin / params[light_offset + LightRecord.FALLOFF_WIDTH])
    # The shadow ray is shortened, so that a light may lie exactly on a surface.
    t_max = fast_max(distance * (1 - 1e-4) - 16 * EPSILON * max_component(ti.abs(origin)), 0.0)
    intensity = load3(params, light_offset + LightRecord.COLOR)
    radiance = intensity * (falloff * falloff / distance_squared)
    return LightSample(direction, t_max, NO_FACE, 0, radiance, 0.0)
