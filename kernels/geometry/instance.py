"""Transform between render space and an instance's object space.

`instance` is the offset of an `Instance` in `scene_data`. Directions are not renormalised, so a
ray's parameter t is the same in both spaces.
"""

import taichi as ti

from taichi_pt.kernels.layout.geometry import Instance
from taichi_pt.kernels.math import Template, dot, load_float3, vec3


@ti.func
def _multiply_matrix(scene_data: Template, matrix_offset: int, v: vec3) -> vec3:
    """Multiply `v` by the column-major 3x3 matrix at `matrix_offset`."""
    return (
        v[0] * load_float3(scene_data, matrix_offset)
        + v[1] * load_float3(scene_data, matrix_offset + 3)
        + v[2] * load_float3(scene_data, matrix_offset + 6)
    )


@ti.func
def get_translation(scene_data: Template, instance: int) -> vec3:
    return load_float3(scene_data, instance + Instance.TO_WORLD + 9)


@ti.func
def vector_to_world(scene_data: Template, instance: int, v: vec3) -> vec3:
    return _multiply_matrix(scene_data, instance + Instance.TO_WORLD, v)


@ti.func
def vector_to_local(scene_data: Template, instance: int, v: vec3) -> vec3:
    return _multiply_matrix(scene_data, instance + Instance.TO_LOCAL, v)


@ti.func
def normal_to_world(scene_data: Template, instance: int, n: vec3) -> vec3:
    """Transform `n` by the inverse transpose. The result is not normalised."""
    offset = instance + Instance.TO_LOCAL
    return vec3(
        dot(load_float3(scene_data, offset), n),
        dot(load_float3(scene_data, offset + 3), n),
        dot(load_float3(scene_data, offset + 6), n),
    )
