"""The result types of every importer."""

from dataclasses import dataclass, field
from typing import NamedTuple

from taichi_pt.scene.camera import Camera
from taichi_pt.scene.lights import Light
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.util.validation import Array


class FileWarning(UserWarning):
    """A model was loaded without an asset or feature that it references, such as a texture."""


class ImportedInstances(NamedTuple):
    """Object-space `parts`, instanced by each of `transforms`, which has shape (n, 4, 4)."""

    parts: list[Geometry]
    transforms: Array
    name: str | None = None


class ImportedPointCloud(NamedTuple):
    points: Array
    colors: Array | None = None  # linear RGB
    name: str | None = None


@dataclass
class ImportedScene:
    """The objects of a model. All but the parts of `ImportedInstances` are in world space."""

    parts: list[Geometry] = field(default_factory=list)
    instances: list[ImportedInstances] = field(default_factory=list)
    point_clouds: list[ImportedPointCloud] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)
    cameras: list[Camera] = field(default_factory=list)
    up: str | None = None  # None if the format specifies no up axis

    @property
    def has_geometry(self) -> bool:
        return bool(self.parts or self.instances or self.point_clouds)
