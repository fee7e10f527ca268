"""Instances of a mesh."""

from collections.abc import Iterator
from typing import Any

from taichi_pt.scene.bounds import BoundingSpheres, compute_bounds, transform_box_corners
from taichi_pt.scene.editable import SCENE_OBJECT_FIELDS, TrackedAttribute
from taichi_pt.scene.schema import Schema
from taichi_pt.scene.shapes.attributes import (
    check_row_count,
    validate_row_colors,
)
from taichi_pt.scene.shapes.geometry import validate_transforms
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.shape import Shape, TriangleProxy
from taichi_pt.util.validation import allow_none


def _validate_mesh(name: str, value: Any) -> Mesh:
    if not isinstance(value, Mesh):
        raise TypeError(f"{name} must be a Mesh, got {type(value).__name__}: use Mesh(...)")
    return value


class Instances(Shape):
    """An instance of `mesh` at each of `transforms`, (n, 4, 4). The triangles are stored once.

    The mesh's own transform applies first, and the mesh need not be in the scene. `colors`, one for
    each instance, multiply the material's colour.
    """

    __slots__ = ()
    mesh = TrackedAttribute(_validate_mesh)
    transforms = TrackedAttribute(validate_transforms)
    colors = TrackedAttribute(allow_none(validate_row_colors))

    SCHEMA = Schema("Instances", "mesh transforms colors", *SCENE_OBJECT_FIELDS)

    def __init__(
        self, mesh: Mesh, transforms: Any, *, colors: Any = None, name: str | None = None
    ) -> None:
        super().__init__(name)
        self.mesh, self.transforms, self.colors = mesh, transforms, colors
        self.check_row_counts()

    def check_row_counts(self) -> None:
        """Raise unless the row counts agree. Between assignments they may differ."""
        check_row_count(len(self.transforms), "instances", colors=self.colors)

    @property
    def version(self) -> object:
        return self.revision, self.mesh.revision

    @property
    def emits(self) -> bool:
        return self.mesh.emits

    @property
    def has_imported_emission(self) -> bool:
        return self.mesh.has_imported_emission

    def iter_bounding_spheres(self, read_back: bool = True) -> Iterator[BoundingSpheres]:
        matrices = self.transforms[self.transforms[:, :3, :3].any(axis=(1, 2))]  # nonzero scale
        if len(matrices):
            mesh_bounds = compute_bounds(self.mesh.iter_bounding_spheres())
            yield BoundingSpheres(transform_box_corners(mesh_bounds, matrices).reshape(-1, 3))

    def hash_positions(self) -> str | None:
        return self.mesh.hash_positions()

    def get_triangle_proxies(self) -> list[TriangleProxy]:
        proxies = self.mesh.get_triangle_proxies()
        return [proxy._replace(transforms=self.transforms) for proxy in proxies]

    def __repr__(self) -> str:
        return self._format_repr(f"of {self.mesh!r}, {len(self.transforms)} copies")
