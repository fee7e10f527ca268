"""Pack a texture into a `TextureBinding` record."""

import numpy as np

from taichi_pt.compiler.buffer_builder import RecordFields, get_float_bits, pack_record
from taichi_pt.compiler.materials.texels import TexelImage
from taichi_pt.kernels.layout.materials import (
    COLOR_PARAMETERS,
    NORMAL_PARAMETERS,
    VECTOR_PARAMETERS,
    Encoding,
    MaterialRecord,
    TextureBinding,
    Wrap,
)
from taichi_pt.scene.texture import CHANNELS, Texture
from taichi_pt.util.validation import Array

_WRAP_MODES = {"repeat": Wrap.REPEAT, "clamp": Wrap.CLAMP, "mirror": Wrap.MIRROR}
_OPAQUE_ALPHA = np.ones((1, 1, 1), np.float32)


def pack_binding(texture: Texture, target: int, unit: float) -> tuple[Array, TexelImage | None]:
    """Return the binding of `texture` to the parameter `target`, and the image that it reads.

    Values are divided by `unit`. `TextureBinding.TEXEL_OFFSET` is left for the caller to set.
    """
    (low, high), normal_rotation = np.array(texture.colors) / unit, np.eye(2)
    if target in NORMAL_PARAMETERS:
        axis_scales = np.array([texture.strength, texture.strength, 1])
        low, high = (2 * low - 1) * axis_scales, (2 * high - 1) * axis_scales
        rows = texture.matrix[:, :2].T
        normal_rotation = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)
    else:
        low, high = low * texture.strength, high * texture.strength
    if texture.pixels is None:
        fields, image = _get_noise_fields(texture), None
    else:
        fields, image = _get_image_fields(texture, texture.pixels, target)
    fields |= {
        TextureBinding.TARGET: target,
        TextureBinding.IS_VECTOR: target in VECTOR_PARAMETERS,
        TextureBinding.UV_SET: texture.uv_set,
        TextureBinding.VALUE_OFFSET: get_float_bits(low),
        TextureBinding.VALUE_SCALE: get_float_bits(high - low),
        TextureBinding.NORMAL_ROTATION: get_float_bits(normal_rotation.ravel()),
    }
    return pack_record(fields, TextureBinding.SIZE, np.int32), image


def _get_noise_fields(texture: Texture) -> RecordFields:
    scale_u, scale_v = texture.scale
    transform = np.array([scale_u, scale_v, scale_u, *texture.offset, 0])
    return {
        TextureBinding.ENCODING: Encoding.NOISE,
        TextureBinding.MATRIX: get_float_bits(transform),
    }


def _get_image_fields(
    texture: Texture, pixels: Array, target: int
) -> tuple[RecordFields, TexelImage]:
    channel = texture.channel
    if channel is None and target == MaterialRecord.OPACITY and texture.has_alpha:
        channel = "a"
    if channel == "a" and not texture.has_alpha:
        pixels = _OPAQUE_ALPHA
    height, width, channel_count = pixels.shape
    rgba = [*((0, 1, 2) if channel_count > 2 else (0, 0, 0)), channel_count - 1]
    channels = rgba[:3] if channel is None else [rgba[CHANNELS.index(channel)]] * 3
    is_srgb = texture.srgb
    if is_srgb is None:
        is_srgb = target in COLOR_PARAMETERS and pixels.dtype.kind == "u"
    is_srgb &= channel != "a"
    byte_encoding = Encoding.SRGB_BYTES if is_srgb else Encoding.LINEAR_BYTES
    matrix = texture.matrix * [[1], [-1]] + [[0, 0, 0], [0, 0, 1]]  # flips v: row 0 is the top
    fields = {
        TextureBinding.ENCODING: byte_encoding if pixels.dtype == np.uint8 else Encoding.FLOATS,
        TextureBinding.WIDTH: width,
        TextureBinding.HEIGHT: height,
        TextureBinding.CHANNEL_COUNT: channel_count,
        TextureBinding.CHANNELS: channels,
        TextureBinding.WRAP: [_WRAP_MODES[mode] for mode in texture.wrap],
        TextureBinding.IS_NEAREST: texture.filter == "nearest",
        TextureBinding.MATRIX: get_float_bits(matrix.T.ravel()),
    }
    return fields, TexelImage(pixels, is_srgb)
