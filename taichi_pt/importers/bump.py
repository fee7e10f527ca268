"""Conversion of bump maps, which store either heights or normals, to normal maps."""

import numpy as np

from taichi_pt.image.color import LUMINANCE
from taichi_pt.importers.colors import normalize_to_float
from taichi_pt.importers.material_conversion import subsample_texels
from taichi_pt.scene.texture import CHANNELS, Texture
from taichi_pt.util.validation import Array

_HEIGHT_SCALE = 0.01
"""Height of white above black, as a fraction of the image width. No format specifies it."""


class NormalMapCache:
    """Converts each (bump map, channel) pair once."""

    def __init__(self) -> None:
        self._normal_maps: dict[tuple[Texture, str | None], Texture] = {}

    def get_normal_map(self, bump_map: Texture, channel: str | None = None) -> Texture:
        key = bump_map, channel
        if key not in self._normal_maps:
            assert bump_map.pixels is not None
            if channel is None and _is_normal_map(bump_map):
                self._normal_maps[key] = bump_map
            else:
                heights = _extract_heights(bump_map.pixels, channel)
                self._normal_maps[key] = Texture(_compute_normals(heights))
        return self._normal_maps[key]


def _is_normal_map(texture: Texture) -> bool:
    """Return whether the texels decode to near-unit vectors whose mean points along +z."""
    vectors = 2 * subsample_texels(texture)[:, :3] - 1
    if vectors.shape[1] < 3:
        return False
    x, y, z = vectors.mean(axis=0)
    median_length = np.median(np.linalg.norm(vectors, axis=1))
    return bool(z > max(abs(x), abs(y)) + 0.1 and abs(median_length - 1) < 0.2)


def _extract_heights(pixels: Array, channel: str | None) -> Array:
    if channel == "a":
        return normalize_to_float(pixels[..., -1])
    if pixels.shape[2] < 3:
        return normalize_to_float(pixels[..., 0])
    if channel is None:
        return np.asarray(normalize_to_float(pixels[..., :3]) @ LUMINANCE)
    return normalize_to_float(pixels[..., CHANNELS.index(channel)])


def _compute_normals(heights: Array) -> Array:
    """Return 8-bit normals from periodic central differences. Green points towards row 0."""
    scale = _HEIGHT_SCALE * heights.shape[1] / 2
    x = scale * (np.roll(heights, 1, axis=1) - np.roll(heights, -1, axis=1))
    y = scale * (np.roll(heights, -1, axis=0) - np.roll(heights, 1, axis=0))
    z = 127.5 / np.sqrt(x * x + y * y + 1)
    return np.dstack([(component + 128).astype(np.uint8) for component in (x * z, y * z, z)])
