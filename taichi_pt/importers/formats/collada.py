"""COLLADA reader, based on pycollada.

Trimesh's wrapper of pycollada is not used: it drops the up axis, skinned meshes and shared
geometry, and it rounds colours.
"""

import io
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO, NamedTuple
from xml.etree.ElementTree import fromstring

import numpy as np

from taichi_pt.importers.archives import ZIP_SIGNATURE, Archive
from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.builders import LINES_WARNING, build_geometry
from taichi_pt.importers.colors import decode_srgb_colors
from taichi_pt.importers.flattening import MeshReference, flatten_nodes
from taichi_pt.importers.formats.collada_effects import EffectCache
from taichi_pt.importers.images import LazyImage
from taichi_pt.importers.imported_scene import ImportedScene
from taichi_pt.importers.limits import check_node_graph
from taichi_pt.importers.mesh_operations import merge_parts, split_vertices
from taichi_pt.importers.polygons import Triangulation
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.util.optional_imports import import_optional
from taichi_pt.util.validation import Array

_X_UP_TO_Y_UP = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], float)
_SEMANTICS = ("VERTEX", "NORMAL", "TEXCOORD", "COLOR")


class _GeometryInstance(NamedTuple):
    geometry: Any
    material_bindings: Any
    matrix: Array
    name: str | None


class _Input(NamedTuple):
    """An `<input>` of a primitive, in the order of pycollada's tuple."""

    offset: int
    semantic: str
    source_id: str
    set_index: Any
    source: Any


def read_scene(file: BinaryIO, assets: AssetResolver) -> ImportedScene:
    collada, data = import_optional("collada", "COLLADA"), file.read()
    open_image: Callable[[str], LazyImage] = assets.open_image
    if data.startswith(ZIP_SIGNATURE):
        archive = Archive(file)
        document_name = _find_root_document(archive)
        data = archive.read_member(document_name)
        open_image = partial(archive.open_image, assets.image_cache, referrer=document_name)
    if zipfile.is_zipfile(io.BytesIO(data)):  # pycollada would decompress it with no size limit
        raise ValueError("expected COLLADA XML, got a nested zip archive")
    document = collada.Collada(io.BytesIO(data), ignore=[collada.common.DaeError])
    for error in document.errors:
        assets.add_warning(f"an invalid element is ignored ({error})")
    up_axis = document.xmlnode.findtext("{*}asset/{*}up_axis", "").strip()
    scene = document.scene or next(iter(document.scenes), None)
    roots = scene.nodes if scene else []
    check_node_graph(roots, _get_children, lambda node: str(node.id))
    root_matrix = _X_UP_TO_Y_UP if up_axis == "X_UP" else np.eye(4)
    instance_groups: dict[Any, list[_GeometryInstance]] = {}
    for node in roots:
        for instance in _iter_instances(node, root_matrix, None):
            targets = ((item.symbol, item.target.id) for item in instance.material_bindings)
            instance_groups.setdefault((id(instance.geometry), *targets), []).append(instance)
    effects = EffectCache(
        {image: open_image((image.path or "").strip()) for image in document.images}
    )
    references = []
    for instances in instance_groups.values():
        geometries, bindings, matrices, names = zip(*instances, strict=True)
        bindings_by_symbol = {binding.symbol: binding for binding in bindings[0]}
        parts = []
        for primitive in geometries[0].primitives:
            if isinstance(primitive, collada.lineset.LineSet):
                assets.add_warning(LINES_WARNING)
            elif primitive.vertex is not None:
                binding = bindings_by_symbol.get(primitive.material)
                parts += _convert_primitive(primitive, binding, effects)
        references.append(MeshReference(ImportedScene(merge_parts(parts)), matrices, names))
    return flatten_nodes(references, up="z" if up_axis == "Z_UP" else "y")


