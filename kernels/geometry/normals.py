"""Compute and pack shading normals, one word for each corner of each triangle.

Corner 3f + k is vertex k of face f. To smooth normals, corners are sorted so that those at the same
position form a run in `order`.
"""

from math import pi

import taichi as ti

from taichi_pt.kernels.bvh.sort import KEY_BITS
from taichi_pt.kernels.layout.geometry import Face
from taichi_pt.kernels.layout.materials import MaterialRecord, SubmeshRecord
from taichi_pt.kernels.math import (
    FLOAT_TINY,
    Floats,
    Ints,
    Template,
    cross,
    dot,
    fast_max,
    fast_min,
    ivec4,
    load3,
    max_component,
    normalize,
    store3,
    vec2,
    vec3,
)
from taichi_pt.kernels.sampling.sobol import hash_u32

_MAX_NEIGHBORS = 32  # on each side in a run; avoids quadratic cost at the apex of a cone
_CHUNK_SIZE = 32


@ti.func
def pack_normal(normal: vec3) -> int:
    """Encode `normal` as two 16-bit octahedral coordinates. A zero vector is encoded as 0."""
    l1_norm = ti.abs(normal).sum()
    n = normal / (l1_norm + FLOAT_TINY)
    p = ti.select(n[2] < 0, (1 - ti.abs(n.yx)) * ti.select(n.xy < 0, -1.0, 1.0), n.xy)
    quantized = ti.cast(p * 32767 + 32768.5, ti.i32)
    return ti.select(l1_norm > 1e-30, quantized[0] | (quantized[1] << 16), 0)


@ti.func
def unpack_normal(packed: int) -> vec3:
    p = (vec2(packed & 0xFFFF, (packed >> 16) & 0xFFFF) - 32768) * (1 / 32767)
    z = 1 - ti.abs(p[0]) - ti.abs(p[1])
    fold = fast_max(-z, 0.0)
    return normalize(vec3(p + ti.select(p < 0, fold, -fold), z))


