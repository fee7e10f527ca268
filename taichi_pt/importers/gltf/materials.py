"""Conversion of a glTF material and its extensions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_pt.importers.gltf.container import Json
from taichi_pt.importers.material_conversion import (
    clamp_texture,
    clamp_value,
    copy_texture,
    simplify_material,
)
from taichi_pt.scene.materials import Material, Principled
from taichi_pt.scene.texture import Texture

_EXTENSION_SUFFIXES = (
    "clearcoat", "emissive_strength", "ior", "pbrSpecularGlossiness", "sheen", "specular",
    "transmission", "unlit", "volume",
)  # fmt: skip
MATERIAL_EXTENSIONS = tuple(f"KHR_materials_{suffix}" for suffix in _EXTENSION_SUFFIXES)
_WHITE, _BLACK = (1, 1, 1), (0, 0, 0)
_DEFAULT_F0 = 0.04  # reflectance at normal incidence for the default IOR of 1.5
_MAX_IOR = 100
_MAX_FACTOR = 1e7  # for factors that may exceed 1

TextureLoader = Callable[[Json], Texture | None]
"""Returns the texture that a textureInfo references, or None if it is unavailable."""


def convert_gltf_material(source: Json, load_texture: TextureLoader) -> Material:
    extensions = {
        suffix: _ParameterBlock(source.get("extensions", {}).get(name), load_texture)
        for suffix, name in zip(_EXTENSION_SUFFIXES, MATERIAL_EXTENSIONS, strict=True)
    }
    root = _ParameterBlock(source, load_texture)
    metallic_roughness = _ParameterBlock(source.get("pbrMetallicRoughness"), load_texture)
    specular_glossiness = extensions["pbrSpecularGlossiness"]
    if specular_glossiness.is_present:
        base, color_name = specular_glossiness, "diffuse"
    else:
        base, color_name = metallic_roughness, "baseColor"
    parameters = _convert_alpha(source, base, color_name)
    base_color = base.get_color(color_name, _WHITE)
    if extensions["unlit"].is_present:
        parameters |= {"base_color": 0, "specular": 0, "emission": base_color}
    else:
        parameters |= {"base_color": base_color, "normal": root.get_normal_map("normal")}
        if specular_glossiness.is_present:
            parameters |= _convert_specular_glossiness(specular_glossiness)
        else:
            parameters |= _convert_metallic_roughness(metallic_roughness, extensions)
        parameters |= _convert_emission(root, extensions["emissive_strength"])
        parameters |= _convert_layers(extensions)
    material = Principled(**parameters)
    # Only `Principled` supports vertex alpha.
    return material if "opacity" in parameters else simplify_material(material)


class _ParameterBlock:
    """A JSON object in which each `{name}Factor` multiplies `{name}Texture`."""

    def __init__(self, source: Json | None, load_texture: TextureLoader) -> None:
        self.is_present = source is not None
        self._source = source or {}
        self._load_texture = load_texture

    def get_value(self, key: str, default: Any = None) -> Any:
        return self._source.get(key, default)

    def get_texture(self, name: str) -> Texture | None:
        info = self.get_value(f"{name}Texture")
        texture = None if info is None else self._load_texture(info)
        return texture and clamp_texture(texture)

    def get_color(self, name: str, default: Any, maximum: float = 1) -> Any:
        factor = clamp_value(self.get_value(f"{name}Factor", default)[:3], maximum=maximum)
        return self.apply_texture(factor, name)

    def get_scalar(
        self, name: str, default: float, channel: str, texture_name: str | None = None
    ) -> Any:
        factor = clamp_value(self.get_value(f"{name}Factor", default))
        return self.apply_texture(factor, texture_name or name, channel)

    def apply_texture(self, factor: Any, name: str, channel: str | None = None) -> Any:
        """Return `{name}Texture` scaled by `factor`, or `factor` if there is no such texture."""
        texture = self.get_texture(name) if np.any(factor) else None
        if texture is None or (channel == "a" and not texture.has_alpha):
            return factor
        return copy_texture(texture, colors=(0, factor), channel=channel)

    def get_normal_map(self, name: str) -> Texture | None:
        if (texture := self.get_texture(name)) is None:
            return None
        return copy_texture(texture, strength=self.get_value(f"{name}Texture").get("scale", 1))


def _convert_alpha(source: Json, base: _ParameterBlock, color_name: str) -> Json:
    mode = source.get("alphaMode", "OPAQUE")
    if mode not in ("MASK", "BLEND"):
        return {}
    alpha = clamp_value([*base.get_value(f"{color_name}Factor", _WHITE), 1][3])
    cutoff = max(source.get("alphaCutoff", 0.5), 0) if mode == "MASK" else None
    return {"opacity": base.apply_texture(alpha, color_name, "a"), "alpha_cutoff": cutoff}


def _convert_metallic_roughness(
    block: _ParameterBlock, extensions: dict[str, _ParameterBlock]
) -> Json:
    specular = extensions["specular"]
    ior = extensions["ior"].get_value("ior", 1.5) or _MAX_IOR  # 0 denotes a perfect reflector
    return {
        "metallic": block.get_scalar("metallic", 1, "b", "metallicRoughness"),
        "roughness": block.get_scalar("roughness", 1, "g", "metallicRoughness"),
        "specular": specular.get_scalar("specular", 1, "a"),
        "specular_color": specular.get_color("specularColor", _WHITE, _MAX_FACTOR),
        "ior": clamp_value(ior, 1, _MAX_IOR),
    }


def _convert_specular_glossiness(block: _ParameterBlock) -> Json:
    specular = np.array(clamp_value(block.get_value("specularFactor", _WHITE))) / _DEFAULT_F0
    roughness = 1 - clamp_value(block.get_value("glossinessFactor", 1))
    texture = block.get_texture("specularGlossiness")
    if texture is not None and texture.has_alpha:
        roughness = copy_texture(texture, colors=(1, roughness), channel="a")
    color = block.apply_texture(specular.tolist(), "specularGlossiness")
    return {"specular_color": color, "roughness": roughness}


def _convert_emission(root: _ParameterBlock, strength_extension: _ParameterBlock) -> Json:
    color = root.get_color("emissive", _BLACK, _MAX_FACTOR)
    if root.get_value("emissiveTexture") is not None and not isinstance(color, Texture):
        return {}  # without its texture, the factor would make the entire surface emissive
    strength = clamp_value(strength_extension.get_value("emissiveStrength", 1), maximum=_MAX_FACTOR)
    return {"emission": color, "emission_strength": strength}


def _convert_layers(extensions: dict[str, _ParameterBlock]) -> Json:
    """Convert the transmission, volume, clearcoat and sheen extensions."""
    clearcoat, sheen, volume = extensions["clearcoat"], extensions["sheen"], extensions["volume"]
    parameters: Json = {}
    if transmission := extensions["transmission"].get_scalar("transmission", 0, "r"):
        is_thin = not volume.get_value("thicknessFactor", 0) > 0
        parameters |= {"transmission": transmission, "thin": is_thin}
        distance = volume.get_value("attenuationDistance", np.inf)
        if not is_thin and 0 < distance < 1e30:
            color = clamp_value(volume.get_value("attenuationColor", _WHITE))
            parameters |= {"attenuation_color": color, "attenuation_distance": distance}
    if weight := clearcoat.get_scalar("clearcoat", 0, "r"):
        parameters["clearcoat"] = weight
        parameters["clearcoat_roughness"] = clearcoat.get_scalar("clearcoatRoughness", 0, "g")
        parameters["clearcoat_normal"] = clearcoat.get_normal_map("clearcoatNormal")
    if (color := sheen.get_color("sheenColor", _BLACK)) != _BLACK:
        parameters["sheen_color"] = color
        parameters["sheen_roughness"] = sheen.get_scalar("sheenRoughness", 0, "a")
    return parameters
