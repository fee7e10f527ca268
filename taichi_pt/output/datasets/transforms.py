"""NeRF's `transforms.json`, as Nerfstudio and Instant NGP read it."""

from math import atan
from typing import Any, NamedTuple

import numpy as np

from taichi_pt.scene.camera import Camera

_OPENCV_TO_OPENGL = np.diag([1.0, -1, -1, 1])


class View(NamedTuple):
    camera: Camera
    size: tuple[int, int]
    image_path: str  # Both paths are relative to the data set's directory.
    labels_path: str


def serialize_transforms(views: list[View], scene_up: str) -> dict[str, Any]:
    """Return the file's contents. Intrinsics are per frame, and also top-level if all are equal."""
    view_intrinsics = [_serialize_intrinsics(view) for view in views]
    frames = []
    for view, intrinsics in zip(views, view_intrinsics, strict=True):
        pose = view.camera.world_to_camera(scene_up)
        frames.append(
            {
                "file_path": view.image_path,
                "labels_path": view.labels_path,
                "transform_matrix": (np.linalg.inv(pose) @ _OPENCV_TO_OPENGL).tolist(),
                **intrinsics,
                "K": view.camera.intrinsics(view.size).tolist(),
                "world_to_camera": pose.tolist(),
            }
        )
    shared = (
        view_intrinsics[0]
        if all(intrinsics == view_intrinsics[0] for intrinsics in view_intrinsics)
        else {}
    )
    return shared | {"up": scene_up, "frames": frames}


def _serialize_intrinsics(view: View) -> dict[str, Any]:
    """Omit NeRF's keys for a camera that they cannot describe, so that no reader misreads it."""
    (width, height), K = view.size, view.camera.intrinsics(view.size).tolist()
    (fx, skew, cx), (_, fy, cy), _ = K
    if view.camera.height is not None or skew:
        return {"camera_model": "SKEWED" if skew else "ORTHOGRAPHIC", "w": width, "h": height}
    return {
        "camera_model": "OPENCV",
        "w": width,
        "h": height,
        "fl_x": fx,
        "fl_y": fy,
        "cx": cx + 0.5,  # from the image's corner, and not from the first pixel's centre
        "cy": cy + 0.5,
        "camera_angle_x": 2 * atan(width / 2 / fx),
        "camera_angle_y": 2 * atan(height / 2 / fy),
    }
