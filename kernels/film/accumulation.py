"""Adding to the film's buffers, and addressing them.

The views of a batch follow one another, among the pixels as among the tiles.
"""

import taichi as ti

from taichi_pt.kernels.layout.film import TILE_SIZE, SampleCounts
from taichi_pt.kernels.math import EXPONENT_MASK, Template, ivec3, vec2


@ti.func
def accumulate_film(sums: Template, record: int, values: Template, dither: float):
    """Add `values` atomically, since several work tiles of one launch may cover one pixel.

    `dither` makes the rounding stochastic, so that a large sum does not drift.
    """
    for channel in range(values.n):
        if values[channel] != 0:
            index = record * values.n + channel
            power_of_two = ti.bit_cast(ti.bit_cast(sums[index], ti.i32) & EXPONENT_MASK, ti.f32)
            sums[index] += values[channel] + (dither - 0.5) * power_of_two * (0.99 * 2.0**-23)


@ti.func
def count_samples(counts: Template, tile: int, half: int, direct_count: int, indirect_count: int):
    """Counted on the device, so that an interrupt cannot separate the counts from the sums."""
    offset = tile * SampleCounts.SIZE + half
    counts[offset + SampleCounts.DIRECT] += direct_count
    counts[offset + SampleCounts.INDIRECT] += indirect_count
    counts[offset + SampleCounts.CAMERA] += ti.max(direct_count, indirect_count)


@ti.func
def load_sample_counts(counts: Template, tile: int, word: int) -> vec2:
    """One for each half buffer. `word` is an offset within `SampleCounts`."""
    offset = tile * SampleCounts.SIZE + word
    return vec2(counts[offset], counts[offset + 1])


@ti.func
def get_pixel_coordinates(tile: int, lane: int, width: int, height: int) -> ivec3:
    """The column, row and view of a tile's pixel number `lane`, which may lie outside the image."""
    column_count, row_count = (
        (width + TILE_SIZE - 1) // TILE_SIZE,
        (height + TILE_SIZE - 1) // TILE_SIZE,
    )
    row = tile // column_count
    x = tile % column_count * TILE_SIZE + lane % TILE_SIZE
    return ivec3(x, row % row_count * TILE_SIZE + lane // TILE_SIZE, row // row_count)


@ti.func
def get_tile_index(x: int, scanline: int, width: int, height: int) -> int:
    """`scanline` counts rows of pixels through all views."""
    row = (
        scanline // height * ((height + TILE_SIZE - 1) // TILE_SIZE)
        + scanline % height // TILE_SIZE
    )
    return row * ((width + TILE_SIZE - 1) // TILE_SIZE) + x // TILE_SIZE
