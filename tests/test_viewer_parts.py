"""Tests the viewer's navigation and frame pacing, which need no device, and its display kernels."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.image.tonemap import TONEMAPS
from taichi_pt.kernels.layout.film import HALF_COUNT
from taichi_pt.kernels.layout.passes import FILM_CHANNEL_COUNT, FILM_OFFSETS
from taichi_pt.rendering.film import Film, FilmFormat
from taichi_pt.viewer import navigation
from taichi_pt.viewer.display import Display, DisplaySettings
from taichi_pt.viewer.pacing import FramePacer, compute_resolution_levels
from taichi_pt.viewer.window import Framebuffer

FRONT_CAMERA = pt.Camera((0, 0, 4), (0, 0, 0), fov=90)
ANGLES = st.floats(-400, 400)


def test_orbit_and_rotate_turn_about_scene_up_axis():
    assert navigation.orbit_camera(FRONT_CAMERA, "y", 90, 0).position == pytest.approx((4, 0, 0))
    assert navigation.orbit_camera(FRONT_CAMERA, "y", 0, 30).position == pytest.approx(
        (0, 2, 12**0.5)
    )
    z_up = pt.Camera((0, -4, 0), (0, 0, 0))
    assert navigation.orbit_camera(z_up, "z", 90, 0).position == pytest.approx((4, 0, 0))
    assert navigation.rotate_camera(FRONT_CAMERA, "y", 90, 0).target == pytest.approx((4, 0, 4))
    assert navigation.rotate_camera(FRONT_CAMERA, "y", 0, 30).target[1] == pytest.approx(2)


@given(st.lists(st.tuples(ANGLES, ANGLES), max_size=6), st.sampled_from([(0, 4, 0), (0, 0, 4)]))
def test_orbit_preserves_distance_and_level_horizon(rotations, start):
    camera = pt.Camera(start, (0, 0, 0))
    for rotation in rotations:
        camera = navigation.orbit_camera(camera, "y", *rotation)
        right, up, _ = camera.compute_basis()
        assert navigation.get_target_distance(camera) == pytest.approx(4)
        assert abs(right[1]) < 1e-9 and up[1] > 0


@pytest.mark.parametrize("up", [(0, -1, 0), (1, 0, 0)])
def test_orbit_with_rolled_camera_is_continuous(up):
    camera = pt.Camera((0, 0, 4), (0, 0, 0), up=up)
    assert navigation.orbit_camera(camera, "y", 1, 1).compute_basis() == pytest.approx(
        camera.compute_basis(), abs=0.03
    )


def test_zoom_preserves_focal_plane_and_clamps_distance():
    thin_lens = pt.Camera((0, 0, 4), (0, 0, 0), aperture=0.1, focus=3)
    zoomed_camera = navigation.zoom_camera(thin_lens, 2, scene_size=1)
    assert (zoomed_camera.position, zoomed_camera.focus, zoomed_camera.aperture) == (
        (0, 0, 2),
        1,
        0.1,
    )
    assert navigation.get_target_distance(
        navigation.zoom_camera(thin_lens, 1e30, 1)
    ) == pytest.approx(1e-4)
    orthographic = navigation.zoom_camera(pt.Camera.orthographic((0, 0, 4), (0, 0, 0), 3), 2, 1)
    assert (orthographic.position, orthographic.height) == ((0, 0, 4), 1.5)


@pytest.mark.parametrize(
    "camera",
    [
        pt.Camera((1 / 3, 2, 3), (0, 1, 0), up=(1, 1, 0), fov=25, aperture=0.1, focus=2),
        pt.Camera((1e7 + 1 / 3, 0, 0.01), (1e7 + 1 / 3, 0, 0)),
        pt.Camera((1e-7, 2e-7, 3e-7), (0, 0, 0)),
        pt.Camera.orthographic((1, 2, 3), (0, 0, 0), 2),
    ],
)
def test_format_camera_round_trips(camera):
    parsed = eval(navigation.format_camera(camera))
    assert parsed.position == pytest.approx(
        camera.position, abs=1e-4 * navigation.get_target_distance(camera)
    )
    assert parsed.compute_basis() == pytest.approx(camera.compute_basis(), abs=1e-4)
    assert all(
        getattr(parsed, name) == getattr(camera, name)
        for name in ("fov", "aperture", "focus", "height")
    )


def simulate_pacing(path_rate, overhead_seconds, stall_seconds=0):
    pacer = FramePacer(0.05)
    for frame in range(12):
        size, samples = pacer.plan_frame((1280, 720))
        path_count = size[0] * size[1] * samples
        pacer.record_frame(
            path_count,
            0.002 + path_count / path_rate + stall_seconds * (frame == 10),
            overhead_seconds,
        )
    return size, samples, 0.002 + path_count / path_rate + overhead_seconds


@pytest.mark.parametrize("path_rate", [2e5, 5e6, 2e8])
def test_pacer_meets_frame_time_and_ignores_stall(path_rate):
    size, samples, seconds = simulate_pacing(path_rate, 0.005)
    assert 0.03 < seconds <= 0.05 and size[0] / size[1] == pytest.approx(16 / 9, rel=0.02)
    assert (size == (1280, 720)) == (samples > 1) == (path_rate == 2e8)
    assert simulate_pacing(path_rate, 0.005, stall_seconds=3)[:2] == (size, samples)


def test_pacer_with_large_overhead_keeps_usable_resolution():
    assert (
        simulate_pacing(2e5, overhead_seconds=1)[0]
        > simulate_pacing(2e5, overhead_seconds=0.005)[0]
    )
    assert simulate_pacing(10, 0)[0] == (43, 24)


def test_resolution_levels_double_up_to_window_size():
    assert compute_resolution_levels((135, 76), (1280, 720)) == [
        (135, 76),
        (320, 180),
        (640, 360),
        (1280, 720),
    ]
    assert compute_resolution_levels((1076, 605), (1280, 720)) == [(1076, 605), (1280, 720)]
    assert compute_resolution_levels((9, 1), (9, 1)) == [(9, 1)]


def display_film(film, framebuffer, **settings):
    display = Display()
    display.capture_film(SimpleNamespace(film=film), DisplaySettings(**settings), framebuffer)
    display.draw_image(framebuffer)
    return framebuffer.to_rgb().astype(int)


def create_film(colors):
    """With one direct sample in each half buffer."""
    height, width, _ = colors.shape
    film, offset = Film(FilmFormat((width, height), 1, False, 0.0, False)), FILM_OFFSETS["direct"]
    sums = np.zeros((height * width, HALF_COUNT, FILM_CHANNEL_COUNT), np.float32)
    sums[:, :, offset : offset + 3] = colors.reshape(-1, 1, 3)
    device.write_array(film.sums, 0, sums)
    device.write_array(film.sample_counts, 0, np.ones(film.sample_counts.shape, np.int32))
    return film


@pytest.mark.rendering
@pytest.mark.parametrize("tonemap", TONEMAPS)
def test_display_tone_curve_matches_host_tonemap(tonemap):
    rng = np.random.default_rng(0)
    colors = 2 ** rng.uniform(-10, 7, (61, 67, 1)) * rng.random((61, 67, 3)) ** 2
    colors[0, :4] = [(0, 0, 0), (0.5, 0.5, 0.5), (0.5, 0, 0), (1e20, 1e20, 1e20)]
    image = display_film(create_film(colors), Framebuffer((67, 61)), tonemap=tonemap, exposure=1)
    error = np.abs(image - 255 * TONEMAPS[tonemap](2 * colors))
    assert error.mean() < 0.5 and error.max() < 5


@pytest.mark.rendering
@pytest.mark.parametrize(("is_column_major", "red_shift"), [(False, 16), (True, 0)])
def test_display_upscaling_is_bilinear_in_both_layouts(is_column_major, red_shift):
    film = create_film(np.random.default_rng(0).random((9, 13, 3)))
    source_image = display_film(film, Framebuffer((13, 9))).astype(np.uint8)
    expected = np.asarray(
        Image.fromarray(source_image).resize((131, 75), Image.Resampling.BILINEAR)
    )
    assert (
        np.abs(
            display_film(film, Framebuffer((131, 75), is_column_major, red_shift)) - expected
        ).max()
        <= 2
    )
