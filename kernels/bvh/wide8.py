"""Eight children with float boxes, laid out so that LLVM tests them with vector instructions.

A node is seven rows of eight words: low x, high x, low y, high y, low z, high z, children.
"""

import taichi as ti

from taichi_pt.kernels.bvh.box import BOX_SIZE, Box
from taichi_pt.kernels.bvh.children import NO_CHILD, Slabs
from taichi_pt.kernels.bvh.stack import push_node
from taichi_pt.kernels.math import Template, fast_max, fast_min, ivec3, load8

ROWS = 7
NODE_WORDS = 8 * ROWS
_EMPTY = 1e9  # far outside render space, yet finite when times the largest inverse direction
# Children are sorted by integer keys: a distance, rounded down and without the sign that -0 has,
# then a slot. Slots count from 1, since LLVM would fold away a 0 and split the vector.
_DISTANCE_BITS, _SLOT_BITS = 0x7FFFFFF0, 15


@ti.func
def write_node(
    nodes: Template,
    node: int,
    boxes: Template,
    box_indices: Template,
    children: Template,
    count: int,
    bounds: Box,
    tuning: Template,
):
    for slot in range(8):
        offset = node * NODE_WORDS + slot
        for row in range(6):
            plane = ti.select(row & 1, -_EMPTY, _EMPTY)
            if slot < count:
                plane = boxes[BOX_SIZE * box_indices[slot] + (row >> 1) + 3 * (row & 1)]
            nodes[offset + 8 * row] = ti.bit_cast(plane, ti.i32)
        nodes[offset + 48] = children[slot]


@ti.func
def get_child(nodes: Template, node: int, slot: int, tuning: Template) -> int:
    return nodes[node * NODE_WORDS + 48 + slot]


@ti.func
def intersect_children(
    scene: Template,
    node: int,
    slabs: Slabs,
    t_max: float,
    stack: Template,
    top: Template,
) -> int:
    """Return the nearest child that the ray enters, and push the others, farthest first."""
    # Whether LLVM loads a row whole depends on how its index is written: check the assembly.
    row, rows = node * ROWS, slabs.negative ^ ivec3(0, 2, 4)
    near_x = load8(scene.nodes, row + rows[0]) * slabs.inverse[0] + slabs.enter[0]
    near_y = load8(scene.nodes, row + rows[1]) * slabs.inverse[1] + slabs.enter[1]
    near_z = load8(scene.nodes, row + rows[2]) * slabs.inverse[2] + slabs.enter[2]
    far_x = load8(scene.nodes, row + (rows[0] ^ 1)) * slabs.inverse[0] + slabs.leave[0]
    far_y = load8(scene.nodes, row + (rows[1] ^ 1)) * slabs.inverse[1] + slabs.leave[1]
    far_z = load8(scene.nodes, row + (rows[2] ^ 1)) * slabs.inverse[2] + slabs.leave[2]
    near = fast_max(fast_max(near_x, near_y), fast_max(near_z, 0.0))
    entered = near <= fast_min(fast_min(far_x, far_y), fast_min(far_z, t_max))
    keys = ti.bit_cast(near, ti.i32) & _DISTANCE_BITS | ti.Vector([1, 2, 3, 4, 5, 6, 7, 8])
    keys, count = ti.select(entered, keys, -1), ti.select(entered, 1, 0).sum()

    nearest = NO_CHILD
    if count != 0:
        children, key = ((row + 6) << 3) - 1, keys.max()
        while count > 1:
            child = scene.nodes[children + (key & _SLOT_BITS)]
            push_node(stack, top, child, ti.bit_cast(key & _DISTANCE_BITS, ti.f32))
            count, key = count - 1, ti.select(keys < key, keys, -1).max()
        nearest = scene.nodes[children + (key & _SLOT_BITS)]
    return nearest
