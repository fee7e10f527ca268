"""Resolution of a glTF file's materials, with their images, samplers and UV sets."""

import json
from collections.abc import Iterable
from math import cos, degrees, sin
from typing import NamedTuple

from taichi_pt.importers.gltf.container import Json, decode_data_uri, get_extension
from taichi_pt.importers.gltf.document import Document
from taichi_pt.importers.gltf.materials import convert_gltf_material
from taichi_pt.importers.images import LazyImage
from taichi_pt.scene.materials import Material
from taichi_pt.scene.texture import Texture

_WRAP_MODES = {33071: "clamp", 33648: "mirror"}
_GL_NEAREST = 9728


class MaterialBinding(NamedTuple):
    """A material, and the vertex attributes that it reads."""

    material: Material | None = None
    uv_sets: tuple[int, ...] = (0, 1)  # the TEXCOORD index of each of the material's two UV sets
    uses_alpha: bool = False


class MaterialCache:
    """Converts each material on first use. Equal definitions share one material."""

    def __init__(self, document: Document, material_indices: Iterable[int]) -> None:
        """Open the images of `material_indices`, which must include every material in use."""
        self._document = document
        # Keyed both by material index and by serialised definition.
        self._bindings: dict[int | str | None, MaterialBinding] = {None: MaterialBinding()}
        self._images = {
            info["index"]: self._open_image(info["index"])
            for index in material_indices
            for info in _find_texture_infos(document.json["materials"][index])
            if "index" in info
        }

    def get_binding(self, material_index: int | None) -> MaterialBinding:
        if material_index not in self._bindings:
            source = self._document.json["materials"][material_index]
            key = json.dumps(source | {"name": None, "extras": None}, sort_keys=True)
            if key not in self._bindings:
                self._bindings[key] = self._create_binding(source)
            self._bindings[material_index] = self._bindings[key]
        return self._bindings[material_index]

    def _create_binding(self, source: Json) -> MaterialBinding:
        uv_sets = list(dict.fromkeys(map(_get_uv_set, _find_texture_infos(source))))
        if set(uv_sets) <= {0, 1}:
            uv_sets = [0, 1]
        if len(uv_sets) > 2:
            self._document.assets.add_warning(
                f"material {source.get('name', '')!r} uses {len(uv_sets)} UV sets; the limit is 2"
            )
            uv_sets = uv_sets[:2]
        material = convert_gltf_material(source, lambda info: self._load_texture(info, uv_sets))
        uses_alpha = source.get("alphaMode") in ("MASK", "BLEND")
        return MaterialBinding(material, tuple(uv_sets), uses_alpha)

    def _load_texture(self, info: Json, uv_sets: list[int]) -> Texture | None:
        source = self._document.json["textures"][info["index"]]
        image = self._images[info["index"]].texture if _get_uv_set(info) in uv_sets else None
        if image is None:
            return None
        sampler = self._document.json["samplers"][source["sampler"]] if "sampler" in source else {}
        wrap_u, wrap_v = (
            _WRAP_MODES.get(sampler.get(key, 0), "repeat") for key in ("wrapS", "wrapT")
        )
        transform = get_extension(info, "KHR_texture_transform")
        scale, angle = transform.get("scale", (1, 1)), transform.get("rotation", 0)
        offset_u, offset_v = transform.get("offset", (0, 0))
        return Texture(
            image,
            wrap=(wrap_u, wrap_v),
            filter="nearest" if sampler.get("magFilter") == _GL_NEAREST else "linear",
            uv_set=uv_sets.index(_get_uv_set(info)),
            scale=scale,
            rotation=degrees(angle),
            # glTF rotates and scales about the top left corner, which is (0, 1) after the v flip.
            offset=(offset_u + sin(angle) * scale[1], 1 - offset_v - cos(angle) * scale[1]),
        )

    def _open_image(self, texture_index: int) -> LazyImage:
        document, cache = self._document, self._document.assets.image_cache
        texture = document.json["textures"][texture_index]
        index = get_extension(texture, "EXT_texture_webp").get("source", texture.get("source"))
        if index is None:
            ktx_index = get_extension(texture, "KHR_texture_basisu").get("source")
            if ktx_index is None:
                name, message = str(texture_index), "has no image in a supported format"
            else:
                name, message = self._get_image_name(ktx_index), "is KTX2, which is not supported"
            return cache.create_unavailable_image(name, message)
        image, name = document.json["images"][index], self._get_image_name(index)
        if "uri" not in image:
            return cache.open_image(
                index, name, lambda: document.read_buffer_view(image["bufferView"])
            )
        if image["uri"].startswith("data:"):
            return cache.open_image(index, name, lambda: decode_data_uri(image["uri"]))
        return document.assets.open_image(image["uri"])

    def _get_image_name(self, index: int) -> str:
        image = self._document.json["images"][index]
        if not image.get("uri", "data:").startswith("data:"):
            return str(image["uri"])
        return f"{image.get('name', '')} (image {index})".lstrip()


def _get_uv_set(info: Json) -> int:
    return int((info | get_extension(info, "KHR_texture_transform")).get("texCoord", 0))


def _find_texture_infos(block: Json) -> list[Json]:
    """Return the textureInfo objects of a material except occlusion, with base colour first."""
    infos: list[Json] = []
    for key in sorted(block, key=lambda key: not key.startswith(("pbr", "base"))):
        if isinstance(block[key], dict) and key not in ("occlusionTexture", "extras"):
            infos += [block[key]] if key.endswith("Texture") else _find_texture_infos(block[key])
    return infos
