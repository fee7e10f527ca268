"""Refit a wide BVH to primitives that have moved, and disable removed primitives.

`boxes` holds the root's box, and then one box for each child slot of each node. `areas` holds
`AREA_SUM_COUNT` partial sums of primitive areas, and then as many of child box areas.
"""

import taichi as ti

from taichi_pt.kernels.bvh.box import Box, bound_primitive, compute_half_area, load_box, store_box
from taichi_pt.kernels.bvh.children import LEAF_BITS, MAX_LEAF_SIZE, NO_CHILD
from taichi_pt.kernels.bvh.collapse import NODE_FORMATS
from taichi_pt.kernels.layout.geometry import Face, Primitive
from taichi_pt.kernels.math import (
    FLOAT_LARGE,
    FlatArray,
    Floats,
    Ints,
    Template,
    fast_max,
    fast_min,
    load3,
    vec3,
)

AREA_SUM_COUNT = 64
"""Each total is split into this many partial sums, to reduce atomic contention."""


@ti.kernel
def bound_leaves(
    tuning: Template,
    nodes: FlatArray,
    primitives: Ints,
    vertices: Floats,
    first_node: int,
    node_count: int,
    boxes: Floats,
    parent_slots: Ints,
    areas: Floats,
):
    """Compute the box of every leaf, record `parent_slots`, and sum the primitives' areas."""
    ti.loop_config(block_dim=64)
    for node in range(node_count):
        area = 0.0
        for slot in range(tuning.width):
            child = NODE_FORMATS[tuning.width].get_child(nodes, first_node + node, slot, tuning)
            if child >= 0:
                parent_slots[child - first_node] = 1 + node * tuning.width + slot
            elif child != NO_CHILD:
                low, high, first_primitive = (
                    vec3(FLOAT_LARGE),
                    vec3(-FLOAT_LARGE),
                    ~child >> LEAF_BITS,
                )
                for primitive in range(first_primitive, first_primitive + (~child & MAX_LEAF_SIZE)):
                    box = bound_primitive(vertices, load3(primitives, primitive * Primitive.SIZE))
                    low, high = fast_min(low, box.low), fast_max(high, box.high)
                    area += compute_half_area(box.high - box.low)
                store_box(boxes, 1 + node * tuning.width + slot, low, high)
        areas[node // 64 % AREA_SUM_COUNT] += area


@ti.kernel
def refit_level(
    tuning: Template,
    nodes: FlatArray,
    first_node: int,
    begin: int,
    end: int,
    boxes: Floats,
    parent_slots: Ints,
    areas: Floats,
):
    """Rewrite nodes `begin` to `end`, whose child boxes are current, and sum those boxes' areas."""
    ti.loop_config(block_dim=64)
    for node in range(begin, end):
        box_indices, children = ti.Vector([0] * tuning.width), ti.Vector([0] * tuning.width)
        bounds, child_count, area = Box(vec3(FLOAT_LARGE), vec3(-FLOAT_LARGE)), 0, 0.0
        for slot in range(tuning.width):
            box_indices[slot] = 1 + node * tuning.width + slot
            children[slot] = NODE_FORMATS[tuning.width].get_child(
                nodes, first_node + node, slot, tuning
            )
            if children[slot] != NO_CHILD:
                box = load_box(boxes, box_indices[slot])
                bounds = Box(fast_min(bounds.low, box.low), fast_max(bounds.high, box.high))
                child_count, area = child_count + 1, area + compute_half_area(box.high - box.low)
        NODE_FORMATS[tuning.width].write_node(
            nodes, first_node + node, boxes, box_indices, children, child_count, bounds, tuning
        )
        store_box(boxes, parent_slots[node], bounds.low, bounds.high)
        areas[AREA_SUM_COUNT + node // 64 % AREA_SUM_COUNT] += area


@ti.kernel
def disable_primitives(primitives: Ints, faces: Ints, is_removed: Ints, begin: int, end: int):
    """Replace each primitive whose submesh `is_removed` by a triangle of zero size."""
    ti.loop_config(block_dim=256)
    for primitive in range(begin, end):
        offset = primitive * Primitive.SIZE
        if is_removed[faces[primitives[offset + Primitive.FACE] * Face.SIZE + Face.SUBMESH]]:
            primitives[offset + 1] = primitives[offset + 2] = primitives[offset]
