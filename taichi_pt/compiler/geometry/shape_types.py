"""One `Submesh` subclass for each type of shape. No other compiler module tests a shape's type.

To support a new shape, add a subclass and enter it in `_SUBMESH_TYPES`.
"""

import numpy as np

from taichi_pt.compiler.buffer_builder import get_float_bits
from taichi_pt.compiler.dirty_tracking import IdentityKey, ShapeState
from taichi_pt.compiler.geometry.frame import NormalizedFrame
from taichi_pt.compiler.geometry.instances import InstanceSet, find_visible_instances
from taichi_pt.compiler.geometry.submesh import TRIANGLE, NormalSource, Submesh
from taichi_pt.kernels.layout.geometry import Primitive, PrimitiveType
from taichi_pt.scene.camera import get_upright_axes
from taichi_pt.scene.shapes.device_points import DevicePoints, create_placeholder
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.scene.shapes.instances import Instances
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.plane import Plane
from taichi_pt.scene.shapes.shape import Shape
from taichi_pt.scene.shapes.spheres import Spheres
from taichi_pt.util.validation import Array


class TriangleSubmesh(Submesh):
    """The behaviour that meshes and instanced meshes share."""

    mesh: Mesh
    primitive_type = TRIANGLE

    @property
    def normal_source(self) -> NormalSource:
        if self.mesh.smooth is False:
            return NormalSource.FLAT
        if self.mesh.smooth or self.geometry.normals is None:
            return NormalSource.COMPUTED
        return NormalSource.VERTEX_NORMALS

    def get_proxy_indices(self, faces: Array) -> Array:
        return np.asarray(self.geometry.faces[faces])

    def supports_light_sampling(self, is_opaque: bool) -> bool:
        return True

    def pack_primitives(self) -> Array:
        return self.geometry.faces + np.int32(self.first_vertex)

    def compute_texture_space(self, up: str) -> Array:
        """Use the mesh's untransformed bounds, so that textures move with the mesh."""
        (low, high), transform = self.mesh.triangles.bounds, self.mesh.transform
        axes = get_upright_axes(up) / ((high - low).max() or 1)
        linear = axes @ np.linalg.pinv(transform[:3, :3])
        translation = -linear @ transform[:3, 3] - axes @ (low + high) / 2
        return self._pack_texture_space(linear, translation)


class MeshSubmesh(TriangleSubmesh):
    @classmethod
    def create_submeshes(cls, shape: Mesh, frame: NormalizedFrame, up: str) -> list[Submesh]:
        first_vertices = shape.triangles.get_part_offsets("vertices").tolist()
        return [
            cls(shape, geometry, material, frame, shape, shape.triangles.points, first_vertex)
            for (geometry, material), first_vertex in zip(
                shape.get_world_parts(read_back=False), first_vertices, strict=False
            )
        ]

    @staticmethod
    def get_state(shape: Mesh) -> ShapeState:
        triangles, is_mirrored = shape.triangles, np.linalg.det(shape.transform[:3, :3]) < 0
        geometries = triangles.placeholder_parts
        has_normals = [geometry.normals is not None for geometry in geometries]
        shading_key = IdentityKey(shape.material, shape.colors, *(g.uvs for g in geometries))
        return ShapeState(
            shape.version,
            (triangles.topology, shape.smooth, is_mirrored, has_normals),
            IdentityKey(shape.transform, triangles.points, *(g.vertices for g in geometries)),
            (shading_key, shape.cull, shape.enabled),
        )

    @staticmethod
    def expects_motion(shape: Mesh) -> bool:
        return shape.is_dynamic


class InstancedSubmesh(TriangleSubmesh):
    shape: Instances
    is_instanced = True

    @classmethod
    def create_submeshes(cls, shape: Instances, frame: NormalizedFrame, up: str) -> list[Submesh]:
        shape.check_row_counts()
        return [
            cls(shape, geometry, material, frame, shape.mesh)
            for geometry, material in shape.mesh.get_world_parts(
                has_instance_colors=shape.colors is not None
            )
        ]

    @staticmethod
    def get_state(shape: Instances) -> ShapeState:
        mesh_state = MeshSubmesh.get_state(shape.mesh)
        instance_count = len(find_visible_instances(shape.transforms))
        return ShapeState(
            shape.version,
            (mesh_state.topology_key, mesh_state.position_key, instance_count),
            IdentityKey(shape.transforms),
            (mesh_state.material_key, IdentityKey(shape.colors), shape.enabled),
        )

    @staticmethod
    def create_instance_set(shape: Instances, frame: NormalizedFrame) -> InstanceSet:
        return InstanceSet(shape, frame)

    @property
    def instance_id_offset(self) -> int:
        return 0

    @property
    def instance_colors(self) -> Array | None:
        return self.shape.colors


