"""Copy, validate and transform positions that the user keeps on the device."""

from typing import Any

import taichi as ti

from taichi_pt.kernels.math import (
    FlatArray,
    Floats,
    Ints,
    Template,
    cross,
    load3,
    normalize,
    store3,
    vec3,
)

AnyArray: Any = ti.types.ndarray()


@ti.func
def _flatten_elements(
    source: Template, has_vectors: Template, is_integer: Template, offset: Template, flat: Template
):
    """Copy `source` to `flat` in row-major order.

    `has_vectors` says that its elements are 3-has_vectors, and `is_integer` that those are integers, which are
    not cast to floats. `offset` is the first index along each axis.
    """
    ti.loop_config(block_dim=256)
    for index in ti.grouped(source):
        flat_index = 0
        for axis in ti.static(range(len(offset))):
            flat_index = flat_index * source.shape[axis] + index[axis] - offset[axis]
        if ti.static(has_vectors):
            if ti.static(is_integer):
                store3(flat, 3 * flat_index, source[index])
            else:
                store3(flat, 3 * flat_index, ti.cast(source[index], ti.f32))
        else:
            flat[flat_index] = ti.f32(source[index])


@ti.kernel
def flatten_field(
    source: Template, has_vectors: Template, is_integer: Template, offset: Template, flat: FlatArray
):
    _flatten_elements(source, has_vectors, is_integer, offset, flat)


@ti.kernel
def flatten_array(
    source: AnyArray, has_vectors: Template, is_integer: Template, offset: Template, flat: FlatArray
):
    _flatten_elements(source, has_vectors, is_integer, offset, flat)


@ti.kernel
def fill_field(flat: FlatArray, field: Template):
    ti.loop_config(block_dim=256)
    for i in field:
        field[i] = load3(flat, 3 * i)


@ti.kernel
def reduce_bounds(points: Floats, count: int, use_rows: int, rows: Ints, result: Floats):
    """Reduce `result` by minimum: the lower bound, the negated upper bound, the first non-finite
    row.

    With `use_rows`, only the first `count` of `rows` are read, and otherwise the first `count`
    points.
    """
    ti.loop_config(block_dim=256)
    for i in range(count):
        row = i
        if use_rows:
            row = rows[i]
        point = load3(points, 3 * row)
        if ((ti.bit_cast(point, ti.i32) & 0x7F800000) == 0x7F800000).any():
            ti.atomic_min(result[6], float(row))
        else:
            for axis in ti.static(range(3)):
                if point[axis] < result[axis]:
                    ti.atomic_min(result[axis], point[axis])
                if -point[axis] < result[3 + axis]:
                    ti.atomic_min(result[3 + axis], -point[axis])


@ti.kernel
def compare_elements(a: FlatArray, b: FlatArray) -> int:
    """Return 1 if any element of `a` differs bitwise from that of `b`, and otherwise 0."""
    is_different = 0
    ti.loop_config(block_dim=256)
    for i in a:
        if not is_different and ti.bit_cast(a[i], ti.i32) != ti.bit_cast(b[i], ti.i32):
            is_different = 1
    return is_different


@ti.kernel
def transform_points(
    points: Floats,
    source_start: int,
    count: int,
    matrix: Floats,
    transformed: Floats,
    target_start: int,
):
    """Apply an affine transform to `count` points.

    `matrix` holds an origin, which is subtracted first to preserve precision, and then four
    columns.
    """
    ti.loop_config(block_dim=256)
    for i in range(count):
        p = load3(points, 3 * (source_start + i)) - load3(matrix, 0)
        rotated = p[0] * load3(matrix, 3) + p[1] * load3(matrix, 6) + p[2] * load3(matrix, 9)
        store3(transformed, 3 * (target_start + i), rotated + load3(matrix, 12))


@ti.kernel
def compute_vertex_normals(
    points: Floats,
    vertex_indices: Ints,
    adjacency_offsets: Ints,
    adjacent_faces: Ints,
    normals: Floats,
):
    """Compute area-weighted vertex normals.

    The faces around vertex i are `adjacent_faces[adjacency_offsets[i]:adjacency_offsets[i + 1]]`.
    """
    ti.loop_config(block_dim=256)
    for i in range(adjacency_offsets.shape[0] - 1):
        total = vec3(0)
        for k in range(adjacency_offsets[i], adjacency_offsets[i + 1]):
            offsets = 3 * load3(vertex_indices, 3 * adjacent_faces[k])
            a = load3(points, offsets[0])
            total += cross(load3(points, offsets[1]) - a, load3(points, offsets[2]) - a)
        store3(normals, 3 * i, normalize(total / (ti.abs(total).sum() + 1e-36)))
