"""Solid gradient noise, after Perlin 2002, "Improving Noise", with hashed gradients."""

import taichi as ti

from taichi_pt.kernels.math import dot, ivec3, saturate, vec3
from taichi_pt.kernels.sampling.sobol import GOLDEN_RATIO_U32, hash_u32

_OCTAVE_COUNT = 4
_FIRST_AMPLITUDE = 0.9  # about 1% of the values are clamped to 0 or 1


@ti.func
def eval_noise(position: vec3) -> float:
    """Return fractal noise at `position`, in [0, 1] with a mean of 0.5."""
    total, amplitude = 0.0, _FIRST_AMPLITUDE
    for _ in range(_OCTAVE_COUNT):
        position += vec3(0.37, 0.61, 0.19)  # otherwise every octave is zero at the origin
        cell = ti.floor(position)
        fraction = position - cell
        fade = fraction * fraction * fraction * (fraction * (fraction * 6 - 15) + 10)
        for corner in range(8):
            step = ivec3(corner, corner >> 1, corner >> 2) & 1
            lattice_point, weights = (
                ti.cast(int(cell) + step, ti.u32),
                ti.select(step, fade, 1 - fade),
            )
            bits = ti.i32(
                hash_u32(
                    (lattice_point[0] * ti.u32(GOLDEN_RATIO_U32) + lattice_point[1])
                    * ti.u32(0x85EBCA6B)
                    + lattice_point[2]
                )
            )
            gradient = (ivec3(bits, bits >> 8, bits >> 16) & 255) * (2 / 255) - 1
            total += (
                amplitude * weights[0] * weights[1] * weights[2] * dot(gradient, fraction - step)
            )
        position, amplitude = position.yzx * 2, amplitude * 0.5
    return saturate(0.5 + total)
