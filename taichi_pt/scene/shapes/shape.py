"""The interface that the scene package requires of every shape."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from taichi_pt.scene.bounds import BoundingSpheres
from taichi_pt.scene.editable import SceneObject
from taichi_pt.scene.materials import Material
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.util.validation import Array


class TriangleProxy(NamedTuple):
    """Triangles that represent a shape's surface for automatic lighting."""

    geometry: Geometry
    material: Material
    transforms: Array | None = None  # (n, 4, 4) for instances; None if already in world space


class Shape(SceneObject):
    """The base class of shapes. A subclass declares a `SCHEMA` and the abstract members."""

    # It does not derive from ABC, whose slower isinstance() would run for each object per frame.
    __slots__ = ()

    @property
    @abstractmethod
    def emits(self) -> bool:
        raise NotImplementedError

    @abstractmethod
    def iter_bounding_spheres(self, read_back: bool = True) -> Iterator[BoundingSpheres]:
        """Yield world-space bounds; none if the shape is empty or unbounded.

        If `read_back` is False, positions on the device are represented by their bounding box.
        """
        raise NotImplementedError

    @abstractmethod
    def hash_positions(self) -> str | None:
        """Hash the fields with `FieldRole.POSITIONS`, which `compute_attribute_digest` excludes.

        Return "" if there are none, and None if they are on the device, to avoid a readback.
        """
        raise NotImplementedError

    def get_triangle_proxies(self) -> list[TriangleProxy]:
        """Return the triangles that automatic lighting samples."""
        return []

    def get_point_proxies(self) -> list[Array]:
        """Return (n, 3) world-space point sets that automatic lighting samples as reflectors."""
        return []
