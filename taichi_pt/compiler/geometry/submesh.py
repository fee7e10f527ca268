"""The interface through which the compiler handles every type of shape."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np

from taichi_pt.compiler.dirty_tracking import ShapeState
from taichi_pt.compiler.geometry.frame import NormalizedFrame
from taichi_pt.compiler.geometry.instances import InstanceSet
from taichi_pt.scene.camera import get_upright_axes
from taichi_pt.scene.materials import Material
from taichi_pt.scene.shapes.device_points import DevicePoints
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.util.validation import Array

TRIANGLE = 0
"""The `primitive_type` of triangles. Those of other primitives are negative."""
_MAX_COORDINATE = 1e6  # only an unreferenced vertex can exceed it, and must not overflow float32


class NormalSource(IntEnum):
    """The origin of a submesh's shading normals, in the order in which a group stores them."""

    COMPUTED = 0
    VERTEX_NORMALS = 1
    FLAT = 2


@dataclass(eq=False)
class Submesh(ABC):
    """The primitives of one shape that share a material.

    `shape_types.py` has a subclass for each type of shape. The static and class methods describe a
    whole shape, and the others one of its submeshes.
    """

    shape: Any  # of the type that the subclass handles
    geometry: Geometry  # in world space, with one row of `faces` for each primitive
    material: Material
    frame: NormalizedFrame  # render space, or object space if it is instanced
    mesh: Mesh | None = None  # supplies `smooth`, `cull` and the transform of `device_points`
    device_points: DevicePoints | None = None  # if set, they replace `geometry.vertices`
    first_device_point: int = 0
    # Its location in the scene's buffers, which its `BvhGroup` assigns:
    index: int = 0
    first_vertex: int = 0
    first_face: int = 0

    primitive_type: ClassVar[int]
    is_bounded: ClassVar[bool] = True  # unbounded primitives are stored outside the BVHs
    is_instanced: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def create_submeshes(cls, shape: Any, frame: NormalizedFrame, up: str) -> "list[Submesh]":
        """Split `shape` by material. `up` is the scene's up axis."""

    @staticmethod
    @abstractmethod
    def get_state(shape: Any) -> ShapeState:
        """Return the keys by which edits to `shape` are classified."""

    @staticmethod
    def is_empty(shape: Any) -> bool:
        """Return whether `shape` has no primitives, and is to be skipped."""
        return False

    @staticmethod
    def expects_motion(shape: Any) -> bool:
        """Return whether `shape` should start in a BVH that can be refitted."""
        return False

    @staticmethod
    def get_anchor(shape: Any) -> Array | None:
        """Return a point on an unbounded `shape`: the origin of a scene with no bounded shape."""
        return None

    @staticmethod
    def create_instance_set(shape: Any, frame: NormalizedFrame) -> InstanceSet | None:
        """Return the instances of `shape`, if it is instanced. `frame` is render space."""
        return None

    @property
    def is_enabled(self) -> bool:
        return all(source.enabled for source in (self.shape, self.mesh) if source is not None)

    @property
    def face_count(self) -> int:
        return len(self.geometry.faces)

    @property
    def face_indices(self) -> Array:
        return np.arange(self.first_face, self.first_face + self.face_count, dtype=np.int32)

    @property
    def normal_source(self) -> NormalSource:
        return NormalSource.FLAT

    @property
    def instance_id_offset(self) -> int:
        """The value to subtract from `AovLayout.INSTANCE_ID`, or -1 if it has no instance ids."""
        return -1

    @property
    def instance_colors(self) -> Array | None:
        return None

    @property
    def proxy_radii(self) -> Array | float:
        """The radius in `frame` of each primitive's proxy. See `get_proxy_indices`."""
        return 0.0

    def get_proxy_indices(self, faces: Array) -> Array:
        """Return three indices into `geometry.vertices` for each of `faces`.

        A triangle on these vertices, dilated by `proxy_radii`, approximates the primitive when
        emitters are weighted and light probes are placed. The default is one vertex per primitive.
        """
        return faces[:, None].repeat(3, axis=1)

    def supports_light_sampling(self, is_opaque: bool) -> bool:
        """Return whether `sample_shape` handles it. Otherwise only BSDF samples find its light."""
        return False

    def pack_vertices(self) -> Array:
        """Return its vertices in `frame`, or zeros if `device_points` will overwrite them."""
        if self.device_points:
            return np.zeros((len(self.geometry.vertices), 3), np.float32)
        vertices = self.geometry.vertices - self.frame.center
        vertices /= self.frame.scale
        np.clip(vertices, -_MAX_COORDINATE, _MAX_COORDINATE, out=vertices)
        return np.asarray(vertices, np.float32)

    @abstractmethod
    def pack_primitives(self) -> Array:
        """Return the first three words of each `Primitive`."""

    def compute_texture_space(self, up: str) -> Array:
        """Return `SubmeshRecord.TEXTURE_SPACE`. The default only rotates `up` to y."""
        return np.vstack([get_upright_axes(up), np.zeros(3)]).ravel()

    def _pack_texture_space(self, linear: Array, translation: Array) -> Array:
        """Convert a map from world space to texture space into one from `frame`."""
        center, scale = self.frame
        return np.vstack([linear * scale, translation + linear @ center]).ravel()
