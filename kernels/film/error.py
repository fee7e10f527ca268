"""Estimate the image's error from the difference between its two half buffers."""

import taichi as ti

from taichi_pt.kernels.film.accumulation import (
    get_pixel_coordinates,
    get_tile_index,
    load_sample_counts,
)
from taichi_pt.kernels.layout.film import (
    HALF_COUNT,
    TILE_PIXELS,
    TILE_SIZE,
    SampleCounts,
    ShadowCatcherChannels,
    TileError,
)
from taichi_pt.kernels.layout.passes import FILM_CHANNEL_COUNT, FILM_OFFSETS
from taichi_pt.kernels.math import (
    FLOAT_TINY,
    Floats,
    Ints,
    Template,
    dot,
    fast_max,
    fast_min,
    load3,
    luminance,
    vec2,
    vec3,
)

_EMISSION, _DIRECT, _INDIRECT, _ALPHA = (
    FILM_OFFSETS[name] for name in ("emission", "direct", "indirect", "alpha")
)
_OUTLIER_RATIO = 1.1  # above 1, so that most pixels need not read their neighbours


@ti.kernel
def sample_luminance(
    sums: Floats, counts: Ints, width: int, height: int, stride: int, total: int, output: Floats
):
    """Read every `stride`-th pixel of each view, `total` in all.

    `output` has three rows: each half buffer's luminance, which is 0 where no geometry shows, and
    the scattered radiance summed over its channels.
    """
    ti.loop_config(block_dim=256)
    for i in range(total):
        samples_per_view = (width * height + stride - 1) // stride
        pixel = i // samples_per_view * width * height + i % samples_per_view * stride
        tile = get_tile_index(pixel % width, pixel // width, width, height)
        record = pixel * HALF_COUNT * FILM_CHANNEL_COUNT
        direct_counts = fast_max(load_sample_counts(counts, tile, SampleCounts.DIRECT), 1.0)
        indirect_counts = fast_max(load_sample_counts(counts, tile, SampleCounts.INDIRECT), 1.0)
        shows_geometry = sums[record + _ALPHA] + sums[record + FILM_CHANNEL_COUNT + _ALPHA] > 0
        scattered_sum = 0.0
        for half in range(HALF_COUNT):
            offset = record + half * FILM_CHANNEL_COUNT
            scattered = load3(sums, offset + _DIRECT) / direct_counts[half]
            scattered += load3(sums, offset + _INDIRECT) / indirect_counts[half]
            color = scattered + load3(sums, offset + _EMISSION) / direct_counts[half]
            output[half * total + i] = ti.select(shows_geometry, luminance(color), 0.0)
            scattered_sum += scattered.sum() / HALF_COUNT
        output[HALF_COUNT * total + i] = scattered_sum


@ti.func
def _estimate_from_neighbors(
    sums: Template, counts: Template, x: int, y: int, view: int, width: int, height: int
) -> vec3:
    """Halfway between the mean and the maximum of the four adjacent pixels."""
    maximum, total, count = vec3(0), vec3(0), 0
    for side in range(4):
        step = 2 * (side & 1) - 1
        column, row = x + step * (side >> 1), y + step * (1 - (side >> 1))
        if 0 <= column < width and 0 <= row < height:
            scanline, color = view * height + row, vec3(0)
            tile = get_tile_index(column, scanline, width, height)
            record = (scanline * width + column) * HALF_COUNT * FILM_CHANNEL_COUNT
            for depth in range(3):
                word = ti.select(3 * depth == _INDIRECT, SampleCounts.INDIRECT, SampleCounts.DIRECT)
                offset = record + 3 * depth
                radiance = load3(sums, offset) + load3(sums, offset + FILM_CHANNEL_COUNT)
                color += radiance / fast_max(load_sample_counts(counts, tile, word).sum(), 1.0)
            maximum, total, count = fast_max(maximum, color), total + color, count + 1
    return (maximum + total / ti.max(count, 1)) / 2


@ti.kernel
def measure_tiles(
    sums: Floats,
    catcher_sums: Floats,
    counts: Ints,
    width: int,
    height: int,
    floors: Floats,
    first_tile: int,
    tile_count: int,
    errors: Floats,
):
    """Estimate each tile's `TileError`, where a pixel's is error^2 / (true value^2 + floor^2).

    With means a and b of n and m samples, (a - b)^2 nm / (n + m)^2 estimates the variance of their
    joint mean, and ab estimates the true value squared. An outlier in one half buffer would inflate
    ab and so mask its own error. Therefore the true value is limited to the lesser half, or else to
    the level of the neighbouring pixels. On an emitter's edge one half often misses the emitter,
    so emission times the floor is added to the denominator.

    More samples where an outlier fell would dilute it, and bias the image towards dark. So the
    robust error, which allocates samples, keeps the plain product, which bounds each pixel's term.
    A shadow catcher's shadow is measured as if composited over white.
    """
    ti.loop_config(block_dim=32)
    for i in range(tile_count):
        tile = first_tile + i
        n = load_sample_counts(counts, tile, SampleCounts.DIRECT)
        m = load_sample_counts(counts, tile, SampleCounts.INDIRECT)
        direct_scale = ti.sqrt(n[0] * n[1]) / fast_max(n.sum(), 1.0)
        indirect_scale = ti.sqrt(m[0] * m[1]) / fast_max(m.sum(), 1.0)
        corner = get_pixel_coordinates(tile, 0, width, height)
        view, floor = corner[2], floors[corner[2]]
        direct_weights, indirect_weights = (
            1 / (fast_max(n, 1.0) * floor),
            1 / (fast_max(m, 1.0) * floor),
        )
        total = ti.Vector([0.0] * TileError.SIZE)
        for lane in range(TILE_PIXELS):
            x, y = corner[0] + lane % TILE_SIZE, corner[1] + lane // TILE_SIZE
            record = ((view * height + y) * width + x) * HALF_COUNT
            a, b = record * FILM_CHANNEL_COUNT, (record + 1) * FILM_CHANNEL_COUNT
            is_inside = x < width and y < height
            if is_inside and sums[a + _ALPHA] + sums[b + _ALPHA] > 0:
                emission_a = load3(sums, a + _EMISSION) * direct_weights[0]
                emission_b = load3(sums, b + _EMISSION) * direct_weights[1]
                direct_a = emission_a + load3(sums, a + _DIRECT) * direct_weights[0]
                direct_b = emission_b + load3(sums, b + _DIRECT) * direct_weights[1]
                indirect_a = load3(sums, a + _INDIRECT) * indirect_weights[0]
                indirect_b = load3(sums, b + _INDIRECT) * indirect_weights[1]
                color_a, color_b = direct_a + indirect_a, direct_b + indirect_b
                product, limit = color_a * color_b, fast_min(color_a, color_b)
                regularizer = (emission_a + emission_b) / 2 + 1
                if (product > _OUTLIER_RATIO * limit * limit + 0.05).any():
                    neighbors = _estimate_from_neighbors(sums, counts, x, y, view, width, height)
                    limit = fast_max(limit, neighbors / floor)
                weight = (1 / 3) / (
                    fast_min(product, _OUTLIER_RATIO * limit * limit + 0.05) + regularizer
                )
                direct = (direct_a - direct_b) * direct_scale
                indirect = (indirect_a - indirect_b) * indirect_scale
                total[TileError.DIRECT] += dot(direct * direct, weight)
                total[TileError.INDIRECT] += dot(indirect * indirect, weight)
                total[TileError.TOTAL] += dot((direct + indirect) ** 2, weight)
                total[TileError.PIXELS] += 1
                weight = (1 / 3) / (product + regularizer)
                robust_error = vec2(dot(direct * direct, weight), dot(indirect * indirect, weight))
                total[TileError.ROBUST_ERROR :] += robust_error
            elif is_inside and catcher_sums.shape[0] > 1:
                a = record * ShadowCatcherChannels.SIZE + ShadowCatcherChannels.UNOCCLUDED
                b = a + ShadowCatcherChannels.SIZE
                unoccluded = vec2(catcher_sums[a], catcher_sums[b])
                occluded = vec2(catcher_sums[a + 1], catcher_sums[b + 1])
                visibility = 1 - occluded / (unoccluded + FLOAT_TINY)
                error = ((visibility[0] - visibility[1]) * direct_scale) ** 2
                error /= visibility[0] * visibility[1] + 0.25
                total[TileError.DIRECT] += error
                total[TileError.TOTAL] += error
                total[TileError.ROBUST_ERROR] += error
                total[TileError.PIXELS] += occluded.sum() > 0
        for word in ti.static(range(TileError.SIZE)):
            errors[i * TileError.SIZE + word] = total[word]
