"""From the film's sums to the mean of each pass."""

import taichi as ti

from taichi_pt.kernels.film.accumulation import get_tile_index, load_sample_counts
from taichi_pt.kernels.layout.film import HALF_COUNT, SampleCounts, ShadowCatcherChannels
from taichi_pt.kernels.layout.passes import FILM_CHANNEL_COUNT, FILM_OFFSETS, SAMPLED_PASSES
from taichi_pt.kernels.math import (
    FLOAT_LARGE,
    FLOAT_TINY,
    Floats,
    Ints,
    Template,
    fast_max,
    fast_min,
    saturate,
    smoothstep,
    vec2,
    vec4,
)

COLOR_OFFSET = FILM_CHANNEL_COUNT
"""Resolved passes are whole images in sequence, as AOVs are. `color` follows the sampled passes."""
RESOLVED_CHANNEL_COUNT = COLOR_OFFSET + 3


@ti.func
def get_inverse_sample_count(counts: Template, tile: int, word: int) -> float:
    return 1 / fast_max(load_sample_counts(counts, tile, word).sum(), 1.0)


@ti.func
def eval_catcher_shadow(
    catcher_sums: Template, pixel: int, width: int, height: int, fade: float
) -> vec4:
    """The background radiance that a catcher's shadow hides, and its alpha, summed over samples.

    The shadow fades out towards the border, over the fraction `fade` of the image's shorter side.
    """
    total = ti.Vector([0.0] * ShadowCatcherChannels.SIZE)
    if catcher_sums.shape[0] > 1:
        for channel in ti.static(range(ShadowCatcherChannels.SIZE)):
            index = pixel * HALF_COUNT * ShadowCatcherChannels.SIZE + channel
            total[channel] = catcher_sums[index] + catcher_sums[index + ShadowCatcherChannels.SIZE]
        position, size = vec2(pixel % width, pixel // width % height) + 0.5, vec2(width, height)
        border_distance = fast_min(position, size - position).min() - 0.5
        falloff = smoothstep(border_distance / (fade * size.min() + FLOAT_TINY))
        unoccluded = total[ShadowCatcherChannels.UNOCCLUDED] + FLOAT_TINY
        total *= saturate(total[ShadowCatcherChannels.OCCLUDED] / unoccluded) * ti.select(
            fade > 0, falloff, 1.0
        )
    return total[: ShadowCatcherChannels.SAMPLES + 1]


@ti.kernel
def resolve_passes(
    sums: Floats,
    catcher_sums: Floats,
    counts: Ints,
    width: int,
    height: int,
    fade: float,
    begin: int,
    end: int,
    resolved: Floats,
):
    """Write the pixels from `begin` to `end`, of `RESOLVED_CHANNEL_COUNT` channels in all."""
    ti.loop_config(block_dim=256)
    for pixel in range(begin, end):
        pixel_count = resolved.shape[0] // RESOLVED_CHANNEL_COUNT
        tile = get_tile_index(pixel % width, pixel // width, width, height)
        shadow = eval_catcher_shadow(catcher_sums, pixel, width, height, fade)
        shadow /= fast_max(load_sample_counts(counts, tile, SampleCounts.DIRECT).sum(), 1.0)
        color = vec4(0)
        for each in ti.static(SAMPLED_PASSES):
            offset, channel_count = ti.static(FILM_OFFSETS[each.name], each.channel_count)
            sample_count = load_sample_counts(counts, tile, ti.static(HALF_COUNT * each.estimator))
            for channel in range(channel_count):
                index = pixel * HALF_COUNT * FILM_CHANNEL_COUNT + offset + channel
                mean = (sums[index] + sums[index + FILM_CHANNEL_COUNT]) / fast_max(
                    sample_count.sum(), 1.0
                )
                if ti.static(each.name == "emission"):
                    mean = fast_max(mean - shadow[channel], 0.0)
                elif ti.static(each.name == "alpha"):
                    mean += shadow[3]
                resolved[offset * pixel_count + pixel * channel_count + channel] = mean
                if ti.static(each.is_radiance):
                    # `fast_max` stops fast-math from fusing or reordering the sum, which
                    # therefore equals that of the three passes exactly.
                    mean = fast_max(mean, -FLOAT_LARGE)
                    color[channel] = fast_max(color[channel] + mean, -FLOAT_LARGE)
        for channel in range(3):
            resolved[COLOR_OFFSET * pixel_count + 3 * pixel + channel] = color[channel]
