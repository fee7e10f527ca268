"""The stage for a ray that hits a surface."""

from typing import Any, NamedTuple

import taichi as ti

from taichi_pt.kernels.bsdf.bsdf import has_bsdf
from taichi_pt.kernels.geometry.records import get_surface_point
from taichi_pt.kernels.geometry.surface import compute_surface
from taichi_pt.kernels.integrator.absorption import apply_absorption
from taichi_pt.kernels.integrator.aov import write_first_hit_passes
from taichi_pt.kernels.integrator.scatter import get_max_depth, scatter_path
from taichi_pt.kernels.integrator.shadow_catcher import is_shadow_catcher
from taichi_pt.kernels.integrator.state import PathFlag
from taichi_pt.kernels.layout.film import ShadowCatcherChannels
from taichi_pt.kernels.layout.materials import MaterialRecord
from taichi_pt.kernels.lights.sampler import eval_emitter_hit, eval_miss
from taichi_pt.kernels.math import Template, vec3, vec4
from taichi_pt.kernels.textures.normal_map import apply_normal_map, compute_tangent_frame
from taichi_pt.kernels.textures.parameters import (
    eval_emission,
    eval_material_params,
    eval_vertex_color,
    get_vec3,
)


@ti.dataclass
class ShadingNormals:
    base: vec3
    coat: vec3


class SurfaceVertex(NamedTuple):
    """A path vertex with its textures evaluated, bundled as one `Template`."""

    point: Any  # a `SurfacePoint`
    surface: Any  # a `SurfaceGeometry`
    front: Any  # whether the ray hit the front face
    material_params: Any
    vertex_color: Any
    normals: Any  # `ShadingNormals`, after normal maps


class PreviousVertex(NamedTuple):
    """What the MIS weight of an emitter hit needs to know of the vertex that sampled the ray."""

    origin: Any
    direction: Any
    normal: Any
    bsdf_pdf: Any


@ti.func
def _compute_shading_normals(
    scene: Template, point: Template, front: int, normal: vec3, material_params: Template
) -> ShadingNormals:
    normals = ShadingNormals(normal, normal)
    if ti.static(scene.features.normal_maps):
        base = get_vec3(material_params, MaterialRecord.NORMAL)
        coat = get_vec3(material_params, MaterialRecord.COAT_NORMAL)
        if (base != 0).any() or (coat != 0).any():
            frame = compute_tangent_frame(scene, point, normal, front)
            normals = ShadingNormals(apply_normal_map(frame, base), apply_normal_map(frame, coat))
    return normals


@ti.func
def shade_surface(
    scene: Template, thread: Template, path: Template, hit: Template, shadow: Template
) -> vec3:
    """Return the emitted contribution at `hit`, and scatter `path` unless it ends there."""
    features = ti.static(scene.features)
    ray = path.ray
    point = get_surface_point(scene, hit)
    surface = compute_surface(scene, point, hit, ray.origin, ray.direction)
    material_params = eval_material_params(scene, point, features.parameter_count)
    vertex_color = eval_vertex_color(scene, point)
    normals = _compute_shading_normals(
        scene, point, hit.front, surface.shading_normal, material_params
    )
    vertex = ti.static(
        SurfaceVertex(point, surface, hit.front, material_params, vertex_color, normals)
    )
    emission = eval_emission(scene, point, material_params, vertex_color)
    contribution, scatters = vec3(0), has_bsdf(scene, point.submesh_index)
    path.flags &= ~PathFlag.ACTIVE
    if ti.static(features.glass):
        apply_absorption(scene, path, vertex, hit.distance)

    if ti.static(features.catchers):
        if path.depth == 0 and is_shadow_catcher(scene, point.submesh_index):
            path.flags |= PathFlag.SHADOW_CATCHER
            scatters = (path.flags & PathFlag.FEEDS_DIRECT) != 0
            contribution = eval_miss(scene, ray.direction, 0.0, 1)
            if scatters:
                thread.catcher_sums[: ShadowCatcherChannels.SAMPLES + 1] += vec4(contribution, 1)
    if path.depth == 0 and not path.flags & PathFlag.SHADOW_CATCHER:
        albedo = ti.select(
            scatters, vertex_color * get_vec3(material_params, MaterialRecord.COLOR), emission
        )
        write_first_hit_passes(scene, thread, path, vertex, hit.distance, albedo)
    if emission.sum() > 0:
        previous = ti.static(PreviousVertex(ray.origin, ray.direction, path.normal, path.bsdf_pdf))
        contribution = path.throughput * eval_emitter_hit(
            scene, point, hit, surface.normal, emission, previous
        )
    if scatters and path.depth < get_max_depth(scene, path) and not path.flags & PathFlag.AOV_PASS:
        scatter_path(scene, thread, path, vertex, shadow)
    return contribution
