"""Geomview OFF reader. Trimesh's parser drops colours and fan-triangulates concave polygons."""

import re
from typing import BinaryIO

import numpy as np

from taichi_pt.importers.arrays import concatenate_ranges
from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.builders import LINES_WARNING, build_geometry, build_point_cloud_scene
from taichi_pt.importers.colors import DEFAULT_ALBEDO, decode_srgb_colors
from taichi_pt.importers.imported_scene import ImportedScene
from taichi_pt.importers.number_parsing import NumberTable
from taichi_pt.importers.polygons import Triangulation
from taichi_pt.importers.text import normalize_text, strip_comments
from taichi_pt.util.validation import Array


def read_scene(file: BinaryIO, assets: AssetResolver) -> ImportedScene:
    data = strip_comments(normalize_text(file.read()))
    header = re.match(rb"\s*(ST)?(C)?(N)?C?OFF", data)
    if header is None:
        raise ValueError("the file does not start with an OFF header")
    table = NumberTable(data[header.end() :])
    if not len(table) or table.row_sizes[0] < 2:
        raise ValueError("the file is truncated in its header")
    vertex_count, face_count = int(table.values[0]), int(table.values[1])
    vertex_rows = slice(1, 1 + vertex_count)
    face_rows = slice(1 + vertex_count, 1 + vertex_count + face_count)
    if len(table) <= vertex_count or (table.row_sizes[vertex_rows] < 3).any():
        raise ValueError(f"the file is truncated: expected {vertex_count} vertices")
    polygon_sizes = table.values[table.row_offsets[face_rows]].astype(np.intp)
    if len(polygon_sizes) < face_count or (table.row_sizes[face_rows] <= polygon_sizes).any():
        raise ValueError(f"the file is truncated: expected {face_count} faces")

    has_uvs, has_normals = header[1] is not None, header[3] is not None
    has_colors = b"C" in header[0]
    positions = table.get_columns(0, 3, vertex_rows)
    colors = _parse_colors(table, 6 if has_normals else 3, vertex_rows) if has_colors else None
    if (polygon_sizes == 2).any():
        assets.add_warning(LINES_WARNING)
    if not (polygon_sizes > 2).any():
        return build_point_cloud_scene(positions, colors)
    index_offsets = concatenate_ranges(table.row_offsets[face_rows] + 1, polygon_sizes)
    vertex_indices = table.values[index_offsets].astype(np.int64)
    triangulation = Triangulation(positions, vertex_indices, polygon_sizes)
    face_colors = _parse_colors(table, polygon_sizes + 1, face_rows) if colors is None else None
    part = build_geometry(
        positions,
        triangulation.map_corner_values(vertex_indices),
        normals=table.get_columns(3, 3, vertex_rows) if has_normals else None,
        uvs=[table.get_columns(table.row_sizes[vertex_rows] - 2, 2, vertex_rows)]
        if has_uvs
        else [],
        colors=colors if face_colors is None else triangulation.map_polygon_values(face_colors),
        colors_by_face=face_colors is not None,
    )
    return ImportedScene([part])


def _parse_colors(table: NumberTable, first_column: int | Array, rows: slice) -> Array | None:
    has_color = table.row_sizes[rows] >= first_column + 3
    if not has_color.any():
        return None
    colors = decode_srgb_colors(table.get_columns(first_column, 3, rows))
    colors[~has_color] = DEFAULT_ALBEDO
    return colors
