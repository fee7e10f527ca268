"""Collapse the binary BVH into the wide BVH of minimum SAH cost.

Ylitie, Karras and Laine 2017, "Efficient Incoherent Ray Traversal on GPUs Through Compressed Wide
BVHs". A bottom-up pass computes the cost of each subtree in 1 to width - 1 child slots of a wide
node. A top-down pass then distributes each wide node's slots between the left and right subtrees.
"""

import taichi as ti

from taichi_pt.kernels.bvh import wide4, wide8
from taichi_pt.kernels.bvh.box import BOX_SIZE, compute_box_area, load_box
from taichi_pt.kernels.bvh.children import NO_CHILD, encode_leaf
from taichi_pt.kernels.bvh.ploc import get_node_field
from taichi_pt.kernels.layout.arguments import BinaryBvhView
from taichi_pt.kernels.layout.geometry import BinaryNode, Primitive
from taichi_pt.kernels.math import FLOAT_LARGE, FlatArray, Floats, Ints, Template

NODE_FORMATS = {4: wide4, 8: wide8}
_PRIMITIVE_COST = 0.7  # of one intersection test, relative to visiting a node
_LEAF_COST = 0.3  # of pushing a leaf and popping it


@ti.dataclass
class SlotSplit:
    cost: ti.f32
    left_slots: ti.i32


@ti.func
def _compute_leaf_cost(bvh: Template, node: int) -> float:
    primitive_count = get_node_field(
        bvh.inner_nodes, bvh.leaf_count, node, BinaryNode.PRIMITIVE_COUNT, 1
    )
    cost = compute_box_area(bvh.boxes, node) * (_LEAF_COST + primitive_count * _PRIMITIVE_COST)
    return ti.select(primitive_count <= bvh.tuning.max_leaf, cost, FLOAT_LARGE)


@ti.func
def _get_subtree_cost(bvh: Template, node: int, slots: int) -> float:
    cost = 0.0
    if node < bvh.leaf_count:
        cost = compute_box_area(bvh.boxes, node) * (_LEAF_COST + _PRIMITIVE_COST)
    else:
        cost = bvh.costs[(node - bvh.leaf_count) * (bvh.tuning.width - 1) + slots - 1]
    return cost


@ti.func
def _find_best_split(bvh: Template, node: int, slots: int) -> SlotSplit:
    """Return the cheapest distribution of `slots` between the two children of `node`."""
    offset = (node - bvh.leaf_count) * BinaryNode.SIZE + BinaryNode.CHILDREN
    best = SlotSplit(FLOAT_LARGE, 1)
    for left_slots in range(1, slots):
        cost = _get_subtree_cost(bvh, bvh.inner_nodes[offset], left_slots)
        cost += _get_subtree_cost(bvh, bvh.inner_nodes[offset + 1], slots - left_slots)
        if cost < best.cost:
            best = SlotSplit(cost, left_slots)
    return best


