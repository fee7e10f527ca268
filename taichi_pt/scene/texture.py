"""Textures, which can replace any colour or scalar parameter of a material."""

import os
from dataclasses import dataclass, field
from math import cos, radians, sin
from typing import Any

import numpy as np

from taichi_pt.image.color import srgb_to_linear
from taichi_pt.image.io import check_pixel_count, read_image
from taichi_pt.scene.color import Color, validate_light_color
from taichi_pt.scene.schema import STORED_CONSTANTS, Schema, Storable
from taichi_pt.util.validation import (
    Array,
    Triple,
    allow_none,
    make_read_only,
    set_frozen,
    validate_array,
    validate_choice,
    validate_finite_array,
    validate_flag,
    validate_integer,
    validate_number,
)

WRAP_MODES = ("repeat", "clamp", "mirror")
CHANNELS = ("r", "g", "b", "a")
Pair = float | tuple[float, float]
_CHECKER = make_read_only(np.array([[[1], [0]], [[0], [1]]], np.float32))
STORED_CONSTANTS["checker"] = _CHECKER


@dataclass(frozen=True, init=False, eq=False)
class Texture(Storable):
    """A texture from an image path, an array, a PIL image, `"checker"` or `"noise"`.

    If `source` is another `Texture`, the two share their pixels.

    colors: the two colours or numbers to which texel values of 0 and 1 map.
    strength: multiplies the result; for a normal map, it scales the tilt.
    channel: "r", "g", "b" or "a". By default a colour reads RGB, a scalar reads red, and an
        opacity reads alpha if the image has it.
    srgb: whether the pixels are sRGB-encoded. By default, integer pixels used as a colour are.
    wrap: "repeat", "clamp" or "mirror", or a pair for u and v.
    filter: "linear" or "nearest".
    uv_set: 0 or 1.
    scale, rotation, offset: applied to the UVs in that order. (0, 0) is the bottom left corner.
        A checker has `scale` squares along a side. Noise is a solid texture, with `scale` cells
        of its coarsest octave along the object.
    """

    pixels: Array | None = field(repr=False)  # (height, width, 1 to 4); None for noise
    colors: tuple[Triple, Triple]
    strength: float
    channel: str | None
    srgb: bool | None
    wrap: tuple[str, str]
    filter: str
    uv_set: int
    scale: tuple[float, float]
    rotation: float
    offset: tuple[float, float]

    SCHEMA = Schema(
        "Texture", "pixels colors strength channel srgb wrap filter uv_set scale rotation offset"
    )

    def __init__(
        self,
        source: Any,
        *,
        colors: tuple[Color, Color] | None = None,
        strength: float = 1,
        channel: str | None = None,
        srgb: bool | None = None,
        wrap: str | tuple[str, str] = "repeat",
        filter: str | None = None,
        uv_set: int = 0,
        scale: Pair | None = None,
        rotation: float = 0,
        offset: Pair = 0,
    ) -> None:
        pixels = _resolve_pixels(source)
        is_procedural = pixels is None or pixels is _CHECKER
        if colors is None:
            colors = (0.15, 0.8) if is_procedural else (0, 1)
        if not isinstance(colors, tuple | list) or len(colors) != 2:
            raise ValueError(f"colors must be a pair of colours or numbers, got {colors!r}")
        if filter is None:
            filter = "nearest" if pixels is _CHECKER else "linear"
        if scale is None:
            scale = 8 if is_procedural else 1
        set_frozen(
            self,
            pixels=pixels,
            colors=tuple(validate_light_color("colors", color) for color in colors),
            strength=validate_number("strength", strength),
            channel=None if channel is None else validate_choice("channel", channel, CHANNELS),
            srgb=allow_none(validate_flag)("srgb", srgb),
            wrap=tuple(
                validate_choice("wrap", mode, WRAP_MODES) for mode in _expand_pair("wrap", wrap)
            ),
            filter=validate_choice("filter", filter, ("linear", "nearest")),
            uv_set=validate_integer("uv_set", uv_set, 0, 1),
            scale=tuple(validate_number("scale", value) for value in _expand_pair("scale", scale)),
            rotation=validate_number("rotation", rotation),
            offset=tuple(
                validate_number("offset", value) for value in _expand_pair("offset", offset)
            ),
        )

    @property
    def matrix(self) -> Array:
        """The 2x3 transform from a surface's (u, v, 1) to image coordinates in [0, 1]."""
        c, s = cos(radians(self.rotation)), sin(radians(self.rotation))
        matrix = np.column_stack([np.array([[c, -s], [s, c]]) * self.scale, self.offset])
        return matrix / 2 if self.pixels is _CHECKER else matrix

    @property
    def has_alpha(self) -> bool:
        return self.pixels is not None and self.pixels.shape[2] in (2, 4)

    def estimate_mean(self) -> float:
        """Estimate the mean value of the texture when it is used as a colour."""
        mean_texel = 0.5
        if self.pixels is not None:
            step = max(min(self.pixels.shape[:2]) // 128, 1)
            mean_texel = float(linearize_pixels(self.pixels[::step, ::step]).mean())
        low, high = np.mean(self.colors, axis=1)
        return float(self.strength * (low + mean_texel * (high - low)))

    def compute_value_range(self) -> tuple[float, float]:
        """Return a lower and an upper bound of the texture's values."""
        max_texel = 1.0
        if self.pixels is not None and self.pixels.dtype.kind == "f":
            max_texel = float(self.pixels.max())
        min_texel = float(self.pixels.min()) if max_texel != 1 and self.pixels is not None else 0.0
        low, high = np.array(self.colors)
        extremes = self.strength * (low + np.outer([min_texel, max_texel], high - low))
        return float(extremes.min()), float(extremes.max())


def read_image_pixels(name: str, source: Any) -> Array:
    """Return `source` as a read-only (height, width, 1 to 4) array of uint8, uint16 or float32."""
    if isinstance(source, str | os.PathLike):
        return make_read_only(read_image(source))
    if is_pil_image(source):
        check_pixel_count(name, *source.size)
        source = _convert_pil_image(source)
    pixels = validate_array(name, source)
    check_pixel_count(name, *pixels.shape[1::-1])
    if pixels.dtype in (np.uint8, np.uint16):
        pixels = pixels.copy()
    elif pixels.dtype.kind in "iu" and pixels.max(initial=0) > 1:
        raise TypeError(f"{name} must be floats, uint8 or uint16, got {pixels.dtype}")
    else:
        pixels = validate_finite_array(name, pixels, np.float32)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or not pixels.size or pixels.shape[2] > 4:
        raise ValueError(f"{name} must have shape (height, width, 1 to 4), got {pixels.shape}")
    if pixels.dtype.kind == "f" and pixels.min() < 0:
        raise ValueError(f"{name} must not be negative, got {pixels.min():g}")
    return make_read_only(pixels)


def is_pil_image(value: Any) -> bool:
    """Detect a PIL image without importing Pillow."""
    return hasattr(type(value), "has_transparency_data")


def _convert_pil_image(image: Any) -> Any:
    if image.mode.startswith("I"):
        return np.asarray(image).astype(np.uint16)
    if image.mode == "F":
        return image
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def linearize_pixels(pixels: Array) -> Array:
    """Convert `pixels` to linear RGB floats. Integer pixels are decoded as sRGB."""
    pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., [0, 0, 0]]
    if pixels.dtype.kind == "u":
        levels = np.linspace(0, 1, np.iinfo(pixels.dtype).max + 1)
        pixels = srgb_to_linear(levels).astype(np.float32)[pixels]
    return make_read_only(np.ascontiguousarray(pixels))


def _resolve_pixels(source: Any) -> Array | None:
    if isinstance(source, Texture):
        return source.pixels
    if isinstance(source, str) and source in ("checker", "noise"):
        return _CHECKER if source == "checker" else None
    return read_image_pixels("source", source)


def _expand_pair(name: str, value: Any) -> tuple[Any, Any]:
    if np.ndim(value) == 0:
        return value, value
    if np.shape(value) != (2,):
        raise ValueError(f"{name} must be one value, or a pair for u and v; got {value!r}")
    return value[0], value[1]
