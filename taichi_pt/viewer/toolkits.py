"""Taichi's two windows, GGUI and `ti.GUI`, behind one interface."""

import ctypes
import os
import sys
from contextlib import suppress

from taichi_pt import device
from taichi_pt.device import adapters
from taichi_pt.device.adapters import DeviceError
from taichi_pt.viewer.window import CLOSE_EVENT, Event, Framebuffer, Position, Size, Window

TOOLKITS = ("auto", "ggui", "gui")
TITLE = "taichi_pt"


def check_display_available() -> None:
    """Raise `DeviceError` if X11 has no display. GGUI would exit the process instead."""
    if sys.platform == "linux":
        x11 = ctypes.CDLL("libX11.so.6")
        x11.XOpenDisplay.restype = ctypes.c_void_p
        if not (display := x11.XOpenDisplay(None)):
            display_name = os.environ.get("DISPLAY")
            cause = (
                f"cannot connect to DISPLAY={display_name!r}"
                if display_name
                else "DISPLAY is not set"
            )
            raise _create_window_error(cause)
        x11.XCloseDisplay(ctypes.c_void_p(display))


def open_window(toolkit: str, size: Size) -> Window:
    """Open a window of `toolkit`. Call `check_display_available` first."""
    device.get_adapter()
    try:
        if toolkit == "ggui":
            return GguiWindow(size)
        # On software Vulkan, GGUI is much slower, and leaks a memory mapping for each frame.
        if toolkit == "auto" and not any(
            adapter.software for adapter in adapters.list_adapters("vulkan")[:1]
        ):
            with suppress(RuntimeError):
                return GguiWindow(size)
        return GuiWindow(size)
    except RuntimeError as error:
        raise _create_window_error(str(error).strip()) from error


def _create_window_error(cause: str) -> DeviceError:
    return DeviceError(
        f"Cannot open a window: {cause}. Use pt.render(...).save('image.png') "
        "or `taichi-pt render` instead."
    )


def _convert_to_pixels(normalized_position: Position, size: Size) -> Position:
    """Both toolkits report positions in [0, 1], measured from the bottom left corner."""
    return normalized_position[0] * size[0], (1 - normalized_position[1]) * size[1]


class GguiWindow:
    """A resizable window. It has no wheel events, and reports only the current cursor position."""

    def __init__(self, size: Size) -> None:
        ui = device.import_taichi().ui
        if sys.platform != "darwin" and not adapters.list_adapters("vulkan"):
            raise RuntimeError("GGUI needs a Vulkan driver, and toolkit 'gui' does not")
        from taichi.ui.utils import GGUINotAvailableException

        try:
            self._window = ui.Window(TITLE, size, vsync=False)
        except GGUINotAvailableException as error:
            raise RuntimeError(str(error)) from error
        self._canvas = self._window.get_canvas()
        self._cursor_position: Position = (0, 0)
        self._pressed_keys: set[str] = set()
        self.framebuffer = Framebuffer(size, is_column_major=True)

    def poll_events(self) -> list[Event]:
        keys = [event.key for event in self._window.get_events()]
        width, height = self._window.get_window_shape()
        if (width, height) != self.framebuffer.size and width and height:
            self.framebuffer = Framebuffer((width, height), is_column_major=True)
        cursor_position = _convert_to_pixels(self._window.get_cursor_pos(), self.framebuffer.size)
        events = (
            [Event("move", position=cursor_position)]
            if cursor_position != self._cursor_position
            else []
        )
        self._cursor_position = cursor_position
        # GGUI events have a key but no type. The events of each key alternate press and release.
        for key in keys:
            self._pressed_keys ^= {key}
            events.append(
                Event("press" if key in self._pressed_keys else "release", key, cursor_position)
            )
        for key in [key for key in self._pressed_keys if not self._window.is_pressed(key)]:
            self._pressed_keys.remove(key)
            events.append(Event("release", key, cursor_position))
        return events if self._window.running else [CLOSE_EVENT]

    def present_frame(self) -> None:
        device.set_ggui_image(self._canvas, self.framebuffer.data.reshape(self.framebuffer.size))
        self._window.show()

    def close(self) -> None:
        self._canvas = None
        self._window.destroy()


class GuiWindow:
    """A `ti.GUI` that displays the framebuffer directly. It pumps events only when it presents."""

    def __init__(self, size: Size) -> None:
        self._gui = device.import_taichi().GUI(TITLE, size, fast_gui=True)
        self._gui.fps_limit = None
        self._has_pumped_events = False
        red_shift = 0 if sys.platform == "darwin" else 16
        self.framebuffer = Framebuffer(
            size, red_shift=red_shift, data=device.get_gui_pixels(self._gui)
        )

    def poll_events(self) -> list[Event]:
        gui, events = self._gui, []
        if not self._has_pumped_events:
            self.present_frame()
        self._has_pumped_events = False
        for event in gui.get_events():
            position = _convert_to_pixels(event.pos, self.framebuffer.size)
            if event.key == gui.WHEEL:
                events.append(Event("wheel", position=position, wheel_steps=event.delta[1] / 120))
            elif event.type == gui.MOTION:
                events.append(Event("move", position=position))
            else:
                key = event.key.removesuffix("_L").removesuffix("_R")
                events.append(
                    Event("press" if event.type == gui.PRESS else "release", key, position)
                )
        return events if gui.running else [CLOSE_EVENT]

    def present_frame(self) -> None:
        device.update_gui(self._gui)
        self._has_pumped_events = True

    def close(self) -> None:
        self._gui.close()
