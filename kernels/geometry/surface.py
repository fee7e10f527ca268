"""The surface geometry at a hit, and the origins of the rays that leave it."""

import taichi as ti

from taichi_pt.kernels.geometry.instance import get_translation, normal_to_world, vector_to_world
from taichi_pt.kernels.geometry.primitive import compute_local_surface
from taichi_pt.kernels.geometry.records import SurfaceGeometry
from taichi_pt.kernels.layout.geometry import Instance
from taichi_pt.kernels.math import Template, dot, load_float, normalize, vec3


@ti.func
def _transform_surface(scene_data: Template, instance: int, surface: Template):
    """From the space of an instance's mesh to render space."""
    normal = normal_to_world(scene_data, instance, surface.normal)
    scale = ti.rsqrt(dot(normal, normal))  # of lengths along the normal
    error_bound = load_float(scene_data, instance + Instance.TRANSFORM_ERROR_BOUND)
    surface.normal = normal * scale
    surface.shading_normal = normalize(
        normal_to_world(scene_data, instance, surface.shading_normal)
    )
    position = vector_to_world(scene_data, instance, surface.origin) + get_translation(
        scene_data, instance
    )
    surface.origin = position + error_bound * surface.normal
    surface.offset = surface.offset * scale + error_bound
    surface.terminator_offset *= scale


@ti.func
def compute_surface(
    scene: Template, point: Template, hit: Template, origin: vec3, direction: vec3
) -> SurfaceGeometry:
    """It also normalises a triangle's barycentrics in `point`."""
    surface = SurfaceGeometry()
    compute_local_surface(scene, point, hit, origin, direction, surface)
    if ti.static(scene.features.instances):
        if point.instance != 0:
            _transform_surface(scene.scene_data, point.instance, surface)
    return surface


@ti.func
def offset_ray_origin(
    features: Template, surface: Template, direction: vec3, is_transmission: int
) -> vec3:
    """The origin of a ray that leaves `surface` along `direction`.

    A shading normal can reflect a ray below the triangle. On a convex mesh the ray then starts at
    `terminator_offset`, so that facets do not shadow each other. Elsewhere it hits the surface
    again at once, so its energy is not lost.
    """
    height = 0.0
    if ti.static(features.smooth):
        height = ti.select(dot(direction, surface.normal) < 0, surface.terminator_offset, 0.0)
    if ti.static(features.glass):
        height = ti.select(is_transmission, -2 * surface.offset, height)
    return surface.origin + height * surface.normal
