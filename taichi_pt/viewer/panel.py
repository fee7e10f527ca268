"""The contents of the panel and the help overlay, and the handling of clicks on the panel."""

from functools import partial
from math import isfinite
from typing import NamedTuple

from taichi_pt import device
from taichi_pt.rendering.render_loop import Progress
from taichi_pt.scene.editable import Editable
from taichi_pt.viewer import overlay
from taichi_pt.viewer.commands import COMMANDS
from taichi_pt.viewer.display import SAMPLING_LEGEND
from taichi_pt.viewer.overlay import MARGIN, PANEL_WIDTH, ROW_HEIGHT, VALUE_COLUMN_X, Row
from taichi_pt.viewer.state import LIGHTS_PER_PAGE, ViewerState
from taichi_pt.viewer.window import Framebuffer, Position, Size

_KEY_NAMES = {" ": "Space"}
_MOUSE_HELP = [
    Row("Right drag", "Pan; or Shift + drag"),
    Row("Middle drag", "Zoom; or Ctrl + drag"),
    Row("Click", "Focus there"),
    Row("Right click", "Centre that point"),
]
_ORBIT_HELP = [Row("Drag, arrows", "Orbit; or A D Q E"), Row("W S, wheel", "Zoom")]
_FLY_HELP = [Row("Drag, arrows", "Look around"), Row("W A S D, Q E", "Fly; down and up")]


class RenderStatus(NamedTuple):
    """`phase` is "moving", "refining", "converged", or "stopped" at the sample cap."""

    phase: str
    size: Size
    progress: Progress
    frame_rate: float

    @property
    def is_idle(self) -> bool:
        return self.phase in ("converged", "stopped")


class Panel(NamedTuple):
    rows: list[Row]
    help_rows: list[Row]
    message: str

    @property
    def text(self) -> object:
        return [row[:2] for row in self.rows + self.help_rows], self.message

    def draw_overlay(self, framebuffer: Framebuffer) -> None:
        overlay.draw_rows(framebuffer, self.rows, MARGIN)
        overlay.draw_rows(framebuffer, self.help_rows, framebuffer.size[0] - PANEL_WIDTH - MARGIN)
        overlay.draw_message(framebuffer, self.message)

    def handle_click(self, position: Position, button: str) -> bool:
        """Run the action of the row at `position`. Return whether `position` is on the panel."""
        x, index = position[0] - MARGIN, int((position[1] - MARGIN) // ROW_HEIGHT)
        if not (0 <= x < PANEL_WIDTH and 0 <= index < len(self.rows)):
            return False
        if action := self.rows[index].action:
            action(-1 if button != "LMB" or -8 <= x - VALUE_COLUMN_X < 32 else 1)
        return True


def build_panel(state: ViewerState, status: RenderStatus) -> Panel:
    rows = []
    if state.is_panel_visible:
        rows = [
            *_build_status_rows(status),
            Row(""),
            *_build_setting_rows(state),
            *_build_light_rows(state),
        ]
        rows.append(Row("H  Help", action=partial(COMMANDS["h"].execute, state)))
    message = state.message or (SAMPLING_LEGEND if state.settings.layer == "working" else "")
    return Panel(
        rows,
        _build_help_rows(state) if state.is_help_visible else [],
        message or "Paused" * state.is_paused,
    )


def _build_status_rows(status: RenderStatus) -> list[Row]:
    (width, height), progress = status.size, status.progress
    rate_text = "idle" if status.is_idle else f"{status.frame_rate:.0f} frames a second"
    rows = [
        Row(status.phase.capitalize(), f"{width} x {height}"),
        Row(device.get_adapter().backend.upper(), rate_text),
    ]
    for estimator, name in enumerate(("Direct", "Indirect")):
        noise = progress.noise[estimator] if progress.noise else float("inf")
        noise_text = f"noise {noise:.3f}" if isfinite(noise) else "noise unknown"
        rows.append(Row(f"{name}  {progress.samples[estimator]:.0f} spp", noise_text))
    return rows


def _build_setting_rows(state: ViewerState) -> list[Row]:
    return [
        Row(f"{key.upper()}  {name}", format_value(state), partial(execute, state), has_arrows=True)
        for key, (name, execute, format_value) in COMMANDS.items()
        if format_value
    ]


def _build_light_rows(state: ViewerState) -> list[Row]:
    def toggle_light(light: Editable, _: int) -> None:
        state.viewport.set_light_enabled(light, not light.enabled)

    lights = state.viewport.scene.lights
    first_index = state.first_light_index if state.first_light_index < len(lights) else 0
    page_lights, rows = lights[first_index : first_index + LIGHTS_PER_PAGE], [Row("")]
    if len(lights) > LIGHTS_PER_PAGE:
        page = f"{first_index + 1} to {first_index + len(page_lights)} of {len(lights)}"
        rows.append(Row("Lights", page, state.step_light_page, has_arrows=True))
    for light in page_lights:
        name = str(getattr(light, "name", None) or type(light).__name__)
        rows.append(
            Row(
                name,
                "on" if light.enabled else "off",
                partial(toggle_light, light),
                has_arrows=True,
            )
        )
    return [*rows, Row("")] if lights else rows


def _build_help_rows(state: ViewerState) -> list[Row]:
    key_rows = [
        Row(_KEY_NAMES.get(key, key.capitalize()), command.name)
        for key, command in COMMANDS.items()
        if not (command.format_value and state.is_panel_visible)
    ]
    motion_rows = _FLY_HELP if state.is_fly_mode else _ORBIT_HELP
    return [*motion_rows, *_MOUSE_HELP, Row("Shift", "Faster, or a step back"), Row(""), *key_rows]