@ti.func
def _get_face_index(corner: int) -> int:
    return ti.i32(ti.u32(corner) // ti.u32(3))


@ti.func
def get_normal_offset(corner: int) -> int:
    """Return the offset in `faces` of the packed normal of `corner`."""
    return _get_face_index(corner) * (Face.SIZE - 3) + Face.NORMALS + corner


@ti.func
def _get_position_key(
    vertices: Template, indices: Template, faces: Template, first_face: int, corner: int
):
    """Return a key that is equal for corners of one submesh at one position, even if unwelded."""
    position = load3(vertices, 3 * indices[corner])
    bits = ti.select(position == 0, 0, ti.bit_cast(position, ti.i32))  # -0 must equal 0
    return ivec4(bits, faces[(first_face + _get_face_index(corner)) * Face.SIZE + Face.SUBMESH])


@ti.kernel
def pack_vertex_normals(
    normals: Floats,
    first_vertex: int,
    indices: Ints,
    begin: int,
    end: int,
    first_face: int,
    faces: Ints,
):
    """Pack corners `begin` to `end` from `normals`, which starts at vertex `first_vertex`."""
    ti.loop_config(block_dim=256)
    for corner in range(begin, end):
        normal = load3(normals, 3 * (indices[corner] - first_vertex))
        faces[get_normal_offset(3 * first_face + corner)] = pack_normal(normal)


@ti.kernel
def hash_corners(
    vertices: Floats, indices: Ints, faces: Ints, first_face: int, keys: Ints, order: Ints
):
    """Fill `keys` with a hash of each corner's position key, and `order` with the identity."""
    ti.loop_config(block_dim=256)
    for corner in order:
        position_key = ti.cast(
            _get_position_key(vertices, indices, faces, first_face, corner), ti.u32
        )
        key = hash_u32(
            hash_u32(hash_u32(position_key[0] + position_key[3]) + position_key[1])
            + position_key[2]
        )
        keys[corner], order[corner] = ti.i32(key >> (32 - KEY_BITS)), corner


@ti.kernel
def find_run_leaders(keys: Ints, order: Ints, leaders: Ints):
    """Set `leaders` to the first corner of each corner's run.

    Sorting by it keeps each run contiguous, and puts the runs in face order.
    """
    ti.loop_config(block_dim=256)
    for i in order:
        key, end = keys[order[i]], i
        if i == 0 or keys[order[i - 1]] != key:
            while end < order.shape[0] and keys[order[end]] == key:
                leaders[order[end]], end = order[i], end + 1


@ti.func
def _approximate_angle(sine: float, cosine: float) -> float:
    """Return atan2(`sine`, `cosine`) to within 0.004: enough for a weight, and faster than libm."""
    ratio = (ti.abs(cosine) - sine) / (ti.abs(cosine) + sine + FLOAT_TINY)
    acute = pi / 4 - ratio * (pi / 4 + 0.273 * (1 - ti.abs(ratio)))
    return ti.select(cosine < 0, pi - acute, acute)


@ti.func
def _smooth_run(
    order: Template,
    face_data: Template,
    begin: int,
    end: int,
    mean_normal: vec3,
    crease_cosine: float,
    first_face: int,
    faces: Template,
):
    """Write the normals of the corners in `order[begin:end]`, which share one position."""
    # If all faces are within half the crease angle of `mean_normal`, then no pair forms a crease.
    min_cosine, packed = 1.0, pack_normal(mean_normal)
    for i in range(begin, end):
        min_cosine = fast_min(
            min_cosine, dot(mean_normal, load3(face_data, 6 * _get_face_index(order[i])))
        )
    is_smooth = (crease_cosine < -1) | (
        (min_cosine > 0) & (2 * min_cosine * min_cosine - 1 >= crease_cosine)
    )
    for i in range(begin, end):
        if not is_smooth:
            face_normal, normal_sum = load3(face_data, 6 * _get_face_index(order[i])), vec3(0)
            for j in range(ti.max(begin, i - _MAX_NEIGHBORS), ti.min(end, i + _MAX_NEIGHBORS + 1)):
                offset = 6 * _get_face_index(order[j])
                other_normal = load3(face_data, offset)
                normal_sum += other_normal * ti.select(
                    dot(face_normal, other_normal) >= crease_cosine,
                    face_data[(offset >> 1) + 3 + order[j]],
                    0.0,
                )
            packed = pack_normal(normal_sum)
        faces[get_normal_offset(3 * first_face + order[i])] = packed


@ti.kernel
def compute_smooth_normals(
    vertices: Floats,
    indices: Ints,
    materials: Floats,
    order: Ints,
    face_data: Floats,
    first_step: int,
    end_step: int,
    first_face: int,
    faces: Ints,
):
    """Give each corner the angle-weighted normal of the incident faces within the crease angle.

    `face_data` is scratch space for each face's normal and three corner angles. The first
    `face_count` steps fill it, and each of the next `face_count` steps smooths three elements of
    `order`. This launch runs `first_step` to `end_step`.
    """
    corner_count, face_count = order.shape[0], order.shape[0] // 3
    first_chunk = (3 * ti.max(first_step - face_count, 0) + _CHUNK_SIZE - 1) // _CHUNK_SIZE
    end_chunk = (3 * ti.max(end_step - face_count, 0) + _CHUNK_SIZE - 1) // _CHUNK_SIZE
    ti.loop_config(block_dim=256)
    for face in range(ti.min(first_step, face_count), ti.min(end_step, face_count)):
        a, b = load3(vertices, 3 * indices[3 * face]), load3(vertices, 3 * indices[3 * face + 1])
        c = load3(vertices, 3 * indices[3 * face + 2])
        extent = max_component(fast_max(ti.abs(b - a), ti.abs(c - a))) + 1e-30
        u, v = (b - a) / extent, (c - a) / extent
        area_normal = cross(u, v)
        sine, cosine = ti.sqrt(dot(area_normal, area_normal) + FLOAT_TINY), dot(u, v)
        store3(face_data, 6 * face, area_normal * ti.select(sine > 1e-9, 1 / sine, 0.0))
        angle_a, angle_b = (
            _approximate_angle(sine, cosine),
            _approximate_angle(sine, dot(u, u) - cosine),
        )
        store3(
            face_data,
            6 * face + 3,
            vec3(angle_a, angle_b, _approximate_angle(sine, dot(v, v) - cosine)),
        )
    ti.loop_config(block_dim=16)
    for chunk in range(first_chunk, end_chunk):
        # A chunk processes the runs that begin in it.
        begin, chunk_end = chunk * _CHUNK_SIZE, ti.min((chunk + 1) * _CHUNK_SIZE, corner_count)
        position_key = _get_position_key(
            vertices, indices, faces, first_face, order[ti.max(begin - 1, 0)]
        )
        in_previous_chunk, vertex = chunk > 0, -1
        while begin < chunk_end:
            end, normal_sum, next_key = begin, vec3(0), position_key
            while end < corner_count:
                corner = order[end]
                if indices[corner] != vertex:
                    next_key = _get_position_key(vertices, indices, faces, first_face, corner)
                    vertex = indices[corner]
                if (next_key != position_key).any() or (in_previous_chunk and end == chunk_end):
                    break
                normal_sum += (
                    load3(face_data, 6 * _get_face_index(corner))
                    * face_data[3 * _get_face_index(corner) + 3 + corner]
                )
                end += 1
            if not in_previous_chunk:
                crease_cosine = materials[
                    position_key[3] * MaterialRecord.SIZE + SubmeshRecord.CREASE_COSINE
                ]
                _smooth_run(
                    order,
                    face_data,
                    begin,
                    end,
                    normalize(normal_sum),
                    crease_cosine,
                    first_face,
                    faces,
                )
            begin, position_key, in_previous_chunk = end, next_key, False
