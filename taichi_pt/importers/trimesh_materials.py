"""Conversion of trimesh's `PBRMaterial` and `SimpleMaterial`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from trimesh.visual.color import DEFAULT_COLOR
from trimesh.visual.material import PBRMaterial, SimpleMaterial, color_image

from taichi_pt.importers.colors import decode_srgb_colors
from taichi_pt.importers.formats.mtl import parse_statement_values
from taichi_pt.importers.gltf.materials import convert_gltf_material
from taichi_pt.importers.images import ImageCache, LazyImage
from taichi_pt.importers.phong_conversion import convert_phong_material
from taichi_pt.scene.materials import Material

# Attributes of `PBRMaterial`, grouped by the glTF object that has a property of the same name.
_PBR_KEYS = ("baseColorTexture", "metallicRoughnessTexture", "metallicFactor", "roughnessFactor")
_ROOT_KEYS = ("emissiveFactor", "emissiveTexture", "normalTexture", "alphaMode", "alphaCutoff")


class TrimeshMaterialCache:
    """Converts each material and each image once."""

    def __init__(self, sources: Iterable[Any], add_warning: Callable[[str], None]) -> None:
        """Open the images of `sources`, which must include every argument of `get_material`."""
        self._image_cache = ImageCache(add_warning)
        self._materials: dict[int, Material | None] = {}
        for source in sources:
            for name in ("image", *_PBR_KEYS, *_ROOT_KEYS):
                if name.endswith(("image", "Texture")) and getattr(source, name, None) is not None:
                    self._open_image(getattr(source, name))

    def get_material(self, source: Any) -> Material | None:
        if id(source) not in self._materials:
            material = None
            if isinstance(source, PBRMaterial):
                material = self._convert_pbr_material(source)
            elif isinstance(source, SimpleMaterial):
                material = self._convert_simple_material(source)
            self._materials[id(source)] = material
        return self._materials[id(source)]

    def _convert_pbr_material(self, source: Any) -> Material:
        """Convert the glTF material that trimesh would export for `source`."""

        def get_properties(names: Iterable[str]) -> dict[str, Any]:
            return {
                name: {"image": value} if name.endswith("Texture") else value
                for name in names
                if (value := getattr(source, name)) is not None
            }

        pbr_properties = get_properties(_PBR_KEYS)
        if source.baseColorFactor is not None:
            pbr_properties["baseColorFactor"] = np.asarray(source.baseColorFactor) / 255
        material = get_properties(_ROOT_KEYS) | {"pbrMetallicRoughness": pbr_properties}
        return convert_gltf_material(material, lambda info: self._open_image(info["image"]).texture)

    def _convert_simple_material(self, source: Any) -> Material | None:
        """Return None for the grey placeholder that trimesh assigns to a mesh with UVs."""
        # `kwargs` holds the MTL's values, which trimesh rounds to 8 bits in its colour attributes.
        values = parse_statement_values(
            {key: " ".join(map(str, np.ravel(value))) for key, value in source.kwargs.items()}
        )
        for key, color in (("kd", source.diffuse), ("ks", source.specular)):
            mtl_color = np.resize(values.get(key, [-1]), 3)
            if color is None or np.abs(mtl_color * 255 - color[:3]).max() <= 1:
                continue
            values.pop(key, None)
            if not np.array_equal(color, DEFAULT_COLOR):
                values[key] = decode_srgb_colors(np.asarray(color)[:3]).tolist()
        textures = {}
        if source.image is not None and not _is_placeholder_image(source.image):
            textures["map_kd"] = self._open_image(source.image).texture
        if not (values or textures):
            return None
        if source.glossiness != 1:  # 1 is trimesh's default
            values["ns"] = [source.glossiness]
        return convert_phong_material(values, textures)

    def _open_image(self, image: Any) -> LazyImage:
        name = getattr(image, "info", {}).get("file_path", "of a material")
        return self._image_cache.open_image(id(image), name, lambda: image)


def _is_placeholder_image(image: Any) -> bool:
    return getattr(image, "size", None) == (2, 2) and np.array_equal(image, color_image())
