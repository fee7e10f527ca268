"""Conversion of a glTF mesh's primitives, with morph targets and skinning applied."""

from collections.abc import Sequence

import numpy as np

from taichi_pt.importers.builders import LINES_WARNING, build_geometry, build_point_clouds
from taichi_pt.importers.colors import decode_linear_colors
from taichi_pt.importers.gltf.container import Json
from taichi_pt.importers.gltf.document import Document
from taichi_pt.importers.gltf.material_cache import MaterialBinding, MaterialCache
from taichi_pt.importers.imported_scene import ImportedPointCloud, ImportedScene
from taichi_pt.importers.mesh_operations import merge_parts
from taichi_pt.importers.polygons import triangulate_strips
from taichi_pt.scene.materials import Diffuse, Emissive, Material, Principled
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.util.validation import Array

_SUPPORTED_MODES = _POINTS, _TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = 0, 4, 5, 6


def convert_mesh(
    document: Document,
    materials: MaterialCache,
    mesh_index: int,
    morph_weights: Sequence[float],
    joint_matrices: Array | None,
) -> ImportedScene:
    """Convert a mesh. If it is skinned, `joint_matrices` transform it to world space."""
    mesh = ImportedScene()
    for primitive in document.json["meshes"][mesh_index]["primitives"]:
        mode = primitive.get("mode", _TRIANGLES)
        if mode not in _SUPPORTED_MODES:
            document.assets.add_warning(LINES_WARNING)
        elif "POSITION" in primitive["attributes"]:
            document.decode_draco_primitive(primitive)
            binding = materials.get_binding(primitive.get("material"))
            arrays = _read_attributes(document, primitive, binding.uv_sets, morph_weights)
            if joint_matrices is not None and "JOINTS_0" in primitive["attributes"]:
                matrices = _blend_joint_matrices(document, primitive["attributes"], joint_matrices)
                _apply_skinning(arrays, matrices)
            if "indices" in primitive:
                indices = document.read_accessor(primitive["indices"]).ravel()
            else:
                indices = np.arange(len(arrays["POSITION"]), dtype=np.int32)
            if mode == _POINTS:
                mesh.point_clouds += _convert_points(
                    _select_vertices(arrays, indices), binding.material
                )
            elif len(indices) >= 3:
                mesh.parts.append(_build_part(arrays, _assemble_triangles(indices, mode), binding))
    mesh.parts = merge_parts(mesh.parts)
    return mesh


def count_triangles_and_points(document: Document, mesh_index: int) -> int:
    """Return an upper bound from the accessors' declared counts, without reading their data."""
    total = 0
    for primitive in document.json["meshes"][mesh_index]["primitives"]:
        mode = primitive.get("mode", _TRIANGLES)
        if mode in _SUPPORTED_MODES and "POSITION" in primitive["attributes"]:
            accessor_index = primitive.get("indices", primitive["attributes"]["POSITION"])
            count = document.get_accessor_count(accessor_index)
            total += count // 3 if mode == _TRIANGLES else count
    return total


def _read_attributes(
    document: Document, primitive: Json, uv_sets: Sequence[int], morph_weights: Sequence[float]
) -> dict[str, Array]:
    names = ["POSITION", "NORMAL", "TANGENT", "COLOR_0", *(f"TEXCOORD_{n}" for n in uv_sets)]
    accessors = primitive["attributes"]
    arrays = {
        name: document.read_float_accessor(accessors[name]) for name in names if name in accessors
    }
    for weight, target in zip(morph_weights, primitive.get("targets", ()), strict=False):
        for name in target.keys() & arrays.keys() if weight else ():
            deltas = document.read_float_accessor(target[name])
            arrays[name] = arrays[name].copy()
            arrays[name][:, : deltas.shape[1]] += weight * deltas
    return arrays


def _select_vertices(arrays: dict[str, Array], indices: Array) -> dict[str, Array]:
    return {name: values[indices] for name, values in arrays.items()}