def _find_root_document(archive: Archive) -> str:
    """Return the member that the manifest names, or else the first `.dae` outside `__MACOSX`."""
    if archive.find_member("manifest.xml"):
        manifest = fromstring(archive.read_member("manifest.xml"))
        for element in (manifest, *manifest.iterfind(".//{*}dae_root")):
            if name := archive.find_member((element.text or "").partition("#")[0].strip()):
                return name
    for name in archive.member_names:
        if name.lower().endswith(".dae") and "__MACOSX" not in name:
            return name
    raise ValueError("the archive has no .dae file")


def _get_children(node: Any) -> list[Any]:
    return getattr(node, "children", None) or []


def _iter_instances(node: Any, matrix: Array, name: str | None) -> Iterator[_GeometryInstance]:
    """Yield the geometry instances under `node`. `matrix` and `name` are those of its parent."""
    controller: Any = getattr(node, "controller", None)
    if hasattr(node, "geometry"):
        yield _GeometryInstance(node.geometry, node.materials, matrix, name or node.geometry.id)
    elif hasattr(controller, "bind_shape_matrix"):
        bind_matrix = matrix @ controller.bind_shape_matrix
        yield _GeometryInstance(controller.geometry, node.materials, bind_matrix, name)
    elif controller is not None:
        yield _GeometryInstance(controller.source_geometry, node.materials, matrix, name)
    else:
        for child in _get_children(node):
            node_name = node.xmlnode.get("name") or node.xmlnode.get("id") or name
            yield from _iter_instances(child, matrix @ node.matrix, node_name)


def _select_inputs(primitive: Any, binding: Any) -> dict[str, _Input]:
    """Return the first input of each semantic, except that `binding` may select the UV set."""
    inputs = {
        semantic: _Input(*primitive.sources[semantic][0])
        for semantic in _SEMANTICS
        if primitive.sources.get(semantic)
    }
    binding_inputs = getattr(binding, "inputs", ())
    bound_sets = [index for _, semantic, index in binding_inputs if semantic == "TEXCOORD"]
    for candidate in map(_Input._make, primitive.sources.get("TEXCOORD", ())):
        if bound_sets and str(candidate.set_index) == str(bound_sets[0]):
            inputs["TEXCOORD"] = candidate
    return inputs


def _convert_primitive(primitive: Any, binding: Any, effects: EffectCache) -> list[Geometry]:
    """Return one part, or an empty list if `primitive` has no triangles."""
    corners = primitive.index.reshape(-1, primitive.nindices)
    polygon_sizes = np.asarray(getattr(primitive, "vcounts", np.full(len(corners) // 3, 3)))
    inputs = _select_inputs(primitive, binding)
    positions, vertex_offset = primitive.vertex, inputs["VERTEX"].offset
    triangulation = Triangulation(positions, corners[:, vertex_offset], polygon_sizes)
    indices = {
        item.offset: triangulation.map_corner_values(corners[:, item.offset])
        for item in inputs.values()
    }
    if not len(indices[vertex_offset]):
        return []
    corner_keys = [values for offset, values in indices.items() if offset != vertex_offset]
    faces, _, source_corners = split_vertices(indices[vertex_offset], len(positions), corner_keys)
    # The primitives of a mesh share one vertex array, so remove the unreferenced vertices.
    is_referenced = np.zeros(len(source_corners), bool)
    is_referenced[faces] = True
    faces, source_corners = (np.cumsum(is_referenced) - 1)[faces], source_corners[is_referenced]
    arrays = {
        semantic: item.source.data[indices[item.offset].ravel()[source_corners]]
        for semantic, item in inputs.items()
    }
    part = build_geometry(
        arrays["VERTEX"],
        faces,
        normals=arrays.get("NORMAL"),
        uvs=[arrays["TEXCOORD"][:, :2]] if "TEXCOORD" in arrays else [],
        colors=decode_srgb_colors(arrays["COLOR"][:, :3]) if "COLOR" in arrays else None,
        material=effects.get_material(binding.target.effect) if binding else None,
    )
    return [part]
