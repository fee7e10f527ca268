"""The cameras of a call that renders many views of one unchanging scene."""

from collections.abc import Iterable, Sequence
from typing import Any

from taichi_pt.scene.camera import Camera
from taichi_pt.scene.scene import Scene, validate_scene


def get_edit_state(scene: Scene) -> object:
    """Return a value that changes with any edit to an image or label, except `scene.camera`."""
    return scene.version, scene.exposure, [shape.id for shape in scene.shapes]


def list_cameras(scene: Scene, cameras: Any) -> list[Camera]:
    """Exhaust `cameras`. Raise if a generator edits `scene` after yielding its first camera."""
    validate_scene(scene)
    if not isinstance(cameras, Iterable):
        raise TypeError(f"cameras must be a list of Cameras, got {type(cameras).__name__}")
    result: list[Camera] = []
    first_state = None

    def check_unedited() -> None:
        if result and not isinstance(cameras, Sequence) and get_edit_state(scene) != first_state:
            raise ValueError(
                f"cameras edited the scene after view {len(result) - 1}, but this call renders one "
                "scene from every camera. For an edit between views, use Renderer.views() or "
                "cluster.animation()."
            )

    for camera in cameras:
        if not isinstance(camera, Camera):
            raise TypeError(f"cameras must be a list of Cameras, but has {type(camera).__name__}")
        check_unedited()
        first_state = first_state or get_edit_state(scene)
        result.append(camera)
    check_unedited()
    return result
