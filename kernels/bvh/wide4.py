"""Four children in 64 bytes, for GPUs: each box is six bytes on a grid over the parent's box.

A node is the grid's origin (3 floats) and spacing (3 floats), the planes low x, high x, low y,
high y, low z, high z (6 words, a byte for each child), and the children (4 words).
"""

import taichi as ti

from taichi_pt.kernels.bvh.box import Box, load_box
from taichi_pt.kernels.bvh.children import NO_CHILD, Slabs
from taichi_pt.kernels.bvh.stack import push_node
from taichi_pt.kernels.math import EPSILON, FLOAT_LARGE, FLOAT_TINY, Template, vec3

NODE_WORDS = 16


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
    # The margin covers the rounding here and in `intersect_children`, so a box on the grid never shrinks.
    margin = 8 * EPSILON * ti.max(bounds.high, -bounds.low) + FLOAT_TINY
    origin = bounds.low - 2 * margin
    spacing = (bounds.high + 2 * margin - origin) * (1 / 254.9)
    lows, highs = ti.Vector([0, 0, 0]), ti.Vector([0, 0, 0])
    for slot in range(4):
        low, high = vec3(255), vec3(0)
        if slot < count:
            box = load_box(boxes, box_indices[slot])
            low = ti.max(ti.floor((box.low - margin - origin) / spacing), 0)
            high = ti.min(ti.ceil((box.high + margin - origin) / spacing), 255)
        lows |= int(low) << (8 * slot)
        highs |= int(high) << (8 * slot)
    data = ti.Vector([0] * NODE_WORDS)
    data[:3], data[3:6] = ti.bit_cast(origin, ti.i32), ti.bit_cast(spacing, ti.i32)
    data[6:12:2], data[7:12:2], data[12:] = lows, highs, children
    for pair in ti.static(range(8)):
        even, odd = data[2 * pair], data[2 * pair + 1]
        if ti.static(tuning.paired_loads):
            nodes[8 * node + pair] = ti.bit_cast((ti.i64(odd) << 32) | ti.i64(ti.u32(even)), ti.f64)
        else:
            nodes[16 * node + 2 * pair], nodes[16 * node + 2 * pair + 1] = even, odd


@ti.func
def get_child(nodes: Template, node: int, slot: int, tuning: Template) -> int:
    if ti.static(tuning.paired_loads):
        return ti.i32(ti.bit_cast(nodes[8 * node + 6 + (slot >> 1)], ti.i64) >> (32 * (slot & 1)))
    else:
        return nodes[16 * node + 12 + slot]


@ti.func
def _load_node(scene: Template, node: int):
    data = ti.Vector([0] * NODE_WORDS)
    for pair in ti.static(range(8)):
        if ti.static(scene.tuning.paired_loads):
            bits = ti.bit_cast(scene.nodes[8 * node + pair], ti.i64)
            data[2 * pair], data[2 * pair + 1] = ti.i32(bits), ti.i32(bits >> 32)
        else:
            data[2 * pair] = scene.nodes[16 * node + 2 * pair]
            data[2 * pair + 1] = scene.nodes[16 * node + 2 * pair + 1]
    return data


@ti.func
def _unpack_bytes(word: int):
    return float(ti.Vector([word, word >> 8, word >> 16, word >> 24]) & 255)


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
    data = _load_node(scene, node)
    near, far = ti.Vector([0.0] * 4), ti.Vector([t_max] * 4)
    for axis in ti.static(range(3)):
        origin = ti.bit_cast(data[axis], ti.f32) * slabs.inverse[axis]
        step = ti.bit_cast(data[3 + axis], ti.f32) * slabs.inverse[axis]
        low, high = data[6 + 2 * axis], data[7 + 2 * axis]
        first = ti.select(slabs.negative[axis], high, low)
        near = ti.max(near, _unpack_bytes(first) * step + (origin + slabs.enter[axis]))
        far = ti.min(far, _unpack_bytes(low ^ high ^ first) * step + (origin + slabs.leave[axis]))
    children = ti.Vector([data[12], data[13], data[14], data[15]])
    near = ti.select(near <= far, near, FLOAT_LARGE)
    for a, b in ti.static([(0, 1), (2, 3), (0, 2), (1, 3), (1, 2)]):
        swap = near[b] < near[a]
        first, second = children[a], children[b]
        children[a], children[b] = ti.select(swap, second, first), ti.select(swap, first, second)
        near[a], near[b] = ti.min(near[a], near[b]), ti.max(near[a], near[b])
    for slot in ti.static([3, 2, 1]):
        # An empty slot's inverted box can round to a hit, and has no room on the stack.
        if near[slot] < FLOAT_LARGE and children[slot] != NO_CHILD:
            push_node(stack, top, children[slot], near[slot])
    return ti.select(near[0] < FLOAT_LARGE, children[0], NO_CHILD)
