"""Copy and clear buffers. Taichi's own copy is slow: it gives a CPU thread 32 words at a time."""

import taichi as ti

from taichi_pt.kernels.math import FlatArray, Template


@ti.kernel
def copy_words(
    source: FlatArray,
    source_offset: int,
    target: FlatArray,
    target_offset: int,
    count: int,
    block_size: Template,
):
    ti.loop_config(block_dim=block_size)
    for i in range(count):
        target[target_offset + i] = source[source_offset + i]


@ti.kernel
def clear_words(target: FlatArray, begin: int, end: int):
    ti.loop_config(block_dim=256)
    for i in range(begin, end):
        target[i] = 0
