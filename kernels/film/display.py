"""From the film to a window's pixels, which are words of three 8-bit channels."""

import taichi as ti

from taichi_pt.kernels.film.resolve import eval_catcher_shadow, get_inverse_sample_count
from taichi_pt.kernels.layout.film import HALF_COUNT, TILE_SIZE, SampleCounts
from taichi_pt.kernels.layout.passes import (
    AOV_OFFSETS,
    FILM_CHANNEL_COUNT,
    FILM_OFFSETS,
    SAMPLED_PASSES,
)
from taichi_pt.kernels.math import Floats, Ints, Template, load3, luminance, saturate, vec3

OPAQUE = -(2**24)
_SEGMENT_PIXELS = 64  # pixels of a line that one thread enlarges
_RGB_PASSES = tuple(each for each in SAMPLED_PASSES if each.channel_count == 3)
PASS_BITS = {each.name: 1 << index for index, each in enumerate(_RGB_PASSES)}


class DisplayPass:
    """What `draw_film` shows. A positive value has a bit from `PASS_BITS` for each pass to add."""

    EMISSION, DIRECT = PASS_BITS["emission"], PASS_BITS["direct"]
    INDIRECT, ALBEDO = PASS_BITS["indirect"], PASS_BITS["albedo"]
    NORMAL = -1
    DEPTH = -2


class ToneCurveLut:
    """A tone curve as a cube of 10-bit colours, with red in the low bits and the fastest index.

    A float's bits grow as its logarithm, so node i of an axis lies where the bits of
    `1 + SCALE * radiance` exceed those of 1 by `i << SHIFT`: four to a stop, and one exactly on 1.
    """

    SIDE = 73
    SCALE = 255.0
    SHIFT = 21
    ONE = 127 << 23
    LEVELS = 1023


@ti.func
def _load_lut_entry(curve: Template, index: int) -> vec3:
    word = curve[index]
    return vec3(word & ToneCurveLut.LEVELS, word >> 10 & ToneCurveLut.LEVELS, word >> 20)


@ti.func
def _apply_tone_curve(curve: Template, radiance: vec3) -> vec3:
    """Interpolated in a tetrahedron, which follows a curve's creases where two channels tie."""
    position = ti.bit_cast(1 + ToneCurveLut.SCALE * radiance, ti.i32) - ToneCurveLut.ONE
    position = ti.min(ti.max(position, 0), ((ToneCurveLut.SIDE - 1) << ToneCurveLut.SHIFT) - 1)
    cell, fraction = position >> ToneCurveLut.SHIFT, position & ((1 << ToneCurveLut.SHIFT) - 1)
    steps = ti.Vector([1, ToneCurveLut.SIDE, ToneCurveLut.SIDE**2])
    largest, smallest = fraction.max(), fraction.min()
    middle = fraction.sum() - largest - smallest
    first = ti.select(
        fraction[0] == largest, steps[0], ti.select(fraction[1] == largest, steps[1], steps[2])
    )
    last = ti.select(
        fraction[2] == smallest, steps[2], ti.select(fraction[1] == smallest, steps[1], steps[0])
    )
    low = (cell * steps).sum()
    high = low + steps.sum()
    total = (
        _load_lut_entry(curve, low) * ((1 << ToneCurveLut.SHIFT) - largest)
        + _load_lut_entry(curve, low + first) * (largest - middle)
        + _load_lut_entry(curve, high - last) * (middle - smallest)
        + _load_lut_entry(curve, high) * smallest
    )
    return total * (1 / (ToneCurveLut.LEVELS * 2.0**ToneCurveLut.SHIFT))


