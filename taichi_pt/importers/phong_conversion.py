"""Conversion of Phong-style parameters (MTL, COLLADA and trimesh) to materials.

Keys are MTL keywords in lower case. Exporters disagree about their meaning, so each heuristic
names the exporter convention that it handles.
"""

from math import sqrt
from typing import Any

import numpy as np

from taichi_pt.importers.colors import DEFAULT_ALBEDO
from taichi_pt.importers.material_conversion import (
    clamp_texture,
    clamp_value,
    remap_texture,
    simplify_material,
    subsample_texels,
)
from taichi_pt.scene.materials import Glass, Material, Metal, Phong, Principled
from taichi_pt.scene.texture import Texture
from taichi_pt.util.validation import Array

TEXTURE_KEYWORDS = (
    "map_kd", "map_ks", "map_ke", "map_ns", "map_d", "map_tr",
    "map_pr", "map_pm", "map_ps", "map_pc", "map_pcr",
)  # fmt: skip
NORMAL_MAP_KEYWORDS = ("norm", "bump", "disp")
"""In order of precedence. The caller converts their textures to normal maps."""
_PBR_PARAMETERS = {
    "pm": "metallic",
    "ps": "sheen_color",
    "pc": "clearcoat",
    "pcr": "clearcoat_roughness",
}
_MAX_EMISSION = 1e12


def convert_phong_material(
    values: dict[str, list[float]],
    textures: dict[str, Texture | None],
    is_from_blender: bool = False,
) -> Material:
    """Convert MTL `values` and `textures`, in which None is a referenced but unavailable image."""
    return _PhongConverter(values, textures, is_from_blender).build_material()


