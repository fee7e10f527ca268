"""Rays, and what is known of the point that one hits."""

import taichi as ti

from taichi_pt.kernels.layout.geometry import Face, Primitive
from taichi_pt.kernels.math import Template, ivec3, load3, vec3

CLOSEST_HIT = -1


class RayType:
    """Values of `RayQuery.ray_type`."""

    SECONDARY = 0  # ignores culling
    CAMERA = 1
    AOV = 2  # a camera ray that treats opacity with a fixed threshold


@ti.dataclass
class Ray:
    origin: vec3
    direction: vec3
    t_max: ti.f32


@ti.dataclass
class RayQuery:
    """A shadow ray ignores one face of one instance, and stops at any other hit."""

    face: ti.i32  # `CLOSEST_HIT` unless it is a shadow ray
    instance: ti.i32
    ray_type: ti.i32
    sample_index: ti.u32  # with `seed`, the sample for stochastic opacity
    seed: ti.u32


@ti.dataclass
class Intersection:
    distance: ti.f32
    primitive: ti.i32  # -1 for a miss
    barycentrics: vec3  # unnormalised. For a sphere its normal, and for a plane the position
    front: ti.i32
    instance: ti.i32  # the offset of its record in `scene_data`; 0 for none


@ti.dataclass
class SurfacePoint:
    """What a material needs to evaluate its textures."""

    vertex_indices: ivec3  # the primitive's record, which only `primitive.py` interprets
    face: ti.i32
    submesh_index: ti.i32
    barycentrics: vec3
    instance: ti.i32


@ti.dataclass
class SurfaceGeometry:
    origin: vec3  # `offset` above the surface, on the side that the ray came from
    offset: ti.f32  # bounds the rounding error of the position
    normal: vec3  # geometric, and facing that side
    shading_normal: vec3
    terminator_offset: ti.f32  # the height of the smooth surface that the vertex normals imply


@ti.func
def get_surface_point(scene: Template, hit: Template) -> SurfacePoint:
    offset = hit.primitive * Primitive.SIZE
    face = scene.primitives[offset + Primitive.FACE]
    submesh_index = scene.faces[face * Face.SIZE + Face.SUBMESH]
    record = load3(scene.primitives, offset)
    return SurfacePoint(record, face, submesh_index, hit.barycentrics, hit.instance)
