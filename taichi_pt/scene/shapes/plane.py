"""An infinite plane."""

from collections.abc import Iterator

import numpy as np

from taichi_pt.scene.bounds import BoundingSpheres
from taichi_pt.scene.camera import Point, get_upright_axes
from taichi_pt.scene.editable import SCENE_OBJECT_FIELDS, TrackedAttribute
from taichi_pt.scene.materials import Material, get_default_material
from taichi_pt.scene.schema import Schema
from taichi_pt.scene.shapes.attributes import validate_material
from taichi_pt.scene.shapes.shape import Shape
from taichi_pt.util.validation import Array, allow_none, validate_direction, validate_triple


class Plane(Shape):
    """An infinite plane through `point`. `normal` is by default the scene's up."""

    __slots__ = ()
    point = TrackedAttribute(validate_triple)
    normal = TrackedAttribute(allow_none(validate_direction))
    material = TrackedAttribute(validate_material)

    SCHEMA = Schema("Plane", "point normal material", *SCENE_OBJECT_FIELDS)

    def __init__(
        self,
        point: Point = (0, 0, 0),
        normal: Point | None = None,
        material: Material | None = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.point, self.normal, self.material = point, normal, material

    def compute_basis(self, scene_up: str) -> Array:
        """Return the plane's basis as rows: the +u direction, the normal and the -v direction."""
        right, up, _ = get_upright_axes(scene_up)
        normal = up if self.normal is None else np.array(self.normal)
        horizontal = np.cross(up, normal)
        right = (
            horizontal / np.linalg.norm(horizontal) if np.linalg.norm(horizontal) > 1e-6 else right
        )
        return np.array([right, normal, np.cross(right, normal)])

    @property
    def effective_material(self) -> Material:
        return self.material or get_default_material(False)

    @property
    def emits(self) -> bool:
        return self.effective_material.emits

    def iter_bounding_spheres(self, read_back: bool = True) -> Iterator[BoundingSpheres]:
        return iter(())

    def hash_positions(self) -> str | None:
        return ""

    def __repr__(self) -> str:
        return self._format_repr(f"through {self.point}, {self.material or 'matte'}")
