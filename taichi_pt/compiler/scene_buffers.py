"""The result of compiling a scene's shapes, their materials and their emitters."""

from dataclasses import dataclass, field
from threading import Event
from typing import NamedTuple

from taichi_pt import device
from taichi_pt.compiler.geometry.object_ids import ObjectIdTable
from taichi_pt.compiler.lights.probes import LightProbes
from taichi_pt.device import Buffer
from taichi_pt.kernels.layout.features import Features, Tuning
from taichi_pt.util.validation import Array


class SceneBuffers(NamedTuple):
    """In the order of the path kernel's arguments."""

    nodes: Buffer
    primitives: Buffer
    vertices: Buffer
    faces: Buffer
    materials: Buffer  # a `MaterialRecord` and a `SubmeshRecord` for each submesh
    scene_data: Buffer
    texels: Buffer
    lights: Buffer
    albedos: Buffer

    @property
    def byte_count(self) -> int:
        return sum(buffer.shape[0] * device.get_item_size(buffer) for buffer in self)


@dataclass(frozen=True)
class DeviceGeometry:
    """The compiled shapes. The world point `p` is at `(p - centre) / scale` in render space."""

    tuning: Tuning
    features: Features
    buffers: SceneBuffers
    center: Array
    scale: float
    object_id_table: ObjectIdTable
    probes: LightProbes
    subject_radius: float  # half the extent, in render space, of all but the shadow catchers
    fade: float  # the largest `ShadowCatcher.fade`
    superseded: Event = field(default_factory=Event)
    """Set by the next update, which may overwrite the buffers."""
