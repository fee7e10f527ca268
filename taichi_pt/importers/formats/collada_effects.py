"""Conversion of COLLADA effects to materials, through the equivalent MTL parameters."""

from typing import Any

import numpy as np

from taichi_pt.importers.bump import NormalMapCache
from taichi_pt.importers.images import LazyImage
from taichi_pt.importers.phong_conversion import convert_phong_material
from taichi_pt.scene.materials import Material
from taichi_pt.scene.texture import Texture

_WRAP_MODES = {"MIRROR": "mirror", "CLAMP": "clamp", "BORDER": "clamp"}
_MTL_COLOR_KEYWORDS = {"diffuse": "kd", "specular": "ks", "emission": "ke"}


class EffectCache:
    """Converts each effect once. `images` is keyed by pycollada's image objects."""

    def __init__(self, images: dict[Any, LazyImage]) -> None:
        self._images = images
        self._normal_maps = NormalMapCache()
        self._materials: dict[int, Material] = {}

    def get_material(self, effect: Any) -> Material:
        if id(effect) not in self._materials:
            self._materials[id(effect)] = self._convert_effect(effect)
        return self._materials[id(effect)]

    def _convert_effect(self, effect: Any) -> Material:
        values: dict[str, list[float]] = {}
        textures: dict[str, Texture | None] = {}
        for name, keyword in _MTL_COLOR_KEYWORDS.items():
            value = getattr(effect, name)
            if hasattr(value, "sampler"):
                textures[f"map_{keyword}"] = self._convert_sampler(value.sampler)
            elif value is not None:
                values[keyword] = np.resize(value, 3).tolist()
        if isinstance(effect.shininess, float):
            values["ns"] = [effect.shininess]
        if effect.shadingtype in ("lambert", "constant"):
            values["illum"] = [1]
        if hasattr(effect.transparent, "sampler"):
            keyword = "map_tr" if effect.opaque_mode == "RGB_ZERO" else "map_d"
            textures[keyword] = self._convert_sampler(effect.transparent.sampler)
        else:
            values["d"] = [_compute_opacity(effect)]
        if effect.bumpmap and effect.xmlnode.find(".//{*}bump") is not None:
            bump_map = self._decode_image(effect.bumpmap.sampler)
            textures["bump"] = bump_map and self._normal_maps.get_normal_map(bump_map)
        return convert_phong_material(values, textures)

    def _convert_sampler(self, sampler: Any) -> Texture | None:
        image = self._decode_image(sampler)
        modes = (sampler.xmlnode.findtext(f".//{{*}}wrap_{axis}", "") for axis in "st")
        wrap_u, wrap_v = (_WRAP_MODES.get(mode.strip(), "repeat") for mode in modes)
        return image and Texture(image, wrap=(wrap_u, wrap_v))

    def _decode_image(self, sampler: Any) -> Texture | None:
        return self._images[sampler.surface.image].texture


def _compute_opacity(effect: Any) -> float:
    if not isinstance(effect.transparent, tuple):
        return 1
    factor = effect.transparency if isinstance(effect.transparency, float) else 1
    if effect.opaque_mode == "RGB_ZERO":
        return float(1 - np.mean(effect.transparent[:3]) * factor)
    # For an opaque surface, older exporters write a `transparency` of 0; the standard has 1.
    return float(effect.transparent[3] * factor or 1)
