"""Polynomial approximations of trigonometric functions, several times faster than libm."""

from math import pi

import taichi as ti

from taichi_pt.kernels.math import FLOAT_TINY, fast_max, fast_min, vec2


@ti.func
def fast_sincos_small(angle: float) -> vec2:
    """Return (cosine, sine) by Taylor series, to within 4e-7 for |`angle`| <= pi / 4."""
    angle2 = angle * angle
    sine = angle * (1 + angle2 * (-1 / 6 + angle2 * (1 / 120 - angle2 * (1 / 5040))))
    return vec2(
        1 + angle2 * (-1 / 2 + angle2 * (1 / 24 + angle2 * (-1 / 720 + angle2 * (1 / 40320)))), sine
    )


@ti.func
def fast_sincos(angle: float) -> vec2:
    """Return (cosine, sine) for `angle` in [-pi, pi]."""
    quadrant = int(angle * (2 / pi) + 4.5)
    cos_sin = fast_sincos_small(angle - (quadrant - 4) * (pi / 2))
    cos_sin = ti.select(quadrant & 1, vec2(-cos_sin[1], cos_sin[0]), cos_sin)
    return ti.select(quadrant & 2, -cos_sin, cos_sin)


@ti.func
def fast_atan2(y: float, x: float) -> float:
    """Return atan2(`y`, `x`) to within 5e-7, using a least-squares fit to atan(t) / t."""
    abs_x, abs_y = ti.abs(x), ti.abs(y)
    t = fast_min(abs_x, abs_y) / (fast_max(abs_x, abs_y) + FLOAT_TINY)
    t2 = t * t
    high_terms = 0.09905837 + t2 * (-0.05936347 + t2 * (0.02416362 - t2 * 0.00466805))
    angle = t * (
        0.99999990 + t2 * (-0.33331958 + t2 * (0.19969216 + t2 * (-0.14016486 + t2 * high_terms)))
    )
    angle = ti.select(abs_y > abs_x, pi / 2 - angle, angle)
    angle = ti.select(x < 0, pi - angle, angle)
    return ti.select(y < 0, -angle, angle)
