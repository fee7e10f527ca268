"""Texture coordinates and tangents.

A shape without UVs gets generated ones: longitude and latitude on a sphere, and a box projection on
any other shape.
"""

import taichi as ti

from taichi_pt.kernels.geometry.primitive import apply_intrinsic_uv, get_projection_point
from taichi_pt.kernels.layout.geometry import SceneData
from taichi_pt.kernels.layout.materials import (
    ABSENT,
    AttributeOffsets,
    MaterialRecord,
    SubmeshRecord,
)
from taichi_pt.kernels.math import Template, dot, load3, load_float, load_float3, vec2, vec3, vec4


@ti.dataclass
class TextureCoordinates:
    position: vec3  # in texture space, for solid textures
    uv: vec2
    tangent: vec3  # along u, in the space of the vertices


@ti.func
def get_attribute_offset(scene: Template, submesh_index: int, attribute: int) -> int:
    """Return the word `attribute` of a submesh's `AttributeOffsets`."""
    table_offset = scene.scene_data[SceneData.ATTRIBUTE_OFFSETS]
    return scene.scene_data[table_offset + submesh_index * AttributeOffsets.SIZE + attribute]


@ti.func
def generate_coordinates(scene: Template, point: Template) -> TextureCoordinates:
    """Transform `point` to texture space, and project it along the dominant axis of its normal."""
    source_position, normal = vec3(0), vec3(0)
    get_projection_point(scene, point, source_position, normal)
    offset = point.submesh_index * MaterialRecord.SIZE + SubmeshRecord.TEXTURE_SPACE
    x, y = load3(scene.materials, offset), load3(scene.materials, offset + 3)
    z, translation = load3(scene.materials, offset + 6), load3(scene.materials, offset + 9)
    position = vec3(dot(x, source_position), dot(y, source_position), dot(z, source_position))
    position += translation
    texture_normal = vec3(dot(x, normal), dot(y, normal), dot(z, normal))
    magnitude, sign = ti.abs(texture_normal), ti.select(texture_normal < 0, -1.0, 1.0)
    uv, tangent = vec2(sign[2] * position[0], position[1]), sign[2] * x
    if magnitude[1] > magnitude[0] and magnitude[1] > magnitude[2]:
        uv, tangent = vec2(position[0], -sign[1] * position[2]), x
    elif magnitude[0] > magnitude[2]:
        uv, tangent = vec2(-sign[0] * position[2], position[1]), -sign[0] * z
    apply_intrinsic_uv(point.vertex_indices, position, y, normal, uv, tangent)
    return TextureCoordinates(position, uv + 0.5, tangent)


@ti.func
def load_vertex_floats(scene_data: Template, offsets: Template) -> vec3:
    """Gather one float for each of a triangle's vertices, from three `offsets`."""
    bits = ti.Vector([scene_data[offsets[0]], scene_data[offsets[1]], scene_data[offsets[2]]])
    return ti.bit_cast(bits, ti.f32)


@ti.func
def eval_tangent(scene: Template, point: Template) -> vec4:
    """Return the unnormalised tangent in the space of the vertices, and the bitangent's sign.

    The sign is 1 if v increases along normal x tangent, and otherwise -1.
    """
    scene_data = ti.static(scene.scene_data)
    indices = point.vertex_indices
    tangent_offset = get_attribute_offset(scene, point.submesh_index, AttributeOffsets.TANGENTS)
    uv_offset = get_attribute_offset(scene, point.submesh_index, AttributeOffsets.NORMAL_UVS)
    tangent, sign = vec3(0), 1.0
    if tangent_offset != ABSENT:
        for k in range(3):
            vertex_tangent = load_float3(scene_data, tangent_offset + 4 * indices[k])
            tangent += point.barycentrics[k] * vertex_tangent
        sign = load_float(scene_data, tangent_offset + 4 * indices[0] + 3)
    elif uv_offset != ABSENT:
        offsets = uv_offset + 2 * indices
        u, v = load_vertex_floats(scene_data, offsets), load_vertex_floats(scene_data, offsets + 1)
        du, dv = u.yz - u[0], v.yz - v[0]
        sign = ti.select(du[0] * dv[1] < du[1] * dv[0], -1.0, 1.0)
        a = load3(scene.vertices, 3 * indices[0])
        tangent = (load3(scene.vertices, 3 * indices[1]) - a) * (dv[1] * sign)
        tangent -= (load3(scene.vertices, 3 * indices[2]) - a) * (dv[0] * sign)
    else:
        tangent = generate_coordinates(scene, point).tangent
    return vec4(tangent, sign)
