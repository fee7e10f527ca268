"""Conversion of stored vertex, face and point colours to linear floats."""

import numpy as np

from taichi_pt.image.color import srgb_to_linear
from taichi_pt.util.validation import Array

_SRGB_LOOKUP_TABLE = srgb_to_linear(np.arange(256) / 255).astype(np.float32)
DEFAULT_ALBEDO = 0.7
"""Albedo of the default material, used for the uncoloured elements of a partly coloured mesh."""


def decode_srgb_colors(values: Array) -> Array:
    """Convert sRGB `values` to linear.

    Full scale is 255 for uint8. For other types it is inferred from the maximum value: 1, 255
    or, for unsigned integers, 65,535.
    """
    if values.dtype == np.uint8:
        return _SRGB_LOOKUP_TABLE.take(values)
    values = np.nan_to_num(values, nan=0)
    maximum = values.max(initial=0)
    scale = 65535 if maximum > 255 and values.dtype.kind == "u" else 255 if maximum > 1.5 else 1
    return srgb_to_linear(np.clip(values / scale, 0, 1).astype(np.float32))


def decode_linear_colors(values: Array) -> Array:
    """Convert linear `values` to float32, clamped to [0, 1]."""
    colors = normalize_to_float(values)
    return np.asarray(np.clip(colors, 0, 1, out=colors))


def normalize_to_float(values: Array) -> Array:
    """Convert `values` to float32, mapping the maximum of an integer type to 1."""
    full_scale = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1
    return np.asarray(np.divide(values, full_scale, dtype=np.float32))
