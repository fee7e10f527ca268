"""The traversal stack: pairs of a child reference and the bits of its entry distance.

`top` counts words, so it is twice the number of entries. Declare a stack as
`ti.Vector([tuning.stack_fill] * scene.stack_words)`.
"""

import taichi as ti

from taichi_pt.kernels.bvh.children import NO_CHILD
from taichi_pt.kernels.math import Template


@ti.func
def push_node(stack: Template, top: Template, child: int, distance: float):
    stack[top], stack[top + 1] = child, ti.bit_cast(distance, ti.i32)
    top += 2


@ti.func
def pop_node(stack: Template, top: Template, t_max: float) -> int:
    """The top entry, or `NO_CHILD` if it lies beyond `t_max`."""
    top -= 2
    return ti.select(ti.bit_cast(stack[top + 1], ti.f32) <= t_max, stack[top], NO_CHILD)
