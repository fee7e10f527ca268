"""Build and refit a BVH on the device: allocate the buffers, and launch the kernels in order."""

from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.geometry.pools import Pools
from taichi_pt.compiler.geometry.sorting import allocate_scan_scratch, sort_by_keys
from taichi_pt.device import Buffer
from taichi_pt.kernels.bvh import ploc, refit
from taichi_pt.kernels.bvh.binned_sah import split_level
from taichi_pt.kernels.bvh.box import BOX_SIZE
from taichi_pt.kernels.bvh.collapse import collapse_level, compute_collapse_costs
from taichi_pt.kernels.layout.features import Tuning
from taichi_pt.kernels.layout.geometry import BinaryNode
from taichi_pt.util.validation import Array

_GPU = Tuning(width=4, max_leaf=4, stack=64, paired_loads=False, block=64)
TUNINGS = {
    "cpu": Tuning(width=8, max_leaf=6, stack=96, paired_loads=False, block=16),
    "cuda": _GPU._replace(paired_loads=True),  # not every other GPU has 64-bit integers
    "vulkan": _GPU,
    "metal": _GPU,
}
_MAX_TOP_CLUSTERS = 2048
# The area limit of a cluster, for a bounding cube of side 2. It doubles whenever merging stalls.
_INITIAL_MAX_AREA = 1e-3
_TOP_HEIGHT_MARGIN = 12  # levels reserved for unbalanced SAH splits
_MAX_COST_GROWTH = 1.5  # the limit on the growth of total box area / total primitive area
UNIT_CUBE = np.array([0.0, 0, 0, 1])


class BinaryBvh(NamedTuple):
    """With n primitives, node i < n is the leaf of primitive i. The last node is the root."""

    boxes: Buffer
    inner_nodes: Buffer
    level_offsets: list[int]  # bounds of runs of inner nodes; each depends only on earlier runs


class Bvh(NamedTuple):
    """The ranges of a wide BVH in the pools. Its first node is the root."""

    nodes: range
    primitives: range
    level_offsets: list[int]  # the first node of each depth relative to the root, then the end


def build_bvh(
    pools: Pools,
    indices: Buffer,
    faces: Buffer,
    bounding_cube: Array = UNIT_CUBE,
    only_sah: bool = False,
) -> Bvh:
    """Build a wide BVH over the primitives in `indices`, which has three words for each.

    `bounding_cube` is a centre and a half-extent. Small primitives are clustered bottom-up by PLOC,
    which is fast. The clusters and the large primitives, which determine most of the traversal
    cost, are then split top-down by binned SAH. `only_sah` skips clustering, for a slow reference
    build.
    """
    leaf_count, stack_size = indices.shape[0] // 3, pools.tuning.stack
    boxes = device.allocate_zeros(BOX_SIZE * (2 * leaf_count - 1), np.float32)
    binary_bvh = BinaryBvh(boxes, device.allocate_zeros(BinaryNode.SIZE * (leaf_count - 1)), [0])
    clusters, cluster_count, height = _cluster_primitives(
        pools.vertices.buffer, indices, bounding_cube, binary_bvh, 0 if only_sah else stack_size
    )
    _split_top_levels(binary_bvh, clusters, cluster_count, stack_size - height)
    del clusters
    return _collapse_bvh(binary_bvh, indices, faces, pools)


def _cluster_primitives(
    vertices: Buffer, indices: Buffer, bounding_cube: Array, binary_bvh: BinaryBvh, max_height: int
) -> tuple[Buffer, int, int]:
    """Return the remaining clusters, their count and their maximum height."""
    leaf_count = indices.shape[0] // 3
    low_codes, high_codes, clusters = (device.allocate_zeros(leaf_count) for _ in range(3))
    for launch_range in device.split_launch_range(leaf_count):
        ploc.bound_primitives(
            vertices,
            indices,
            bounding_cube.astype(np.float32),
            *launch_range,
            binary_bvh.boxes,
            low_codes,
            high_codes,
            clusters,
        )
    if leaf_count <= _MAX_TOP_CLUSTERS or not max_height:
        device.run_once(_cluster_primitives, _precompile_clustering)
        return clusters, leaf_count, 0
    clusters = sort_by_keys(clusters, low_codes, high_codes)

    scratch, output_clusters = (
        (low_codes, high_codes, allocate_scan_scratch(leaf_count)),
        device.allocate_zeros(leaf_count),
    )
    cluster_count, height, max_area = leaf_count, 0, _INITIAL_MAX_AREA * bounding_cube[3] ** 2
    while cluster_count > _MAX_TOP_CLUSTERS:
        force_merge = height + (cluster_count - 1).bit_length() >= max_height - _TOP_HEIGHT_MARGIN
        limits, targets = (
            (force_merge, max_area, height),
            (binary_bvh.boxes, binary_bvh.inner_nodes, *scratch, output_clusters),
        )
        for launch_range in device.split_launch_range(cluster_count):
            result = ploc.merge_clusters(clusters, cluster_count, *launch_range, *limits, *targets)
        if result[0] > 0.9 * cluster_count:
            max_area = min(2 * max_area, 100 * bounding_cube[3] ** 2)
        cluster_count, height = map(int, result)
        clusters, output_clusters = output_clusters, clusters
        binary_bvh.level_offsets.append(leaf_count - cluster_count)
    return clusters, cluster_count, height


