"""Progressive display of frames in a notebook."""

from base64 import b64encode
from collections.abc import Iterable
from time import perf_counter
from typing import Any

from taichi_pt.image.frame import Frame
from taichi_pt.image.io import encode_png
from taichi_pt.image.tonemap import TONEMAPS
from taichi_pt.util.optional_imports import import_optional
from taichi_pt.util.validation import validate_choice, validate_stops

_REFRESH_SECONDS = 0.2  # the minimum interval; notebook servers also limit the message rate


def show(
    frames: Frame | Iterable[Frame], *, exposure: float = 0, tonemap: str = "neutral"
) -> Frame:
    """Display each of `frames`, replacing the previous one, and return the last.

    `pt.show(renderer.progressive())` shows a render as it converges.
    """
    validate_choice("tonemap", tonemap, TONEMAPS)
    validate_stops("exposure", exposure)
    shell = import_optional("IPython", "show()", "notebook").get_ipython()
    if shell is None:
        raise RuntimeError("show() needs a notebook. Elsewhere, use view() or frame.save().")
    if not isinstance(frames, Frame | Iterable):
        raise TypeError(f"frames must be a Frame or yield them, got {type(frames).__name__}")
    handle = import_optional("IPython.display", "show()", "notebook").DisplayHandle()
    last_frame = displayed_frame = None

    def display_frame(frame: Frame) -> Frame:
        png = encode_png(frame.to_srgb(exposure=exposure, tonemap=tonemap))
        bundle = {"image/png": b64encode(png).decode(), "text/plain": repr(frame)}
        (handle.display if displayed_frame is None else handle.update)(bundle, raw=True)
        return frame

    next_refresh_time = 0.0
    try:
        for frame in [frames] if isinstance(frames, Frame) else frames:
            if not isinstance(frame, Frame):
                raise TypeError(f"frames must yield Frames, got {type(frame).__name__}")
            last_frame = frame
            if perf_counter() >= next_refresh_time:
                displayed_frame, next_refresh_time = (
                    display_frame(last_frame),
                    perf_counter() + _REFRESH_SECONDS,
                )
    finally:
        if last_frame is not None and last_frame is not displayed_frame:
            display_frame(last_frame)
    if last_frame is None:
        raise ValueError("frames is empty")

    def clear_duplicate_output(cell: Any) -> None:
        """Clear the display if the frame is also the cell's result, which IPython shows itself."""
        shell.events.unregister("post_run_cell", clear_duplicate_output)
        if cell is not None and cell.result is last_frame:
            handle.update({"text/plain": ""}, raw=True)

    if exposure == 0 and tonemap == "neutral":
        shell.events.register("post_run_cell", clear_duplicate_output)
    return last_frame