class SphereSubmesh(Submesh):
    """Each sphere has one vertex, at its centre."""

    shape: Spheres
    primitive_type = PrimitiveType.SPHERE

    @classmethod
    def create_submeshes(cls, shape: Spheres, frame: NormalizedFrame, up: str) -> list[Submesh]:
        shape.check_row_counts()
        device_points = shape.positions if isinstance(shape.positions, DevicePoints) else None
        centers = create_placeholder(len(device_points)) if device_points else shape.centers
        faces = np.broadcast_to(np.int32(0), centers.shape)
        geometry = Geometry(centers, faces, colors=shape.colors, colors_by_face=True)
        return [cls(shape, geometry, shape.effective_material, frame, device_points=device_points)]

    @staticmethod
    def get_state(shape: Spheres) -> ShapeState:
        return ShapeState(
            shape.version,
            (len(shape.positions), IdentityKey(shape.radii)),
            IdentityKey(shape.positions),
            (IdentityKey(shape.material, shape.colors), shape.enabled),
        )

    @staticmethod
    def is_empty(shape: Spheres) -> bool:
        return not len(shape.positions)

    @staticmethod
    def expects_motion(shape: Spheres) -> bool:
        return shape.is_dynamic

    @property
    def instance_id_offset(self) -> int:
        return self.first_face

    @property
    def proxy_radii(self) -> Array:
        return self.shape.radii / self.frame.scale

    def supports_light_sampling(self, is_opaque: bool) -> bool:
        """Cone sampling reaches only the near side, so the far side must be hidden."""
        return is_opaque

    def pack_primitives(self) -> Array:
        records = np.empty((self.face_count, 3), np.int32)
        records[:, 0] = self.first_vertex + np.arange(self.face_count, dtype=np.int32)
        records[:, 1] = get_float_bits(self.proxy_radii)
        records[:, Primitive.TYPE] = self.primitive_type
        return records


class PlaneSubmesh(Submesh):
    """A plane has two vertices: a point on it, and its normal."""

    shape: Plane
    primitive_type = PrimitiveType.PLANE
    is_bounded = False

    @classmethod
    def create_submeshes(cls, shape: Plane, frame: NormalizedFrame, up: str) -> list[Submesh]:
        vertices = np.array([shape.point, shape.compute_basis(up)[1]])
        geometry = Geometry(vertices, np.zeros((1, 3), np.int32))
        return [cls(shape, geometry, shape.effective_material, frame)]

    @staticmethod
    def get_state(shape: Plane) -> ShapeState:
        material_key = IdentityKey(shape.material), shape.enabled
        return ShapeState(shape.version, (shape.point, shape.normal), None, material_key)

    @staticmethod
    def get_anchor(shape: Plane) -> Array:
        return np.array(shape.point)

    def pack_vertices(self) -> Array:
        (point, normal), (center, scale) = self.geometry.vertices, self.frame
        point_nearest_origin = normal * (normal @ (point - center) / scale)
        return np.array([point_nearest_origin, normal], np.float32)

    def pack_primitives(self) -> Array:
        return np.array([[self.first_vertex, self.first_vertex + 1, self.primitive_type]], np.int32)

    def compute_texture_space(self, up: str) -> Array:
        """Repeat textures once per world unit, starting at the plane's point."""
        linear = self.shape.compute_basis(up)
        return self._pack_texture_space(linear, (-0.5, 0, 0.5) - linear @ self.shape.point)


_SUBMESH_TYPES: dict[type, type[Submesh]] = {
    Mesh: MeshSubmesh,
    Instances: InstancedSubmesh,
    Spheres: SphereSubmesh,
    Plane: PlaneSubmesh,
}


def get_submesh_type(shape: Shape) -> type[Submesh]:
    for shape_type in type(shape).__mro__:
        if shape_type in _SUBMESH_TYPES:
            return _SUBMESH_TYPES[shape_type]
    expected = ", ".join(shape_type.__name__ for shape_type in _SUBMESH_TYPES)
    raise TypeError(f"shape must be one of {expected}; got {type(shape).__name__}")
