"""Wavefront OBJ reader.

Trimesh's parser is not used: it skips indented lines, fails on comments, resolves negative
indices against the end of the file, and fan-triangulates concave polygons. Preprocessing the text
for it takes longer than this reader does.
"""

import re
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.builders import LINES_WARNING, build_geometry, build_point_cloud_scene
from taichi_pt.importers.colors import decode_srgb_colors
from taichi_pt.importers.formats.mtl import MaterialLibrary
from taichi_pt.importers.formats.obj_statements import StatementIndex
from taichi_pt.importers.imported_scene import ImportedScene
from taichi_pt.importers.mesh_operations import split_by_label, split_vertices
from taichi_pt.importers.number_parsing import (
    count_tokens_per_line,
    find_token_offsets,
    parse_numbers,
)
from taichi_pt.importers.polygons import Triangulation, make_vertex_index_error
from taichi_pt.importers.text import strip_comments
from taichi_pt.scene.materials import Material
from taichi_pt.scene.shapes.geometry import Geometry, compute_area_vectors
from taichi_pt.util.validation import Array


def read_scene(file: BinaryIO, assets: AssetResolver) -> ImportedScene:
    statements = StatementIndex(file.read())
    if statements.count_statements("l"):
        assets.add_warning(LINES_WARNING)
    positions, colors = _parse_vertices(statements)
    if not statements.count_statements("f"):
        return build_point_cloud_scene(positions, colors)
    polygon_sizes, corners = _parse_faces(statements, assets)
    triangulation = Triangulation(positions, corners["v"], polygon_sizes)
    faces = triangulation.map_corner_values(corners.pop("v"))
    indices = {key: triangulation.map_corner_values(values) for key, values in corners.items()}
    attributes = {keyword: _parse_attribute(statements, keyword) for keyword in indices}
    smoothing_groups = triangulation.map_polygon_values(_parse_smoothing_groups(statements))
    if "vn" in indices:
        smoothing_groups[indices["vn"][:, 0] >= 0] = -1  # stored normals take precedence
    has_smoothing_groups = (smoothing_groups > 0).any()
    if has_smoothing_groups:
        _add_smooth_normals(positions, faces, smoothing_groups, indices, attributes)

    arrays = {}
    if indices:
        faces, source_vertices, source_corners = split_vertices(
            faces, len(positions), list(indices.values())
        )
        positions = positions[source_vertices]
        colors = None if colors is None else colors[source_vertices]
        arrays = {key: attributes[key][indices[key].ravel()[source_corners]] for key in indices}
    uvs = [arrays["vt"]] if "vt" in arrays else []
    geometry = build_geometry(positions, faces, normals=arrays.get("vn"), uvs=uvs, colors=colors)
    part_indices, part_settings = _assign_parts(statements, assets, has_attributes=bool(corners))
    parts = []
    for index, part in split_by_label(geometry, triangulation.map_polygon_values(part_indices)):
        name, material = part_settings[index]
        parts.append(replace(part, name=name, material=material))
    return ImportedScene(parts if has_smoothing_groups else list(map(_remove_zero_normals, parts)))


def _remove_zero_normals(part: Geometry) -> Geometry:
    return part if part.normals is None or part.normals.any() else replace(part, normals=None)


def _parse_vertices(statements: StatementIndex) -> tuple[Array, Array | None]:
    """Return the positions and, if any vertex has one, the colours."""
    if not statements.count_statements("v"):
        return np.zeros((0, 3)), None
    table = statements.parse_table("v", 3)
    colors, colored_rows = None, np.flatnonzero(table.row_sizes >= 6)
    if len(colored_rows):
        colors = np.ones((len(table), 3), np.float32)
        colors[colored_rows] = decode_srgb_colors(table.get_columns(3, 3, colored_rows))
    return table.get_columns(0, 3), colors


def _parse_attribute(statements: StatementIndex, keyword: str) -> Array:
    """Return the `vt` or `vn` values, followed by a row of zeros that index -1 selects."""
    min_argument_count, width = (3, 3) if keyword == "vn" else (1, 2)
    values = statements.parse_table(keyword, min_argument_count).get_columns(0, width)
    return np.vstack([values, np.zeros(width)], dtype=np.float32)


