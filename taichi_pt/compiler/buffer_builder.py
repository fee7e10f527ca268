"""Assemble records and buffers of 32-bit words on the host."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from taichi_pt.util.validation import Array

RecordFields = dict[int, Any]
"""Scalars or flat arrays, keyed by their word offset in a record."""


def get_float_bits(values: Array | float) -> Array:
    return np.asarray(values, np.float32).view(np.int32)


def pack_record(fields: Mapping[int, Any], size: int, dtype: type[np.generic]) -> Array:
    """Return a record of `size` words that is zero except for `fields`."""
    record = np.zeros(size, dtype)
    for offset, value in fields.items():
        record[offset : offset + np.size(value)] = value
    return record


class BufferBuilder:
    """Concatenates blocks of integers and floats into int32 words."""

    def __init__(self) -> None:
        self._blocks: list[Array] = []
        self.size = 0

    def append_block(self, block: Array) -> int:
        """Append `block`, and return its offset. Floats are stored as float32 bits."""
        offset, flat = self.size, block.reshape(-1)
        self._blocks.append(get_float_bits(flat) if flat.dtype.kind == "f" else flat)
        self.size += len(flat)
        return offset

    def build_array(self) -> Array:
        return np.concatenate([np.zeros(0, np.int32), *self._blocks], dtype=np.int32)
