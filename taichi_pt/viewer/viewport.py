"""A scene in the viewer, with its renderer and the camera that the user controls."""

from typing import Any

from taichi_pt.rendering.renderer import Renderer
from taichi_pt.scene.camera import Camera
from taichi_pt.scene.editable import Editable
from taichi_pt.scene.framing import frame_scene
from taichi_pt.scene.scene import Scene
from taichi_pt.viewer import navigation
from taichi_pt.viewer.display import download_depth
from taichi_pt.viewer.window import Size


class Viewport:
    """Edits the scene's camera and enables or disables lights. `restore_scene` undoes both."""

    def __init__(self, name: str, scene: Scene, size: Size, options: dict[str, Any]) -> None:
        self.name, self.scene = name, scene
        self.renderer = Renderer(scene, size, **options)
        self._original_camera = scene.camera
        self._original_light_states: dict[Editable, bool] = {}
        framing_camera = self.compute_framing_camera(size)
        self.home_camera = navigation.replace_camera(
            self._original_camera or framing_camera or self.renderer.camera
        )
        overview_camera = framing_camera or self.home_camera
        self.scene_size = navigation.compute_view_height(
            overview_camera, navigation.get_target_distance(overview_camera)
        )
        """The scene's approximate extent, in world units."""
        self.camera = self.home_camera

    @property
    def camera(self) -> Camera:
        return self._camera

    @camera.setter
    def camera(self, value: Camera) -> None:
        self._camera = self._assigned_camera = self.scene.camera = value

    def sync_camera_from_scene(self) -> None:
        """Adopt a camera that other code, such as `on_frame`, has assigned to the scene."""
        if self.scene.camera is not self._assigned_camera:
            self.camera = navigation.replace_camera(self.scene.camera or self.renderer.camera)

    def compute_framing_camera(self, size: Size) -> Camera | None:
        """Return a camera that frames every shape, or None if the scene has only planes."""
        try:
            return frame_scene(self.scene, size)
        except ValueError:
            return None

    def get_depth(self, x: float, y: float) -> float:
        """Return the depth at (`x`, `y`), in [0, 1] from the top left, or infinity on a miss."""
        was_stale, depth = self.renderer.stale, download_depth(self.renderer.dispatcher)
        if was_stale:  # Reading `dispatcher` cleared `stale`, which the main loop must still see.
            self.renderer.reset()
        row, column = (
            min(max(int(fraction * length), 0), length - 1)
            for fraction, length in zip((y, x), depth.shape, strict=True)
        )
        return float(depth[row, column])

    def set_focus_depth(self, depth: float) -> None:
        camera = navigation.focus_camera(self.camera, self.scene.up, depth)
        if camera.aperture:
            self.camera = camera
        else:  # A pinhole camera's image does not change, so its samples are kept.
            self._camera = camera

    def set_light_enabled(self, light: Editable, enabled: bool) -> None:
        if light.enabled != enabled:
            self._original_light_states.setdefault(light, light.enabled)
            light.enabled = enabled

    def restore_scene(self) -> None:
        self.scene.camera = self._original_camera
        for light, enabled in self._original_light_states.items():
            self.set_light_enabled(light, enabled)
