"""Tests `view` and the viewer's main loop, driven through a window without a display."""

import sys
from itertools import count

import numpy as np
import pytest
from helpers import make_transform, run_python
from viewer_helpers import (
    WINDOW_SIZE,
    drag_mouse,
    get_window_image,
    make_box_scene,
    run_viewer,
    tap_keys,
    wait_until_converged,
)

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.benchmarks.scripted_window import ScriptedWindow
from taichi_pt.benchmarks.viewer import measure_drag_latency
from taichi_pt.viewer import loop, navigation
from taichi_pt.viewer.window import Event, Framebuffer


@pytest.mark.rendering
def test_viewer_after_convergence_idles_and_restarts_without_compiling(monkeypatch):
    monkeypatch.setattr(loop.FramePacer, "plan_frame", lambda *_: ((36, 24), 1))

    def generate_events(viewer):
        runtime = device.import_taichi().lang.impl.get_runtime()
        compiled_count = runtime.get_num_compiled_functions()
        yield tap_keys("i")
        yield from wait_until_converged(viewer)
        assert viewer.status.size == (96, 64) and viewer.status.progress.noise.total <= 0.2
        film, previous_image = viewer.state.viewport.renderer.film, get_window_image(viewer)
        counts = film.get_half_counts()
        for events in [
            [],
            [Event("move", position=(9, 9))],
            tap_keys("x"),
            tap_keys("o"),
            tap_keys("v"),
            [],
        ]:
            yield events
            assert viewer.status.phase == "converged"
        assert (film.get_half_counts() == counts).all() and (
            get_window_image(viewer) != previous_image
        ).any()

        yield drag_mouse("LMB", (40, 30), (46, 30))
        assert viewer.status[:2] == ("moving", (36, 24)) and viewer.status.progress.samples == (
            1,
            1,
        )
        for events in [
            *[tap_keys("v")] * 6,
            drag_mouse("RMB", (48, 32)),
            tap_keys("b"),
            tap_keys("f"),
        ]:
            yield events
        yield from wait_until_converged(viewer)
        assert viewer.status.size == (96, 64)
        assert runtime.get_num_compiled_functions() == compiled_count

    run_viewer(generate_events, size=(96, 64))


@pytest.mark.rendering
def test_displayed_layers_match_frame_passes():
    scene = make_box_scene()
    scene.exposure = -1

    def generate_events(viewer):
        yield tap_keys("i")
        yield from wait_until_converged(viewer)
        frame = viewer.state.viewport.renderer.frame()
        neutral, hit_mask = pt.image.tonemap.TONEMAPS["neutral"], frame.object_id >= 0
        for expected in (
            frame.to_srgb(exposure=0.5) / 255,
            neutral(frame.direct * 2**-0.5),
            neutral(frame.indirect * 2**-0.5),
            pt.image.color.linear_to_srgb(frame.albedo),
            (0.5 + 0.5 * frame.normal) * hit_mask[..., None],
        ):
            assert np.abs(get_window_image(viewer) - 255 * expected).max() < 3, (
                viewer.state.settings
            )
            yield tap_keys("v")
        gray = get_window_image(viewer)[..., 0]
        assert (
            not gray[~hit_mask].any()
            and np.corrcoef(gray[hit_mask], frame.depth[hit_mask])[0, 1] < -0.99
        )

    run_viewer(generate_events, scene, exposure=0.5)


@pytest.mark.rendering
def test_display_invisible_environment_shows_checkerboard():
    scene = make_box_scene()
    scene.environment = pt.Environment(1, visible=False)

    def generate_events(viewer):
        yield tap_keys("i")
        yield from wait_until_converged(viewer)
        assert set(get_window_image(viewer)[:4].ravel()) == {128, 153}
        assert get_window_image(viewer)[16, 24, 0] > get_window_image(viewer)[16, 24, 2] + 30

    run_viewer(generate_events, scene)