def _precompile_clustering() -> None:
    """Launch the kernels with no work, so that a scene that grows does not wait for compilation."""
    ints, floats = (
        sort_by_keys(device.allocate_zeros(1), device.get_dummy_buffer()),
        device.get_dummy_buffer(np.float32),
    )
    ploc.merge_clusters(
        ints, 0, 0, 0, 0, 0, 0, floats, ints, ints, ints, allocate_scan_scratch(0), ints
    )


def _split_top_levels(
    binary_bvh: BinaryBvh, clusters: Buffer, cluster_count: int, max_height: int
) -> None:
    queue, queue_ends = device.allocate_zeros(2 * cluster_count + 1), [0, min(cluster_count - 1, 1)]
    while queue_ends[-2] < queue_ends[-1]:
        max_child_clusters = 2 ** min(max_height - (len(queue_ends) - 1), 30)
        queue_ends.append(
            split_level(
                clusters,
                cluster_count,
                max_child_clusters,
                binary_bvh.boxes,
                binary_bvh.inner_nodes,
                queue,
                *queue_ends[-2:],
            )
        )
    binary_bvh.level_offsets.extend(
        clusters.shape[0] - 1 - end for end in reversed(queue_ends[:-2])
    )


def _collapse_bvh(binary_bvh: BinaryBvh, indices: Buffer, faces: Buffer, pools: Pools) -> Bvh:
    leaf_count, tuning = indices.shape[0] // 3, pools.tuning
    costs = device.allocate_zeros((tuning.width - 1) * (leaf_count - 1), np.float32)
    bvh_arguments = tuning, binary_bvh.boxes, binary_bvh.inner_nodes, costs
    for begin, end in pairwise(binary_bvh.level_offsets):
        compute_collapse_costs(*bvh_arguments, begin, end)

    def collapse_levels(max_node_count: int, write_output: bool, *first_indices: int) -> list[int]:
        inputs, queue_ends = (
            (*bvh_arguments, indices, faces, device.allocate_zeros(3 * max_node_count + 1)),
            [0, 1],
        )
        targets = write_output, *first_indices, pools.nodes.buffer, pools.primitives.buffer
        while queue_ends[-2] < queue_ends[-1]:
            queue_ends.append(collapse_level(*inputs, *queue_ends[-2:], *targets))
        return queue_ends[:-1]

    # A dry run counts the nodes, since the worst case would allocate ten times too many.
    nodes, primitives = (
        pools.nodes.allocate(collapse_levels(leaf_count, False, 0, 0)[-1]),
        pools.primitives.allocate(leaf_count),
    )
    return Bvh(nodes, primitives, collapse_levels(len(nodes), True, nodes.start, primitives.start))


class Refitter:
    """Refits a BVH to its moved primitives, and detects when it should be rebuilt."""

    def __init__(self, pools: Pools, bvh: Bvh) -> None:
        self._pools, self._bvh, self._min_cost = pools, bvh, inf
        self._boxes = device.allocate_zeros(
            BOX_SIZE * (1 + len(bvh.nodes) * pools.tuning.width), np.float32
        )
        self._parent_slots = device.allocate_zeros(len(bvh.nodes))
        self.refit_bvh()

    def refit_bvh(self) -> bool:
        """Refit, and return whether the cost is within `_MAX_COST_GROWTH` of its minimum."""
        pools, bvh, areas = (
            self._pools,
            self._bvh,
            device.allocate_zeros(2 * refit.AREA_SUM_COUNT, np.float32),
        )
        node_arguments, scratch = (
            (pools.tuning, pools.nodes.buffer),
            (self._boxes, self._parent_slots, areas),
        )
        geometry = pools.primitives.buffer, pools.vertices.buffer
        refit.bound_leaves(*node_arguments, *geometry, bvh.nodes.start, len(bvh.nodes), *scratch)
        for end, begin in pairwise(reversed(bvh.level_offsets)):
            refit.refit_level(*node_arguments, bvh.nodes.start, begin, end, *scratch)
        primitive_area, box_area = (
            device.download_array(areas).reshape(2, -1).sum(axis=1, dtype=float) + 1e-300
        )
        self._min_cost = min(self._min_cost, box_area / primitive_area)
        self.bounds: Array = device.download_array(self._boxes, 0, BOX_SIZE).reshape(2, 3)
        return bool(box_area / primitive_area <= _MAX_COST_GROWTH * self._min_cost)
