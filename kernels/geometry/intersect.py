"""Ray-primitive intersection, with culling, opacity and ties between coincident surfaces."""

import taichi as ti

from taichi_pt.kernels.geometry.primitive import count_intersections, intersect_record, is_triangle
from taichi_pt.kernels.geometry.records import Intersection, RayType, get_surface_point
from taichi_pt.kernels.layout.geometry import Face, Primitive
from taichi_pt.kernels.layout.materials import MaterialRecord, SubmeshRecord
from taichi_pt.kernels.math import EPSILON, Template, load3, max_component, vec3
from taichi_pt.kernels.sampling.sobol import hash_u32, sobol_2d, u32_to_unit_float
from taichi_pt.kernels.textures.parameters import eval_material_params, eval_opacity

_TIE_TOLERANCE = 32 * EPSILON
_AOV_OPACITY_THRESHOLD = 0.1
_EMITTER_PRIORITY = 9.0


@ti.func
def is_emitting_side(scene: Template, submesh_index: int, front: int):
    row = submesh_index * MaterialRecord.SIZE
    return scene.materials[row + MaterialRecord.EMITTING_SIDES] + front > 1


@ti.func
def _get_coincident_priority(scene: Template, hit: Template) -> float:
    face = scene.primitives[hit.primitive * Primitive.SIZE + Primitive.FACE]
    submesh_index = scene.faces[face * Face.SIZE + Face.SUBMESH]
    priority = scene.materials[
        submesh_index * MaterialRecord.SIZE + SubmeshRecord.COINCIDENT_PRIORITY
    ]
    return ti.select(is_emitting_side(scene, submesh_index, hit.front), _EMITTER_PRIORITY, priority)


@ti.func
def _passes_any_hit_test(scene: Template, candidate: Template, query: Template):
    point = get_surface_point(scene, candidate)
    row = point.submesh_index * MaterialRecord.SIZE
    passes = scene.materials[row + SubmeshRecord.CULLED_SIDE] != candidate.front
    passes |= query.ray_type == RayType.SECONDARY
    if passes and scene.materials[row + SubmeshRecord.CUTOUT] != 0:
        point.barycentrics /= ti.select(
            is_triangle(point.vertex_indices), point.barycentrics.sum(), 1.0
        )
        material_params = eval_material_params(scene, point, MaterialRecord.OPACITY + 1)
        opacity, threshold = eval_opacity(scene, point, material_params), _AOV_OPACITY_THRESHOLD
        if 0 < opacity < 1 and query.ray_type != RayType.AOV:
            surface_hash = hash_u32(ti.u32(2 * point.face + candidate.front)) ^ ti.u32(
                candidate.instance
            )
            u = sobol_2d(query.sample_index, query.seed + hash_u32(surface_hash))
            threshold = u32_to_unit_float(u[0])
        passes = opacity > threshold
    return passes


@ti.func
def _update_closest_hit(
    scene: Template, candidate: Template, origin: vec3, query: Template, hit: Template
):
    tolerance = _TIE_TOLERANCE * (max_component(ti.abs(origin)) + candidate.distance)
    if candidate.distance - tolerance < hit.distance:
        accept = candidate.distance < hit.distance
        if ti.static(scene.features.mesh_lights or scene.features.glass or scene.features.cutouts):
            # An emitter wins against a coplanar ceiling, as it does for shadow rays, which stop
            # short. So does a decal against a wall, and a floor against the glass that stands on it.
            if (candidate.distance + tolerance > hit.distance) & (hit.primitive >= 0):
                difference = _get_coincident_priority(scene, candidate) - _get_coincident_priority(
                    scene, hit
                )
                accept = ti.select(difference == 0, accept, difference > 0)
        face = scene.primitives[candidate.primitive * Primitive.SIZE + Primitive.FACE]
        accept &= (face != query.face) | (candidate.instance != query.instance)
        if ti.static(scene.features.cutouts):
            if accept:
                accept = _passes_any_hit_test(scene, candidate, query)
        if accept:
            hit = candidate


@ti.func
def intersect_primitive(
    scene: Template,
    primitive: int,
    instance: int,
    ray: Template,
    sheared_ray: Template,
    query: Template,
    hit: Template,
):
    """Replace `hit` if `primitive` is hit closer. `sheared_ray` is in the instance's space."""
    record, count = load3(scene.primitives, primitive * Primitive.SIZE), 1
    candidate = Intersection(0.0, primitive, vec3(0), 0, instance)
    if ti.static(scene.features.analytic and scene.features.cutouts):
        count = count_intersections(record)
    for index in range(count):
        intersect_record(scene, record, ray.origin, ray.direction, sheared_ray, index, candidate)
        if candidate.distance > 0:
            _update_closest_hit(scene, candidate, ray.origin, query, hit)
