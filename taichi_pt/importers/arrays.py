"""NumPy indexing and copying routines that the parsers share."""

import numpy as np

from taichi_pt.util.validation import Array


def concatenate_ranges(starts: Array, lengths: Array, step: int = 1) -> Array:
    """Concatenate the ranges of `lengths[i]` integers, `step` apart, that begin at `starts[i]`."""
    offsets = np.cumsum(lengths) - lengths
    return np.asarray(np.repeat(starts - step * offsets, lengths) + step * np.arange(lengths.sum()))


def pack_rows(rows: Array) -> Array:
    """Copy strided `rows` into a flat, contiguous array.

    Each row is copied as one opaque item, which is several times faster than an element-wise copy.
    """
    if not rows.size:
        return rows.ravel()
    return rows.view(f"V{rows[0].nbytes}").copy().view(rows.dtype).ravel()
