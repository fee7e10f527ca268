"""Translates a window's events into camera motion and commands."""

from collections.abc import Callable, Iterable
from math import dist

from taichi_pt.viewer import navigation
from taichi_pt.viewer.commands import COMMANDS
from taichi_pt.viewer.state import ViewerState
from taichi_pt.viewer.window import Event, Position

_MOUSE_BUTTONS = "LMB", "MMB", "RMB"
_DRAG_THRESHOLD_PIXELS = 4  # Cursor motion beyond this makes a click a drag.
_ORBIT_DEGREES_PER_DRAG = 180  # for a drag over the window's height
_ZOOM_FACTOR_PER_DRAG = 16  # likewise
_ZOOM_FACTOR_PER_WHEEL_STEP = 1.15
_MAX_TIME_STEP = 0.25  # in seconds; limits the camera's motion after a stall
# Speeds are per second while a key is held.
_ROTATION_SPEED = 75  # degrees
_ZOOM_SPEED = 3  # factor
_FLY_SPEED = 0.3  # scene sizes
_TURNTABLE_SPEED = 30  # degrees
_SHIFT_SPEED_FACTOR = 4


class Controls:
    """`on_panel_click` receives each mouse press first, and returns whether it consumed it."""

    def __init__(self, state: ViewerState, on_panel_click: Callable[[Position, str], bool]) -> None:
        self._state, self._on_panel_click = state, on_panel_click
        self._held_keys: set[str] = set()
        self._drag_button: str | None = None
        self._is_dragging = False
        self._drag_start: Position = (0, 0)
        self._cursor_position: Position = (0, 0)

    def handle_events(self, events: Iterable[Event], time_step: float) -> None:
        """Apply `events`. `time_step` is the time since the previous call, in seconds."""
        pressed_keys = set()  # A key pressed and released within one poll counts for one frame.
        for event in events:
            if event.type == "move":
                self._cursor_position = event.position
                self._is_dragging |= (
                    dist(self._drag_start, self._cursor_position) > _DRAG_THRESHOLD_PIXELS
                )
                continue
            self._apply_drag()
            if event.type == "wheel":
                self._zoom_camera(_ZOOM_FACTOR_PER_WHEEL_STEP**event.wheel_steps)
            elif event.key in _MOUSE_BUTTONS:
                self._handle_mouse_button(event)
            elif event.type == "release":
                self._held_keys.discard(event.key)
            else:
                self._held_keys.add(event.key)
                pressed_keys.add(event.key)
                if event.key in COMMANDS and not self._held_keys & {"Control", "Alt"}:
                    COMMANDS[event.key].execute(
                        self._state, -1 if "Shift" in self._held_keys else 1
                    )
        self._apply_drag()
        self._apply_held_keys(self._held_keys | pressed_keys, min(time_step, _MAX_TIME_STEP))

    def _handle_mouse_button(self, event: Event) -> None:
        if event.type == "press":
            is_consumed = self._state.is_panel_visible and self._on_panel_click(
                event.position, event.key
            )
            self._drag_button = None if is_consumed else event.key
            self._drag_start = self._cursor_position = event.position
            self._is_dragging = False
        elif event.key == self._drag_button:
            self._drag_button = None
            if not self._is_dragging:
                self._state.focus_at_cursor(event.position, recenter=event.key != "LMB")

    def _apply_drag(self) -> None:
        """Apply all cursor motion since the previous call, so that the scene follows the cursor."""
        if (
            self._drag_button is None
            or not self._is_dragging
            or self._cursor_position == self._drag_start
        ):
            return
        viewport, height = self._state.viewport, self._state.window.framebuffer.size[1]
        right, down = (
            (end - start) / height
            for start, end in zip(self._drag_start, self._cursor_position, strict=True)
        )
        camera, self._drag_start = viewport.camera, self._cursor_position
        if self._drag_button == "MMB" or "Control" in self._held_keys:
            self._zoom_camera(_ZOOM_FACTOR_PER_DRAG**-down)
        elif self._drag_button == "RMB" or "Shift" in self._held_keys:
            view_height = navigation.compute_view_height(
                camera, navigation.get_target_distance(camera)
            )
            viewport.camera = navigation.translate_camera(
                camera, viewport.scene.up, -right * view_height, down * view_height
            )
        elif self._state.is_fly_mode:
            self._rotate_camera(2 * camera.fov * right, -2 * camera.fov * down)
        else:
            self._rotate_camera(-_ORBIT_DEGREES_PER_DRAG * right, _ORBIT_DEGREES_PER_DRAG * down)

    def _apply_held_keys(self, keys: set[str], time_step: float) -> None:
        state, viewport = self._state, self._state.viewport
        speed_factor = _SHIFT_SPEED_FACTOR if "Shift" in keys else 1

        def get_axis_input(positive_key: str, negative_key: str) -> float:
            return ((positive_key in keys) - (negative_key in keys)) * time_step * speed_factor

        rotation = get_axis_input("Right", "Left"), get_axis_input("Up", "Down")
        right = get_axis_input("d", "a")
        up = get_axis_input("e", "q")
        forward = get_axis_input("w", "s")
        if not state.is_fly_mode:
            rotation = rotation[0] + right, rotation[1] + up
            self._zoom_camera(_ZOOM_SPEED**forward)
        elif right or up or forward:
            offsets = (
                _FLY_SPEED * viewport.scene_size * axis_input for axis_input in (right, up, forward)
            )
            viewport.camera = navigation.translate_camera(
                viewport.camera, viewport.scene.up, *offsets
            )
        if any(rotation):
            self._rotate_camera(_ROTATION_SPEED * rotation[0], _ROTATION_SPEED * rotation[1])
        if state.is_turntable_on and self._drag_button is None:
            viewport.camera = navigation.orbit_camera(
                viewport.camera, viewport.scene.up, _TURNTABLE_SPEED * time_step, 0
            )

    def _rotate_camera(self, right: float, up: float) -> None:
        viewport = self._state.viewport
        rotate = navigation.rotate_camera if self._state.is_fly_mode else navigation.orbit_camera
        viewport.camera = rotate(viewport.camera, viewport.scene.up, right, up)

    def _zoom_camera(self, factor: float) -> None:
        if factor != 1:
            viewport = self._state.viewport
            viewport.camera = navigation.zoom_camera(viewport.camera, factor, viewport.scene_size)
