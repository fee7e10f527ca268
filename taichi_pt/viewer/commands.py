"""The table of keyboard commands, which the controls, the panel and the help all read."""

from collections.abc import Callable
from typing import NamedTuple

from taichi_pt.viewer.state import ViewerState


class Command(NamedTuple):
    """`execute` takes a step of 1 or -1. A command with `format_value` is also a panel row."""

    name: str
    execute: Callable[[ViewerState, int], None]
    format_value: Callable[[ViewerState], str] | None = None


def _create_toggle(attribute: str) -> Callable[[ViewerState, int], None]:
    return lambda state, _: setattr(state, attribute, not getattr(state, attribute))


def _format_diagnostic(state: ViewerState) -> str:
    return (state.viewport.renderer.diagnostic or "off").replace("_", " ")


COMMANDS = {
    "n": Command("Scene", ViewerState.step_scene, lambda state: state.viewport.name),
    "v": Command("View", ViewerState.step_layer, lambda state: state.settings.layer),
    "g": Command("Diagnostic", ViewerState.step_diagnostic, _format_diagnostic),
    "x": Command(
        "Exposure", ViewerState.step_exposure, lambda state: f"{state.settings.exposure:+.1f}"
    ),
    "o": Command("Tone map", ViewerState.step_tonemap, lambda state: state.settings.tonemap),
    "b": Command(
        "Bounces", ViewerState.step_bounces, lambda state: str(state.viewport.renderer.max_bounces)
    ),
    "k": Command(
        "Aperture", ViewerState.step_aperture, lambda state: f"{state.viewport.camera.aperture:.3g}"
    ),
    "m": Command(
        "Mode", _create_toggle("is_fly_mode"), lambda state: "fly" if state.is_fly_mode else "orbit"
    ),
    "t": Command(
        "Turntable",
        _create_toggle("is_turntable_on"),
        lambda state: "on" if state.is_turntable_on else "off",
    ),
    "l": Command("Each light alone", ViewerState.step_solo_light),
    "f": Command("Frame all", lambda state, _: state.frame_all_shapes()),
    "r": Command("Back to the first view", lambda state, _: state.reset_camera()),
    "p": Command("Save a screenshot", lambda state, _: state.save_screenshot()),
    "c": Command("Print the camera", lambda state, _: state.print_camera()),
    " ": Command("Pause the simulation", _create_toggle("is_paused")),
    "i": Command("Hide the panel", _create_toggle("is_panel_visible")),
    "h": Command("Hide this help", _create_toggle("is_help_visible")),
    "Escape": Command("Close", lambda state, _: setattr(state, "is_closed", True)),
}
