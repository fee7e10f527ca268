"""Allocate ranges of the scene's buffers."""

from bisect import bisect_right, insort

import numpy as np

from taichi_pt import device
from taichi_pt.kernels.bvh.collapse import NODE_FORMATS
from taichi_pt.kernels.layout.features import Tuning
from taichi_pt.kernels.layout.geometry import Face, Primitive, SceneData


class RangeAllocator:
    """A first-fit allocator of index ranges."""

    def __init__(self) -> None:
        self._allocations: list[range] = []  # sorted and disjoint

    @property
    def end(self) -> int:
        return self._allocations[-1].stop if self._allocations else 0

    def allocate(self, count: int) -> range:
        start = 0
        for existing in self._allocations:
            if existing.start - start >= count:
                break
            start = existing.stop
        allocation = range(start, start + count)
        if count:
            insort(self._allocations, allocation, key=lambda existing: existing.start)
        return allocation

    def free(self, indices: range) -> None:
        """Free `indices`, which is an allocation or a part of one."""
        if indices:
            i = bisect_right(self._allocations, indices.start, key=lambda other: other.start) - 1
            start, stop = self._allocations[i].start, self._allocations[i].stop
            remainders = range(start, indices.start), range(indices.stop, stop)
            self._allocations[i : i + 1] = filter(None, remainders)


class Pool(RangeAllocator):
    """Allocates records of `record_size` elements in `buffer`, which is replaced when it grows."""

    def __init__(self, record_size: int, dtype: type[np.generic] = np.int32) -> None:
        super().__init__()
        self._record_size, self._dtype = record_size, dtype
        self.buffer = device.get_dummy_buffer(dtype)

    def allocate(self, count: int) -> range:
        used_size, allocation = self.end * self._record_size, super().allocate(count)
        if (required_size := self.end * self._record_size) > self.buffer.shape[0]:
            new_buffer = device.allocate_zeros(required_size + used_size // 8, self._dtype)
            device.copy_elements(self.buffer, 0, new_buffer, 0, used_size)
            self.buffer = new_buffer
        return allocation


class Pools:
    def __init__(self, tuning: Tuning) -> None:
        record_size = NODE_FORMATS[tuning.width].NODE_WORDS
        self.tuning = tuning
        self.nodes = (
            Pool(record_size // 2, np.float64) if tuning.paired_loads else Pool(record_size)
        )
        self.primitives, self.faces = Pool(Primitive.SIZE), Pool(Face.SIZE)
        self.vertices = Pool(3, np.float32)
        self.submeshes = RangeAllocator()
        self.scene_data = Pool(1)
        """Instance records, and the material updater's attributes and texture bindings."""
        self.scene_data.allocate(SceneData.HEADER_SIZE)