def _parse_faces(
    statements: StatementIndex, assets: AssetResolver
) -> tuple[Array, dict[str, Array]]:
    """Return the polygon sizes, and the corner indices of each of `v`, `vt` and `vn` in use.

    The indices are zero-based, and -1 where a corner has none.
    """
    text = strip_comments(statements.join_arguments("f")).replace(b"//", b"/0/")
    separated_text = text.replace(b"/", b" ")
    token_offsets = find_token_offsets(separated_text)
    values = parse_numbers(separated_text, len(token_offsets), np.int64)
    corner_starts = np.flatnonzero(np.frombuffer(text, np.uint8)[token_offsets - 1] != ord("/"))
    field_counts = np.diff(corner_starts, append=len(values))
    polygon_sizes = count_tokens_per_line(text, token_offsets[corner_starts])
    # A face with fewer than 3 corners is a line, unless it is the last: that indicates truncation.
    min_sizes = np.append(np.ones(len(polygon_sizes) - 1), 3)
    statements.check_argument_counts("f", polygon_sizes, min_sizes)
    if (polygon_sizes < 3).any():
        assets.add_warning(LINES_WARNING)
    corners = {}
    for field, keyword in enumerate(("v", "vt", "vn")):
        count = statements.count_statements(keyword)
        if keyword != "v" and not count:
            continue
        raw_indices = np.where(
            field_counts > field, values.take(corner_starts + field, mode="clip"), 0
        )
        indices = raw_indices - 1
        if (raw_indices < 0).any():
            preceding_counts = np.repeat(statements.count_before_each_face(keyword), polygon_sizes)
            indices = np.where(raw_indices < 0, raw_indices + preceding_counts, indices)
        is_invalid = (indices < 0) | (indices >= count)
        if keyword == "v" and is_invalid.any():
            raise make_vertex_index_error(raw_indices[is_invalid][0], count)
        if raw_indices[is_invalid].any():
            assets.add_warning(f"some `{keyword}` indices are out of range for {count} values")
        if not is_invalid.all():
            indices[is_invalid] = -1
            corners[keyword] = indices
    return polygon_sizes, corners


def _parse_smoothing_groups(statements: StatementIndex) -> Array:
    """Return the smoothing group id of each polygon, or 0 if it is in no group."""
    group_ids = {"": 0, "0": 0, "off": 0}
    names = [line.partition("#")[0].strip().lower() for line in statements.parse_strings("s")]
    groups = [0] + [group_ids.setdefault(name, len(group_ids)) for name in names]
    return np.array(groups)[statements.count_before_each_face("s")]


def _add_smooth_normals(
    positions: Array,
    faces: Array,
    smoothing_groups: Array,
    indices: dict[str, Array],
    attributes: dict[str, Array],
) -> None:
    """Add area-weighted vertex normals, per smoothing group, to `attributes` and `indices`."""
    face_indices = np.flatnonzero(smoothing_groups > 0)
    normal_indices, source_vertices, _ = split_vertices(
        faces[face_indices], len(positions), [np.repeat(smoothing_groups[face_indices], 3)]
    )
    normal_sums = np.column_stack(
        [
            np.bincount(normal_indices.ravel(), np.repeat(component, 3), len(source_vertices))
            for component in compute_area_vectors(positions, faces[face_indices]).T
        ]
    )
    lengths = np.linalg.norm(normal_sums, axis=1, keepdims=True)
    normals = normal_sums / np.where(lengths > 0, lengths, 1)
    stored_normals = attributes.get("vn", np.zeros((1, 3)))
    attributes["vn"] = np.vstack([stored_normals, normals, np.zeros(3)], dtype=np.float32)
    indices.setdefault("vn", np.full(faces.shape, -1))
    indices["vn"][face_indices] = normal_indices + len(stored_normals)


def _assign_parts(
    statements: StatementIndex, assets: AssetResolver, has_attributes: bool
) -> tuple[Array, list[tuple[str | None, Material | None]]]:
    """Return the part index of each polygon, and the (name, material) of each part.

    A file with no attributes and no materials is one part, which preserves its vertex order.
    """
    library = MaterialLibrary(statements.parse_strings("mtllib"), assets)
    object_names = [None] + [
        re.sub(r"\s#\s.*", "", name).rstrip() or None for name in statements.parse_strings("o")
    ]
    material_names = [None, *statements.parse_strings("usemtl")]
    object_indices = statements.count_before_each_face("o")
    material_indices = statements.count_before_each_face("usemtl")
    run_starts = np.flatnonzero(np.diff(object_indices + material_indices, prepend=-1))
    runs = [
        (object_names[object_indices[start]], material_names[material_indices[start]])
        for start in run_starts
    ]
    materials = library.build_materials(dict.fromkeys(name for _, name in runs if name))
    if not (has_attributes or materials or len({object_name for object_name, _ in runs}) == 1):
        runs = [(None, None)] * len(runs)
    part_indices: dict[tuple[str | None, str | None], int] = {}
    part_settings: list[tuple[str | None, Material | None]] = []
    run_parts = []
    for object_name, material_name in runs:
        material = materials.get(material_name or "")
        key = object_name, material_name if material else None
        if key not in part_indices:
            part_indices[key] = len(part_settings)
            part_settings.append((object_name or key[1], material))
        run_parts.append(part_indices[key])
    return np.repeat(run_parts, np.diff(run_starts, append=len(material_indices))), part_settings
