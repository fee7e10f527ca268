"""Build the light tree over emitters in Morton order. Each node is a contiguous range of them."""

from typing import NamedTuple

import numpy as np

from taichi_pt.kernels.layout.lights import LightTreeNode
from taichi_pt.kernels.lights.light_tree import MIN_VARIANCE
from taichi_pt.util.validation import Array

_MORTON_BITS = 16  # for each coordinate
_EXPANDED_BYTES = (np.arange(256, dtype=np.int64)[:, None] >> np.arange(8) & 1) @ 8 ** np.arange(8)
"""Each byte with two zero bits inserted after each of its bits."""
_CHILD_COUNT = 8
_MAX_DEPTH = 8
_MIN_PMF = 2.0**-44  # a smaller fraction of the power would vanish in the prefix sums


class Moments(NamedTuple):
    """Power-weighted means. `Emitters.moments` stores the same as rows of seven numbers."""

    centroids: Array
    normals: Array  # zero for two-sided emitters and spheres
    variances: Array  # the mean squared distance from the centroid


def compute_morton_codes(points: Array) -> Array:
    columns = points.T - points.T.min(axis=1, keepdims=True)
    x, y, z = (columns * ((2**_MORTON_BITS - 1) / (columns.max() or 1))).astype(np.uint16)
    x, y, z = (_EXPANDED_BYTES[c >> 8] << 24 | _EXPANDED_BYTES[c & 255] for c in (x, y, z))
    return np.asarray(x << 2 | y << 1 | z)


class _RangeSplitter:
    """Splits many nodes at once, using prefix sums of the emitters' moments.

    Each row of `boundaries` holds the emitter indices that delimit the children of one node.
    """

    def __init__(self, codes: Array, pmf: Array, moments: Array) -> None:
        self._codes, centroids = np.append(codes, 0), moments[:, :3]
        self._prefix_sums = sums = np.zeros((len(codes) + 1, 8))
        sums[1:, :7], sums[1:, 7] = moments, 1
        sums[1:, 6] += np.einsum("nx,nx->n", centroids, centroids)
        sums[1:] *= np.maximum(pmf, _MIN_PMF)[:, None]
        np.cumsum(sums, axis=0, out=sums)

    def compute_moments(self, boundaries: Array) -> tuple[Array, Moments]:
        """Return each child's fraction of the total power, and its moments."""
        sums = np.diff(self._prefix_sums[boundaries], axis=1)
        means = sums / (sums[..., 7:] + 1e-300)
        centroids = means[..., :3]
        variances = means[..., 6] - np.einsum("ncx,ncx->nc", centroids, centroids)
        return sums[..., 7], Moments(centroids, means[..., 3:6], np.maximum(variances, 1e-12))

    def compute_priorities(self, boundaries: Array) -> Array:
        """Return the benefit of splitting each child; 0 if all its Morton codes are equal."""
        power, moments = self.compute_moments(boundaries)
        is_splittable = self._codes[boundaries[:, :-1]] != self._codes[boundaries[:, 1:] - 1]
        return np.asarray(power * moments.variances * is_splittable)

    def split_best_child(self, boundaries: Array) -> Array:
        """Split each node's highest-priority child at the highest differing bit of its codes.

        A node with no splittable child gets an empty last child.
        """
        priorities, nodes = self.compute_priorities(boundaries), np.arange(len(boundaries))
        child = priorities.argmax(axis=1)
        first, last = (
            self._codes[boundaries[nodes, child]],
            self._codes[boundaries[nodes, child + 1] - 1],
        )
        bit = np.frexp(first ^ last | 1)[1] - 1
        splits = np.searchsorted(self._codes[:-1], last >> bit << bit)
        splits = np.where(priorities.any(axis=1), splits, boundaries[:, -1])
        return np.sort(np.column_stack([boundaries, splits]), axis=1)


def build_light_tree(
    codes: Array, pmf: Array, moments: Array, cdf: Array, root_row: int, max_node_count: int
) -> tuple[Array, Array]:
    """Return the `LightTreeNode` records, and the index of the first emitter of each leaf.

    The records are to be stored from `root_row` on. `cdf` is the emitter list's fixed-point CDF.
    """
    splitter, boundaries = _RangeSplitter(codes, pmf, moments), np.array([[0, len(codes)]])
    levels: list[Array] = []
    leaf_starts: list[Array] = []
    while len(boundaries):
        for _ in range(_CHILD_COUNT - 1):
            boundaries = splitter.split_best_child(boundaries)
        power, (centroids, normals, variances) = splitter.compute_moments(boundaries)
        rows = np.zeros((len(boundaries), LightTreeNode.ROW_COUNT, _CHILD_COUNT), np.float32)
        centroid_row, normal_row = LightTreeNode.CENTROID, LightTreeNode.NEGATED_NORMAL
        rows[:, centroid_row : centroid_row + 3] = centroids.transpose(0, 2, 1)
        rows[:, normal_row : normal_row + 3] = -normals.transpose(0, 2, 1)
        rows[:, LightTreeNode.POSITION_VARIANCE] = variances
        rows[:, LightTreeNode.POWER] = power * 2**32
        rows[:, LightTreeNode.CDF_WIDTH] = np.diff(cdf[boundaries])
        normal_variances = np.maximum(1 - (normals**2).sum(axis=2), 0)
        rows[:, LightTreeNode.NORMAL_VARIANCE] = normal_variances / 4 + MIN_VARIANCE
        levels.append(integer_rows := rows.view(np.uint32))
        integer_rows[:, LightTreeNode.CDF_FIRST] = cdf[boundaries[:, :-1]]

        priorities = splitter.compute_priorities(boundaries) * (len(levels) < _MAX_DEPTH)
        node_count = sum(map(len, levels))
        level_budget = (max_node_count - node_count) * 3 // 4  # the remainder is for deeper levels
        is_inner = priorities > (
            np.sort(priorities, None)[~level_budget] if priorities.size > level_budget else 0
        )
        node_indices = node_count + np.arange(is_inner.sum())
        integer_rows[:, LightTreeNode.CHILD_ROW][is_inner] = (
            root_row + node_indices * LightTreeNode.ROW_COUNT
        )
        leaf_starts.append(boundaries[:, :-1][(power > 0) & ~is_inner])
        boundaries = np.column_stack([boundaries[:, :-1][is_inner], boundaries[:, 1:][is_inner]])
    return np.concatenate(levels).view(np.int32), np.sort(np.concatenate(leaf_starts))
