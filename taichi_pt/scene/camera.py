"""The camera model, and the framing of a set of points."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import atan, cos, degrees, dist, radians, sin, tan
from typing import Any

import numpy as np

from taichi_pt.scene.calibration import scale_intrinsics, validate_intrinsics, validate_pose
from taichi_pt.scene.schema import Schema, Storable
from taichi_pt.util.validation import (
    Array,
    Triple,
    allow_none,
    set_frozen,
    validate_choice,
    validate_image_size,
    validate_number,
    validate_positive,
    validate_triple,
)

Point = Sequence[float] | Array

UP_AXES: dict[str, Triple] = {"y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0)}
_FRONT_AXES: dict[str, Triple] = {"y": (0.0, 0.0, 1.0), "z": (0.0, -1.0, 0.0)}
_PARALLEL_TOLERANCE = 1e-9


@dataclass(frozen=True, init=False)
class Camera(Storable):
    """A perspective camera at `position` that looks at `target`.

    `fov` is the vertical field of view in degrees, and `up` defaults to the scene's. `aperture` is
    the diameter of a thin lens in scene units. `focus` is the focus distance, by default the
    distance to `target`.
    """

    position: Triple
    target: Triple
    up: Triple | None
    fov: float
    aperture: float
    focus: float | None
    height: float | None  # of an orthographic view
    size: tuple[int, int] | None  # of the image, for a calibrated camera
    calibration: tuple[Triple, ...] | None  # the rows of its K at that size

    SCHEMA = Schema("Camera", "position target up fov aperture focus height size calibration")

    def __init__(
        self,
        position: Point,
        target: Point,
        *,
        up: Point | None = None,
        fov: float = 40,
        aperture: float = 0,
        focus: float | None = None,
    ) -> None:
        set_frozen(
            self,
            position=validate_triple("position", position),
            target=validate_triple("target", target),
            up=None if up is None else validate_triple("up", up),
            fov=validate_positive("fov", fov),
            aperture=validate_number("aperture", aperture, 0),
            focus=allow_none(validate_positive)("focus", focus),
            height=None,
            size=None,
            calibration=None,
        )
        if self.fov >= 180:
            raise ValueError(f"fov must be below 180 degrees, got {fov}")
        if self.position == self.target:
            raise ValueError(f"position and target must differ, but both are {self.target}")
        if self.up is not None:
            perpendicular_length = np.linalg.norm(np.cross(self._compute_forward(), self.up))
            if perpendicular_length <= _PARALLEL_TOLERANCE * np.linalg.norm(self.up):
                raise ValueError(
                    f"up must not be zero or parallel to the view direction, got {self.up}"
                )

    @classmethod
    def orthographic(
        cls, position: Point, target: Point, height: float | None = None, *, up: Point | None = None
    ) -> "Camera":
        """Create an orthographic camera whose view is `height` scene units tall.

        By default `height` is what a default perspective camera covers at `target`.
        """
        camera = cls(position, target, up=up)
        if height is None:
            height = 2 * tan(radians(camera.fov / 2)) * dist(camera.position, camera.target)
        set_frozen(camera, height=validate_positive("height", height))
        return camera

    @classmethod
    def from_opencv(
        cls,
        K: Any,
        world_to_camera: Any,
        size: tuple[int, int],
        *,
        aperture: float = 0,
        focus: float | None = None,
    ) -> "Camera":
        """A calibrated camera: x right, y down, z forward, and pixel centres on integers.

        `K` is 3x3, and may have skew. `world_to_camera` is 4x4 or 3x4. `size` is the (width,
        height) that `K` was made for. By default `focus` is the distance to the world origin.
        """
        K, size = validate_intrinsics(K), validate_image_size(size)
        (_, down, forward), position = validate_pose(world_to_camera)
        target = position + forward * (np.linalg.norm(position) or 1)
        fov = 2 * degrees(atan(size[1] / 2 / K[1, 1]))
        camera = cls(position, target, up=-down, fov=fov, aperture=aperture, focus=focus)
        set_frozen(camera, size=size, calibration=tuple(map(tuple, K.tolist())))
        return camera

    def intrinsics(self, size: tuple[int, int] | None = None) -> Array:
        """Return OpenCV's K for an image of `size`, which is optional for a calibrated camera.

        An orthographic camera's K applies to (x, y, 1), with no division by depth.
        """
        if size is None and self.size is None:
            raise ValueError(
                "size=(width, height) is required, because the camera is not calibrated"
            )
        width, height = size = validate_image_size(self.size if size is None else size)
        if self.calibration is not None and self.size is not None:
            return scale_intrinsics(np.array(self.calibration), self.size, size)
        focal_length = height / (self.height or 2 * tan(radians(self.fov / 2)))
        return np.array(
            [[focal_length, 0, (width - 1) / 2], [0, focal_length, (height - 1) / 2], [0, 0, 1]]
        )

    def world_to_camera(self, scene_up: str | None = None) -> Array:
        """Return OpenCV's 4x4 extrinsic matrix. `scene_up` is required if `up` is None."""
        if self.up is None and scene_up is None:
            raise ValueError("scene_up is required, because the camera has up=None: pass scene.up")
        matrix = np.eye(4)
        basis = self.compute_basis(validate_choice("scene_up", scene_up or "y", UP_AXES))
        matrix[:3, :3] = basis * [[1], [-1], [1]]
        matrix[:3, 3] = -matrix[:3, :3] @ self.position
        return matrix

    def projection(self, size: tuple[int, int] | None = None, scene_up: str | None = None) -> Array:
        """Return the 3x4 matrix from a world point (x, y, z, 1) to homogeneous (column, row, 1)."""
        rows = [0, 1, 2 if self.height is None else 3]
        return np.asarray(self.intrinsics(size) @ self.world_to_camera(scene_up)[rows])

    def compute_basis(self, scene_up: str = "y") -> Array:
        """Return the unit right, up and forward vectors as rows."""
        forward = self._compute_forward()
        right = np.cross(forward, self.up or UP_AXES[scene_up])
        if self.up is None and np.linalg.norm(right) <= _PARALLEL_TOLERANCE:
            right = np.array([1.0, 0.0, 0.0])  # looking straight up or down
        right /= np.linalg.norm(right)
        return np.array([right, np.cross(right, forward), forward])

    def _compute_forward(self) -> Array:
        forward = np.subtract(self.target, self.position)
        return np.asarray(forward / np.linalg.norm(forward))


