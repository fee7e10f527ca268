"""A window without a display, which drives the viewer in benchmarks and tests."""

from collections.abc import Iterator

from taichi_pt.viewer.window import CLOSE_EVENT, Event, Framebuffer


class ScriptedWindow:
    """Each poll returns the next events of `script`. The window closes when `script` ends."""

    def __init__(
        self, framebuffer: Framebuffer, script: Iterator[list[Event]] | None = None
    ) -> None:
        self.framebuffer, self.script = framebuffer, script or iter(())
        self.presented_count = 0

    def poll_events(self) -> list[Event]:
        return next(self.script, [CLOSE_EVENT])

    def present_frame(self) -> None:
        self.presented_count += 1

    def close(self) -> None:
        self.script = iter(())
