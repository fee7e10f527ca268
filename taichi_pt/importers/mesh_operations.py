"""Splitting and merging of indexed triangle meshes. A corner is one vertex of one face."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.util.validation import Array, make_read_only

_VERTEX_ATTRIBUTES = ("vertices", "normals", "tangents", "colors", "alphas")


def split_vertices(
    faces: Array, vertex_count: int, corner_keys: Sequence[Array]
) -> tuple[Array, Array, Array]:
    """Duplicate each vertex whose corners differ in any of `corner_keys`, shaped like `faces`.

    The original vertices keep their indices, and the duplicates are appended. Return the new
    faces and, for each new vertex, the index of its source vertex and the index in
    `faces.ravel()` of one corner that uses it.
    """
    vertex_indices, keys = faces.ravel(), [key.ravel() for key in corner_keys]
    source_corners = np.zeros(vertex_count, np.intp)
    source_corners[vertex_indices] = np.arange(len(vertex_indices))
    representatives = source_corners[vertex_indices]
    is_seam = np.zeros(len(vertex_indices), bool)
    for key in keys:
        is_seam |= key[representatives] != key
    seam_corners = np.flatnonzero(is_seam)
    seam_corners = seam_corners[np.lexsort([key[seam_corners] for key in (*keys, vertex_indices)])]
    is_new_vertex = np.arange(len(seam_corners)) == 0
    for key in (*keys, vertex_indices):
        is_new_vertex[1:] |= key[seam_corners[1:]] != key[seam_corners[:-1]]
    new_indices = vertex_indices.copy()
    new_indices[seam_corners] = vertex_count + np.cumsum(is_new_vertex) - 1
    new_corners = seam_corners[is_new_vertex]
    source_vertices = np.concatenate([np.arange(vertex_count), vertex_indices[new_corners]])
    source_corners = np.concatenate([source_corners, new_corners])
    return new_indices.reshape(-1, 3), source_vertices, source_corners


def split_by_label(geometry: Geometry, face_labels: Array) -> Iterator[tuple[int, Geometry]]:
    """Yield each label with the submesh of its faces. Vertices keep their relative order."""
    if (face_labels == face_labels[0]).all():
        yield int(face_labels[0]), geometry
        return
    order = np.argsort(face_labels, kind="stable")
    index_map = np.zeros(len(geometry.vertices), np.int32)
    for face_indices in np.split(order, np.flatnonzero(np.diff(face_labels[order])) + 1):
        faces = geometry.faces.take(face_indices, axis=0)
        sorted_indices = np.sort(faces, axis=None)
        vertex_indices = sorted_indices[np.append(True, sorted_indices[1:] != sorted_indices[:-1])]
        index_map[vertex_indices] = np.arange(len(vertex_indices))
        submesh = _extract_submesh(geometry, vertex_indices, face_indices, index_map[faces])
        yield int(face_labels[face_indices[0]]), submesh


def _extract_submesh(
    geometry: Geometry, vertex_indices: Array, face_indices: Array, faces: Array
) -> Geometry:
    def select_rows(name: str, arrays: Sequence[Array]) -> Array:
        is_per_face = name == "colors" and geometry.colors_by_face
        return arrays[0].take(face_indices if is_per_face else vertex_indices, axis=0)

    attributes = _combine_attributes([geometry], select_rows)
    return replace(geometry, faces=make_read_only(faces), **attributes)


def merge_parts(parts: Sequence[Geometry]) -> list[Geometry]:
    """Concatenate the `parts` that have the same material and the same set of attributes."""
    if len(parts) == 1:
        return list(parts)
    groups: dict[Any, list[Geometry]] = {}
    for part in parts:
        missing_attributes = tuple(getattr(part, name) is None for name in _VERTEX_ATTRIBUTES)
        key = id(part.material), len(part.uvs), part.colors_by_face, missing_attributes
        groups.setdefault(key, []).append(part)
    return [group[0] if len(group) == 1 else _concatenate_parts(group) for group in groups.values()]


def _concatenate_parts(parts: list[Geometry]) -> Geometry:
    offsets = np.cumsum([0] + [len(part.vertices) for part in parts], dtype=np.int32)
    faces = np.concatenate([part.faces + offsets[index] for index, part in enumerate(parts)])
    attributes = _combine_attributes(parts, lambda _, arrays: np.concatenate(arrays))
    return replace(parts[0], faces=make_read_only(faces), **attributes)


def _combine_attributes(
    parts: list[Geometry], combine_arrays: Callable[[str, Sequence[Array]], Array]
) -> dict[str, Any]:
    """Call `combine_arrays(name, arrays)` for each array field of `parts` except `faces`."""
    attributes: dict[str, Any] = {
        name: make_read_only(combine_arrays(name, [getattr(part, name) for part in parts]))
        for name in _VERTEX_ATTRIBUTES
        if getattr(parts[0], name) is not None
    }
    uv_sets = zip(*(part.uvs for part in parts), strict=True)
    attributes["uvs"] = tuple(make_read_only(combine_arrays("uvs", uvs)) for uvs in uv_sets)
    return attributes
