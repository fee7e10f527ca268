"""Texture and parameter conversions that the material importers of all formats share."""

from dataclasses import fields
from typing import Any

import numpy as np

from taichi_pt.importers.colors import normalize_to_float
from taichi_pt.scene.materials import Diffuse, Emissive, Material, Principled, get_max_value
from taichi_pt.scene.texture import Texture
from taichi_pt.util.validation import Array


def clamp_value(value: Any, minimum: float = 0, maximum: float = 1) -> Any:
    """Clamp a scalar or a colour, treating NaN as 0. Files often have out-of-range values."""
    clamped = np.clip(np.nan_to_num(np.asarray(value, np.float64)), minimum, maximum)
    return tuple(clamped.tolist()) if clamped.ndim else float(clamped)


def copy_texture(texture: Texture, **overrides: Any) -> Texture:
    """Return a texture that shares the pixels of `texture`, with `overrides` in its settings."""
    return Texture(texture, **_get_texture_settings(texture) | overrides)


def remap_texture(texture: Texture, low: Any, high: Any, **overrides: Any) -> Texture:
    """Return a copy of `texture` whose output is mapped linearly from [0, 1] to [low, high]."""
    endpoints = np.add(low, np.array(texture.colors) * np.subtract(high, low))
    return copy_texture(texture, colors=tuple(np.maximum(endpoints, 0).tolist()), **overrides)


def clamp_texture(texture: Texture) -> Texture:
    """Clamp the texels to at most 1. Only floating-point images can exceed that."""
    pixels = texture.pixels
    if pixels is None or pixels.dtype.kind != "f" or pixels.max() <= 1:
        return texture
    return Texture(np.minimum(pixels, 1), **_get_texture_settings(texture))


def subsample_texels(texture: Texture) -> Array:
    """Return a regular grid of a few thousand texels, as floats of shape (n, channel count)."""
    assert texture.pixels is not None
    stride = max(min(texture.pixels.shape[:2]) // 64, 1)
    texels = normalize_to_float(texture.pixels[::stride, ::stride])
    return texels.reshape(-1, texture.pixels.shape[2])


def _get_texture_settings(texture: Texture) -> dict[str, Any]:
    names = (field.name for field in fields(texture))
    return {name: getattr(texture, name) for name in names if name != "pixels"}


def simplify_material(material: Principled) -> Material:
    """Return an equivalent `Diffuse` or `Emissive`, which renders faster, if one exists."""
    lobe_weights = (
        material.metallic,
        material.specular,
        material.transmission,
        material.clearcoat,
        material.sheen_color,
    )
    uses_alpha = material.opacity != 1 or material.alpha_cutoff is not None
    if any(map(get_max_value, lobe_weights)) or uses_alpha:
        return material
    if not material.emits:
        return Diffuse(material.base_color, normal=material.normal)
    if get_max_value(material.base_color):
        return material
    return Emissive(material.emission, material.emission_strength)
