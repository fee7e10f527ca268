"""A test scene, and helpers that drive the viewer through a `ScriptedWindow`."""

import pytest
import trimesh
from helpers import make_square, make_transform

import taichi_pt as pt
from taichi_pt.benchmarks.scripted_window import ScriptedWindow
from taichi_pt.viewer import loop, overlay
from taichi_pt.viewer.window import Event, Framebuffer

WINDOW_SIZE = 48, 32


def make_box_scene(scale=1.0):
    """Return a box whose front face is 3.5 from the camera, on a floor, under two area lights."""
    scale_transform = make_transform(scale=scale)
    return pt.Scene(
        pt.Mesh(
            trimesh.creation.box(),
            pt.Diffuse((0.7, 0.3, 0.2)),
            transform=scale_transform,
            smooth=False,
        ),
        pt.Mesh(make_square(1.5, -0.5), transform=scale_transform, smooth=False),
        *(
            pt.Mesh(
                make_square(0.5),
                pt.Emissive(1, 15),
                transform=scale_transform @ make_transform(x, 2.5, 1.5),
                smooth=False,
                name=name,
            )
            for x, name in ((-1, "left"), (1, "right"))
        ),
        camera=pt.Camera((0, 0, 4 * scale), (0, 0, 0)),
    )


def run_viewer(script, scene=None, size=WINDOW_SIZE, **options):
    """Run the generator `script(viewer)`, which yields each poll's events. Return the camera."""
    window, finished = ScriptedWindow(Framebuffer(size)), []
    viewer = loop.Viewer(window, scene or make_box_scene(), **{"noise": 0.2} | options)

    def run_script():
        yield from script(viewer)
        finished.append(True)

    window.script = run_script()
    camera = viewer.run()
    assert finished
    return camera


def tap_keys(*names):
    return [Event("press", name) for name in names] + [
        Event("release", name) for name in reversed(names)
    ]


def drag_mouse(button, start, end=None):
    move_events = [Event("move", position=end)] if end else []
    return [Event("press", button, start), *move_events, Event("release", button, end or start)]


def wait_until_converged(viewer):
    for _ in range(5000):
        yield []
        if viewer.status.phase == "converged":
            return
    pytest.fail("it did not converge")


def get_window_image(viewer):
    return viewer.window.framebuffer.to_rgb().astype(int)


def get_panel_values(viewer):
    return {row.label: row.value for row in viewer.panel.rows}


def click_panel_row(viewer, label, x=overlay.PANEL_WIDTH - 10):
    index = [row.label for row in viewer.panel.rows].index(label)
    return drag_mouse(
        "LMB", (overlay.MARGIN + x, overlay.MARGIN + (index + 0.5) * overlay.ROW_HEIGHT)
    )
