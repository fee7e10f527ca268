"""3MF reader. Trimesh drops colours, and a second parse to recover them would double the time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from taichi_pt.importers.archives import Archive
from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.builders import build_geometry
from taichi_pt.importers.colors import DEFAULT_ALBEDO, decode_srgb_colors
from taichi_pt.importers.flattening import MeshReference, flatten_nodes
from taichi_pt.importers.images import LazyImage
from taichi_pt.importers.imported_scene import ImportedScene
from taichi_pt.importers.limits import check_node_graph
from taichi_pt.importers.mesh_operations import split_by_label, split_vertices
from taichi_pt.scene.materials import Diffuse, Material
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.scene.texture import Texture
from taichi_pt.util.validation import Array

_PATH_ATTRIBUTE = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_COMPONENTS_XPATH = "{*}components/{*}component"
_WRAP_MODES = {"mirror": "mirror", "clamp": "clamp", "none": "clamp"}
_ResourceKey = tuple[str, str]  # (path of a model file in the archive, resource id)


class _PropertyGroup(NamedTuple):
    """A table of properties that triangle corners index."""

    rows: Array  # red, green, blue, u, v
    material: Material | None = None  # set only for a texture group


def read_scene(file: BinaryIO, assets: AssetResolver) -> ImportedScene:
    package = _Package(Archive(file), assets)
    items = package.load_model(package.root_path).findall("{*}build/{*}item")
    roots = [_get_object_key(item, package.root_path) for item in items]
    check_node_graph(roots, package.get_component_keys, lambda key: f"object {key[1]}")
    instances_by_object: dict[_ResourceKey, list[tuple[Array, str]]] = {}
    for item in items:
        for key, matrix, name in package.iter_instances(item, package.root_path, np.eye(4), None):
            instances_by_object.setdefault(key, []).append((matrix, name))
    references = []
    for key, instances in instances_by_object.items():
        matrices, names = zip(*instances, strict=True)
        references.append(MeshReference(ImportedScene(package.build_parts(key)), matrices, names))
    return flatten_nodes(references, up="z")


class _Package:
    """The model files of a 3MF archive and their resources, each parsed on first use."""

    def __init__(self, archive: Archive, assets: AssetResolver) -> None:
        self._archive, self._assets = archive, assets
        self._models: dict[str, Element] = {}
        self._resources: dict[_ResourceKey, Element] = {}
        self._groups: dict[_ResourceKey, _PropertyGroup] = {}
        self._materials_by_color: dict[bytes, Material] = {}
        self.root_path = "3d/3dmodel.model"
        if archive.find_member("_rels/.rels"):
            for relationship in fromstring(archive.read_member("_rels/.rels")):
                if relationship.get("Type", "").endswith("/3dmodel"):
                    self.root_path = _normalize_model_path(relationship.attrib["Target"])

    def load_model(self, path: str) -> Element:
        if path not in self._models:
            self._models[path] = fromstring(self._archive.read_member(path))
            for resource in self._models[path].iterfind("{*}resources/*"):
                self._resources[path, resource.get("id", "")] = resource
            for texture in self._models[path].iterfind("{*}resources/{*}texture2d"):
                self._open_image(texture)
        return self._models[path]

    def get_component_keys(self, key: _ResourceKey) -> list[_ResourceKey]:
        components = self._get_resource(key).iterfind(_COMPONENTS_XPATH)
        return [_get_object_key(component, key[0]) for component in components]

    def iter_instances(
        self, reference: Element, path: str, matrix: Array, name: str | None
    ) -> Iterator[tuple[_ResourceKey, Array, str]]:
        """Yield (key, world matrix, name) of each mesh under `reference`, an item or component."""
        key = _get_object_key(reference, path)
        if "transform" in reference.attrib:
            affine = np.array(reference.attrib["transform"].split(), float).reshape(4, 3).T
            matrix = matrix @ np.vstack([affine, (0, 0, 0, 1)])
        resource = self._get_resource(key)
        name = resource.get("name") or name
        if resource.find("{*}mesh") is not None:
            yield key, matrix, reference.get("partnumber") or name or key[1]
        for component in resource.iterfind(_COMPONENTS_XPATH):
            yield from self.iter_instances(component, key[0], matrix, name)

    def build_parts(self, key: _ResourceKey) -> list[Geometry]:
        resource = self._get_resource(key)
        vertices, triangles = (
            [row.attrib for table in resource.iterfind("{*}mesh/{*}" + tag) for row in table]
            for tag in ("vertices", "triangles")
        )
        if not triangles:
            return []
        positions = _parse_attributes(vertices, ("x", "y", "z"), float)
        geometry = build_geometry(positions, _parse_attributes(triangles, ("v1", "v2", "v3"), int))
        default_group_id, default_index = resource.get("pid"), resource.get("pindex", "0")
        if max(map(len, triangles)) == 3:  # no triangle overrides the object's property
            triangles = triangles[:1]
        group_ids = [row.get("pid", default_group_id) for row in triangles]
        index_by_id = {group_id: index for index, group_id in enumerate(dict.fromkeys(group_ids))}
        if list(index_by_id) == [None]:
            return [geometry]
        first_indices = [row.get("p1", default_index) for row in triangles]
        property_indices = np.array(
            [
                (int(first), int(row.get("p2", first)), int(row.get("p3", first)))
                for row, first in zip(triangles, first_indices, strict=True)
            ]
        )
        groups = [
            self._get_group((key[0], group_id)) if group_id else _make_default_group()
            for group_id in index_by_id
        ]
        group_indices = np.array([index_by_id[group_id] for group_id in group_ids])
        return self._apply_properties(geometry, groups, group_indices, property_indices)

    def _apply_properties(
        self,
        geometry: Geometry,
        groups: list[_PropertyGroup],
        group_indices: Array,
        property_indices: Array,
    ) -> list[Geometry]:
        """Apply row `property_indices[t, c]` of `groups[group_indices[t]]` to face t, corner c."""
        sizes = np.array([len(group.rows) for group in groups])
        row_indices = np.clip(property_indices, 0, sizes[group_indices, None] - 1)
        row_indices += (sizes.cumsum() - sizes)[group_indices, None]
        rows = np.concatenate([group.rows for group in groups])
        is_textured = np.array([group.material is not None for group in groups])
        vertices, faces = geometry.vertices, geometry.faces
        if not is_textured.any() and (row_indices == row_indices[0, 0]).all():
            color = rows[row_indices[0, 0], :3]
            material = self._materials_by_color.setdefault(color.tobytes(), Diffuse(color))
            return [replace(geometry, material=material)]
        if not is_textured.any() and (row_indices == row_indices[:, :1]).all():
            colors = rows[row_indices[:, 0], :3]
            return [build_geometry(vertices, faces, colors=colors, colors_by_face=True)]
        row_indices = np.broadcast_to(row_indices, faces.shape)
        faces, source_vertices, source_corners = split_vertices(faces, len(vertices), [row_indices])
        values = rows[row_indices.ravel()[source_corners]]
        uvs = [values[:, 3:]] if is_textured.any() else []
        geometry = build_geometry(vertices[source_vertices], faces, colors=values[:, :3], uvs=uvs)
        face_labels = np.where(is_textured[group_indices], group_indices, -1)
        return [
            part if label < 0 else replace(part, material=groups[label].material, colors=None)
            for label, part in split_by_label(geometry, face_labels)
        ]

    def _get_group(self, key: _ResourceKey) -> _PropertyGroup:
        if key not in self._groups:
            self._groups[key] = _make_default_group()  # also ends a cycle of `multiproperties`
            if key in self._resources and len(self._resources[key]):
                self._groups[key] = self._parse_group(key[0], self._resources[key])
            else:
                self._assets.add_warning(f"property group {key[1]} is missing")
        return self._groups[key]

    def _parse_group(self, path: str, group: Element) -> _PropertyGroup:
        tag = group.tag.rpartition("}")[2]
        rows = np.repeat(_make_default_group().rows, len(group), axis=0)
        if tag in ("basematerials", "colorgroup"):
            hex_codes = [(row.get("displaycolor") or row.attrib["color"])[1:7] for row in group]
            srgb = np.frombuffer(bytes.fromhex("".join(hex_codes)), np.uint8)
            rows[:, :3] = decode_srgb_colors(srgb.reshape(-1, 3))
        elif tag == "texture2dgroup":
            rows[:, 3:] = _parse_attributes([row.attrib for row in group], ("u", "v"), float)
            texture = self._get_resource((path, group.attrib["texid"]))
            return _PropertyGroup(rows, self._build_textured_material(texture))
        elif tag == "multiproperties":  # only the top layer is used
            layer_ids = group.attrib["pids"].split()
            top_layer = self._get_group((path, layer_ids[-1]))
            indices = [row.attrib["pindices"].split() + ["0"] * len(layer_ids) for row in group]
            top_indices = [int(row[len(layer_ids) - 1]) for row in indices]
            return top_layer._replace(rows=top_layer.rows[top_indices])
        else:
            self._assets.add_warning(f"property group type {tag} is not supported")
        return _PropertyGroup(rows)

    def _open_image(self, texture: Element) -> LazyImage:
        return self._archive.open_image(self._assets.image_cache, texture.get("path", ""))

    def _build_textured_material(self, texture: Element) -> Material | None:
        image = self._open_image(texture).texture
        if image is None:
            return None
        tile_styles = (texture.get(f"tilestyle{axis}", "") for axis in "uv")
        wrap_u, wrap_v = (_WRAP_MODES.get(style, "repeat") for style in tile_styles)
        filter_mode = "nearest" if texture.get("filter") == "nearest" else "linear"
        return Diffuse(Texture(image, wrap=(wrap_u, wrap_v), filter=filter_mode))

    def _get_resource(self, key: _ResourceKey) -> Element:
        self.load_model(key[0])
        if key not in self._resources:
            raise ValueError(f"resource {key[1]} is not defined in {key[0]}")
        return self._resources[key]


def _get_object_key(reference: Element, path: str) -> _ResourceKey:
    return _normalize_model_path(reference.get(_PATH_ATTRIBUTE, path)), reference.attrib["objectid"]


def _normalize_model_path(path: str) -> str:
    return unquote(path).strip("/").lower()


def _make_default_group() -> _PropertyGroup:
    return _PropertyGroup(np.array([[DEFAULT_ALBEDO] * 3 + [0, 0]], np.float32))


def _parse_attributes(rows: list[dict[str, str]], names: tuple[str, ...], dtype: Any) -> Array:
    """Return the XML attributes `names` of each of `rows`, with shape (len(rows), len(names))."""
    tokens = chain.from_iterable(map(itemgetter(*names), rows))
    return np.fromiter(map(dtype, tokens), dtype).reshape(-1, len(names))