def get_upright_axes(scene_up: str) -> Array:
    """Return a model's right, up and front axes as rows, as seen from the front."""
    up, front = UP_AXES[scene_up], _FRONT_AXES[scene_up]
    return np.array([np.cross(up, front), up, front])


def compute_orbit_direction(front: Point, up: Point, azimuth: float, elevation: float) -> Array:
    """Rotate `front` rightwards about `up` by `azimuth`, then up by `elevation`, in degrees."""
    azimuth_radians, elevation_radians = radians(azimuth), radians(elevation)
    horizontal = cos(azimuth_radians) * np.asarray(front) + sin(azimuth_radians) * np.cross(
        up, front
    )
    return np.asarray(cos(elevation_radians) * horizontal + sin(elevation_radians) * np.asarray(up))


def frame_points(
    points: Array, scene_up: str, aspect: float, radii: Array | float = 0, azimuth_offset: float = 0
) -> Camera:
    """Return a three-quarter front view that contains spheres of `radii` at `points`, with a
    margin.

    `azimuth_offset` rotates the view about `scene_up`, in degrees.
    """
    fov, fill_fraction = 30.0, 0.86
    view_offset = compute_orbit_direction(
        _FRONT_AXES[scene_up], UP_AXES[scene_up], 30 + azimuth_offset, elevation=20
    )
    basis = Camera(view_offset, (0, 0, 0)).compute_basis(scene_up)
    camera_points = basis @ points.T
    center, depths = [], []
    slopes = np.array([aspect, 1]) * tan(radians(fov / 2)) * fill_fraction
    for coordinates, slope in zip(camera_points[:2], slopes, strict=True):
        # The camera lies where the two opposite frustum planes tangent to the spheres intersect.
        padding = radii * np.hypot(1, slope)
        high = (coordinates - slope * camera_points[2] + padding).max()
        low = (coordinates + slope * camera_points[2] - padding).min()
        center.append((high + low) / 2)
        depths.append((low - high) / (2 * slope))
    extent = np.ptp(camera_points, axis=1).max() + 2 * np.max(radii) or 1.0
    depth = min(*depths, (camera_points[2] - radii).min() - 0.1 * extent)
    position, target = np.array([[*center, depth], [*center, camera_points[2].mean()]]) @ basis
    return Camera(position, target, fov=fov)
