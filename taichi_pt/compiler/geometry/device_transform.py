"""Transform positions and normals that are already on the device into a submesh's frame."""

import numpy as np

from taichi_pt.compiler.geometry.submesh import Submesh
from taichi_pt.device import Buffer
from taichi_pt.kernels.geometry.points import transform_points
from taichi_pt.scene.shapes.device_points import DevicePoints
from taichi_pt.scene.shapes.geometry import compute_normal_matrix
from taichi_pt.util.validation import Array


def transform_device_vertices(submesh: Submesh, vertices: Buffer) -> None:
    assert submesh.device_points is not None
    transform = submesh.mesh.transform if submesh.mesh else np.eye(4)
    bounds = submesh.mesh.triangles.used_bounds if submesh.mesh else submesh.device_points.bounds
    anchor = bounds.mean(axis=0).astype(np.float32)
    translation = transform[:3, :3] @ anchor + transform[:3, 3] - submesh.frame.center
    columns = np.vstack([transform[:3, :3].T, translation]) / submesh.frame.scale
    _launch_transform(
        submesh, submesh.device_points, np.vstack([anchor, columns]), vertices, submesh.first_vertex
    )


def transform_device_normals(
    submesh: Submesh, source: DevicePoints, normals: Buffer, target_start: int
) -> None:
    assert submesh.mesh is not None
    columns = compute_normal_matrix(submesh.mesh.transform[:3, :3]).T
    _launch_transform(
        submesh, source, np.vstack([np.zeros(3), columns, np.zeros(3)]), normals, target_start
    )


def _launch_transform(
    submesh: Submesh, source: DevicePoints, matrix: Array, target: Buffer, target_start: int
) -> None:
    count, flat_matrix = len(submesh.geometry.vertices), matrix.astype(np.float32).ravel()
    transform_points(
        source.buffer, submesh.first_device_point, count, flat_matrix, target, target_start
    )
