"""The stage that traces a path's next ray."""

import taichi as ti

from taichi_pt.kernels.bvh.traverse import trace_ray
from taichi_pt.kernels.geometry.records import CLOSEST_HIT, Intersection, Ray, RayQuery, RayType
from taichi_pt.kernels.integrator.state import PathFlag
from taichi_pt.kernels.integrator.work import split_path
from taichi_pt.kernels.layout.film import RayCounters
from taichi_pt.kernels.math import Template, ivec4, vec4
from taichi_pt.kernels.sampling.dimensions import Dimension


@ti.func
def intersect_next_ray(
    scene: Template, thread: Template, path: Template, shadow: Template, stack: Template
) -> Intersection:
    """Trace the pending shadow ray if there is one, and else the path's own ray.

    With one call of `trace_ray` for both, traversal is compiled once.
    """
    ray, query, counter = path.ray, RayQuery(CLOSEST_HIT), RayCounters.SHARED_RAYS
    is_shadow_ray = (path.flags & PathFlag.SHADOW_RAY_PENDING) != 0
    if is_shadow_ray:
        ray, counter = shadow.ray, RayCounters.DIRECT_RAYS
        query.face, query.instance = shadow.face, shadow.instance
    shadow.ray, shadow.face, shadow.instance = Ray(), 0, 0  # frees their registers
    if ti.static(scene.features.cutouts):
        query.ray_type = ti.select(path.flags & PathFlag.AOV_PASS, RayType.AOV, RayType.CAMERA)
        query.ray_type = ti.select(path.depth > 0, RayType.SECONDARY, query.ray_type)
        dimension = path.depth * Dimension.PER_VERTEX + ti.select(is_shadow_ray, 1, 0)
        query.sample_index = path.sample_index
        query.seed = thread.pixel.seed + ti.u32(dimension + Dimension.OPACITY)

    cache = ti.static(thread.pixel.cached_primary_hit)
    hit = Intersection()
    if path.flags & PathFlag.REUSES_PRIMARY_HIT:
        floats = ti.bit_cast(ivec4(cache[0], cache[1], cache[2], cache[3]), ti.f32)
        hit = Intersection(floats[3], cache[4], floats.xyz, cache[5], cache[6])
    else:
        hit = trace_ray(scene, ray, query, stack)
        thread.ray_counters[ti.select(path.depth > 1, RayCounters.INDIRECT_RAYS, counter)] += 1
    if path.depth == 0 and not path.flags & PathFlag.FEEDS_DIRECT:
        cache[0], cache[1], cache[2], cache[3] = ti.bit_cast(
            vec4(hit.barycentrics, hit.distance), ti.i32
        )
        cache[4], cache[5], cache[6] = hit.primitive, hit.front, hit.instance
        split_path(thread.pixel, path)
    return hit


@ti.func
def is_miss(features: Template, path: Template, hit: Template):
    missed = hit.primitive < 0
    if ti.static(features.ignores_occlusion):
        missed |= (path.flags & PathFlag.IGNORES_OCCLUSION) != 0
    return missed
