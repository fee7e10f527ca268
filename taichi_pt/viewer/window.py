"""The interface between the viewer and a window: input events and a framebuffer."""

from typing import NamedTuple, Protocol

import numpy as np

from taichi_pt.util.validation import Array

Size = tuple[int, int]
Position = tuple[float, float]
"""(x, y) in pixels from the top left corner."""


class Event(NamedTuple):
    """An input event, whose `type` is "press", "release", "move" or "wheel".

    `key` is the name of a key, or "LMB", "MMB" or "RMB" for a mouse button.
    """

    type: str
    key: str = ""
    position: Position = (0, 0)
    wheel_steps: float = 0


CLOSE_EVENT = Event("press", "Escape")


class Framebuffer:
    """A window's pixels, each packed into 32 bits, in the layout that its toolkit expects.

    `data` holds rows from the top or, if `is_column_major`, columns from the bottom. Red is shifted
    left by `red_shift` bits, which is 0 or 16, and blue by `16 - red_shift`.
    """

    def __init__(
        self,
        size: Size,
        is_column_major: bool = False,
        red_shift: int = 0,
        data: Array | None = None,
    ) -> None:
        self.size, self.is_column_major, self.red_shift = size, is_column_major, red_shift
        self.data = np.zeros(size[0] * size[1], np.int32) if data is None else data

    @property
    def pixels(self) -> Array:
        """A view of `data` with shape (height, width), and row 0 at the top."""
        if self.is_column_major:
            return self.data.reshape(self.size).T[::-1]
        return self.data.reshape(self.size[::-1])

    def to_rgb(self) -> Array:
        shifts = self.red_shift, 8, 16 - self.red_shift
        return np.dstack([(self.pixels >> shift).astype(np.uint8) for shift in shifts])


class Window(Protocol):
    framebuffer: Framebuffer
    """Replaced when the window is resized."""

    def poll_events(self) -> list[Event]: ...
    def present_frame(self) -> None: ...
    def close(self) -> None: ...
