"""The viewer's latency during a mouse drag."""

from collections.abc import Iterator
from statistics import median
from time import perf_counter
from typing import NamedTuple

from taichi_pt import device, scenes
from taichi_pt.benchmarks.scripted_window import ScriptedWindow
from taichi_pt.scene.scene import Scene
from taichi_pt.viewer.window import Event, Framebuffer, Size

_WARM_UP_MOVES = 10  # during which the viewer compiles kernels and settles on a resolution


class Latency(NamedTuple):
    median_seconds: float
    worst_seconds: float
    rendered_size: Size


def measure_drag_latency(
    scene: Scene | None = None, size: Size = (1280, 720), move_count: int = 40
) -> Latency:
    """Time from each cursor move to a finished framebuffer, including the panel.

    This runs the real loop and controls, and excludes only the toolkit's copy to the display.
    """
    with device.kernel_scope():
        from taichi_pt.viewer.loop import Viewer

    window, seconds, sizes = ScriptedWindow(Framebuffer(size)), [], []
    viewer = Viewer(window, scene or scenes.sword(), name="scene")

    def generate_drag_events() -> Iterator[list[Event]]:
        x, y = size[0] - 1, size[1] - 1
        events = [Event("press", "LMB", (x, y))]
        for move_index in range(_WARM_UP_MOVES + move_count):
            start_time, presented_count = perf_counter(), window.presented_count
            yield [*events, Event("move", position=(x - 6 * (1 + move_index % 2), y))]
            seconds.append(perf_counter() - start_time)
            sizes.append(viewer.status.size)
            assert window.presented_count == presented_count + 1 and viewer.status.phase == "moving"
            events = []

    window.script = generate_drag_events()
    viewer.run()
    seconds, sizes = seconds[_WARM_UP_MOVES:], sorted(sizes[_WARM_UP_MOVES:])
    return Latency(median(seconds), max(seconds), sizes[len(sizes) // 2])
