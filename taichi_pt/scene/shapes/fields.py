"""A mesh as Taichi fields, for the user's own kernels."""

from typing import Any

import numpy as np

from taichi_pt import device
from taichi_pt.device import Buffer
from taichi_pt.device.adapters import DeviceError
from taichi_pt.scene.shapes.device_points import (
    DevicePoints,
    detect_buffer_change,
    flatten_to_buffer,
)
from taichi_pt.util.validation import Array


class MeshFields:
    """Fields of 3-vectors: `vertices` and `normals` in f32, `faces` in i32.

    `Mesh.update` checks for changes only in the fields that have been accessed.
    """

    def __init__(self, vertices: Array, faces: Array) -> None:
        with device.kernel_scope():
            ti = device.import_taichi()
            dtypes = {"vertices": ti.f32, "faces": ti.i32, "normals": ti.f32}
            self._fields = {name: ti.Vector.field(3, dtype) for name, dtype in dtypes.items()}
            lengths = len(vertices), len(faces), len(vertices)
            self._snode_tree = device.place_fields(
                list(zip(self._fields.values(), lengths, strict=True))
            )
            self._runtime_token = device.get_runtime_token()
        self._snapshots: dict[str, Buffer] = {}  # each field's contents at the last synchronisation
        self._accessed_names = set[str]()
        self.write_faces(faces)
        self.write_field("vertices", vertices)
        self.recompute_normals()
        for name, snapshot in self._snapshots.items():  # Precompile the kernels of an update.
            detect_buffer_change(snapshot, self._read_field(name))
        DevicePoints("vertices", device.allocate_zeros(3, np.float32))

    @property
    def vertices(self) -> Any:
        return self._access_field("vertices")

    @property
    def faces(self) -> Any:
        return self._access_field("faces")

    @property
    def normals(self) -> Any:
        return self._access_field("normals")

    @property
    def is_valid(self) -> bool:
        """False once they are released, or Taichi has been restarted."""
        return not self._snode_tree.destroyed and self._runtime_token is device.get_runtime_token()

    def _get_field(self, name: str) -> Any:
        if not self.is_valid:
            raise DeviceError("mesh.fields were released, or Taichi was restarted")
        return self._fields[name]

    def write_field(self, name: str, values: Array | Buffer) -> None:
        with device.kernel_scope():
            from taichi_pt.kernels.geometry.points import fill_field

            if isinstance(values, np.ndarray):
                values = device.upload_array(
                    values.astype(np.int32 if name == "faces" else np.float32)
                )
            fill_field(values, self._get_field(name))
        self._snapshots[name] = values

    def read_changes(self) -> dict[str, Buffer]:
        """Return the contents of each accessed field that differs from its snapshot."""
        current = {name: self._read_field(name) for name in self._accessed_names}
        return {
            name: contents
            for name, contents in current.items()
            if detect_buffer_change(self._snapshots[name], contents)
        }

    def _read_field(self, name: str) -> Buffer:
        return flatten_to_buffer(name, self._get_field(name), is_integer=name == "faces")

    def _access_field(self, name: str) -> Any:
        """Record the access. It launches no kernel, since it may run during kernel compilation."""
        self._accessed_names.add(name)
        return self._get_field(name)

    def write_faces(self, faces: Array) -> None:
        vertex_indices, count = faces.ravel(), self._fields["vertices"].shape[0]
        offsets = np.bincount(vertex_indices + 1, minlength=count + 1).cumsum(dtype=np.int32)
        adjacent_faces = (np.argsort(vertex_indices, kind="stable") // 3).astype(np.int32)
        self._adjacency = device.upload_array(offsets), device.upload_array(adjacent_faces)
        self.write_field("faces", faces)

    def recompute_normals(self) -> None:
        points, vertex_indices = self._snapshots["vertices"], self._snapshots["faces"]
        with device.kernel_scope():
            from taichi_pt.kernels.geometry.points import compute_vertex_normals

            normals = device.allocate_zeros(points.shape[0], np.float32)
            compute_vertex_normals(points, vertex_indices, *self._adjacency, normals)
        self.write_field("normals", normals)

    def write_user_normals(self, normals: Buffer) -> None:
        """Write `normals` scaled by 1 + 2**-22, so that rewriting the same values is detected."""
        with device.kernel_scope():
            from taichi_pt.kernels.geometry.points import transform_points

            scaled_normals = device.allocate_zeros(normals.shape[0], np.float32)
            scale = np.eye(5, 3, -1, np.float32) * np.float32(1 + 2**-22)
            transform_points(normals, 0, normals.shape[0] // 3, scale.ravel(), scaled_normals, 0)
        self.write_field("normals", scaled_normals)

    def release_tree(self) -> None:
        if self.is_valid:
            with device.kernel_scope():
                self._snode_tree.destroy()
