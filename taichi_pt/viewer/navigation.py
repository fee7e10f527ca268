"""Camera motion. Each function returns a new camera, and angles are in degrees."""

from math import asin, degrees, dist, radians, tan
from typing import Any

import numpy as np

from taichi_pt.scene.camera import UP_AXES, Camera, compute_orbit_direction
from taichi_pt.util.validation import Array

_MAX_ELEVATION_DEGREES = 89.0
_MAX_ROLL_SINE = 0.35  # A camera with more roll than this orbits about its own `up`.
_ZOOM_RANGE = 1e-4, 1e3  # relative to the scene's size


def replace_camera(camera: Camera, **changes: Any) -> Camera:
    """Return `camera` with `changes` and without calibration, so that it fits any aspect ratio."""
    names = "position", "target", "up", "fov", "aperture", "focus", "height"
    values = {name: getattr(camera, name) for name in names} | changes
    if (height := values.pop("height")) is None:
        return Camera(**values)
    return Camera.orthographic(values["position"], values["target"], height, up=values["up"])


def get_target_distance(camera: Camera) -> float:
    return dist(camera.position, camera.target)


def compute_view_height(camera: Camera, depth: float) -> float:
    """Return the height of the view frustum at `depth`, in world units."""
    return camera.height or 2 * depth * tan(radians(camera.fov / 2))


def orbit_camera(camera: Camera, scene_up: str, right: float, up: float) -> Camera:
    """Orbit `camera` about its target by the angles `right` and `up`, never over a pole."""
    backward, up_axis = _rotate_view_direction(camera, scene_up, right, up)
    return replace_camera(
        camera, position=camera.target + get_target_distance(camera) * backward, up=up_axis
    )


def rotate_camera(camera: Camera, scene_up: str, right: float, up: float) -> Camera:
    """Rotate `camera` about its position by the angles `right` and `up`."""
    backward, up_axis = _rotate_view_direction(camera, scene_up, -right, -up)
    return replace_camera(
        camera, target=camera.position - get_target_distance(camera) * backward, up=up_axis
    )


def translate_camera(
    camera: Camera, scene_up: str, right: float, up: float, forward: float = 0
) -> Camera:
    """Translate `camera` and its target along the camera's axes."""
    offset = np.array([right, up, forward]) @ camera.compute_basis(scene_up)
    return replace_camera(camera, position=camera.position + offset, target=camera.target + offset)


def zoom_camera(camera: Camera, factor: float, scene_size: float) -> Camera:
    """Magnify the target by `factor`. The focal plane stays fixed in world space."""
    extent = camera.height or get_target_distance(camera)
    min_extent, max_extent = (scene_size * fraction for fraction in _ZOOM_RANGE)
    new_extent = float(np.clip(extent / factor, min(min_extent, extent), max(max_extent, extent)))
    if camera.height is not None:
        return replace_camera(camera, height=new_extent)
    position = camera.target + np.subtract(camera.position, camera.target) * (new_extent / extent)
    focus = camera.focus and max(camera.focus + new_extent - extent, min_extent)
    return replace_camera(camera, position=position, focus=focus)


def focus_camera(camera: Camera, scene_up: str, depth: float) -> Camera:
    """Move the target, and so the focal plane and the orbit pivot, to `depth` on the view axis."""
    return replace_camera(
        camera, target=camera.position + depth * camera.compute_basis(scene_up)[2], focus=None
    )


def center_camera(camera: Camera, scene_up: str, right: float, up: float, depth: float) -> Camera:
    """Center the point at `depth` whose offset is (`right`, `up`), in image heights."""
    view_height = compute_view_height(camera, depth)
    return translate_camera(
        focus_camera(camera, scene_up, depth), scene_up, right * view_height, up * view_height
    )


def format_camera(camera: Camera) -> str:
    """Return a Python expression for `camera`.

    Its precision follows the distance to the target, so it also suits a scene far from the origin.
    """
    digits = 5 - int(np.floor(np.log10(min(get_target_distance(camera), camera.height or np.inf))))

    def format_vector(values: Any, digits: int = digits) -> str:
        return repr(tuple(round(value, digits) + 0.0 for value in values))

    constructor = "pt.Camera"
    arguments = [format_vector(camera.position), f"target={format_vector(camera.target)}"]
    if camera.up is not None:
        arguments.append(
            f"up={format_vector(np.divide(camera.up, np.abs(camera.up).max()).tolist(), 6)}"
        )
    lens_parameters = {"fov": camera.fov, "aperture": camera.aperture, "focus": camera.focus}
    if camera.height is not None:
        constructor, lens_parameters = "pt.Camera.orthographic", {"height": camera.height}
    arguments += [f"{key}={value:.6g}" for key, value in lens_parameters.items() if value]
    return f"{constructor}({', '.join(arguments)})"


def _rotate_view_direction(
    camera: Camera, scene_up: str, right: float, up: float
) -> tuple[Array, Array | None]:
    """Return the rotated direction from the target to the camera, and the camera's new `up`."""
    camera_right, camera_up, forward = camera.compute_basis(scene_up)
    up_axis = np.array(UP_AXES[scene_up])
    is_rolled = camera.up is not None and (
        abs(camera_right @ up_axis) > _MAX_ROLL_SINE or camera_up @ up_axis < -1e-6
    )
    if is_rolled:
        up_axis = np.array(camera.up) / np.linalg.norm(np.array(camera.up))
    elevation_sine = float(np.clip(-forward @ up_axis, -1, 1))
    horizontal = (
        -forward - elevation_sine * up_axis
        if abs(elevation_sine) < 1 - 1e-9
        else np.cross(camera_right, up_axis)
    )
    elevation = float(
        np.clip(degrees(asin(elevation_sine)) + up, -_MAX_ELEVATION_DEGREES, _MAX_ELEVATION_DEGREES)
    )
    backward = compute_orbit_direction(
        horizontal / np.linalg.norm(horizontal), up_axis, right, elevation
    )
    return backward, up_axis if is_rolled else None
