"""Analytic spheres."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from taichi_pt.scene.bounds import BoundingSpheres
from taichi_pt.scene.editable import SCENE_OBJECT_FIELDS, TrackedAttribute
from taichi_pt.scene.materials import Material, get_default_material
from taichi_pt.scene.schema import FieldRole, Schema, StoredField
from taichi_pt.scene.shapes.attributes import (
    check_row_count,
    validate_material,
    validate_row_colors,
)
from taichi_pt.scene.shapes.device_points import DevicePoints, is_on_device
from taichi_pt.scene.shapes.shape import Shape
from taichi_pt.util.hashing import hash_array
from taichi_pt.util.validation import Array, allow_none, validate_finite_array, validate_number


def _validate_centers(name: str, value: Any) -> Array:
    points = np.atleast_2d(validate_finite_array(name, value))
    if points.ndim != 2 or points.shape[1] != 3:
        raise ValueError(f"{name} must have shape (3,) or (n, 3), got {np.shape(value)}")
    return points


def _validate_radii(name: str, value: Any) -> Array:
    radii = validate_finite_array(name, value)
    if radii.ndim > 1:
        raise ValueError(
            f"{name} must be a number, or one for each sphere; got shape {radii.shape}"
        )
    validate_number(name, radii.min(initial=0), 0)
    return radii


class Spheres(Shape):
    """Any number of analytic spheres. `radii` is one number, or one for each sphere.

    `colors`, one for each sphere, multiply the material's colour.
    """

    __slots__ = ("positions",)
    radii = TrackedAttribute(_validate_radii)
    material = TrackedAttribute(validate_material)
    colors = TrackedAttribute(allow_none(validate_row_colors))

    SCHEMA = Schema(
        "Spheres",
        StoredField("centers", role=FieldRole.POSITIONS),
        "radii material colors",
        *SCENE_OBJECT_FIELDS,
    )

    def __init__(
        self,
        centers: Any,
        radii: Any,
        material: Material | None = None,
        *,
        colors: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.centers, self.radii, self.material, self.colors = centers, radii, material, colors
        self.check_row_counts()

    def check_row_counts(self) -> None:
        """Raise unless the row counts agree. Between assignments they may differ."""
        check_row_count(len(self.positions), "spheres", radii=self.radii, colors=self.colors)

    @property
    def centers(self) -> Array:
        """(n, 3). A Taichi field or ndarray, or a torch tensor, stays on the device."""
        return self.positions.array if isinstance(self.positions, DevicePoints) else self.positions

    @centers.setter
    def centers(self, value: Any) -> None:
        convert = DevicePoints.from_source if is_on_device(value) else _validate_centers
        self.positions: Array | DevicePoints = convert("centers", value)
        self.revision += 1

    def update(self) -> None:
        """Apply what a kernel has written to the device array that was assigned to `centers`."""
        if not self.is_dynamic:
            raise RuntimeError("update() requires centers from a field, ndarray or CUDA tensor")
        assert isinstance(self.positions, DevicePoints)
        if (points := self.positions.reload_source()) is not self.positions:
            self.positions = points
            self.revision += 1

    @property
    def is_dynamic(self) -> bool:
        """Whether user kernels are expected to move its centres."""
        return isinstance(self.positions, DevicePoints)

    @property
    def effective_material(self) -> Material:
        return self.material or get_default_material(self.colors is not None)

    @property
    def emits(self) -> bool:
        return self.effective_material.emits

    def iter_bounding_spheres(self, read_back: bool = True) -> Iterator[BoundingSpheres]:
        if not len(self.positions):
            return
        self.check_row_counts()
        if isinstance(self.positions, DevicePoints) and not read_back:
            yield BoundingSpheres(self.positions.bounds, float(self.radii.max()))
        else:
            yield BoundingSpheres(self.centers, self.radii)

    def hash_positions(self) -> str | None:
        return None if isinstance(self.positions, DevicePoints) else hash_array(self.positions)

    def get_point_proxies(self) -> list[Array]:
        return [self.centers] if len(self.positions) else []

    def __repr__(self) -> str:
        return self._format_repr(f"of {len(self.positions)}, {self.material or 'matte'}")
