"""Indexed triangles with their per-vertex and per-face attributes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from taichi_pt.scene.materials import Material
from taichi_pt.scene.schema import FieldRole, Schema, Storable, StoredField
from taichi_pt.util.validation import Array, make_read_only, validate_array, validate_finite_array

_IDENTITY = make_read_only(np.eye(4))


@dataclass(frozen=True, eq=False)
class Geometry(Storable):
    """One part of a mesh, as read-only arrays. Create it with `validate_geometry`."""

    vertices: Array  # float64, so that a model far from the origin keeps its detail
    faces: Array
    normals: Array | None = None  # for each vertex
    colors: Array | None = None  # linear RGB for each vertex, or face
    colors_by_face: bool = False
    name: str | None = None
    material: Material | None = None  # the imported material; `colors` multiply its colour
    uvs: tuple[Array, ...] = ()  # up to two sets, for each vertex; (0, 0) is the bottom left
    tangents: Array | None = None  # the +u direction; w is 1 if +v is normal x tangent, else -1
    alphas: Array | None = None  # for each vertex; they multiply the material's opacity

    SCHEMA = Schema(
        "Geometry",
        StoredField("vertices", role=FieldRole.POSITIONS),
        "faces",
        StoredField("normals", role=FieldRole.POSITIONS),
        "colors colors_by_face",
        StoredField("name", role=FieldRole.METADATA),
        "material uvs tangents alphas",
    )

    @classmethod
    def _restore_instance(cls, values: dict[str, Any]) -> Self:
        validate_geometry(values["vertices"], values["faces"])
        return super()._restore_instance(values)

    def get_used_vertices(self) -> Array:
        """Return the vertices that at least one face references."""
        is_used = np.zeros(len(self.vertices), bool)
        is_used[self.faces] = True
        return self.vertices if is_used.all() else self.vertices[is_used]

    def apply_transform(self, matrix: Array) -> "Geometry":
        """Apply a 4x4 `matrix`. A reflection reverses the winding, so faces still point out."""
        if np.array_equal(matrix, _IDENTITY):
            return self
        linear = matrix[:3, :3]
        is_mirrored = np.linalg.det(linear) < 0
        normals, scaled = self.normals, linear / (np.abs(linear).max() or 1)
        if normals is not None:
            normals = make_read_only(normals @ compute_normal_matrix(linear).T)
        tangents = self.tangents
        if tangents is not None:
            signs = -tangents[:, 3] if is_mirrored else tangents[:, 3]
            tangents = make_read_only(np.column_stack([tangents[:, :3] @ scaled.T, signs]))
        return replace(
            self,
            tangents=tangents,
            vertices=make_read_only(self.vertices @ linear.T + matrix[:3, 3]),
            faces=self.faces[:, ::-1] if is_mirrored else self.faces,
            normals=normals,
        )

    def compute_vertex_normals(self) -> Array:
        """Return unit normals: `normals`, or else the area-weighted mean of adjacent faces."""
        normals = self.normals
        if normals is None:
            weights = np.repeat(compute_area_vectors(self.vertices, self.faces), 3, axis=0).T
            vertex_indices, count = self.faces.ravel(), len(self.vertices)
            normals = np.column_stack(
                [np.bincount(vertex_indices, axis, count) for axis in weights]
            )
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        return np.asarray(normals / np.where(lengths > 0, lengths, 1))


def compute_normal_matrix(linear: Array) -> Array:
    """Return a positive multiple of the inverse transpose. Cofactors allow a singular matrix."""
    wrapped = (linear / (np.abs(linear).max() or 1)).take([1, 2, 0, 1], 0).take([1, 2, 0, 1], 1)
    cofactors = wrapped[:3, :3] * wrapped[1:, 1:] - wrapped[:3, 1:] * wrapped[1:, :3]
    return np.asarray(-cofactors if np.linalg.det(linear) < 0 else cofactors)


def validate_geometry(vertices: Any, faces: Any) -> Geometry:
    points = validate_finite_array("vertices", vertices)
    if not points.size:
        raise ValueError("The mesh is empty: it has no vertices")
    if points.ndim != 2 or points.shape[1] != 3:
        raise ValueError(f"vertices must have shape (n, 3), got {points.shape}")
    return Geometry(points, validate_faces(faces, len(points)))


def validate_faces(faces: Any, vertex_count: int) -> Array:
    vertex_indices = validate_array("faces", faces)
    if not vertex_indices.size:
        raise ValueError("The mesh is empty: it has no faces")
    if vertex_indices.ndim != 2 or vertex_indices.shape[1] != 3:
        raise ValueError(f"faces must have shape (n, 3), got {vertex_indices.shape}")
    if vertex_indices.dtype.kind not in "iu":
        raise TypeError(f"faces must be integers, got {vertex_indices.dtype}")
    if vertex_indices.min() < 0 or vertex_indices.max() >= vertex_count:
        row = np.argwhere((vertex_indices < 0) | (vertex_indices >= vertex_count))[0][0]
        raise ValueError(
            f"faces are out of range: face {row} is {vertex_indices[row].tolist()}, "
            f"and there are {vertex_count} vertices"
        )
    return make_read_only(vertex_indices.astype(np.int32, order="C"))


def validate_transform(name: str, matrix: Any) -> Array:
    if matrix is None:
        return _IDENTITY
    matrix = validate_array(name, matrix)
    if matrix.shape != (4, 4):
        raise ValueError(f"{name} must be a 4x4 matrix, got shape {matrix.shape}")
    return np.asarray(validate_transforms(name, matrix[None])[0])


def validate_transforms(name: str, matrices: Any) -> Array:
    result = validate_finite_array(name, matrices)
    if result.shape[1:] != (4, 4) or not len(result):
        raise ValueError(f"{name} must have shape (n, 4, 4), got {result.shape}")
    is_invalid = np.abs(result[:, 3] - (0, 0, 0, 1)).max(axis=1) > 1e-5
    if is_invalid.any():
        raise ValueError(
            f"{name} must end in the row (0, 0, 0, 1), got {result[is_invalid][0, 3].tolist()}: "
            "the translation goes in the last column"
        )
    return result


def compute_area_vectors(vertices: Array, faces: Array) -> Array:
    """Return each face's normal, scaled by its area."""
    a, b, c = (vertices[faces[:, corner]].astype(np.float64) for corner in range(3))
    return np.cross(b - a, c - a) / 2