@pytest.mark.rendering
def test_working_layer_tints_only_active_tiles():
    def generate_events(viewer):
        yield tap_keys("i") + tap_keys("Shift", "v")
        tint_masks = []
        while viewer.status.phase != "converged":
            yield tap_keys("x") + tap_keys("o")  # so that every poll is drawn anew
            assert viewer.state.settings.layer == "working"
            tint_masks.append(np.ptp(get_window_image(viewer)[:36], axis=2) > 10)
        assert tint_masks[0].all() and not tint_masks[-1].any()
        assert any(not mask[:8].any() and mask[32, 48] for mask in tint_masks), (
            "the background converges first"
        )

    run_viewer(generate_events, size=(96, 64), noise=0.02)


@pytest.mark.rendering
def test_on_frame_runs_between_frames_until_paused():
    scene, steps = make_box_scene(), []
    box = scene.objects[0]

    def advance_simulation():
        steps.append(1)
        box.transform = make_transform(x=0.4 * len(steps))
        scene.camera = pt.Camera((0, 0, 4 + len(steps)), (0, 0, 0))

    def generate_events(viewer):
        for step_count in count(1):
            yield tap_keys("i") if step_count == 1 else []
            assert len(steps) == step_count and viewer.status.phase == "moving"
            if step_count == 3:
                break
        yield tap_keys(" ")
        yield from wait_until_converged(viewer)
        assert len(steps) == 3 and navigation.get_target_distance(viewer.state.viewport.camera) == 7
        assert (
            get_window_image(viewer)[15, 32].sum() > 50
            and not get_window_image(viewer)[15, 24].any()
        )

    run_viewer(generate_events, scene, on_frame=advance_simulation)


@pytest.mark.rendering
def test_on_frame_closing_or_raising_restores_scene():
    scene, return_values = pt.Scene(*make_box_scene().objects), iter([None, None, False])
    window = ScriptedWindow(Framebuffer(WINDOW_SIZE), iter([[]] * 9))
    assert loop.Viewer(window, scene, on_frame=lambda: next(return_values)).run().fov == 30
    assert len(list(window.script)) == 6 and scene.camera is None
    window.script = iter([tap_keys("l")])
    with pytest.raises(ZeroDivisionError):
        loop.Viewer(window, scene, on_frame=lambda: 1 / 0).run()
    assert scene.camera is None and all(light.enabled for light in scene.lights)


@pytest.mark.rendering
def test_viewer_with_calibrated_camera_accepts_any_aspect_ratio():
    scene = make_box_scene()
    size, pose = (20, 60), scene.camera.world_to_camera("y")
    scene.camera = pt.Camera.from_opencv(scene.camera.intrinsics(size), pose, size)
    camera = run_viewer(wait_until_converged, scene)
    assert (camera.fov, *camera.position) == pytest.approx((40, 0, 0, 4))
    assert camera.size is None and scene.camera.size == size


@pytest.mark.rendering
def test_viewer_after_resize_renders_at_new_size():
    def generate_events(viewer):
        yield from wait_until_converged(viewer)
        viewer.window.framebuffer = Framebuffer((21, 50), is_column_major=True)
        yield []
        yield from wait_until_converged(viewer)
        assert viewer.status.size == (21, 50) and get_window_image(viewer).any()

    run_viewer(generate_events)


@pytest.mark.rendering
def test_drag_latency_benchmark_returns_positive_times():
    latency = measure_drag_latency(pt.scenes.cornell(), (320, 40), move_count=3)
    assert 0 < latency.median_seconds <= latency.worst_seconds and latency.rendered_size[0] <= 320


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("size", (0, 5)),
        ("size", (9000, 5)),
        ("on_frame", 3),
        ("noise", 0),
        ("fps", -1),
        ("exposure", "1"),
        ("tonemap", "aces"),
        ("toolkit", "qt"),
        ("screenshots", "no/such/directory"),
        ("screenshots", None),
        ("max_bounces", -1),
        ("samples", 4),
    ],
)
def test_view_invalid_argument_raises_before_window_opens(name, value):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=name):
        pt.view(make_box_scene(), **{name: value})


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no DISPLAY")
def test_view_without_display_raises_device_error(tmp_path):
    code = """
import taichi_pt as pt
for toolkit in "auto", "ggui", "gui":
    try:
        pt.view(pt.scenes.cornell(), toolkit=toolkit)
    except pt.DeviceError as error:
        print(error)
"""
    text = run_python(code, tmp_path, DISPLAY="")
    assert text.count("DISPLAY is not set") == text.count("pt.render") == 3
