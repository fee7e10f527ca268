"""The triangle mesh shape."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from taichi_pt import device
from taichi_pt.scene.bounds import BoundingSpheres, transform_box_corners
from taichi_pt.scene.color import validate_linear_colors
from taichi_pt.scene.editable import SCENE_OBJECT_FIELDS, TrackedAttribute
from taichi_pt.scene.materials import Material, get_default_material
from taichi_pt.scene.schema import Schema, StoredField
from taichi_pt.scene.shapes.attributes import validate_material
from taichi_pt.scene.shapes.device_points import DevicePoints, is_on_device
from taichi_pt.scene.shapes.fields import MeshFields
from taichi_pt.scene.shapes.geometry import Geometry, validate_transform
from taichi_pt.scene.shapes.shape import Shape, TriangleProxy
from taichi_pt.scene.shapes.triangles import Triangles, concatenate_arrays
from taichi_pt.util.hashing import hash_array
from taichi_pt.util.validation import (
    Array,
    allow_none,
    validate_choice,
    validate_finite_array,
    validate_flag,
)

_EMPTY_PART = Geometry(np.zeros((0, 3)), np.zeros((0, 3), np.int32))


class Mesh(Shape):
    """A triangle mesh, copied from a path, a trimesh object or `(vertices, faces)`.

    With no `material` it keeps the source's materials and colours, or else is diffuse grey.
    `colors`, one for each vertex or face, multiply the material's colour. `uv`, one or two
    per-vertex sets, replaces the source's. `smooth=None` uses the source's normals, or else keeps
    creases sharp; `True` smooths every edge; `False` is flat shading. `cull` hides "front" or
    "back" faces from camera rays only. Its arrays are read-only: edit it by assignment.

    Vertices may be a Taichi field or ndarray, or a torch tensor, and then stay on the device.
    """

    __slots__ = ("_colors", "_fields", "triangles")
    material = TrackedAttribute(validate_material)
    transform = TrackedAttribute(validate_transform)
    """The 4x4 matrix from `vertices` to the world."""
    smooth = TrackedAttribute(allow_none(validate_flag))
    cull = TrackedAttribute(allow_none(partial(validate_choice, options=("front", "back"))))

    SCHEMA = Schema(
        "Mesh",
        StoredField("parts", "_host_parts", placeholder_attribute="_placeholder_parts"),
        "material transform colors smooth cull",
        *SCENE_OBJECT_FIELDS,
    )

    def __init__(
        self,
        source: Any,
        material: Material | None = None,
        *,
        transform: Any = None,
        colors: Any = None,
        uv: Any = None,
        smooth: bool | None = None,
        cull: str | None = None,
        name: str | None = None,
        asset_root: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(name)
        self.material, self.transform, self.smooth, self.cull = material, transform, smooth, cull
        if isinstance(source, Triangles):
            self.triangles = source
        elif isinstance(source, tuple | list) and len(source) == 2 and is_on_device(source[0]):
            self.triangles = Triangles.from_arrays(source[0], source[1], _EMPTY_PART)
        else:
            from taichi_pt.importers.registry import import_geometries  # the one upward import

            self.triangles = Triangles(import_geometries(source, asset_root))
        self.colors = colors
        if uv is not None:
            self.uv = uv

    def _initialize_state(self) -> None:
        super()._initialize_state()
        self._fields: MeshFields | None = None

    def __copy__(self) -> Self:
        duplicate = super().__copy__()
        duplicate._fields = None
        return duplicate

    @property
    def _host_parts(self) -> tuple[Geometry, ...]:
        return tuple(self.triangles.parts)

    @_host_parts.setter
    def _host_parts(self, parts: tuple[Geometry, ...]) -> None:
        self.triangles = Triangles(list(parts))

    @property
    def _placeholder_parts(self) -> list[Geometry]:
        return self.triangles.placeholder_parts

    @property
    def has_imported_emission(self) -> bool:
        return self.material is None

    def iter_bounding_spheres(self, read_back: bool = True) -> Iterator[BoundingSpheres]:
        if self.triangles.points and not read_back:
            corners = transform_box_corners(self.triangles.used_bounds, self.transform[None])
            yield BoundingSpheres(corners[0])
        else:
            yield from (
                BoundingSpheres(part.get_used_vertices()) for part, _ in self.get_world_parts()
            )

    def hash_positions(self) -> str | None:
        if self.triangles.points is not None:
            return None
        arrays = (
            array
            for part in self.triangles.placeholder_parts
            for array in (part.vertices, part.normals)
        )
        return "".join(hash_array(array) for array in arrays if array is not None)

    def get_triangle_proxies(self) -> list[TriangleProxy]:
        return [TriangleProxy(geometry, material) for geometry, material in self.get_world_parts()]

    @property
    def materials(self) -> tuple[Material, ...]:
        """The effective material of each part."""
        return tuple(
            self.material
            or part.material
            or get_default_material(self._colors is not None or part.colors is not None)
            for part in self.triangles.placeholder_parts
        )

    @property
    def emits(self) -> bool:
        return any(material.emits for material in self.materials)

    @property
    def uv(self) -> Array | None:
        """The first set, (n, 2), if every part has one. Assign (n, 2), or two sets as (2, n, 2)."""
        parts = self.triangles.placeholder_parts
        return (
            concatenate_arrays([part.uvs[0] for part in parts])
            if all(part.uvs for part in parts)
            else None
        )

    @uv.setter
    def uv(self, value: Any) -> None:
        starts = self.triangles.get_part_offsets("vertices")
        count = starts[-1]
        uv_sets = np.zeros((0, count, 2)) if value is None else validate_finite_array("uv", value)
        if uv_sets.shape[-2:] != (count, 2) or uv_sets.size > 4 * count:
            raise ValueError(
                f"uv must have shape ({count}, 2) or (2, {count}, 2), got {uv_sets.shape}"
            )
        per_part = np.split(uv_sets.reshape(-1, count, 2), starts[1:-1], axis=1)
        parts = enumerate(self.triangles.placeholder_parts)
        stored = [replace(part, uvs=tuple(per_part[i]), tangents=None) for i, part in parts]
        self.triangles = replace(self.triangles, placeholder_parts=stored)
        self.revision += 1

    @property
    def colors(self) -> Array | None:
        """The assigned per-vertex or per-face colours, as linear RGB."""
        return self._colors

    @colors.setter
    def colors(self, value: Any) -> None:
        colors = None if value is None else validate_linear_colors("colors", value)
        row_counts = (0, 0) if colors is None else self._element_counts
        if colors is not None and colors.shape not in [(n, c) for n in row_counts for c in (3, 4)]:
            raise ValueError(
                f"colors must have shape ({row_counts[0]}, 3) for the vertices or "
                f"({row_counts[1]}, 3) for the faces, got {colors.shape}"
            )
        self._colors = None if colors is None else colors[:, :3]
        self.revision += 1

    @property
    def vertices(self) -> Array:
        """(n, 3), in the source's order and before `transform`."""
        return concatenate_arrays([part.vertices for part in self.triangles.parts])

    @vertices.setter
    def vertices(self, value: Any) -> None:
        self._replace_triangles(self.triangles.replace_vertices(value))

    @property
    def faces(self) -> Array:
        """(m, 3) indices into `vertices`. Their number may change."""
        return self.triangles.concatenate_faces()

    @faces.setter
    def faces(self, value: Any) -> None:
        self._replace_triangles(self.triangles.replace_faces(value))

    def set_triangles(self, vertices: Any, faces: Any) -> None:
        """Replace the vertices and faces with any number of each.

        The mesh keeps the material of its first part, and loses its UVs and colours.
        """
        self._replace_triangles(
            Triangles.from_arrays(vertices, faces, self.triangles.placeholder_parts[0])
        )
        self._colors = None

    @property
    def fields(self) -> MeshFields:
        """`vertices`, `faces` and `normals` as Taichi fields, made on first use."""
        if self._fields is None or not self._fields.is_valid:
            fields, parts = MeshFields(self.vertices, self.faces), self.triangles.parts
            if any(part.normals is not None for part in parts):
                fields.write_field(
                    "normals", concatenate_arrays([part.compute_vertex_normals() for part in parts])
                )
            self._fields = fields
        return self._fields

    @property
    def is_dynamic(self) -> bool:
        """Whether user kernels are expected to move its vertices."""
        return self._fields is not None or self.triangles.points is not None

    def update(self) -> None:
        """Apply what a kernel has written to `fields`, or to the assigned device vertices.

        Normals are recomputed, unless the kernel wrote them too.
        """
        fields, previous = self._fields, self.triangles
        if fields is None and previous.points is None:
            raise RuntimeError(
                "update() requires mesh.fields or device vertices; this mesh has neither"
            )
        changed = fields.read_changes() if fields else {}
        updated, points = previous, previous.points
        if "vertices" in changed:
            points = DevicePoints("vertices", changed["vertices"])
        elif points:
            points = points.reload_source()
        elif changed:
            points = DevicePoints("vertices", device.upload_array(self.vertices.astype(np.float32)))
        if "faces" in changed:
            updated = previous.replace_faces(device.download_array(changed["faces"]).reshape(-1, 3))
        if changed or points is not previous.points:
            normals = DevicePoints("normals", changed["normals"]) if "normals" in changed else None
            self._replace_triangles(updated.replace_vertices(points, normals))

    def release_fields(self) -> None:
        """Free `fields`. This is slow: Taichi then recompiles every kernel in the process."""
        if self._fields is not None:
            self._fields.release_tree()
            self._fields = None

    def get_world_parts(
        self, has_instance_colors: bool = False, read_back: bool = True
    ) -> list[tuple[Geometry, Material]]:
        """Return each part in world space, with its effective colours and material.

        If `has_instance_colors`, instance colours will multiply it, so the default material is white instead of
        grey. If `read_back` is False, vertices and normals on the device are placeholders.
        """
        parts = self.triangles.parts if read_back else self.triangles.placeholder_parts
        if self._colors is not None:
            by_face = len(self._colors) != self._element_counts[0]
            starts = self.triangles.get_part_offsets("faces" if by_face else "vertices")
            per_part = np.split(self._colors, starts[1:-1])
            parts = [
                replace(part, colors=per_part[i], colors_by_face=by_face)
                for i, part in enumerate(parts)
            ]
        elif self.material is not None:
            parts = [replace(part, colors=None) for part in parts]
        if self.material is not None:
            parts = [replace(part, alphas=None) for part in parts]
        world_parts = (part.apply_transform(self.transform) for part in parts)
        default = get_default_material(False)
        materials = (
            get_default_material(has_instance_colors) if m is default else m for m in self.materials
        )
        return list(zip(world_parts, materials, strict=True))

    @property
    def _element_counts(self) -> tuple[int, int]:
        return int(self.triangles.get_part_offsets("vertices")[-1]), int(
            self.triangles.get_part_offsets("faces")[-1]
        )

    def _replace_triangles(self, triangles: Triangles) -> None:
        """Store `triangles`, discard colours that no longer fit, and synchronise `fields`."""
        fields = self._fields if self._fields and self._fields.is_valid else None
        counts = triangles.get_part_offsets("vertices")[-1], triangles.get_part_offsets("faces")[-1]
        if fields and counts != self._element_counts:
            raise ValueError(
                f"mesh.fields have a fixed size of {self._element_counts} vertices and faces, "
                f"got ({counts[0]}, {counts[1]}): call release_fields() first"
            )
        if self._colors is not None and len(self._colors) not in counts:
            self._colors = None
        previous, self.triangles = self.triangles, triangles
        self.revision += 1
        if fields:
            if triangles.topology is not previous.topology:
                fields.write_faces(self.faces)
            fields.write_field(
                "vertices", triangles.points.buffer if triangles.points else self.vertices
            )
            if triangles.normals:
                fields.write_user_normals(triangles.normals.buffer)
            else:
                fields.recompute_normals()

    def __repr__(self) -> str:
        count = len(self.materials)
        description = self.materials[0] if count == 1 else f"{count} parts"
        return self._format_repr(f"of {self._element_counts[1]} triangles, {description}")