@ti.kernel
def compute_collapse_costs(
    tuning: Template, boxes: Floats, inner_nodes: Ints, costs: Floats, begin: int, end: int
):
    """Compute the heights and `costs` of inner nodes `begin` to `end` from their children's."""
    leaf_count = (boxes.shape[0] // BOX_SIZE + 1) // 2
    bvh = ti.static(BinaryBvhView(tuning, leaf_count, boxes, inner_nodes, costs))
    ti.loop_config(block_dim=64)
    for inner_index in range(begin, end):
        offset, height = inner_index * BinaryNode.SIZE, 0
        for k in range(2):
            child = inner_nodes[offset + BinaryNode.CHILDREN + k]
            height = ti.max(
                height, get_node_field(inner_nodes, leaf_count, child, BinaryNode.HEIGHT, 0)
            )
        inner_nodes[offset + BinaryNode.HEIGHT] = height + 1
        single_slot_cost = _compute_leaf_cost(bvh, leaf_count + inner_index)
        for unused_slots in range(tuning.width - 1):
            slots = tuning.width - unused_slots
            cost = _find_best_split(bvh, leaf_count + inner_index, slots).cost
            if unused_slots == 0:  # the subtree as one wide node, which occupies one slot
                single_slot_cost = cost = ti.min(
                    single_slot_cost, cost + compute_box_area(boxes, leaf_count + inner_index)
                )
                slots = 1
            costs[inner_index * (tuning.width - 1) + slots - 1] = ti.min(single_slot_cost, cost)


@ti.func
def _write_leaf(
    bvh: Template,
    indices: Template,
    faces: Template,
    primitives: Template,
    root: int,
    primitive_offset: int,
    primitive_count: int,
):
    """Write a `Primitive` for each binary leaf below `root`, starting at `primitive_offset`."""
    for k in range(primitive_count):
        node, rank = root, k
        while node >= bvh.leaf_count:
            offset = (node - bvh.leaf_count) * BinaryNode.SIZE + BinaryNode.CHILDREN
            left_count = get_node_field(
                bvh.inner_nodes,
                bvh.leaf_count,
                bvh.inner_nodes[offset],
                BinaryNode.PRIMITIVE_COUNT,
                1,
            )
            node = bvh.inner_nodes[offset + ti.select(rank < left_count, 0, 1)]
            rank -= ti.select(rank < left_count, 0, left_count)
        offset = (primitive_offset + k) * Primitive.SIZE
        for corner in range(3):
            primitives[offset + Primitive.VERTEX_INDICES + corner] = indices[3 * node + corner]
        primitives[offset + Primitive.FACE] = faces[node]


@ti.func
def _select_children(bvh: Template, subtrees: Template, stack_depth: int) -> int:
    """Expand `subtrees[0]` into the binary nodes that become its children, and return their count.

    Expansion continues only while `stack_depth`, the child count and the height of a child fit in
    the traversal stack. The root's height fits, so by induction no traversal overflows.
    """
    slots = ti.Vector([bvh.tuning.width] * bvh.tuning.width)
    height = get_node_field(bvh.inner_nodes, bvh.leaf_count, subtrees[0], BinaryNode.HEIGHT, 0)
    child_count, k = 1, 0
    while k < child_count and stack_depth + child_count + height - 1 <= bvh.tuning.stack:
        node, split = subtrees[k], SlotSplit(FLOAT_LARGE, 0)
        if node >= bvh.leaf_count:
            split = _find_best_split(bvh, node, slots[k])
        if node >= bvh.leaf_count and (
            child_count == 1 or split.cost < _get_subtree_cost(bvh, node, 1)
        ):
            offset = (node - bvh.leaf_count) * BinaryNode.SIZE + BinaryNode.CHILDREN
            subtrees[k], subtrees[child_count] = (
                bvh.inner_nodes[offset],
                bvh.inner_nodes[offset + 1],
            )
            slots[k], slots[child_count] = split.left_slots, slots[k] - split.left_slots
            child_count += 1
        else:
            k += 1
    return child_count


@ti.kernel
def collapse_level(
    tuning: Template,
    boxes: Floats,
    inner_nodes: Ints,
    costs: Floats,
    indices: Ints,
    faces: Ints,
    queue: Ints,
    begin: int,
    end: int,
    write_output: int,
    first_node: int,
    first_primitive: int,
    nodes: FlatArray,
    primitives: Ints,
) -> int:
    """Create wide nodes `begin` to `end`, queue their inner children, and return the queue's end.

    `queue` holds the number of queued nodes other than the root, and then three words for each
    node: its binary node (0 for the root), its first primitive, and the maximum stack depth on
    entering it. Without `write_output`, nodes are only counted.
    """
    leaf_count = indices.shape[0] // 3
    bvh = ti.static(BinaryBvhView(tuning, leaf_count, boxes, inner_nodes, costs))
    for node in range(begin, end):
        root = ti.select(node == 0, 2 * leaf_count - 2, queue[3 * node + 1])
        primitive_offset, stack_depth = queue[3 * node + 2], queue[3 * node + 3]
        subtrees = ti.Vector([root] * tuning.width)
        child_count = _select_children(bvh, subtrees, stack_depth)

        inner_mask = 0  # one bit for each slot that holds an inner node
        for slot in range(child_count):
            subtree = subtrees[slot]
            if subtree >= leaf_count and _compute_leaf_cost(
                bvh, subtree
            ) > 1.0001 * _get_subtree_cost(bvh, subtree, 1):
                inner_mask |= 1 << slot
        child = ti.atomic_add(queue[0], ti.math.popcnt(inner_mask)) + 1
        children = ti.Vector([NO_CHILD] * tuning.width)
        for slot in range(child_count):
            primitive_count = get_node_field(
                inner_nodes, leaf_count, subtrees[slot], BinaryNode.PRIMITIVE_COUNT, 1
            )
            if (inner_mask >> slot) & 1:
                queue[3 * child + 1] = subtrees[slot]
                queue[3 * child + 2] = primitive_offset
                queue[3 * child + 3] = stack_depth + child_count - 1
                children[slot] = first_node + child
                child += 1
            elif write_output:
                _write_leaf(
                    bvh,
                    indices,
                    faces,
                    primitives,
                    subtrees[slot],
                    first_primitive + primitive_offset,
                    primitive_count,
                )
                children[slot] = encode_leaf(first_primitive + primitive_offset, primitive_count)
            primitive_offset += primitive_count
        if write_output:
            bounds = load_box(boxes, root)
            NODE_FORMATS[tuning.width].write_node(
                nodes, first_node + node, boxes, subtrees, children, child_count, bounds, tuning
            )
    return queue[0] + 1