@ti.kernel
def draw_film(
    sums: Floats,
    catcher_sums: Floats,
    counts: Ints,
    aovs: Floats,
    curve: Ints,
    tints: Floats,
    width: int,
    height: int,
    display_pass: int,
    gain: float,
    near: float,
    fade: float,
    is_transparent: int,
    is_tinted: int,
    origin: int,
    x_stride: int,
    y_stride: int,
    red_shift: int,
    pixels: Ints,
):
    """Write pixel (x, y) to `pixels[origin + x * x_stride + y * y_stride]`.

    `gain` scales radiance, or the depth beyond `near`. If `is_tinted`, the image is its luminance
    times one of `tints` for each tile. If `is_transparent`, it is composited over a checkerboard.
    """
    column_count = (width + TILE_SIZE - 1) // TILE_SIZE
    ti.loop_config(block_dim=64)
    for strip in range(column_count * height):
        y, column = strip // column_count, strip % column_count
        tile = y // TILE_SIZE * column_count + column
        for x in range(column * TILE_SIZE, ti.min(column * TILE_SIZE + TILE_SIZE, width)):
            pixel, color = y * width + x, vec3(0)
            if display_pass > 0:
                record, alpha = pixel * HALF_COUNT * FILM_CHANNEL_COUNT, 1.0
                for each in ti.static(_RGB_PASSES):
                    if display_pass & PASS_BITS[each.name]:
                        offset = record + FILM_OFFSETS[each.name]
                        total = load3(sums, offset) + load3(sums, offset + FILM_CHANNEL_COUNT)
                        word = ti.static(HALF_COUNT * each.estimator)
                        color += total * get_inverse_sample_count(counts, tile, word)
                shadow = eval_catcher_shadow(catcher_sums, pixel, width, height, fade)
                shadow *= get_inverse_sample_count(counts, tile, SampleCounts.DIRECT)
                shadow *= ti.select(display_pass & DisplayPass.EMISSION, 1.0, 0.0)
                color = ti.max(color - shadow.xyz, 0)
                if is_transparent:
                    offset = record + FILM_OFFSETS["alpha"]
                    coverage = sums[offset] + sums[offset + FILM_CHANNEL_COUNT]
                    coverage *= get_inverse_sample_count(counts, tile, SampleCounts.CAMERA)
                    alpha = saturate(coverage + shadow[3])
                    color /= ti.max(alpha, 1e-6)
                color = _apply_tone_curve(curve, color * gain)
                if is_transparent:
                    square = (x * 40 // height + y * 40 // height) & 1
                    color = color * alpha + (0.5 + 0.1 * square) * (1 - alpha)
            elif aovs[AOV_OFFSETS["object_id"] * width * height + pixel] != 0:
                if display_pass == DisplayPass.NORMAL:
                    color = 0.5 + 0.5 * load3(
                        aovs, AOV_OFFSETS["normal"] * width * height + 3 * pixel
                    )
                else:
                    depth = aovs[AOV_OFFSETS["depth"] * width * height + pixel]
                    color = vec3(1 - 0.9 * saturate((depth - near) * gain))
            if is_tinted:
                color = (0.25 + 0.75 * luminance(color)) * load3(tints, 3 * tile)
            level = ti.cast(saturate(color) * 255 + 0.5, ti.i32)
            packed = level[0] << red_shift | level[1] << 8 | level[2] << (16 - red_shift)
            pixels[origin + x * x_stride + y * y_stride] = packed


@ti.func
def _blend_pixels(a: int, b: int, fraction: int) -> int:
    """Interpolate by `fraction` / 128. Red and blue share one multiplication."""
    outer = (a & 0xFF00FF) * (128 - fraction) + (b & 0xFF00FF) * fraction
    green = (a & 0xFF00) * (128 - fraction) + (b & 0xFF00) * fraction
    return ((outer + 0x400040) & 0x7F807F80 | (green + 0x4000) & 0x7F8000) >> 7


@ti.func
def _get_source_position(index: int, ratio: float) -> int:
    """The position in the source line of pixel `index`, in 128ths of a pixel."""
    return ti.max(ti.cast((index + 0.5) * (128 * ratio) - 63.5, ti.i32), 0)


@ti.kernel
def upscale_along_lines(
    source_lines: Ints, count: int, source_length: int, length: int, lines: Ints
):
    """Stretch `count` lines from `source_length` pixels to `length`: the first step of upscaling."""
    segment_count = (length + _SEGMENT_PIXELS - 1) // _SEGMENT_PIXELS
    ti.loop_config(block_dim=64)
    for segment in range(count * segment_count):
        line, begin = segment // segment_count, segment % segment_count * _SEGMENT_PIXELS
        for i in range(begin, ti.min(begin + _SEGMENT_PIXELS, length)):
            u = _get_source_position(i, source_length / length)
            a = source_lines[line * source_length + (u >> 7)]
            b = source_lines[line * source_length + ti.min((u >> 7) + 1, source_length - 1)]
            lines[line * length + i] = _blend_pixels(a, b, u & 127)


@ti.kernel
def upscale_across_lines(lines: Ints, source_count: int, count: int, length: int, pixels: Ints):
    """Interpolate `count` lines from `source_count`: the second step of bilinear upscaling."""
    segment_count = (length + _SEGMENT_PIXELS - 1) // _SEGMENT_PIXELS
    ti.loop_config(block_dim=64)
    for segment in range(count * segment_count):
        line, begin = segment // segment_count, segment % segment_count * _SEGMENT_PIXELS
        v = _get_source_position(line, source_count / count)
        above, below = (v >> 7) * length, ti.min((v >> 7) + 1, source_count - 1) * length
        for i in range(begin, ti.min(begin + _SEGMENT_PIXELS, length)):
            pixels[line * length + i] = (
                _blend_pixels(lines[above + i], lines[below + i], v & 127) | OPAQUE
            )
