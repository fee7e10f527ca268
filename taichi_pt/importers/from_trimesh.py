"""Conversion of trimesh meshes, point clouds and scenes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import trimesh
from trimesh import triangles, unitize

from taichi_pt.importers.builders import build_geometry, build_point_cloud_scene
from taichi_pt.importers.colors import decode_linear_colors, decode_srgb_colors
from taichi_pt.importers.flattening import MeshReference, flatten_nodes
from taichi_pt.importers.imported_scene import ImportedScene
from taichi_pt.importers.mesh_operations import split_by_label
from taichi_pt.importers.trimesh_materials import TrimeshMaterialCache
from taichi_pt.scene.materials import Principled
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.util.validation import Array


def import_trimesh(source: Any, add_warning: Callable[[str], None]) -> ImportedScene:
    if isinstance(source, trimesh.Trimesh):
        material_cache = TrimeshMaterialCache(_get_materials(source), add_warning)
        return ImportedScene(_convert_mesh(source, material_cache))
    if isinstance(source, trimesh.PointCloud):
        return _convert_point_cloud(source)
    if not isinstance(source, trimesh.Scene):
        raise TypeError(
            "source must be a path, a trimesh.Trimesh, Scene or PointCloud, or (vertices, faces); "
            f"got {type(source).__name__}"
        )
    nodes_by_geometry: dict[int, list[tuple[Any, Array, str]]] = {}
    for node in source.graph.nodes_geometry:
        matrix, geometry_name = source.graph[node]
        if (geometry := source.geometry.get(geometry_name)) is not None:
            nodes_by_geometry.setdefault(id(geometry), []).append((geometry, matrix, str(node)))
    material_cache = TrimeshMaterialCache(
        (
            material
            for nodes in nodes_by_geometry.values()
            for material in _get_materials(nodes[0][0])
        ),
        add_warning,
    )
    references = []
    for nodes in nodes_by_geometry.values():
        (geometry, *_), matrices, names = zip(*nodes, strict=True)
        if isinstance(geometry, trimesh.PointCloud):
            references.append(MeshReference(_convert_point_cloud(geometry), matrices, names))
        elif not isinstance(geometry, trimesh.Trimesh):
            add_warning(
                f"node {names[0]} is a {type(geometry).__name__}: lines and voxels are not rendered"
            )
        elif len(geometry.faces):
            mesh = ImportedScene(_convert_mesh(geometry, material_cache))
            references.append(MeshReference(mesh, matrices, names))
    return flatten_nodes(references)


def _convert_point_cloud(source: Any) -> ImportedScene:
    has_colors = source.colors is not None and len(source.colors) == len(source.vertices) > 0
    colors = _decode_colors(source, np.asarray(source.colors)[:, :3]) if has_colors else None
    return build_point_cloud_scene(source.vertices, colors)


def _convert_mesh(mesh: Any, material_cache: TrimeshMaterialCache) -> list[Geometry]:
    """Return one part for each material of `mesh`."""
    visual, colors = mesh.visual, _get_stored_colors(mesh)
    uv = getattr(visual, "uv", None)
    has_alpha = colors is not None and colors.shape[1] == 4 and visual.kind == "texture"
    geometry = build_geometry(
        mesh.vertices,
        mesh.faces,
        normals=_get_authored_normals(mesh),
        uvs=[] if uv is None or not len(uv) else [np.array(uv[:, :2], np.float32)],
        colors=None if colors is None else _decode_colors(mesh, colors[:, :3]),
        colors_by_face=visual.kind == "face",
        alphas=decode_linear_colors(colors[:, 3]) if colors is not None and has_alpha else None,
    )
    source_materials = _get_materials(mesh)
    material_indices = getattr(visual, "face_materials", None)
    if material_indices is None or len(source_materials) == 1:
        material_indices = [0]
    elif len(material_indices) != len(geometry.faces):
        raise ValueError(
            f"face_materials has {len(material_indices)} items for {len(geometry.faces)} faces"
        )
    parts = []
    for index, part in split_by_label(geometry, np.asarray(material_indices)):
        material = material_cache.get_material(source_materials[index])
        uses_alpha = getattr(source_materials[index], "alphaMode", None) in ("BLEND", "MASK")
        alphas = part.alphas if uses_alpha and isinstance(material, Principled) else None
        parts.append(replace(part, material=material, alphas=alphas))
    return parts


def _get_materials(geometry: Any) -> list[Any]:
    """Return the trimesh materials of `geometry`, or `[None]` if it has none."""
    material = getattr(getattr(geometry, "visual", None), "material", None)
    return getattr(material, "materials", [material]) or [None]


def _get_stored_colors(mesh: Any) -> Array | None:
    visual = mesh.visual
    if visual.kind in ("vertex", "face"):
        return np.asarray(getattr(visual, f"{visual.kind}_colors"))
    for container in (visual, mesh) if visual.kind == "texture" else ():
        colors = container.vertex_attributes.get("color")
        if np.shape(colors) in ((len(mesh.vertices), 3), (len(mesh.vertices), 4)):
            return np.asarray(colors)
    return None


def _decode_colors(source: Any, colors: Array) -> Array:
    """Treat float colours as linear, and integer colours as sRGB unless they come from glTF."""
    is_linear = "from_gltf_primitive" in source.metadata or colors.dtype.kind == "f"
    return decode_linear_colors(colors) if is_linear else decode_srgb_colors(colors)


def _get_authored_normals(mesh: Any) -> Array | None:
    """Return the file's normals, which trimesh stores in the same cache entry as computed ones."""
    normals = mesh._cache["vertex_normals"]
    if normals is None or not (np.isfinite(normals).all() and normals.any()):
        return None
    return None if _are_computed_normals(mesh, normals) else np.array(normals)


def _are_computed_normals(mesh: Any, normals: Array) -> bool:
    """Return whether trimesh computed `normals`, in which case they would smooth every crease.

    Computed normals equal the angle-weighted mean of the face normals to double precision, which
    stored normals do not. Only a sample of the vertices is tested.
    """
    faces = np.asarray(mesh.faces)
    sample_indices = faces[:: max(len(faces) // 64, 1), 0]
    adjacent_faces = faces[np.isin(faces, sample_indices).any(axis=1)]
    positions, normal_sums = mesh.vertices[adjacent_faces], np.zeros_like(normals)
    np.add.at(
        normal_sums,
        adjacent_faces,
        triangles.angles(positions)[..., None] * unitize(triangles.cross(positions))[:, None],
    )
    errors = np.abs(unitize(normal_sums[sample_indices]) - normals[sample_indices])
    return bool(errors.max() < 1e-10)
