"""Validators that several shapes share."""

from functools import partial
from typing import Any

import numpy as np

from taichi_pt.scene.color import validate_linear_colors
from taichi_pt.scene.materials import Material
from taichi_pt.util.validation import Array, validate_optional

validate_material = partial(validate_optional, expected_type=Material)


def validate_row_colors(name: str, value: Any) -> Array:
    colors = np.atleast_2d(validate_linear_colors(name, value))
    if colors.ndim != 2 or colors.shape[1] not in (3, 4):
        raise ValueError(f"{name} must have shape (n, 3), got {np.shape(value)}")
    return colors[:, :3]


def check_row_count(count: int, element_name: str, **arrays: Array | None) -> None:
    for name, array in arrays.items():
        if array is not None and array.ndim and len(array) != count:
            raise ValueError(
                f"{name} must have one row for each of {count} {element_name}, got {len(array)}"
            )
