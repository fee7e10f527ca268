"""Triangles, tested by Woop, Benthin and Wald 2013, "Watertight Ray/Triangle Intersection".

We depart from it twice. Each edge's two products are compared, not subtracted: a fused
multiply-add would round the two sides of a shared edge differently, whereas a comparison can only
err towards a hit, so no double-precision fallback is needed. And distance comes from the plane's
equation, which is exact for an axis-aligned floor however large.

Each triangle starts at its widest angle, where the cross product of two sides is most precise.
"""

import taichi as ti

from taichi_pt.kernels.geometry.normals import unpack_normal
from taichi_pt.kernels.layout.geometry import Face
from taichi_pt.kernels.math import (
    EPSILON,
    FLOAT_LARGE,
    FLOAT_TINY,
    Floats,
    Ints,
    Template,
    cross,
    dot,
    fast_max,
    fast_min,
    ivec3,
    load3,
    max_component,
    normalize,
    store3,
    vec2,
    vec3,
)

_MAX_BARYCENTRIC_SHIFT = (
    0.01  # of a barycentric coordinate, to keep a ray's origin clear of the opposite edge
)


@ti.kernel
def rotate_to_widest_angle(vertices: Floats, count: int, indices: Ints):
    """Rotate each triangle's three indices, which keeps its front."""
    ti.loop_config(block_dim=256)
    for face in range(count):
        record = load3(indices, 3 * face)
        if record[2] < 0:  # not a triangle; `primitive.py` depends on this module
            continue
        a, b = load3(vertices, 3 * record[0]), load3(vertices, 3 * record[1])
        c = load3(vertices, 3 * record[2])
        opposite = vec3(dot(b - c, b - c), dot(c - a, c - a), dot(a - b, a - b))
        if opposite[0] < max_component(opposite):
            store3(indices, 3 * face, ti.select(opposite[1] > opposite[2], record.yzx, record.zxy))


@ti.dataclass
class ShearedRay:
    """A ray with its axes rotated so that z is the longest, and the shear that makes it z."""

    axes: ivec3
    origin: vec3
    direction: vec3
    shear: vec2


@ti.func
def shear_ray(origin: vec3, direction: vec3) -> ShearedRay:
    magnitude = ti.abs(direction)
    x_longest = (magnitude[0] > magnitude[1]) & (magnitude[0] > magnitude[2])
    y_longest = magnitude[1] > magnitude[2]
    axes, o, d = ivec3(0, 1, 2), origin, direction
    axes = ti.select(x_longest, ivec3(1, 2, 0), ti.select(y_longest, ivec3(2, 0, 1), axes))
    o = ti.select(x_longest, o.yzx, ti.select(y_longest, o.zxy, o))
    d = ti.select(x_longest, d.yzx, ti.select(y_longest, d.zxy, d))
    return ShearedRay(axes, o, d, d.xy / d[2])


@ti.func
def _load_vertex(scene: Template, vertex: int, axes: ivec3) -> vec3:
    word = 3 * vertex + axes
    return vec3(scene.vertices[word[0]], scene.vertices[word[1]], scene.vertices[word[2]])


@ti.func
def intersect_triangle(scene: Template, record: ivec3, ray: Template, candidate: Template):
    """Fill in `candidate` if the ray's line passes through the triangle."""
    a, b = _load_vertex(scene, record[0], ray.axes), _load_vertex(scene, record[1], ray.axes)
    c = _load_vertex(scene, record[2], ray.axes)
    # A vertex must round alike whichever corner it is. `fast_max` changes no value: it stops fast
    # maths from regrouping the sums, which LLVM otherwise does differently for each corner.
    z = vec3(a[2], b[2], c[2]) - ray.origin[2]
    x = fast_max(vec3(a[0], b[0], c[0]) - ray.origin[0], -FLOAT_LARGE) - ray.shear[0] * z
    y = fast_max(vec3(a[1], b[1], c[1]) - ray.origin[1], -FLOAT_LARGE) - ray.shear[1] * z
    left, right = x.zxy * y.yzx, y.zxy * x.yzx
    above, below = left >= right, left <= right
    if (above[0] & above[1] & above[2]) | (below[0] & below[1] & below[2]):
        normal = cross(b - a, c - a)
        slope = dot(normal, ray.direction)
        if ti.abs(slope) > FLOAT_TINY:
            candidate.distance = dot(normal, a - ray.origin) / slope
            candidate.barycentrics, candidate.front = (
                ti.abs(left - right),
                ti.select(slope < 0, 1, 0),
            )