def _blend_joint_matrices(document: Document, attributes: Json, joint_matrices: Array) -> Array:
    """Return the 3x4 matrix of linear blend skinning for each vertex."""
    set_ids = [name.removeprefix("JOINTS_") for name in attributes if name.startswith("JOINTS_")]
    joints = np.hstack([document.read_accessor(attributes[f"JOINTS_{n}"]) for n in set_ids])
    weights = np.hstack([document.read_float_accessor(attributes[f"WEIGHTS_{n}"]) for n in set_ids])
    weights = weights.astype(float)
    weights[~weights.any(axis=1), 0] = 1
    weights /= weights.sum(axis=1, keepdims=True)
    blended = np.zeros((len(joints), 3, 4))
    for joint_column, weight_column in zip(joints.T, weights.T, strict=True):
        if weight_column.any():
            matrices = joint_matrices[:, :3].take(joint_column.astype(int), 0, mode="clip")
            blended += weight_column[:, None, None] * matrices
    return blended


def _apply_skinning(arrays: dict[str, Array], matrices: Array) -> None:
    linear = matrices[:, :, :3]
    arrays["POSITION"] = np.einsum("nij,nj->ni", linear, arrays["POSITION"]) + matrices[:, :, 3]
    if "NORMAL" in arrays:
        cofactors = np.cross(linear[:, [1, 2, 0]], linear[:, [2, 0, 1]])
        normals = np.einsum("nij,nj->ni", cofactors, arrays["NORMAL"])
        arrays["NORMAL"] = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)
    if "TANGENT" in arrays:
        tangents = np.einsum("nij,nj->ni", linear, arrays["TANGENT"][:, :3])
        arrays["TANGENT"] = np.column_stack([tangents, arrays["TANGENT"][:, 3]])


def _assemble_triangles(indices: Array, mode: int) -> Array:
    if mode == _TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    if mode == _TRIANGLE_STRIP:
        return triangulate_strips(indices)
    return np.column_stack([np.full(len(indices) - 2, indices[0]), indices[1:-1], indices[2:]])


def _build_part(arrays: dict[str, Array], faces: Array, binding: MaterialBinding) -> Geometry:
    # Primitives may share one vertex buffer, so remove the unreferenced vertices.
    if faces.size < len(arrays["POSITION"]) > faces.max():
        vertex_indices, new_indices = np.unique(faces, return_inverse=True)
        arrays, faces = _select_vertices(arrays, vertex_indices), new_indices.reshape(-1, 3)
    colors = decode_linear_colors(arrays["COLOR_0"]) if "COLOR_0" in arrays else None
    alphas = None
    if binding.uses_alpha and colors is not None and colors.shape[1] > 3:
        alphas = colors[:, 3]
    uv_sets = [arrays.get(f"TEXCOORD_{index}") for index in binding.uv_sets]
    if uv_sets[0] is None:
        uv_sets[0] = uv_sets[-1]
    return build_geometry(
        arrays["POSITION"],
        faces,
        material=binding.material,
        normals=arrays.get("NORMAL"),
        tangents=arrays.get("TANGENT") if "NORMAL" in arrays else None,
        uvs=[_flip_v(uv) for uv in uv_sets if uv is not None],
        colors=None if colors is None else colors[:, :3],
        alphas=alphas,
    )


def _flip_v(uv: Array) -> Array:
    flipped = uv.astype(np.float32)
    np.subtract(1, flipped[:, 1], out=flipped[:, 1])
    return flipped


def _convert_points(
    arrays: dict[str, Array], material: Material | None
) -> list[ImportedPointCloud]:
    """Multiply the point colours by the colour of `material`, because a cloud has no material."""
    points = arrays["POSITION"]
    colors = decode_linear_colors(arrays["COLOR_0"][:, :3]) if "COLOR_0" in arrays else None
    tint = None
    if isinstance(material, Diffuse | Emissive):
        tint = material.color
    elif isinstance(material, Principled) and not material.emits:
        tint = material.base_color
    if isinstance(tint, tuple):
        colors = decode_linear_colors((np.ones(points.shape) if colors is None else colors) * tint)
    return build_point_clouds(points, colors)
