"""Tests the viewer's mouse and keyboard controls, and its panel."""

import imageio.v3 as iio
import numpy as np
import pytest
from helpers import make_square
from viewer_helpers import (
    WINDOW_SIZE,
    click_panel_row,
    drag_mouse,
    get_panel_values,
    get_window_image,
    make_box_scene,
    run_viewer,
    tap_keys,
    wait_until_converged,
)

import taichi_pt as pt
from taichi_pt.viewer import loop, overlay
from taichi_pt.viewer.window import Event

pytestmark = pytest.mark.rendering


@pytest.fixture(name="frame_seconds")
def fix_frame_time(monkeypatch):
    """Makes the controls see `frame_seconds[0]` as the duration of each frame."""
    seconds, handle_events = [0.1], loop.Controls.handle_events

    def handle_with_fixed_time(controls, events, _):
        handle_events(controls, events, seconds[0])

    monkeypatch.setattr(loop.Controls, "handle_events", handle_with_fixed_time)
    return seconds


def test_mouse_drag_orbits_pans_and_zooms():
    scene = make_box_scene()

    def generate_events(_):
        yield tap_keys("i") + drag_mouse("LMB", (30, 10), (14, 10))
        assert scene.camera.position == pytest.approx((4, 0, 0))
        yield tap_keys("r") + drag_mouse("RMB", (10, 10), (10, 26))
        pan = 4 * np.tan(np.radians(20))
        assert scene.camera.target == pytest.approx((0, pan, 0))
        yield [*tap_keys("r"), Event("press", "Shift"), *drag_mouse("LMB", (10, 10), (26, 10))]
        assert scene.camera.position == pytest.approx((-pan, 0, 4))
        yield [Event("release", "Shift"), *tap_keys("r"), *drag_mouse("MMB", (10, 26), (10, 10))]
        assert scene.camera.position == pytest.approx((0, 0, 1))
        yield [Event("wheel", wheel_steps=-2)]
        assert scene.camera.position == pytest.approx((0, 0, 1.15**2))

    assert run_viewer(generate_events, scene).position == pytest.approx((0, 0, 1.15**2))
    assert scene.camera.position == (0, 0, 4)


def test_fly_mode_distance_scales_with_time_and_scene_size(frame_seconds):
    def measure_flight(scale, seconds, frame_count):
        scene, frame_seconds[0] = make_box_scene(scale), seconds

        def generate_events(_):
            yield [*tap_keys("m"), Event("press", "w")]
            yield from [[]] * (frame_count - 1)
            yield [Event("release", "w")]
            yield []

        return np.subtract(run_viewer(generate_events, scene).position, (0, 0, 4 * scale))

    step = measure_flight(1, 0.1, 2)
    assert step[2] < -0.1 and not step[:2].any()
    assert measure_flight(1, 0.05, 4) == pytest.approx(step)
    assert measure_flight(1000, 0.1, 2) == pytest.approx(1000 * step, rel=1e-3)
    assert measure_flight(1, 60, 1) == pytest.approx(measure_flight(1, 0.25, 1))


def test_look_around_turntable_and_frame_all_move_camera(frame_seconds):
    scene = make_box_scene()

    def generate_events(viewer):
        yield tap_keys("i") + tap_keys("m") + drag_mouse("LMB", (10, 10), (18, 10))
        assert scene.camera.position == (0, 0, 4) and scene.camera.target[0] > 1
        yield tap_keys("r") + tap_keys("t")
        yield []
        yield tap_keys("t")
        yield from wait_until_converged(viewer)
        x, _, z = scene.camera.position
        assert np.degrees(np.arctan2(x, z)) == pytest.approx(6)
        yield tap_keys("f")
        framing_camera = pt.Renderer(pt.Scene(*scene.objects), WINDOW_SIZE).camera
        assert scene.camera.position == pytest.approx(framing_camera.position, rel=0.02)

    run_viewer(generate_events, scene)


def test_click_with_pinhole_camera_focuses_and_keeps_samples():
    scene = make_box_scene()

    def generate_events(viewer):
        viewport = viewer.state.viewport
        yield tap_keys("i")
        yield from wait_until_converged(viewer)
        yield drag_mouse("LMB", (1, 1))
        assert "nothing to focus" in viewer.panel.message
        yield drag_mouse("LMB", (26, 14), (27, 14))
        assert viewer.status.phase == "converged"
        assert viewport.camera.target == pytest.approx((0, 0, 0.5), abs=1e-4)
        yield drag_mouse("RMB", (28, 12))
        offset = 4 / 32 * 2 * 3.5 * np.tan(np.radians(20))
        assert scene.camera.target == pytest.approx((offset, offset, 0.5), abs=1e-4)

    run_viewer(generate_events, scene)


