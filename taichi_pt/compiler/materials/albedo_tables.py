"""Assemble the albedo tables that a scene needs. Each table is computed once per process."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from taichi_pt.kernels.bsdf.albedo import (
    IOR_SLICE_COUNT,
    TABLE_RESOLUTION,
    Albedos,
    tabulate_albedo,
)
from taichi_pt.util.validation import Array

_ENTRY_COUNT = TABLE_RESOLUTION**2


def build_albedo_tables(
    has_conductor: bool, has_principled: bool, ior_ranges: Iterable[tuple[float, float]]
) -> Array:
    """Return the `albedos` buffer. Slices outside all `ior_ranges` are filled with ones."""
    if not has_principled:
        return _compute_table(None) if has_conductor else np.zeros(0, np.float32)
    slices = np.ones((IOR_SLICE_COUNT, _ENTRY_COUNT * Albedos.SIZE), np.float32)
    for low, high in ior_ranges:
        # The margins allow for rounding, and for the kernel moving an IOR away from 1.
        for index in range(_get_lower_slice(low * 0.997), _get_lower_slice(high * 1.003) + 2):
            slices[index] = _compute_table(index)
    conductor_table = _compute_table(None) if has_conductor else np.ones(_ENTRY_COUNT)
    return np.concatenate([conductor_table, slices.ravel()], dtype=np.float32)


def _get_lower_slice(ior: float) -> int:
    """Return the index of the first of the two slices between which `ior` is interpolated."""
    coordinate = np.sign(ior - 1) * np.sqrt(abs(ior - 1) / (ior + 1))
    return int(np.clip((coordinate + 1) * IOR_SLICE_COUNT / 2 - 0.5, 0, IOR_SLICE_COUNT - 2))


@cache
def _compute_table(slice_index: int | None) -> Array:
    """Return an IOR slice, or the conductor's table if `slice_index` is None."""
    coordinate = (2 * (slice_index or 0) + 1) / IOR_SLICE_COUNT - 1
    ior = (1 + coordinate * abs(coordinate)) / (1 - coordinate * abs(coordinate))
    table = np.zeros(_ENTRY_COUNT * (1 if slice_index is None else Albedos.SIZE), np.float32)
    tabulate_albedo(ior, slice_index is not None, table)
    return table
