"""Owen-scrambled Sobol points, after Burley 2020, "Practical Hash-based Owen Scrambling".

Only the first two dimensions are used, since they need no direction-number table. Every sampling
decision reuses them with its own seed (padding). Samples are 32-bit fixed-point fractions.
"""

import taichi as ti

from taichi_pt.kernels.math import Template, uvec2

GOLDEN_RATIO_U32 = 0x9E3779B9
"""The fractional part of the golden ratio, whose multiples are a low-discrepancy sequence."""


@ti.func
def hash_u32(value: Template):
    """Return a bijective hash of a 32-bit `value`, or of each component of a vector."""
    x = (value ^ (value >> 16)) * ti.u32(0x7FEB352D)
    x = (x ^ (x >> 15)) * ti.u32(0x846CA68B)
    return x ^ (x >> 16)


@ti.func
def reverse_bits(value: Template):
    x = (value << 16) | (value >> 16)
    x = ((x & ti.u32(0x00FF00FF)) << 8) | ((x >> 8) & ti.u32(0x00FF00FF))
    x = ((x & ti.u32(0x0F0F0F0F)) << 4) | ((x >> 4) & ti.u32(0x0F0F0F0F))
    x = ((x & ti.u32(0x33333333)) << 2) | ((x >> 2) & ti.u32(0x33333333))
    return ((x & ti.u32(0x55555555)) << 1) | ((x >> 1) & ti.u32(0x55555555))


@ti.func
def _scramble_reversed(value: Template, seed: Template):
    """Owen-scramble a bit-reversed `value`, and return it in normal bit order.

    This is a Laine-Karras permutation: each bit of the hash depends only on lower bits.
    """
    x = (value ^ (value * ti.u32(0x3D20ADEA))) + seed
    x *= (seed >> 16) | ti.u32(1)
    x ^= x * ti.u32(0x05526C56)
    return reverse_bits(x ^ (x * ti.u32(0x53A22864)))


@ti.func
def sobol_2d(reversed_index: ti.u32, seed: ti.u32) -> uvec2:
    """Return a point of the sequence that `seed` selects, given `reverse_bits` of its index."""
    shuffle_seed = hash_u32(seed)
    index = _scramble_reversed(reversed_index, shuffle_seed)
    # In reversed bit order, the first dimension is the index itself, and the second is the index
    # times the Pascal matrix modulo 2.
    second_dimension = index ^ ((index >> 1) & ti.u32(0x55555555))
    second_dimension ^= (second_dimension >> 2) & ti.u32(0x33333333)
    second_dimension ^= (second_dimension >> 4) & ti.u32(0x0F0F0F0F)
    second_dimension ^= (second_dimension >> 8) & ti.u32(0x00FF00FF)
    second_dimension ^= second_dimension >> 16
    seeds = hash_u32(uvec2(shuffle_seed + ti.u32(GOLDEN_RATIO_U32), ~shuffle_seed))
    return _scramble_reversed(uvec2(index, second_dimension), seeds)


@ti.func
def u32_to_unit_float(bits: Template):
    """Convert the top 24 `bits` to a float in [0, 1). Rounding all 32 bits could give 1."""
    return ti.cast(ti.cast(bits >> 8, ti.i32), ti.f32) * 2.0**-24
