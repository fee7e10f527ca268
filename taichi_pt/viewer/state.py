"""The viewer's state, and the commands that change it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from math import isfinite
from pathlib import Path
from time import perf_counter
from typing import Any

from taichi_pt.compiler.options import DIAGNOSTICS
from taichi_pt.image.io import write_ldr_image
from taichi_pt.image.tonemap import TONEMAPS
from taichi_pt.scene.scene import Scene
from taichi_pt.scenes import BY_NAME
from taichi_pt.util.validation import MAX_STOPS
from taichi_pt.viewer import navigation
from taichi_pt.viewer.display import LAYERS, Display, DisplaySettings
from taichi_pt.viewer.viewport import Viewport
from taichi_pt.viewer.window import Position, Window

_BOUNCE_PRESETS = 0, 1, 2, 3, 4, 8, 16, 32, 64, 128
_APERTURE_PRESETS = 0, 0.01, 0.02, 0.04, 0.08, 0.16  # relative to the target distance
_MESSAGE_SECONDS = 4
LIGHTS_PER_PAGE = 6


def _cycle_option[T](options: Sequence[T], current: T, step: int) -> T:
    return options[(options.index(current) + step) % len(options)]


def _find_adjacent_value(values: Sequence[Any], current: float, step: int) -> Any:
    """Return the nearest of `values` above (`step` > 0) or below `current`, else `current`."""
    if step > 0:
        return min((value for value in values if value > 1.01 * current), default=current)
    return max((value for value in values if value < 0.99 * current), default=current)


class ViewerState:
    """A command's `step` is 1 for the next value, or -1 for the previous one.

    `show_loading_message` presents a message immediately, before a slow operation.
    """

    def __init__(
        self,
        window: Window,
        name: str,
        scene: Scene,
        options: dict[str, Any],
        settings: DisplaySettings,
        screenshot_directory: Path,
        show_loading_message: Callable[[Display, str], None],
    ) -> None:
        self.window, self.settings, self.display = window, settings, Display()
        self.is_fly_mode = self.is_turntable_on = self.is_paused = False
        self.is_help_visible = self.is_closed = False
        self.is_panel_visible, self.first_light_index = True, 0
        self._renderer_options = options
        self._screenshot_directory = screenshot_directory
        self._show_loading_message = show_loading_message
        self._message = "", 0.0
        show_loading_message(self.display, f"Preparing {name}")
        self.viewport = self.user_viewport = Viewport(name, scene, window.framebuffer.size, options)

    @property
    def message(self) -> str:
        text, start_time = self._message
        return text if perf_counter() < start_time + _MESSAGE_SECONDS else ""

    def show_message(self, text: str, echo: bool = False) -> None:
        self._message = text, perf_counter()
        if echo:
            print(text, flush=True)

    def step_layer(self, step: int) -> None:
        self.settings = replace(
            self.settings, layer=_cycle_option(list(LAYERS), self.settings.layer, step)
        )

    def step_tonemap(self, step: int) -> None:
        self.settings = replace(
            self.settings, tonemap=_cycle_option(list(TONEMAPS), self.settings.tonemap, step)
        )

    def step_exposure(self, step: int) -> None:
        stops = min(max(self.settings.exposure + step / 2, -MAX_STOPS), MAX_STOPS)
        self.settings = replace(self.settings, exposure=stops)

    def step_diagnostic(self, step: int) -> None:
        renderer = self.viewport.renderer
        renderer.diagnostic = _cycle_option([None, *DIAGNOSTICS], renderer.diagnostic, step)

    def step_bounces(self, step: int) -> None:
        renderer = self.viewport.renderer
        renderer.max_bounces = _find_adjacent_value(_BOUNCE_PRESETS, renderer.max_bounces, step)

    def step_aperture(self, step: int) -> None:
        camera = self.viewport.camera
        apertures = [
            fraction * navigation.get_target_distance(camera) for fraction in _APERTURE_PRESETS
        ]
        aperture = _find_adjacent_value(apertures, camera.aperture, step)
        if camera.height is not None:
            self.show_message("An orthographic camera has no lens")
        elif aperture != camera.aperture:
            self.viewport.camera = navigation.replace_camera(camera, aperture=aperture)

    def step_solo_light(self, step: int) -> None:
        """Cycle through enabling each light alone, and then all lights."""
        lights = self.viewport.scene.lights
        enabled_lights = [light for light in lights if light.enabled]
        solo_light = _cycle_option(
            [None, *lights], enabled_lights[0] if len(enabled_lights) == 1 else None, step
        )
        for light in lights:
            self.viewport.set_light_enabled(light, solo_light is None or light is solo_light)
        self.first_light_index = (
            lights.index(solo_light) // LIGHTS_PER_PAGE * LIGHTS_PER_PAGE if solo_light else 0
        )

    def step_light_page(self, step: int) -> None:
        page_count = -(-len(self.viewport.scene.lights) // LIGHTS_PER_PAGE)
        self.first_light_index = (
            (self.first_light_index // LIGHTS_PER_PAGE + step) % page_count * LIGHTS_PER_PAGE
        )

    def step_scene(self, step: int) -> None:
        """Cycle through the built-in scenes and the user's, skipping any that fails to load."""
        names, name = list(dict.fromkeys([*BY_NAME, self.user_viewport.name])), self.viewport.name
        self.first_light_index = 0
        while (name := _cycle_option(names, name, step)) != self.user_viewport.name:
            self._show_loading_message(self.display, f"Preparing {name}")
            try:
                self.viewport = Viewport(
                    name, BY_NAME[name](), self.window.framebuffer.size, self._renderer_options
                )
                return
            except OSError as error:
                self.show_message(f"Skipped {name}: {error}", echo=True)
        self.viewport = self.user_viewport
        self.viewport.renderer.reset()

    def frame_all_shapes(self) -> None:
        if camera := self.viewport.compute_framing_camera(self.window.framebuffer.size):
            self.viewport.camera = camera
        else:
            self.show_message("There is nothing to frame")

    def reset_camera(self) -> None:
        self.viewport.camera = self.viewport.home_camera

    def focus_at_cursor(self, position: Position, recenter: bool) -> None:
        """Focus on the surface at `position`. If `recenter`, also move it to the image center."""
        (width, height), (x, y), viewport = self.window.framebuffer.size, position, self.viewport
        depth = viewport.get_depth(x / width, y / height)
        if not isfinite(depth) or depth <= 1e-6 * navigation.get_target_distance(viewport.camera):
            self.show_message("There is nothing to focus on")
        elif recenter:
            offset = (x - width / 2) / height, 0.5 - y / height
            viewport.camera = navigation.center_camera(
                viewport.camera, viewport.scene.up, *offset, depth
            )
        else:
            viewport.set_focus_depth(depth)
            self.show_message(f"Focused at {depth:.4g}")

    def print_camera(self) -> None:
        print(f"scene.camera = {navigation.format_camera(self.viewport.camera)}", flush=True)
        self.show_message("Printed the camera")

    def save_screenshot(self) -> None:
        """Save the image without the panel, under the first unused file name."""
        framebuffer = self.window.framebuffer
        self.display.draw_image(framebuffer)
        try:
            path = _reserve_screenshot_path(self._screenshot_directory)
            try:
                write_ldr_image(path, framebuffer.to_rgb())
            except BaseException:
                path.unlink()
                raise
            self.show_message(f"Saved {path}", echo=True)
        except OSError as error:
            self.show_message(
                f"Cannot save a screenshot in {self._screenshot_directory}: {error}", echo=True
            )


def _reserve_screenshot_path(directory: Path) -> Path:
    """Atomically create an empty file with the first unused name, and return its path."""
    paths = (directory / f"screenshot-{number:03}.png" for number in count(1))
    while True:
        with suppress(FileExistsError):
            (path := next(paths)).touch(exist_ok=False)
            return path
