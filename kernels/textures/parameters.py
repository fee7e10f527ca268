"""Evaluate a material's parameters at a surface point, with textures and vertex attributes."""

import taichi as ti

from taichi_pt.kernels.layout.geometry import Instance
from taichi_pt.kernels.layout.materials import (
    ABSENT,
    AttributeOffsets,
    Encoding,
    MaterialRecord,
    TextureBinding,
)
from taichi_pt.kernels.math import Template, dot, load_float, load_float3, vec2, vec3
from taichi_pt.kernels.textures.coordinates import (
    TextureCoordinates,
    generate_coordinates,
    get_attribute_offset,
    load_vertex_floats,
)
from taichi_pt.kernels.textures.image import eval_image
from taichi_pt.kernels.textures.noise import eval_noise


@ti.func
def _eval_texture(scene: Template, point: Template, binding: int) -> vec3:
    """Evaluate the `TextureBinding` at the offset `binding` in `scene_data`."""
    scene_data = ti.static(scene.scene_data)
    uv_set = scene_data[binding + TextureBinding.UV_SET]
    uv_offset = get_attribute_offset(scene, point.submesh_index, AttributeOffsets.UVS + uv_set)
    is_noise = scene_data[binding + TextureBinding.ENCODING] == Encoding.NOISE
    coordinates, value = TextureCoordinates(), vec3(0)
    if is_noise or uv_offset == ABSENT:
        coordinates = generate_coordinates(scene, point)
    else:
        offsets = uv_offset + 2 * point.vertex_indices
        u, v = load_vertex_floats(scene_data, offsets), load_vertex_floats(scene_data, offsets + 1)
        coordinates.uv = vec2(dot(u, point.barycentrics), dot(v, point.barycentrics))
    if is_noise:
        frequency = load_float3(scene_data, binding + TextureBinding.MATRIX)
        translation = load_float3(scene_data, binding + TextureBinding.MATRIX + 3)
        value = vec3(eval_noise(coordinates.position * frequency + translation))
    else:
        value = eval_image(scene, binding, coordinates.uv)
    scale = load_float3(scene_data, binding + TextureBinding.VALUE_SCALE)
    value = load_float3(scene_data, binding + TextureBinding.VALUE_OFFSET) + value * scale
    if ti.static(scene.features.normal_maps):  # the identity, except for a rotated normal map
        m00, m01, m10 = load_float3(scene_data, binding + TextureBinding.NORMAL_ROTATION)
        m11 = load_float(scene_data, binding + TextureBinding.NORMAL_ROTATION + 3)
        value = vec3(m00 * value[0] + m01 * value[1], m10 * value[0] + m11 * value[1], value[2])
    return value


@ti.func
def eval_material_params(scene: Template, point: Template, count: Template):
    """Return the first `count` words of the `MaterialRecord` as a vector, with textures applied."""
    row, material_params = point.submesh_index * MaterialRecord.SIZE, ti.Vector([0.0] * count)
    if ti.static(scene.features.textures):
        for i in range(count):
            material_params[i] = scene.materials[row + i]
        binding = get_attribute_offset(scene, point.submesh_index, AttributeOffsets.BINDINGS_BEGIN)
        end = get_attribute_offset(scene, point.submesh_index, AttributeOffsets.BINDINGS_END)
        while binding < end and scene.scene_data[binding + TextureBinding.TARGET] < count:
            value = _eval_texture(scene, point, binding)
            target = scene.scene_data[binding + TextureBinding.TARGET]
            for channel in range(1 + 2 * scene.scene_data[binding + TextureBinding.IS_VECTOR]):
                material_params[target + channel] = value[channel]
            binding += TextureBinding.SIZE
    else:
        material_params = ti.Vector([scene.materials[row + i] for i in ti.static(range(count))])
    return material_params


@ti.func
def get_vec3(material_params: Template, offset: Template) -> vec3:
    return vec3(material_params[offset], material_params[offset + 1], material_params[offset + 2])


@ti.func
def eval_vertex_color(scene: Template, point: Template) -> vec3:
    """Return the interpolated vertex colour or the face colour, times the instance's colour."""
    color = vec3(1)
    if ti.static(scene.features.colors):
        submesh_index = point.submesh_index
        vertex_offset = get_attribute_offset(scene, submesh_index, AttributeOffsets.VERTEX_COLORS)
        face_offset = get_attribute_offset(scene, submesh_index, AttributeOffsets.FACE_COLORS)
        if vertex_offset != ABSENT:
            offsets = vertex_offset + 3 * point.vertex_indices
            color = point.barycentrics[0] * load_float3(scene.scene_data, offsets[0])
            color += point.barycentrics[1] * load_float3(scene.scene_data, offsets[1])
            color += point.barycentrics[2] * load_float3(scene.scene_data, offsets[2])
        elif face_offset != ABSENT:
            color = load_float3(scene.scene_data, face_offset + 3 * point.face)
        if ti.static(scene.features.instances):
            if point.instance != 0:
                color *= load_float3(scene.scene_data, point.instance + Instance.COLOR)
    return color


@ti.func
def eval_emission(
    scene: Template, point: Template, material_params: Template, vertex_color: vec3
) -> vec3:
    """Return the emitted radiance, whichever side is seen."""
    color = get_vec3(material_params, MaterialRecord.EMISSION)
    radiance = color * material_params[MaterialRecord.STRENGTH]
    if ti.static(scene.features.colors):
        row = point.submesh_index * MaterialRecord.SIZE
        if scene.materials[row + MaterialRecord.TINTS_EMISSION] != 0:
            radiance *= vertex_color
    return radiance


@ti.func
def eval_opacity(scene: Template, point: Template, material_params: Template) -> float:
    """Return the opacity times the vertex alpha, thresholded if the material has a cutoff."""
    opacity = material_params[MaterialRecord.OPACITY]
    alpha_offset = get_attribute_offset(scene, point.submesh_index, AttributeOffsets.ALPHAS)
    if alpha_offset != ABSENT:
        offsets = alpha_offset + point.vertex_indices
        opacity *= dot(load_vertex_floats(scene.scene_data, offsets), point.barycentrics)
    row = point.submesh_index * MaterialRecord.SIZE
    cutoff = scene.materials[row + MaterialRecord.ALPHA_CUTOFF]
    return ti.select(cutoff < 0, opacity, ti.select(opacity < cutoff, 0.0, 1.0))
