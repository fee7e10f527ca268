"""Image textures. There are no mipmaps: a pixel's samples average the texels that it covers.

`binding` is the offset of a `TextureBinding` in `scene_data`.
"""

import taichi as ti

from taichi_pt.kernels.layout.materials import Encoding, TextureBinding, Wrap
from taichi_pt.kernels.math import Template, ivec2, load3, load_float3, vec2, vec3


@ti.func
def _load_texel(scene: Template, binding: int, texel_index: int) -> vec3:
    """Return a texel in linear values: glTF requires sRGB to be decoded before filtering."""
    scene_data, texels = ti.static(scene.scene_data, scene.texels)
    image_offset = scene_data[binding + TextureBinding.TEXEL_OFFSET]
    encoding = scene_data[binding + TextureBinding.ENCODING]
    channels = load3(scene_data, binding + TextureBinding.CHANNELS)
    elements = texel_index * scene_data[binding + TextureBinding.CHANNEL_COUNT] + channels
    offsets = image_offset + elements
    if encoding != Encoding.FLOATS:  # extract each byte, and look it up in the decoding table
        offsets = image_offset + (elements >> 2)
        packed = ti.Vector([texels[offsets[0]], texels[offsets[1]], texels[offsets[2]]])
        offsets = encoding + ((packed >> ((elements & 3) << 3)) & 255)
    bits = ti.Vector([texels[offsets[0]], texels[offsets[1]], texels[offsets[2]]])
    return ti.bit_cast(bits, ti.f32)


@ti.func
def eval_image(scene: Template, binding: int, uv: vec2) -> vec3:
    """Transform and wrap `uv`, and filter the image there."""
    scene_data = ti.static(scene.scene_data)
    width = scene_data[binding + TextureBinding.WIDTH]
    size = ivec2(width, scene_data[binding + TextureBinding.HEIGHT])
    wrap_u = scene_data[binding + TextureBinding.WRAP]
    wrap = ivec2(wrap_u, scene_data[binding + TextureBinding.WRAP + 1])
    m012 = load_float3(scene_data, binding + TextureBinding.MATRIX)
    m345 = load_float3(scene_data, binding + TextureBinding.MATRIX + 3)
    position = m012.xy * uv[0] + vec2(m012[2], m345[0]) * uv[1] + m345.yz

    mirrored = 1 - ti.abs(position - 2 * ti.floor(position * 0.5) - 1)
    position = ti.select(wrap == Wrap.REPEAT, position - ti.floor(position), position)
    position = ti.select(wrap == Wrap.MIRROR, mirrored, position)
    position = ti.min(ti.max(position, 0.0), 1.0) * size - 0.5

    tap_count = ti.select(scene_data[binding + TextureBinding.IS_NEAREST], 1, 4)
    cell = ti.floor(position + ti.select(tap_count == 1, 0.5, 0.0))
    fraction, value = ti.select(tap_count == 1, 0.0, position - cell), vec3(0)
    for tap in range(tap_count):
        step = ivec2(tap & 1, tap >> 1)
        texel, weights = int(cell) + step, ti.select(step, fraction, 1 - fraction)
        wrapped = ti.select(texel < 0, 0, size - 1)
        wrapped = ti.select(wrap == Wrap.REPEAT, size - 1 - wrapped, wrapped)
        texel = ti.select((texel < 0) | (texel >= size), wrapped, texel)
        value += weights[0] * weights[1] * _load_texel(scene, binding, texel[1] * width + texel[0])
    return value
