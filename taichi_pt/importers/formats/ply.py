"""PLY reader, for meshes and point clouds."""

from dataclasses import replace
from typing import BinaryIO

import numpy as np
from numpy.lib.stride_tricks import as_strided

from taichi_pt.importers.arrays import pack_rows
from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.builders import LINES_WARNING, build_geometry, build_point_cloud_scene
from taichi_pt.importers.colors import decode_srgb_colors
from taichi_pt.importers.formats.ply_elements import Element, parse_elements
from taichi_pt.importers.images import LazyImage
from taichi_pt.importers.imported_scene import ImportedScene
from taichi_pt.importers.material_conversion import clamp_texture
from taichi_pt.importers.mesh_operations import split_by_label, split_vertices
from taichi_pt.importers.polygons import Triangulation, triangulate_strips
from taichi_pt.scene.materials import Diffuse
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.util.validation import Array

_COLOR_PROPERTIES = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
_UV_PROPERTIES = ("texture_u texture_v", "u v", "s t", "texture_s texture_t")


def read_scene(file: BinaryIO, assets: AssetResolver) -> ImportedScene:
    elements, comments = parse_elements(file.read())
    if "edge" in elements:
        assets.add_warning(LINES_WARNING)
    if "vertex" not in elements:
        return ImportedScene()
    vertex, face = elements["vertex"], elements.get("face")
    positions, colors = _get_vectors(vertex, "x y z"), _get_colors(vertex)
    if positions is None:
        raise ValueError("element 'vertex' must have the properties x, y and z")
    if face is None and "tristrips" in elements:
        face = _convert_strips(elements["tristrips"])
    if face is None:
        return build_point_cloud_scene(positions, colors)
    index_property = _find_index_property(face)
    vertex_indices, polygon_sizes = face.columns[index_property], face.list_sizes[index_property]
    if vertex_indices.dtype.kind == "f":
        vertex_indices = vertex_indices.astype(np.int64)
    triangulation = Triangulation(positions, vertex_indices, polygon_sizes)
    faces = triangulation.map_corner_values(vertex_indices)
    normals, uv = _get_vectors(vertex, "nx ny nz"), _get_vectors(vertex, *_UV_PROPERTIES)
    if (corner_uvs := _get_corner_uvs(face, polygon_sizes)) is not None:
        build_geometry(positions, faces)  # validates the indices
        uv_keys = triangulation.map_corner_values(corner_uvs.view(np.int64))  # one key per (u, v)
        faces, source_vertices, source_corners = split_vertices(faces, len(positions), [uv_keys])
        uv = uv_keys.ravel()[source_corners].view(np.float32).reshape(-1, 2)
        positions = positions[source_vertices]
        normals = None if normals is None else normals[source_vertices]
        colors = None if colors is None else colors[source_vertices]
    face_colors = _get_colors(face) if colors is None else None
    geometry = build_geometry(
        positions,
        faces,
        normals=normals if normals is not None and normals.any() else None,
        uvs=[] if uv is None else [uv],
        colors=colors if face_colors is None else triangulation.map_polygon_values(face_colors),
        colors_by_face=face_colors is not None,
    )
    filenames = [line[12:].strip() for line in comments if line.lower().startswith("texturefile")]
    if not filenames or uv is None:
        return ImportedScene([geometry])
    texture_indices = face.columns.get("texnumber", np.zeros(len(polygon_sizes), int))
    parts = dict(split_by_label(geometry, triangulation.map_polygon_values(texture_indices)))
    images = {
        index: assets.open_image(filename.replace("<this>", assets.model_path.stem))
        for index, filename in enumerate(filenames)
        if index in parts
    }
    return ImportedScene([_apply_texture(part, images.get(index)) for index, part in parts.items()])


def _find_index_property(face: Element) -> str:
    """Return the list property of vertex indices: a standard name, or else the first list."""
    for name in ("vertex_indices", "vertex_index", *face.list_sizes):
        if name in face.list_sizes and name != "texcoord":
            return name
    raise ValueError("element 'face' has no list property of vertex indices")


def _convert_strips(tristrips: Element) -> Element:
    """Return the `face` element that is equivalent to `tristrips`."""
    key = "vertex_indices"
    row_ends = np.cumsum(tristrips.list_sizes[key], dtype=np.intp)
    faces = triangulate_strips(np.insert(tristrips.columns[key].astype(np.int64), row_ends, -1))
    return Element({key: faces.ravel()}, {key: np.full(len(faces), 3)})


def _apply_texture(part: Geometry, image: LazyImage | None) -> Geometry:
    """Replace the colours of `part` by `image`, because a scan's colours duplicate its texture."""
    if image is None or image.texture is None:
        return part
    material = Diffuse(clamp_texture(image.texture))
    return replace(part, material=material, colors=None, colors_by_face=False)


def _get_vectors(element: Element, *alternatives: str) -> Array | None:
    """Stack the properties of the first of `alternatives` whose names are all in `element`."""
    for names in map(str.split, alternatives):
        if all(name in element.columns for name in names):
            return _stack_columns([element.columns[name] for name in names])
    return None


def _stack_columns(columns: list[Array]) -> Array:
    """Like `np.column_stack`, but copy in one pass if the columns are adjacent in one buffer."""
    first, dtype = columns[0], np.result_type(*columns)
    addresses = [column.ctypes.data for column in columns]
    has_common_buffer = all(
        column.dtype == dtype and column.base is first.base is not None for column in columns
    )
    if has_common_buffer and (np.diff(addresses) == dtype.itemsize).all():
        rows = as_strided(first, (len(first), len(columns)), (first.strides[0], dtype.itemsize))
        return pack_rows(rows).reshape(rows.shape)
    return np.column_stack(columns).astype(dtype, copy=False)


def _get_colors(element: Element) -> Array | None:
    values = _get_vectors(element, *_COLOR_PROPERTIES)
    return None if values is None else decode_srgb_colors(values)


def _get_corner_uvs(face: Element, polygon_sizes: Array) -> Array | None:
    """Return interleaved u and v for every corner, with zeros for faces that have no UVs."""
    if "texcoord" not in face.list_sizes or not face.columns["texcoord"].size:
        return None
    actual_sizes = face.list_sizes["texcoord"].astype(np.intp)
    expected_sizes = 2 * polygon_sizes.astype(np.intp)
    values, is_complete = face.columns["texcoord"], actual_sizes == expected_sizes
    if is_complete.all():
        return values.astype(np.float32)
    uvs = np.zeros(expected_sizes.sum(), np.float32)
    uvs[np.repeat(is_complete, expected_sizes)] = values[np.repeat(is_complete, actual_sizes)]
    return uvs
