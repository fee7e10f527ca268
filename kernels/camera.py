"""Camera rays. The pixel filter is importance-sampled, so every sample has the same weight."""

import taichi as ti

from taichi_pt.kernels.geometry.records import Ray
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.kernels.math import FLOAT_LARGE, Template, load3, normalize, vec2, vec3
from taichi_pt.kernels.sampling.warps import sample_gaussian


@ti.func
def sample_filter(params: Template, u: vec2) -> vec2:
    """An offset from the pixel's centre, in pixels."""
    offset = u - 0.5
    if params[KernelParams.FILTER_SIGMA] > 0:
        offset = params[KernelParams.FILTER_SIGMA] * sample_gaussian(u)
    return offset


@ti.func
def _combine_axes(params: Template, offset: int, weights: vec2) -> vec3:
    """A weighted sum of the right and down vectors that start at `offset`."""
    return weights[0] * load3(params, offset) + weights[1] * load3(params, offset + 3)


@ti.func
def compute_camera_ray(scene: Template, film_position: vec2, lens_position: vec2) -> Ray:
    """`film_position` is in pixels from the top left corner; `lens_position` is in the unit disk."""
    params = ti.static(scene.params)
    view = scene.params_offset
    origin = load3(params, view + KernelParams.CAMERA_ORIGIN)
    direction = load3(params, view + KernelParams.CAMERA_CORNER)
    direction += _combine_axes(params, view + KernelParams.CAMERA_RIGHT, film_position)
    if ti.static(scene.features.lens):
        shift = _combine_axes(params, view + KernelParams.LENS_RIGHT, lens_position)
        origin += shift + _combine_axes(params, view + KernelParams.ORIGIN_RIGHT, film_position)
        direction -= shift * params[view + KernelParams.INVERSE_FOCUS]
    return Ray(origin, normalize(direction), FLOAT_LARGE)
