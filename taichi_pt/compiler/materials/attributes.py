"""Pack a submesh's texture bindings and vertex attributes for `scene_data`."""

import numpy as np

from taichi_pt.compiler.buffer_builder import BufferBuilder
from taichi_pt.compiler.geometry.submesh import Submesh
from taichi_pt.compiler.materials.packing import PackedMaterial
from taichi_pt.compiler.materials.texels import TexelBuffer
from taichi_pt.kernels.layout.materials import (
    ABSENT,
    NORMAL_PARAMETERS,
    AttributeOffsets,
    TextureBinding,
)
from taichi_pt.util.validation import Array


def pack_attributes(
    submesh: Submesh, material: PackedMaterial, texels: TexelBuffer, builder: BufferBuilder
) -> Array:
    """Append the data that `material` reads to `builder`, and return its `AttributeOffsets`."""
    geometry, textures = submesh.geometry, material.textures
    offsets = np.full(AttributeOffsets.SIZE, ABSENT, np.int64)

    def append_attribute(array: Array | None, first_index: int = submesh.first_vertex) -> int:
        if array is None:
            return ABSENT
        return int(builder.append_block(array) - first_index * array[0].size)

    offsets[AttributeOffsets.BINDINGS_BEGIN] = builder.size
    for target in sorted(material.bindings):
        binding = material.bindings[target].copy()
        if target in material.images:
            binding[TextureBinding.TEXEL_OFFSET] = texels.offsets[material.images[target]]
        builder.append_block(binding)
    offsets[AttributeOffsets.BINDINGS_END] = builder.size

    if geometry.colors_by_face:
        face_colors = append_attribute(geometry.colors, submesh.first_face)
        offsets[AttributeOffsets.FACE_COLORS] = face_colors
    else:
        offsets[AttributeOffsets.VERTEX_COLORS] = append_attribute(geometry.colors)
    offsets[AttributeOffsets.ALPHAS] = append_attribute(geometry.alphas)
    for uv_set in {texture.uv_set for texture in textures.values() if geometry.uvs}:
        uvs = geometry.uvs[min(uv_set, len(geometry.uvs) - 1)]
        offsets[AttributeOffsets.UVS + uv_set] = append_attribute(uvs)
    if normal_maps := [textures[target] for target in NORMAL_PARAMETERS if target in textures]:
        offsets[AttributeOffsets.NORMAL_UVS] = offsets[AttributeOffsets.UVS + normal_maps[0].uv_set]
        offsets[AttributeOffsets.TANGENTS] = append_attribute(geometry.tangents)
    return offsets
