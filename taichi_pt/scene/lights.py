"""Point, spot and sun lights. They have no geometry, and camera rays do not hit them."""

from abc import abstractmethod
from functools import partial

import numpy as np

from taichi_pt.image.color import LUMINANCE
from taichi_pt.scene.camera import Point
from taichi_pt.scene.color import Color, validate_light_color, validate_light_strength
from taichi_pt.scene.editable import SCENE_OBJECT_FIELDS, SceneObject, TrackedAttribute
from taichi_pt.scene.schema import Schema
from taichi_pt.util.validation import (
    Array,
    allow_none,
    validate_direction,
    validate_number,
    validate_triple,
)

_LIGHT_FIELDS = (*SCENE_OBJECT_FIELDS, "from_file")


class Light(SceneObject):
    """The base class of point, spot and sun lights. Edit one by assignment."""

    __slots__ = ("from_file",)
    color = TrackedAttribute(validate_light_color)

    def __init__(self, color: Color, enabled: bool, name: str | None) -> None:
        super().__init__(name)
        self.color, self.enabled, self.from_file = color, enabled, False

    @property
    def has_imported_emission(self) -> bool:
        return self.from_file

    @property
    def _luminance(self) -> float:
        return float(np.dot(self.color, LUMINANCE))

    @abstractmethod
    def compute_irradiance(self, points: Array, normals: Array) -> Array:
        """Return the luminance of the unshadowed irradiance at `points`, for automatic lighting."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._format_repr(
            ", ".join(f"{name}={value}" for name, value in self._values.items())
        )


class PointLight(Light):
    """An isotropic point light of radiant intensity `color * intensity`, per steradian."""

    __slots__ = ()
    position = TrackedAttribute(validate_triple)
    intensity = TrackedAttribute(validate_light_strength)

    SCHEMA = Schema("PointLight", "color position intensity", *_LIGHT_FIELDS)

    def __init__(
        self,
        position: Point,
        color: Color = 1,
        intensity: float = 1,
        *,
        enabled: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(color, enabled, name)
        self.position, self.intensity = position, intensity

    def compute_irradiance(self, points: Array, normals: Array) -> Array:
        return _compute_point_irradiance(
            self._luminance * self.intensity, self.position - points, normals
        )


class SpotLight(Light):
    """A point light that emits within `angle` degrees of `direction`.

    It has full `intensity` within `inner_angle`, by default three quarters of `angle`. The falloff
    between the two angles is that of glTF's spot light.
    """

    __slots__ = ()
    position = TrackedAttribute(validate_triple)
    direction = TrackedAttribute(validate_direction)
    intensity = TrackedAttribute(validate_light_strength)
    angle = TrackedAttribute(partial(validate_number, minimum=0.1, maximum=180))
    inner_angle = TrackedAttribute(allow_none(partial(validate_number, minimum=0, maximum=180)))

    SCHEMA = Schema(
        "SpotLight", "color position direction intensity angle inner_angle", *_LIGHT_FIELDS
    )

    def __init__(
        self,
        position: Point,
        direction: Point,
        color: Color = 1,
        intensity: float = 1,
        angle: float = 30,
        inner_angle: float | None = None,
        *,
        enabled: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(color, enabled, name)
        self.position, self.direction, self.intensity = position, direction, intensity
        self.angle, self.inner_angle = angle, inner_angle
        if inner_angle is not None and inner_angle > angle:
            raise ValueError(f"inner_angle must be at most angle, {angle}; got {inner_angle}")

    @property
    def falloff_range(self) -> tuple[float, float]:
        """1 - cos(angle), and the width of the falloff region in the same measure."""
        inner = 0.75 * self.angle if self.inner_angle is None else self.inner_angle
        outer_versine, inner_versine = 1 - np.cos(np.radians([self.angle, inner]))
        return outer_versine, max(outer_versine - inner_versine, 1e-4 * outer_versine)

    def compute_irradiance(self, points: Array, normals: Array) -> Array:
        offsets = self.position - points
        distances = np.linalg.norm(offsets, axis=1) + 1e-30
        outer, width = self.falloff_range
        falloff = np.clip((outer - 1 - offsets @ self.direction / distances) / width, 0, 1) ** 2
        irradiance = _compute_point_irradiance(self._luminance * self.intensity, offsets, normals)
        return np.asarray(irradiance * falloff)


class SunLight(Light):
    """A distant disc of angular diameter `angle` degrees, whose light travels along `direction`.

    A surface that faces it receives `color * irradiance`. `angle=0` gives hard shadows.
    """

    __slots__ = ()
    direction = TrackedAttribute(validate_direction)
    irradiance = TrackedAttribute(validate_light_strength)
    angle = TrackedAttribute(partial(validate_number, minimum=0, maximum=180))

    SCHEMA = Schema("SunLight", "color direction irradiance angle", *_LIGHT_FIELDS)

    def __init__(
        self,
        direction: Point,
        color: Color = 1,
        irradiance: float = 1,
        angle: float = 0.53,
        *,
        enabled: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(color, enabled, name)
        self.direction, self.irradiance, self.angle = direction, irradiance, angle

    def compute_irradiance(self, points: Array, normals: Array) -> Array:
        cosines = np.maximum(-normals @ self.direction, 0)
        return np.asarray(self._luminance * self.irradiance * cosines)


def _compute_point_irradiance(intensity: float, offsets: Array, normals: Array) -> Array:
    """Apply the inverse-square law. `offsets` point from the receivers to the light."""
    distances = np.linalg.norm(offsets, axis=1) + 1e-30
    return np.asarray(intensity * np.maximum((offsets * normals).sum(axis=1), 0) / distances**3)