def test_panel_shows_status_and_handles_row_clicks():
    scene = make_box_scene()
    left, right = scene.lights

    def generate_events(viewer):
        renderer = viewer.state.viewport.renderer
        assert get_panel_values(viewer)[pt.init().upper()].endswith("frames a second")
        assert (
            get_panel_values(viewer)["Direct  1 spp"]
            == get_panel_values(viewer)["Indirect  1 spp"]
            == "noise unknown"
        )
        assert get_window_image(viewer)[8:27, 8:100].max() > 130, "its text is drawn"
        yield click_panel_row(viewer, "B  Bounces", overlay.VALUE_COLUMN_X) + tap_keys("g")
        assert (renderer.max_bounces, renderer.diagnostic) == (16, "no_shadows")
        yield (
            tap_keys("Shift", "g")
            + click_panel_row(viewer, "X  Exposure")
            + click_panel_row(viewer, "left")
        )
        assert (renderer.diagnostic, get_panel_values(viewer)["X  Exposure"]) == (None, "+0.5")
        assert (left.enabled, get_panel_values(viewer)["left"], viewer.status.phase) == (
            False,
            "off",
            "moving",
        )
        for expected in (True, True), (True, False), (False, True):
            yield tap_keys("l")
            assert (left.enabled, right.enabled) == expected
        assert scene.camera == make_box_scene().camera, "a click on the panel moves nothing"
        yield tap_keys("h")
        assert "Save a screenshot" in [row.value for row in viewer.panel.help_rows]

    run_viewer(generate_events, scene, size=(320, 360), fps=1e6)
    assert left.enabled and right.enabled


def test_panel_with_many_lights_paginates():
    scene = make_box_scene()
    for k in range(6):
        scene.add(
            pt.Mesh(make_square(0.1, 3 + k), pt.Emissive(), smooth=False, name=f"lamp {k} " * 20)
        )

    def generate_events(viewer):
        assert get_panel_values(viewer)["Lights"] == "1 to 6 of 8"
        yield click_panel_row(viewer, "Lights")
        yield click_panel_row(viewer, "lamp 5 " * 20)
        assert [light.enabled for light in scene.lights] == [True] * 7 + [False]

    run_viewer(generate_events, scene)


def test_screenshot_omits_panel_and_keeps_existing_files(tmp_path, capsys):
    screenshot_directory = tmp_path / "shots"
    screenshot_directory.mkdir()
    (screenshot_directory / "screenshot-001.png").write_text("existing")

    def generate_events(viewer):
        yield tap_keys("i")
        yield from wait_until_converged(viewer)
        image_without_panel = get_window_image(viewer)
        yield tap_keys("i")
        yield tap_keys("p") + tap_keys("c")
        assert (get_window_image(viewer) != image_without_panel).any()
        assert (
            iio.imread(screenshot_directory / "screenshot-002.png") == image_without_panel
        ).all()
        screenshot_directory.rename(tmp_path / "moved")
        yield tap_keys("p")
        assert "Cannot save a screenshot" in viewer.panel.message

    run_viewer(generate_events, screenshot_directory=screenshot_directory)
    assert (tmp_path / "moved/screenshot-001.png").read_text() == "existing"
    assert "scene.camera = pt.Camera((0.0, 0.0, 4.0), target=" in capsys.readouterr().out


def test_scene_key_cycles_scenes_and_skips_unavailable_ones(monkeypatch, capsys):
    def raise_network_error():
        raise OSError("no network")

    built_in_scenes = {"bunny": raise_network_error, "cornell": pt.scenes.cornell}
    monkeypatch.setattr("taichi_pt.viewer.state.BY_NAME", built_in_scenes)
    scene, calls = make_box_scene(), []

    def generate_events(viewer):
        yield tap_keys("n")
        assert get_panel_values(viewer)["N  Scene"] == "cornell" and not calls
        yield tap_keys("i") + tap_keys("Shift", "v") + tap_keys("v")
        yield from wait_until_converged(viewer)
        red, green, _ = get_window_image(viewer)[12, 10]
        assert red > 2 * green
        yield tap_keys("n")
        assert viewer.state.viewport.scene is scene and viewer.status.phase == "moving" and calls

    run_viewer(generate_events, scene, on_frame=lambda: calls.append(1))
    assert "Skipped bunny: no network" in capsys.readouterr().out
