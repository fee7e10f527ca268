"""Build the top of the binary BVH with a binned surface area heuristic (SAH) on all three axes.

Wald 2007, "On fast Construction of SAH-based Bounding Volume Hierarchies", with one thread for each
node, and with PLOC clusters in place of triangles.
"""

import taichi as ti

from taichi_pt.kernels.bvh.box import compute_half_area, load_box, store_box
from taichi_pt.kernels.bvh.ploc import get_node_field
from taichi_pt.kernels.layout.geometry import BinaryNode
from taichi_pt.kernels.math import FLOAT_LARGE, Floats, Ints, Template, load3, store3, vec3

_BIN_COUNT = 32


@ti.func
def _get_bin_index(box: Template, axis: int, centroid_min: float, bin_scale: float) -> int:
    return int(ti.min(((box.low + box.high)[axis] - centroid_min) * bin_scale, _BIN_COUNT - 1))


@ti.func
def _partition_clusters(
    boxes: Template, clusters: Template, begin: int, end: int, node: int
) -> int:
    """Store the box of `node`, partition `clusters[begin:end]`, and return the split index."""
    low, high = vec3(FLOAT_LARGE), vec3(-FLOAT_LARGE)
    centroid_min, centroid_max = vec3(FLOAT_LARGE), vec3(-FLOAT_LARGE)  # doubled: low + high
    for i in range(begin, end):
        box = load_box(boxes, clusters[i])
        low, high = ti.min(low, box.low), ti.max(high, box.high)
        centroid_min, centroid_max = (
            ti.min(centroid_min, box.low + box.high),
            ti.max(centroid_max, box.low + box.high),
        )
    store_box(boxes, node, low, high)
    bin_scale = _BIN_COUNT / ti.max(centroid_max - centroid_min, 1e-20)

    best_cost, best_axis, best_bin = FLOAT_LARGE, 0, 0
    for axis in range(3):
        bin_lows, bin_highs = (
            ti.Vector([FLOAT_LARGE] * (3 * _BIN_COUNT)),
            ti.Vector([-FLOAT_LARGE] * (3 * _BIN_COUNT)),
        )
        bin_counts, split_costs = ti.Vector([0] * _BIN_COUNT), ti.Vector([0.0] * _BIN_COUNT)
        for i in range(begin, end):
            box = load_box(boxes, clusters[i])
            k = _get_bin_index(box, axis, centroid_min[axis], bin_scale[axis])
            bin_counts[k] += 1
            store3(bin_lows, 3 * k, ti.min(load3(bin_lows, 3 * k), box.low))
            store3(bin_highs, 3 * k, ti.max(load3(bin_highs, 3 * k), box.high))
        for sweep in range(2):  # `split_costs[k]` is for the plane between bins k - 1 and k
            low, high, count = vec3(FLOAT_LARGE), vec3(-FLOAT_LARGE), 0
            for step in range(_BIN_COUNT - 1):
                k = ti.select(sweep == 0, step, _BIN_COUNT - 1 - step)
                low, high = (
                    ti.min(low, load3(bin_lows, 3 * k)),
                    ti.max(high, load3(bin_highs, 3 * k)),
                )
                count += bin_counts[k]
                split_costs[k + 1 - sweep] += (
                    count * compute_half_area(high - low) if count else FLOAT_LARGE
                )
        for k in range(1, _BIN_COUNT):
            if split_costs[k] < best_cost:
                best_cost, best_axis, best_bin = split_costs[k], axis, k

    middle = begin
    for i in range(begin, end):
        box = load_box(boxes, clusters[i])
        if _get_bin_index(box, best_axis, centroid_min[best_axis], bin_scale[best_axis]) < best_bin:
            clusters[i], clusters[middle] = clusters[middle], clusters[i]
            middle += 1
    # If all centroids coincide, split at the median.
    return ti.select(begin < middle < end, middle, (begin + end) // 2)


@ti.kernel
def split_level(
    clusters: Ints,
    cluster_count: int,
    max_child_clusters: int,
    boxes: Floats,
    inner_nodes: Ints,
    queue: Ints,
    queue_begin: int,
    queue_end: int,
) -> int:
    """Split the nodes from `queue_begin` to `queue_end`, queue their children, and return the end.

    `queue` holds the number of queued nodes other than the root, and then each node's range in
    `clusters`. Queue index i is the node i below the root, which is the last node. A child of more
    than `max_child_clusters` could exceed the height limit, so such a split is replaced by a median
    split.
    """
    leaf_count = clusters.shape[0]
    ti.loop_config(block_dim=4)
    for queue_index in range(queue_begin, queue_end):
        begin, end = (
            queue[2 * queue_index + 1],
            ti.select(queue_index == 0, cluster_count, queue[2 * queue_index + 2]),
        )
        offset = (leaf_count - 2 - queue_index) * BinaryNode.SIZE
        primitive_count = 0
        for i in range(begin, end):
            primitive_count += get_node_field(
                inner_nodes, leaf_count, clusters[i], BinaryNode.PRIMITIVE_COUNT, 1
            )
        inner_nodes[offset + BinaryNode.PRIMITIVE_COUNT] = primitive_count
        middle = _partition_clusters(boxes, clusters, begin, end, 2 * leaf_count - 2 - queue_index)
        if ti.max(middle - begin, end - middle) > max_child_clusters:
            middle = (begin + end) // 2
        for side in range(2):
            child_begin, child_end = (
                ti.select(side == 0, begin, middle),
                ti.select(side == 0, middle, end),
            )
            child = clusters[child_begin]
            if child_end - child_begin > 1:
                child_index = ti.atomic_add(queue[0], 1) + 1
                queue[2 * child_index + 1], queue[2 * child_index + 2] = child_begin, child_end
                child = 2 * leaf_count - 2 - child_index
            inner_nodes[offset + BinaryNode.CHILDREN + side] = child
    return queue[0] + 1
