"""Build the bottom of the binary BVH by parallel locally-ordered clustering (PLOC).

Meister and Bittner 2018, "Parallel Locally-Ordered Clustering". Clusters are kept in Morton order,
and each iteration merges the pairs that are mutual nearest neighbours. We add a tie-break, without
which a regular mesh merges one pair per iteration, and forced merging, which bounds the height.
"""

import taichi as ti

from taichi_pt.kernels.bvh.box import bound_primitive, compute_half_area, load_box, store_box
from taichi_pt.kernels.bvh.sort import DIGIT_BITS, exclusive_scan
from taichi_pt.kernels.layout.geometry import BinaryNode
from taichi_pt.kernels.math import Floats, Ints, Template, fast_max, fast_min, ivec2, load3

_SEARCH_RADIUS = 4  # a larger radius increased overlap, and did not speed up tracing
_TIE_MASK = (1 << 16) - 1  # areas that differ only in these bits (under 1%) are ties


@ti.func
def _encode_morton(cell: Template):
    """Interleave the lowest ten bits of the three coordinates of `cell`."""
    bits = cell & 0x3FF
    bits = (bits | (bits << 16)) & 0x030000FF
    bits = (bits | (bits << 8)) & 0x0300F00F
    bits = (bits | (bits << 4)) & 0x030C30C3
    bits = (bits | (bits << 2)) & 0x09249249
    return (bits[0] << 2) | (bits[1] << 1) | bits[2]


@ti.kernel
def bound_primitives(
    vertices: Floats,
    indices: Ints,
    bounding_cube: Floats,
    begin: int,
    end: int,
    boxes: Floats,
    low_codes: Ints,
    high_codes: Ints,
    clusters: Ints,
):
    """Compute the box and the 60-bit Morton code of each primitive from `begin` to `end`.

    `bounding_cube` is a centre and a half-extent. A 30-bit code would put all of a small model on a
    large floor into one cell.
    """
    ti.loop_config(block_dim=256)
    for i in range(begin, end):
        box = bound_primitive(vertices, load3(indices, 3 * i))
        store_box(boxes, i, box.low, box.high)
        centroid = ((box.low + box.high) * 0.5 - load3(bounding_cube, 0)) / bounding_cube[3]
        resolution = float(1 << 2 * DIGIT_BITS)
        cell = int(ti.min(ti.max((centroid * 0.5 + 0.5) * resolution, 0), resolution - 1))
        low_codes[i] = _encode_morton(cell)
        high_codes[i] = _encode_morton(cell >> DIGIT_BITS)
        clusters[i] = i


@ti.func
def get_node_field(
    inner_nodes: Template, leaf_count: int, node: int, field: Template, leaf_value: Template
):
    """Return `field` of the `BinaryNode` of `node`, or `leaf_value` if `node` is a leaf."""
    value = leaf_value
    if node >= leaf_count:
        value = inner_nodes[(node - leaf_count) * BinaryNode.SIZE + field]
    return value


@ti.kernel
def merge_clusters(
    clusters: Ints,
    cluster_count: int,
    begin: int,
    end: int,
    force_merge: int,
    max_area: float,
    max_height: int,
    boxes: Floats,
    inner_nodes: Ints,
    neighbors: Ints,
    output_indices: Ints,
    scan_sums: Ints,
    output_clusters: Ints,
) -> ivec2:
    """Run one iteration, and return the number of `output_clusters` and their maximum height.

    Only clusters `begin` to `end` search for a neighbour, and merging happens in the launch whose
    `end` is `cluster_count`. No merged box exceeds `max_area`. With `force_merge`, adjacent
    clusters merge whatever their boxes, which halves the count.
    """
    leaf_count, new_max_height, merge_end = (
        clusters.shape[0],
        max_height,
        ti.select(end == cluster_count, cluster_count, 0),
    )
    ti.loop_config(block_dim=256)
    for i in range(begin, end):
        neighbor = ti.select(force_merge, ti.min(i ^ 1, cluster_count - 1), i)
        if not force_merge:
            box = load_box(boxes, clusters[i])
            best_cost = 0x7FFFFFFF
            for j in range(
                ti.max(i - _SEARCH_RADIUS, 0), ti.min(i + _SEARCH_RADIUS + 1, cluster_count)
            ):
                other = load_box(boxes, clusters[j])
                area = compute_half_area(
                    fast_max(box.high, other.high) - fast_min(box.low, other.low)
                )
                # The cost is symmetric in i and j, so the best pair overall is always mutual.
                cost = (ti.bit_cast(area, ti.i32) & ~_TIE_MASK) | ti.min(i ^ j, _TIE_MASK)
                is_better = (cost < best_cost) & (j != i) & (area < max_area)
                best_cost, neighbor = (
                    ti.select(is_better, cost, best_cost),
                    ti.select(is_better, j, neighbor),
                )
        neighbors[i] = neighbor
    ti.loop_config(block_dim=256)
    for i in range(merge_end):
        output_indices[i] = ti.select((neighbors[i] < i) & (neighbors[neighbors[i]] == i), 0, 1)
    exclusive_scan(output_indices, scan_sums, merge_end)
    ti.loop_config(block_dim=256)
    for i in range(merge_end):
        j, node = neighbors[i], clusters[i]
        if neighbors[j] != i or j == i:
            output_clusters[output_indices[i]] = node
        elif i < j:
            other = clusters[j]
            # Inner nodes are numbered by the count of clusters that were absorbed before j.
            inner_index = leaf_count - cluster_count + j - output_indices[j]
            a, b = load_box(boxes, node), load_box(boxes, other)
            low, high = fast_min(a.low, b.low), fast_max(a.high, b.high)
            store_box(boxes, leaf_count + inner_index, low, high)
            primitive_count, height = 0, 0
            for k in range(2):
                child = ti.select(k == 0, node, other)
                inner_nodes[inner_index * BinaryNode.SIZE + BinaryNode.CHILDREN + k] = child
                primitive_count += get_node_field(
                    inner_nodes, leaf_count, child, BinaryNode.PRIMITIVE_COUNT, 1
                )
                height = ti.max(
                    height, get_node_field(inner_nodes, leaf_count, child, BinaryNode.HEIGHT, 0)
                )
            inner_nodes[inner_index * BinaryNode.SIZE + BinaryNode.PRIMITIVE_COUNT] = (
                primitive_count
            )
            inner_nodes[inner_index * BinaryNode.SIZE + BinaryNode.HEIGHT] = height + 1
            output_clusters[output_indices[i]] = leaf_count + inner_index
            if height == max_height:
                ti.atomic_max(new_max_height, height + 1)
    return ivec2(scan_sums[0], new_max_height)