class _PhongConverter:
    """Each `_convert_*` method returns keyword arguments of `Principled`."""

    def __init__(
        self,
        values: dict[str, list[float]],
        textures: dict[str, Texture | None],
        is_from_blender: bool,
    ) -> None:
        self._values = values
        self._is_from_blender = is_from_blender
        self._referenced_textures = set(textures)
        self._textures = {
            key: texture if key == "map_ke" else clamp_texture(texture)
            for key, texture in textures.items()
            if texture
        }
        self._illum = self._get_scalar("illum", 2, maximum=10)
        self._is_pbr = bool({"pr", "pm", "map_pr", "map_pm"} & {*values, *textures})
        self._kd, self._ks = self._get_color("kd", DEFAULT_ALBEDO), self._get_color("ks", 0)
        self._ior = self._get_scalar("ni", 1, minimum=1, maximum=10)
        self._normal_map = next(filter(None, map(self._textures.get, NORMAL_MAP_KEYWORDS)), None)

    def build_material(self) -> Material:
        kd, ks, normal = self._kd, self._ks, self._normal_map
        parameters = self._convert_emission() | self._convert_transparency()
        has_parameter_textures = bool(self._textures.keys() - set(NORMAL_MAP_KEYWORDS))
        if not (parameters or self._is_from_blender or self._is_pbr or has_parameter_textures):
            if self._illum in (3, 5, 8) and ks.max() >= max(kd.max(), 0.1):
                return Metal(color=ks, normal=normal)
            # A strong, energy-conserving specular lobe was authored for a physical renderer.
            exponent = self._get_scalar("ns", 0, maximum=100_000)
            if self._illum > 1 and exponent and ks.max() > 0.5 and max(kd + ks) <= 1:
                return Phong(kd, ks, exponent, normal=normal)
        if "emission" not in parameters and parameters == self._convert_glass((1, 1, 1)):
            return Glass(parameters["ior"], parameters["roughness"], normal=normal)
        base = {"base_color": self._get_base_color(), "normal": normal} | self._convert_specular()
        return simplify_material(Principled(**base | self._convert_pbr_extension() | parameters))

    def _get_scalar(
        self, key: str, default: float, minimum: float = 0, maximum: float = 1
    ) -> float:
        return float(clamp_value(self._values.get(key, [default])[0], minimum, maximum))

    def _get_color(self, key: str, default: Any, maximum: float = 1) -> Array:
        return np.resize(clamp_value(self._values.get(key, default), maximum=maximum), 3)

    def _get_base_color(self) -> Any:
        kd, texture = self._kd, self._textures.get("map_kd")
        if texture is None:
            if "map_kd" in self._referenced_textures and not kd.any():
                return DEFAULT_ALBEDO  # the black `Kd` is a placeholder for the missing texture
            is_pure_emitter = "kd" not in self._values and self._convert_emission()
            return 0 if is_pure_emitter else kd
        # With `map_Kd`, `Kd` is often a placeholder and not a tint: Maya writes black, Blender and
        # 3ds Max write grey, and SketchUp writes the mean of the texture.
        if np.ptp(kd) < 0.01 or np.abs(kd - _compute_mean_color(texture)).max() < 0.05:
            return texture
        return remap_texture(texture, 0, kd)

    def _convert_specular(self) -> dict[str, Any]:
        """Follow Blender, for which `Ks 0.5` is the default dielectric reflectance."""
        is_from_blender, is_pbr = self._is_from_blender, self._is_pbr
        ks, shininess = self._ks, self._get_scalar("ns", 30, maximum=1e6)
        roughness: Any = (2 / (shininess + 2)) ** 0.25  # Walter et al. 2007, section 5.2
        if is_from_blender and "ns" in self._values:
            roughness = 1 - sqrt(min(shininess / 1000, 1))
        if texture := self._textures.get("map_ns"):  # Blender stores roughness in `map_Ns`
            roughness = texture if is_from_blender else remap_texture(texture, 1, roughness)
        if is_pbr and not ks.any() and not (is_from_blender and "ks" in self._values):
            ks = np.full(3, 0.5)
        if "pr" in self._values:
            roughness = self._get_scalar("pr", 0)
        parameters: dict[str, Any] = {"roughness": self._textures.get("map_pr") or roughness}
        if (is_from_blender or is_pbr) and self._ior > 1:
            parameters["ior"] = self._ior
        # MeshLab and scanners write `Ks 1` with `Ns 0` for a surface with no specular lobe.
        if not is_pbr and (self._illum < 2 or not (shininess or is_from_blender)):
            return parameters | {"specular": 0}
        if texture := self._textures.get("map_ks"):
            srgb = False if is_from_blender else None
            return parameters | {"specular_color": remap_texture(texture, 0, 2, srgb=srgb)}
        weight = min(2 * float(ks.max()), 1)
        return parameters | {"specular": weight, "specular_color": 2 * ks / weight if weight else 1}

    def _convert_pbr_extension(self) -> dict[str, Any]:
        parameters = {
            name: self._textures.get(f"map_{key}") or self._get_scalar(key, 0)
            for key, name in _PBR_PARAMETERS.items()
        }
        if self._is_from_blender and not self._is_pbr:  # Blender writes metallic as `Ka`
            metallic = self._get_scalar("ka", 1) if self._illum in (3, 6) else 0
            parameters["metallic"] = self._textures.get("map_refl") or metallic
        return parameters

    def _convert_emission(self) -> dict[str, Any]:
        radiance = self._get_color("ke", 0, _MAX_EMISSION)
        if texture := self._textures.get("map_ke"):
            return {"emission": remap_texture(texture, 0, radiance if radiance.any() else 1)}
        ambient = self._get_color("ka", 0, _MAX_EMISSION)
        if "ke" not in self._values and ambient.max() > 2 > max(self._values.get("kd", [0])):
            radiance = ambient  # too large for a reflectance: an emitter in a file older than `Ke`
        is_emissive = radiance.any() and "map_ke" not in self._referenced_textures
        return {"emission": radiance} if is_emissive else {}

    def _convert_transparency(self) -> dict[str, Any]:
        # `Tr` is 1 - d, except that MeshLab writes `Tr 1` for an opaque surface.
        opacity = self._get_scalar("d", 1 - self._get_scalar("tr", 0) % 1)
        if texture := self._textures.get("map_d"):
            channel = _select_opacity_channel(texture)
            return {"opacity": remap_texture(texture, 0, opacity or 1, channel=channel)}
        if texture := self._textures.get("map_tr"):
            return {"opacity": remap_texture(texture, 1, 0, channel=texture.channel or "r")}
        parameters: dict[str, Any] = {"opacity": opacity} if opacity < 1 else {}
        tf = self._get_color("tf", 1)
        tint = tuple((tf / tf.max()).tolist()) if tf.any() else (1, 1, 1)  # any grey is untinted
        if self._is_from_blender and self._is_pbr and "tf" in self._values:
            return parameters | {"transmission": float(tf.mean())}
        if self._illum == 7 or (self._illum == 6 and not self._is_from_blender):
            return self._convert_glass(tint)
        if self._illum not in (4, 9) or self._is_from_blender:
            return parameters
        if opacity < 1:  # a thin dielectric, which reflects and does not refract
            return {"transmission": 1 - opacity, "thin": True, "specular": 1, "roughness": 0}
        if "tf" not in self._values or {"d", "tr"} & self._values.keys():
            return {}
        if self._ior > 1:
            return self._convert_glass(tint)
        # Maya writes `illum 4` for every material, and its opacity as `Tf`.
        return {"opacity": float(tf.mean())} if tf.min() < 1 else {}

    def _convert_glass(self, tint: tuple[float, ...]) -> dict[str, Any]:
        return {
            "base_color": tint,
            "transmission": 1,
            "ior": self._ior if self._ior > 1 else 1.5,
            "roughness": self._get_scalar("pr", 0),
            "specular": 1,
            "specular_color": 1,
        }


def _compute_mean_color(texture: Texture) -> Array:
    """Return the mean of the stored texel values, without sRGB decoding."""
    mean = subsample_texels(texture).mean(axis=0)
    return np.asarray(mean[:3] if len(mean) > 2 else mean[:1])


def _select_opacity_channel(texture: Texture) -> str:
    """Select alpha if it varies or if the image is coloured, and red otherwise.

    A mask may be saved as a greyscale image with a constant alpha channel.
    """
    assert texture.pixels is not None
    colors = subsample_texels(texture)[:, :3]
    is_colored = colors.shape[1] == 3 and np.ptp(colors, axis=1).mean() > 4 / 255
    has_varying_alpha = texture.has_alpha and np.ptp(texture.pixels[..., -1]) > 0
    return texture.channel or ("a" if is_colored or has_varying_alpha else "r")
