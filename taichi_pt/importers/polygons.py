"""Triangulation of triangle strips and of convex and concave polygons."""

import numpy as np

from taichi_pt.importers.arrays import concatenate_ranges
from taichi_pt.importers.limits import check_coordinate_range, check_limit
from taichi_pt.util.validation import Array

_BATCH_SIZE = 8192  # quads per batch, few enough to stay in the CPU cache


class Triangulation:
    """Maps the per-corner and per-polygon values of polygons to their triangles.

    `vertex_indices` concatenates the polygons' indices into `positions`, and polygon i has
    `polygon_sizes[i]` of them.
    """

    def __init__(self, positions: Array, vertex_indices: Array, polygon_sizes: Array) -> None:
        # Both are None if every polygon is a triangle.
        self._corner_indices: Array | None = None  # (triangle count, 3), into `vertex_indices`
        self._triangle_counts: Array | None = None  # per polygon
        if (polygon_sizes == 3).all():
            return
        vertex_count = len(positions)
        if (
            vertex_indices.size
            and not 0 <= vertex_indices.min() <= vertex_indices.max() < vertex_count
        ):
            is_invalid = (vertex_indices < 0) | (vertex_indices >= vertex_count)
            raise make_vertex_index_error(vertex_indices[is_invalid][0], vertex_count)
        self._triangle_counts = counts = np.maximum(polygon_sizes.astype(np.intp) - 2, 0)
        check_limit("triangles and points", int(counts.sum()))
        if (polygon_sizes == 4).all():
            self._corner_indices = _triangulate_quads(
                positions, vertex_indices.reshape(-1, 4), np.arange(0, vertex_indices.size, 4)
            )
            return
        corner_offsets = np.cumsum(polygon_sizes, dtype=np.intp) - polygon_sizes
        triangle_offsets = np.cumsum(counts) - counts
        self._corner_indices = np.empty((counts.sum(), 3), np.intp)
        for size in np.unique(counts[counts > 0]) + 2:
            polygon_indices = np.flatnonzero(polygon_sizes == size)
            offsets = corner_offsets[polygon_indices]
            corners = offsets[:, None] + np.arange(size)
            if size == 4:
                corners = _triangulate_quads(positions, vertex_indices[corners], offsets)
            elif size > 4:
                polygons = positions[vertex_indices[corners]]
                corners = offsets[:, None, None] + _triangulate_ngons(polygons)
            rows = concatenate_ranges(triangle_offsets[polygon_indices], counts[polygon_indices])
            self._corner_indices[rows] = corners.reshape(-1, 3)

    def map_corner_values(self, values: Array) -> Array:
        """Convert one value per polygon corner to an array of shape (triangle count, 3)."""
        if self._corner_indices is None:
            return values.reshape(-1, 3)
        return values.take(self._corner_indices)

    def map_polygon_values(self, values: Array) -> Array:
        """Convert one row per polygon to one row per triangle."""
        if self._triangle_counts is None:
            return values
        return np.repeat(values, self._triangle_counts, axis=0)


def make_vertex_index_error(index: int, vertex_count: int) -> ValueError:
    return ValueError(f"vertex index {index} is out of range for {vertex_count} vertices")


def triangulate_strips(indices: Array) -> Array:
    """Return the triangles of concatenated strips. A negative index restarts the strip."""
    faces = np.column_stack([indices[:-2], indices[1:-1], indices[2:]])
    face_indices = np.arange(len(faces))
    strip_starts = np.maximum.accumulate(np.where(faces[:, 0] < 0, face_indices + 1, 0))
    faces = np.where((face_indices - strip_starts)[:, None] % 2, faces[:, ::-1], faces)
    return np.asarray(faces[faces.min(axis=1) >= 0])


def _triangulate_quads(positions: Array, quads: Array, corner_offsets: Array) -> Array:
    """Return corner indices. Split along diagonal 0-2, unless only 1-3 preserves the winding."""
    corners: Array = corner_offsets[:, None] + np.array([0, 1, 2, 0, 2, 3])
    for start in range(0, len(quads), _BATCH_SIZE):
        a, b, c, d = positions.take(quads[start : start + _BATCH_SIZE].T, axis=0)
        concave = np.flatnonzero(_have_opposite_normals(a, b, c, d))
        if len(concave):
            is_valid = ~_have_opposite_normals(b[concave], c[concave], d[concave], a[concave])
            rows = start + concave[is_valid]
            corners[rows] = corner_offsets[rows, None] + np.array([1, 2, 3, 1, 3, 0])
    return corners.reshape(-1, 3)


def _have_opposite_normals(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Return whether triangles abc and acd face opposite ways, by the Binet-Cauchy identity."""
    ab, ac, ad = b - a, c - a, d - a
    return np.asarray(_dot_rows(ab, ac) * _dot_rows(ac, ad) < _dot_rows(ab, ad) * _dot_rows(ac, ac))


def _dot_rows(u: Array, v: Array) -> Array:
    return np.asarray((u * v) @ np.ones(3))


def _triangulate_ngons(polygons: Array) -> Array:
    """Return local corner indices for `polygons`, which are positions of shape (n, size, 3).

    A polygon becomes a fan if that inverts no triangle. Otherwise ear clipping is used.
    """
    import mapbox_earcut

    check_coordinate_range("vertices", polygons)
    size = polygons.shape[1]
    local_positions = polygons - polygons[:, :1]
    fan_normals = np.cross(local_positions[:, 1:-1], local_positions[:, 2:])
    normals = fan_normals.sum(axis=1)
    triangles: Array = np.tile([[0, k, k + 1] for k in range(1, size - 1)], (len(polygons), 1, 1))
    is_inverted = np.einsum("ptx,px->pt", fan_normals, normals) < 0
    for index in np.flatnonzero(is_inverted.any(axis=1)):
        polygon, normal = local_positions[index], normals[index]
        projected = np.delete(polygon, np.abs(normal).argmax(), axis=1)
        ears = mapbox_earcut.triangulate_float64(
            np.ascontiguousarray(projected, np.float64), np.array([size], np.uint32)
        ).reshape(-1, 3)
        a, b, c = polygon[ears.T]
        keeps_winding = np.cross(b - a, c - a).sum(0) @ normal > 0
        triangles[index] = 0  # collinear corners give fewer ears; the rest stay degenerate
        triangles[index, : len(ears)] = ears if keeps_winding else ears[:, ::-1]
    return triangles
