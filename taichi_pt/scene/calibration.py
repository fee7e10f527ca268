"""Validation and scaling of OpenCV camera matrices."""

from typing import Any

import numpy as np

from taichi_pt.scene.shapes.geometry import validate_transform
from taichi_pt.util.validation import Array, validate_finite_array

_ROTATION_TOLERANCE = 1e-3  # allows for the rounding of matrices read from text files


def validate_intrinsics(K: Any) -> Array:
    matrix = validate_finite_array("K", K)
    if matrix.shape != (3, 3):
        raise ValueError(f"K must be a 3x3 matrix, got shape {matrix.shape}")
    if matrix[1, 0] or (matrix[2] != (0, 0, 1)).any() or matrix.diagonal().min() <= 0:
        raise ValueError(
            "K must be [[fx, skew, cx], [0, fy, cy], [0, 0, 1]] with fx and fy above 0, "
            f"got {matrix.tolist()}"
        )
    return matrix


def validate_pose(world_to_camera: Any) -> tuple[Array, Array]:
    """Return the nearest orthonormal rotation, and the camera's position in world space."""
    name = "world_to_camera"
    matrix = validate_finite_array(name, world_to_camera)
    if matrix.shape not in ((3, 4), (4, 4)):
        raise ValueError(f"{name} must be a 4x4 or 3x4 matrix, got shape {matrix.shape}")
    matrix = validate_transform(name, np.vstack([matrix, (0, 0, 0, 1)])[:4])
    left, singular_values, right = np.linalg.svd(matrix[:3, :3])
    if np.abs(singular_values - 1).max() > _ROTATION_TOLERANCE:
        raise ValueError(
            f"{name} must be a rigid transform, but it scales by {singular_values.tolist()}"
        )
    if np.linalg.det(matrix[:3, :3]) < 0:
        raise ValueError(f"{name} contains a reflection: its axes must be right, down and forward")
    return left @ right, -np.linalg.solve(matrix[:3, :3], matrix[:3, 3])


def scale_intrinsics(K: Array, calibrated_size: tuple[int, int], size: tuple[int, int]) -> Array:
    """Scale `K` as resizing the image to `size` would. A side may be rounded to whole pixels."""
    if abs(size[0] * calibrated_size[1] - size[1] * calibrated_size[0]) >= max(calibrated_size):
        raise ValueError(
            f"size must have the aspect ratio of the calibrated camera's "
            f"{calibrated_size[0]}x{calibrated_size[1]}, "
            f"got {size[0]}x{size[1]}"
        )
    scale_x, scale_y = np.divide(size, calibrated_size)
    return np.asarray(
        np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]]) @ K
    )
