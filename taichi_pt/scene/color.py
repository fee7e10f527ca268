"""Validation of colour arguments. Numbers and float arrays are linear; hex and uint8 are sRGB."""

import re
from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from taichi_pt.image.color import srgb_to_linear
from taichi_pt.util.validation import (
    Array,
    Triple,
    validate_array,
    validate_finite_array,
    validate_number,
    validate_triple,
)

Color = float | str | Sequence[float] | Array

_SRGB_DECODE_TABLE = srgb_to_linear(np.arange(256) / 255)
MAX_RADIANCE = 1e15
"""Low enough that sums and sampling weights do not overflow float32."""


def validate_linear_colors(name: str, value: Any, maximum: float = 1) -> Array:
    """Convert an array of colours of any shape to linear floats from 0 to `maximum`."""
    array = validate_array(name, value)
    if array.dtype.kind == "U":
        texts, palette_indices = np.unique(array, return_inverse=True)
        palette = np.array([_parse_hex_color(name, text) for text in texts.tolist()], np.uint8)
        array = palette[palette_indices.reshape(array.shape)]
    colors = validate_finite_array(
        name, _SRGB_DECODE_TABLE[array] if array.dtype == np.uint8 else array
    )
    if colors.size and colors.min() < 0:
        raise ValueError(f"{name} must not be negative, got {colors.min():g}")
    if colors.size and colors.max() > maximum:
        raise ValueError(
            f"{name} is a reflectance, so at most 1; got {colors.max():g}. For sRGB values from "
            "0 to 255, pass a uint8 array or a hex string."
        )
    return colors


def _parse_hex_color(name: str, text: str) -> Array:
    if not re.fullmatch(r"#([0-9a-fA-F]{3}){1,2}", text):
        raise ValueError(f"{name} must look like '#ff8800' if it is a string, got {text!r}")
    digits = text[1:] if len(text) == 7 else "".join(2 * digit for digit in text[1:])
    return np.frombuffer(bytes.fromhex(digits), np.uint8)


def _validate_color(name: str, value: Color, maximum: float) -> Triple:
    colors = validate_linear_colors(name, value, maximum)
    return validate_triple(name, [colors.item()] * 3 if colors.ndim == 0 else colors.tolist())


def validate_reflectance(name: str, value: Color) -> Triple:
    return _validate_color(name, value, 1)


def validate_light_color(name: str, value: Color) -> Triple:
    color = _validate_color(name, value, inf)
    validate_number(name, max(color), 0, MAX_RADIANCE)
    return color


def validate_light_strength(name: str, value: float) -> float:
    return validate_number(name, value, 0, MAX_RADIANCE)