@ti.func
def _clamp_barycentrics(barycentrics: vec3, lower_bounds: vec3, ab_shorter: bool) -> vec3:
    """Move the point inwards, preferably along the shorter edge, so that it barely moves on a sliver."""
    w = fast_max(barycentrics.yz, lower_bounds.yz)
    excess = fast_max(w[0] + w[1] + lower_bounds[0] - 1, 0.0)
    short_side_shift = fast_min(
        excess, ti.select(ab_shorter, w[0] - lower_bounds[1], w[1] - lower_bounds[2])
    )
    w -= ti.select(
        ab_shorter,
        vec2(short_side_shift, excess - short_side_shift),
        vec2(excess - short_side_shift, short_side_shift),
    )
    return vec3(1 - w[0] - w[1], w)


@ti.func
def compute_triangle_surface(
    scene: Template,
    point: Template,
    hit: Template,
    ray_origin: vec3,
    direction: vec3,
    surface: Template,
):
    """Fill in `surface`, and move the point's barycentrics clear of the edges."""
    a = load3(scene.vertices, 3 * point.vertex_indices[0])
    b = load3(scene.vertices, 3 * point.vertex_indices[1])
    c = load3(scene.vertices, 3 * point.vertex_indices[2])
    ab, ac = b - a, c - a
    area_normal = cross(ab, ac)
    inverse_area = ti.rsqrt(dot(area_normal, area_normal) + FLOAT_TINY)
    normal = area_normal * ti.select(hit.front, inverse_area, -inverse_area)

    # The offset bounds the error in the plane's equation: from the coordinates, axis by axis so
    # that a huge floor gets next to none, and from cancellation in a sliver's normal.
    magnitude, u, v = fast_max(fast_max(ti.abs(a), ti.abs(b)), ti.abs(c)), ti.abs(ab), ti.abs(ac)
    cancellation = dot(u.yzx * v.zxy + u.zxy * v.yzx, u + v) * inverse_area
    offset = EPSILON * (
        6 * dot(ti.abs(normal), magnitude) + fast_min(2 * cancellation, 1e3 * max_component(u + v))
    )
    # Keeping clear of the edges as well stops the offset from crossing the next face in a corner.
    clearance = 4 * offset + 8 * EPSILON * max_component(magnitude)
    lengths = vec3(ti.abs(ac - ab).sum(), v.sum(), u.sum())  # opposite each corner
    lower_bounds = fast_min(lengths * (clearance * inverse_area), _MAX_BARYCENTRIC_SHIFT)
    barycentrics = _clamp_barycentrics(
        point.barycentrics / (point.barycentrics.sum() + FLOAT_TINY),
        lower_bounds,
        lengths[2] < lengths[1],
    )
    origin = a + (barycentrics[1] * ab + barycentrics[2] * ac + (offset + 1e-12) * normal)
    # On a triangle far larger than the scene around the ray, the ray gives the finer position.
    if (max_component(magnitude) > 32 * (max_component(ti.abs(ray_origin)) + hit.distance)) & (
        point.instance == 0
    ):
        position = ray_origin + hit.distance * direction
        offset += 4 * EPSILON * (dot(ti.abs(normal), ti.abs(ray_origin)) + hit.distance)
        origin = position + (offset - dot(position - a, normal)) * normal

    point.barycentrics, surface.origin, surface.offset = barycentrics, origin, offset + 1e-12
    surface.normal = surface.shading_normal = normal

    if ti.static(scene.features.smooth):
        packed = load3(scene.faces, point.face * Face.SIZE + Face.NORMALS)
        if (packed[0] != 0) & (packed[1] != 0) & (packed[2] != 0):
            na = barycentrics[0] * unpack_normal(packed[0])
            nb = barycentrics[1] * unpack_normal(packed[1])
            nc = barycentrics[2] * unpack_normal(packed[2])
            interpolated = normalize(na + nb + nc)
            cosine = dot(interpolated, normal)
            if ti.abs(cosine) > 1e-3:
                surface.shading_normal = ti.select(cosine < 0, -interpolated, interpolated)
                # The mean height of the corners' tangent planes above the point. After Hanika
                # 2021, "Hacking the Shadow Terminator".
                height = dot(ab, nb) + dot(ac, nc)
                height -= dot(barycentrics[1] * ab + barycentrics[2] * ac, na + nb + nc)
                surface.terminator_offset = fast_max(ti.select(cosine < 0, -height, height), 0.0)
