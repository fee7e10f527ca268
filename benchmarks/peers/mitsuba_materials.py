"""Converts materials and textures to Mitsuba 3's, or to its closest equivalents."""

from typing import Any

import numpy as np

from taichi_pt.benchmarks.peers.common import bake_texture
from taichi_pt.scene.materials import (
    Diffuse,
    Glass,
    Material,
    Metal,
    Phong,
    Principled,
    get_max_value,
)
from taichi_pt.scene.texture import Texture
from taichi_pt.util.validation import Array, Triple

Plugin = dict[str, Any]
_FLIP_V = np.array([[1, 0, 0], [0, -1, 1], [0, 0, 1]])
"""In Mitsuba, v increases from the top of an image to the bottom."""


def create_rgb_plugin(color: Triple | Array) -> Plugin:
    return {"type": "rgb", "value": [float(channel) for channel in color]}


class MaterialConverter:
    """Adds to `differences` each feature that Mitsuba renders differently."""

    def __init__(self, mitsuba: Any, differences: set[str]) -> None:
        self._mi, self._differences = mitsuba, differences
        self._bsdf_cache: dict[tuple[Material, Triple], Any] = {}

    def convert_bsdf(self, material: Material, tint: Triple = (1, 1, 1)) -> Any:
        if (material, tint) not in self._bsdf_cache:
            lobe = self._convert_lobe(material, tint)
            if (normal := getattr(material, "normal", None)) is not None:
                self._differences.add("normal maps")
                lobe = {
                    "type": "normalmap",
                    "normalmap": self.convert_parameter(normal, raw=True),
                    "lobe": lobe,
                }
            if not isinstance(material, Glass) and not get_max_value(
                getattr(material, "transmission", 0)
            ):
                lobe = {"type": "twosided", "lobe": lobe}
            if isinstance(material, Principled) and material.opacity != 1:
                lobe = {
                    "type": "mask",
                    "opacity": self.convert_parameter(material.opacity, raw=True),
                    "lobe": lobe,
                }
            self._bsdf_cache[material, tint] = self._mi.load_dict(lobe)
        return self._bsdf_cache[material, tint]

    def convert_parameter(
        self, value: float | Triple | Texture, scale: Any = 1, raw: bool = False
    ) -> Any:
        """Convert `value` times `scale`. A `raw` texture holds data, not colors."""
        if not isinstance(value, Texture):
            return (
                value * scale
                if isinstance(value, float)
                else create_rgb_plugin(np.multiply(value, scale))
            )
        if value.pixels is None or value.uv_set or value.wrap[0] != value.wrap[1]:
            self._differences.add("noise, a second set of UVs, or mixed wrapping")
        pixels = bake_texture(value, not raw, scale)
        matrix = _FLIP_V @ np.vstack([value.matrix, (0, 0, 1)]) @ _FLIP_V
        return {
            "type": "bitmap",
            "bitmap": self._mi.Bitmap(
                np.tile(pixels, (1 + (len(pixels) < 2), 1 + (pixels.shape[1] < 2), 1))
            ),
            "raw": True,
            "filter_type": "bilinear" if value.filter == "linear" else "nearest",
            "wrap_mode": value.wrap[0],
            "to_uv": self._mi.ScalarTransform3f(matrix.tolist()),
        }

    def _convert_lobe(self, material: Material, tint: Triple) -> Plugin:
        match material:
            case Metal():
                complex_ior = {
                    "eta": self.convert_parameter(material.eta),
                    "k": self.convert_parameter(material.k or 3.0),
                }
                return (
                    self._convert_microfacet("conductor", material)
                    | complex_ior
                    | {"specular_reflectance": create_rgb_plugin(tint)}
                )
            case Glass():
                if material.color != (1, 1, 1):
                    self._differences.add("absorption")
                iors = {"int_ior": get_max_value(material.ior), "ext_ior": 1.0}
                return self._convert_microfacet("dielectric", material) | iors
            case Principled() if get_max_value(material.specular) + get_max_value(
                material.metallic
            ) == 0 and not get_max_value(material.sheen_color):
                return {
                    "type": "diffuse",
                    "reflectance": self.convert_parameter(material.base_color, tint),
                }
            case Principled():
                self._differences.add("Principled")
                return {
                    "type": "principled",
                    "base_color": self.convert_parameter(material.base_color, tint),
                    "metallic": self.convert_parameter(material.metallic, raw=True),
                    "roughness": self.convert_parameter(material.roughness, raw=True),
                    "eta": max(get_max_value(material.ior), 1.001),
                    "spec_trans": get_max_value(material.transmission),
                    "clearcoat": get_max_value(material.clearcoat),
                    "clearcoat_gloss": 1 - get_max_value(material.clearcoat_roughness),
                    "sheen": get_max_value(material.sheen_color),
                }
            case Phong():
                self._differences.add("Phong")
                alpha = (2 / (get_max_value(material.exponent) + 2)) ** 0.5
                color = self.convert_parameter(material.color, tint)
                return {"type": "roughplastic", "diffuse_reflectance": color, "alpha": alpha}
            case Diffuse():
                if material.roughness != 0:
                    self._differences.add("Oren-Nayar")
                return {
                    "type": "diffuse",
                    "reflectance": self.convert_parameter(material.color, tint),
                }
        return {"type": "diffuse", "reflectance": 0.0}

    def _convert_microfacet(self, plugin_type: str, material: Metal | Glass) -> Plugin:
        if material.roughness == 0:
            return {"type": plugin_type}
        if material.multiscatter or isinstance(material.roughness, Texture):
            self._differences.add("multiple scattering, or a texture of roughness")
        return {
            "type": f"rough{plugin_type}",
            "distribution": "ggx",
            "alpha": get_max_value(material.roughness) ** 2,
        }
