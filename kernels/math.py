"""Type aliases and vector helpers. Types are explicit, so a user's 64-bit default has no effect."""

from typing import Any

import taichi as ti

vec2: Any = ti.types.vector(2, ti.f32)
vec3: Any = ti.types.vector(3, ti.f32)
vec4: Any = ti.types.vector(4, ti.f32)
ivec2: Any = ti.types.vector(2, ti.i32)
ivec3: Any = ti.types.vector(3, ti.i32)
ivec4: Any = ti.types.vector(4, ti.i32)
uvec2: Any = ti.types.vector(2, ti.u32)

Template: Any = ti.template()
Floats: Any = ti.types.ndarray(ti.f32, 1)
Ints: Any = ti.types.ndarray(ti.i32, 1)
FlatArray: Any = ti.types.ndarray(ndim=1)

FLOAT_LARGE = 1e30
"""Replaces infinity, which fast-math assumes never occurs."""
FLOAT_TINY = 1e-36
EXPONENT_MASK = 0x7F800000
EPSILON = 2.0**-24
"""The largest relative error of one rounding."""


@ti.func
def load3(buffer: Template, offset: int):
    return ti.Vector([buffer[offset], buffer[offset + 1], buffer[offset + 2]])


@ti.func
def load_float(data: Template, offset: int) -> float:
    """A float that is stored among integers."""
    return ti.bit_cast(data[offset], ti.f32)


@ti.func
def load_float3(data: Template, offset: int) -> vec3:
    return ti.bit_cast(ti.Vector([data[offset], data[offset + 1], data[offset + 2]]), ti.f32)


@ti.func
def load8(data: Template, row: int):
    """A row of eight floats that are stored among integers, for vector instructions."""
    offset = row << 3  # visibly a multiple of 8, or the loads are not merged
    return ti.bit_cast(ti.Vector([data[offset + k] for k in ti.static(range(8))]), ti.f32)


@ti.func
def store3(buffer: Template, offset: int, value: Template):
    buffer[offset], buffer[offset + 1], buffer[offset + 2] = value


@ti.func
def fast_min(a: Template, b: Template):
    """`ti.min` without the two instructions that it spends on NaN on the CPU."""
    return ti.select(a < b, a, b)


@ti.func
def fast_max(a: Template, b: Template):
    return ti.select(a > b, a, b)


@ti.func
def saturate(x: Template):
    return ti.select(x < 0, 0.0, ti.select(x > 1, 1.0, x))


@ti.func
def luminance(color: vec3) -> float:
    return 0.2126 * color[0] + 0.7152 * color[1] + 0.0722 * color[2]


@ti.func
def dot(a: vec3, b: vec3) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@ti.func
def cross(a: vec3, b: vec3) -> vec3:
    return vec3(a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


@ti.func
def normalize(v: vec3) -> vec3:
    """The zero vector stays zero."""
    return v * ti.rsqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2] + FLOAT_TINY)


@ti.func
def max_component(v: vec3) -> float:
    return fast_max(fast_max(v[0], v[1]), v[2])


@ti.func
def is_finite(value: Template):
    """By its exponent bits: fast-math folds away any test on the float itself."""
    return (ti.bit_cast(value, ti.i32) & EXPONENT_MASK) != EXPONENT_MASK


@ti.func
def smoothstep(x: float) -> float:
    t = saturate(x)
    return t * t * (3 - 2 * t)
