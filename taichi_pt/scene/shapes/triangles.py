"""The parts of a mesh, whose vertices may be on the device."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from taichi_pt import device
from taichi_pt.scene.shapes.device_points import DevicePoints, create_placeholder, is_on_device
from taichi_pt.scene.shapes.geometry import Geometry, validate_faces, validate_geometry
from taichi_pt.util.validation import Array, make_read_only, validate_finite_array


class Topology:
    """An identity token that is shared by all versions of a mesh that have the same faces."""

    used_vertex_indices: Array | None = None  # the vertices that faces reference, once computed


@dataclass(frozen=True, eq=False)
class Triangles:
    """If `points` or `normals` is set, the matching arrays in `stored` are placeholders."""

    placeholder_parts: list[Geometry]
    points: DevicePoints | None = None
    normals: DevicePoints | None = None
    topology: Topology = field(default_factory=Topology)

    @staticmethod
    def from_arrays(vertices: Any, faces: Any, template: Geometry) -> "Triangles":
        """Create a single part, with the name and material of `template`."""
        points = DevicePoints.from_source("vertices", vertices) if is_on_device(vertices) else None
        if points:
            part = Geometry(create_placeholder(len(points)), validate_faces(faces, len(points)))
        else:
            part = validate_geometry(vertices, faces)
        return Triangles([replace(part, name=template.name, material=template.material)], points)

    @cached_property
    def parts(self) -> list[Geometry]:
        """The parts with all arrays on the host. Device arrays are read back on first use."""
        if self.points is None:
            return self.placeholder_parts
        return self._split_into_parts(
            self.points.array, self.normals.array if self.normals else None
        )

    @cached_property
    def bounds(self) -> Array:
        if self.points:
            return self.points.bounds
        vertices = np.ascontiguousarray(
            concatenate_arrays([part.vertices for part in self.placeholder_parts]).T
        )
        return np.array([vertices.min(axis=1), vertices.max(axis=1)])

    @cached_property
    def used_bounds(self) -> Array:
        """The bounds of the `points` that faces reference. Unused vertices may lie anywhere."""
        assert self.points is not None
        if self.topology.used_vertex_indices is None:
            self.topology.used_vertex_indices = np.flatnonzero(
                np.bincount(self.concatenate_faces().ravel())
            ).astype(np.int32)
        if len(self.topology.used_vertex_indices) == len(self.points):
            return self.points.bounds
        return self.points.compute_bounds(device.upload_array(self.topology.used_vertex_indices))

    def get_part_offsets(self, attribute: str) -> Array:
        """Return each part's offset into the concatenated "vertices" or "faces", then the total."""
        return np.cumsum(
            [0, *(len(getattr(part, attribute)) for part in self.placeholder_parts)], dtype=np.int32
        )

    def concatenate_faces(self) -> Array:
        starts = self.get_part_offsets("vertices")
        return concatenate_arrays(
            [part.faces + starts[i] for i, part in enumerate(self.placeholder_parts)]
        )

    def replace_vertices(self, vertices: Any, normals: DevicePoints | None = None) -> "Triangles":
        if is_on_device(vertices):
            vertices = DevicePoints.from_source("vertices", vertices)
        points = vertices if isinstance(vertices, DevicePoints) else None
        array = (
            create_placeholder(len(points))
            if points
            else validate_finite_array("vertices", vertices)
        )
        if array.shape != (shape := (int(self.get_part_offsets("vertices")[-1]), 3)):
            raise ValueError(
                f"vertices must keep shape {shape}, got {array.shape}: "
                "set_triangles() changes their number"
            )
        return Triangles(
            self._split_into_parts(array, array if normals else None),
            points,
            normals,
            self.topology,
        )

    def replace_faces(self, faces: Any) -> "Triangles":
        vertex_starts, face_starts = (
            self.get_part_offsets("vertices"),
            self.get_part_offsets("faces"),
        )
        vertex_indices = validate_faces(faces, vertex_starts[-1])
        count_changed = len(vertex_indices) != face_starts[-1]
        if count_changed and len(self.placeholder_parts) > 1:
            raise ValueError(
                f"faces must stay {face_starts[-1]} in a mesh of several parts, got "
                f"{len(vertex_indices)}: set_triangles() makes it one part"
            )
        parts = [
            replace(
                part,
                faces=validate_faces(part_faces - vertex_starts[i], len(part.vertices)),
                colors=None if count_changed and part.colors_by_face else part.colors,
                normals=None,
                tangents=None,
            )
            for i, (part, part_faces) in enumerate(
                zip(
                    self.placeholder_parts, np.split(vertex_indices, face_starts[1:-1]), strict=True
                )
            )
        ]
        return Triangles(parts, self.points)

    def _split_into_parts(self, vertices: Array, normals: Array | None) -> list[Geometry]:
        starts = self.get_part_offsets("vertices")
        return [
            replace(
                part,
                vertices=vertices[starts[i] : starts[i + 1]],
                normals=None if normals is None else normals[starts[i] : starts[i + 1]],
                tangents=None,
            )
            for i, part in enumerate(self.placeholder_parts)
        ]


def concatenate_arrays(arrays: list[Array]) -> Array:
    return make_read_only(arrays[0] if len(arrays) == 1 else np.concatenate(arrays))
