"""The scene: a container of shapes and lights, with a camera and an environment."""

from typing import Any, Self

import numpy as np

from taichi_pt.scene.auto_lighting import Lighting, choose_lighting
from taichi_pt.scene.bounds import compute_bounds, iter_bounding_spheres
from taichi_pt.scene.camera import UP_AXES, Camera
from taichi_pt.scene.color import validate_light_strength
from taichi_pt.scene.editable import Editable, SceneObject
from taichi_pt.scene.environment import Environment
from taichi_pt.scene.lights import Light
from taichi_pt.scene.materials import Material, ShadowCatcher
from taichi_pt.scene.schema import FieldRole, Schema, Storable, StoredField
from taichi_pt.scene.shapes.plane import Plane
from taichi_pt.scene.shapes.shape import Shape
from taichi_pt.util.validation import (
    validate_choice,
    validate_flag,
    validate_optional,
    validate_stops,
)


class Scene(Storable):
    """Shapes, lights, a camera and an environment. A renderer detects any change to them.

    With no camera, the shapes are framed automatically. Studio lighting is used if there is no
    light and no environment; `studio=True` or `False` overrides that, and `studio_strength` scales
    it. `exposure` is in stops. With `transparent`, the background has an alpha of 0.
    """

    __slots__ = (
        "_cameras",
        "_objects",
        "_studio_cache",
        "camera",
        "environment",
        "exposure",
        "studio",
        "studio_strength",
        "transparent",
        "up",
    )
    camera: Camera | None
    environment: Environment | None
    up: str
    exposure: float
    studio: bool | None
    studio_strength: float
    transparent: bool

    SCHEMA = Schema(
        "Scene",
        StoredField("camera", role=FieldRole.CAMERA),
        "environment up",
        StoredField("exposure", role=FieldRole.METADATA),
        "studio studio_strength transparent objects",
        StoredField("cameras", "_cameras"),
    )

    def __init__(
        self,
        *objects: SceneObject,
        camera: Camera | None = None,
        environment: Environment | None = None,
        up: str = "y",
        exposure: float = 0,
        studio: bool | None = None,
        transparent: bool = False,
    ) -> None:
        self.camera, self.environment, self.up = camera, environment, up
        self.exposure, self.studio, self.studio_strength = exposure, studio, 1
        self.transparent = transparent
        self._objects: dict[SceneObject, None] = {}
        self._cameras: tuple[Camera, ...] = ()
        self._studio_cache: tuple[object, bool] = None, True
        for obj in objects:
            self.add(obj)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("camera", "environment"):
            validate_optional(name, value, Camera if name == "camera" else Environment)
        elif name == "up":
            validate_choice(name, value, UP_AXES)
        elif name == "exposure":
            value = validate_stops(name, value)
        elif name == "transparent" or (name == "studio" and value is not None):
            value = validate_flag(name, value)
        elif name == "studio_strength":
            value = validate_light_strength(name, value)
        super().__setattr__(name, value)

    @classmethod
    def _restore_instance(cls, values: dict[str, Any]) -> Self:
        scene = object.__new__(cls)
        Scene.__init__(scene, *values.pop("objects"))
        scene.cameras = values.pop("_cameras")
        for name, value in values.items():
            setattr(scene, name, value)
        return scene

    def __copy__(self) -> "Scene":
        """Return a scene that shares the objects, but can add and remove them independently."""
        attributes = (field.attribute for field in self.SCHEMA.fields)
        return Scene._restore_instance({name: getattr(self, name) for name in attributes})

    @property
    def objects(self) -> tuple[SceneObject, ...]:
        return tuple(self._objects)

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(obj for obj in self._objects if isinstance(obj, Shape))

    @property
    def lights(self) -> tuple[Editable, ...]:
        """Everything that emits while `enabled`: lights, emissive shapes and the environment."""
        environment = () if self.environment is None else (self.environment,)
        return *(obj for obj in self._objects if obj.emits), *environment

    @property
    def version(self) -> object:
        """A value that changes with every edit that affects radiance: not camera or exposure."""
        object_versions = [(obj, obj.version) for obj in (*self._objects, self.environment) if obj]
        studio = self.studio, self.studio_strength, self._cameras  # cameras affect `has_studio`
        return self.up, studio, self.transparent, object_versions

    @property
    def has_opaque_background(self) -> bool:
        """Whether the background is opaque."""
        return not self.transparent and (self.environment is None or self.environment.visible)

    @property
    def has_studio(self) -> bool:
        """Whether studio lighting is used.

        Imported lights replace the studio only if they illuminate most of the surface.
        """
        if self.studio is not None:
            return self.studio
        if self.environment or any(
            obj.emits and not obj.has_imported_emission for obj in self._objects
        ):
            return False
        if not self.lights:
            return True
        state = self.up, self._cameras, [(obj, obj.version) for obj in self._objects]
        if state != self._studio_cache[0]:
            self._studio_cache = state, self.choose_lighting().studio
        return self._studio_cache[1]

    def choose_lighting(self) -> Lighting:
        """Choose the camera, studio and exposure that suit the imported lights and cameras."""
        lights = [obj for obj in self._objects if isinstance(obj, Light)]
        return choose_lighting(self.shapes, lights, self._cameras, self.up)

    @property
    def cameras(self) -> tuple[Camera, ...]:
        """The imported cameras, and the active one."""
        if self.camera is None or self.camera in self._cameras:
            return self._cameras
        return *self._cameras, self.camera

    @cameras.setter
    def cameras(self, value: Any) -> None:
        self._cameras = tuple(
            filter(None, (validate_optional("cameras", c, Camera) for c in value))
        )

    def add[T: SceneObject](self, obj: T) -> T:
        if not isinstance(obj, SceneObject):
            type_name = type(obj).__name__
            is_attribute = isinstance(obj, Camera | Environment)
            hint = f"assign it to scene.{type_name.lower()}" if is_attribute else "use Mesh(...)"
            raise TypeError(f"obj must be a shape or a light, got {type_name}: {hint}")
        self._objects[obj] = None
        return obj

    def add_floor(self, material: Material | None = None) -> Plane:
        """Add a plane under the shapes and return it. The default material is a shadow catcher."""
        sphere_sets = list(iter_bounding_spheres(self.shapes))
        if not sphere_sets:
            raise ValueError("Cannot add a floor: the scene has no shape with finite bounds")
        (low, high), up = compute_bounds(sphere_sets), np.array(UP_AXES[self.up])
        # The small extra offset keeps a flat underside from coinciding with the plane.
        offset = (high - low) @ up / 2 + 1e-5 * (high - low).max()
        point = (low + high) / 2 - offset * up
        return self.add(Plane(point, material=material or ShadowCatcher(), name="floor"))

    def remove(self, obj: SceneObject) -> None:
        if obj not in self._objects:
            raise ValueError(f"obj is not in the scene: {obj!r}")
        del self._objects[obj]

    def __repr__(self) -> str:
        return f"<Scene of {len(self._objects)} objects>"


def validate_scene(scene: Any) -> Scene:
    if not isinstance(scene, Scene):
        raise TypeError(f"scene must be a Scene, got {type(scene).__name__}: see load()")
    return scene
