"""Times many views of one scene, with AOVs. Run each function in its own process."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from math import dist
from pathlib import Path
from typing import Any

import numpy as np

from taichi_pt import device
from taichi_pt.benchmarks.cases import MAX_BOUNCES, BenchmarkCase
from taichi_pt.benchmarks.peers.mitsuba import MitsubaRenderer
from taichi_pt.benchmarks.timing import time_call
from taichi_pt.scene.camera import Camera, compute_orbit_direction
from taichi_pt.scene.scene import Scene

GPU_VIEW_COUNT, CPU_VIEW_COUNT = 100, 10  # A CPU takes seconds per view.
_ARC_DEGREES = 30  # Every camera on this arc still sees into the box.


def create_views_case(bunny: Path | None = None) -> BenchmarkCase:
    return BenchmarkCase("bunny", (256, 256), 64, bunny=bunny)


def create_arc_cameras(scene: Scene, view_count: int) -> list[Camera]:
    """Return `view_count` cameras on a horizontal arc that is centered on the scene's camera."""
    camera = scene.camera
    assert camera is not None
    (_, up, forward), distance = (
        camera.compute_basis(scene.up),
        dist(camera.position, camera.target),
    )
    return [
        Camera(
            camera.target + distance * compute_orbit_direction(-forward, up, azimuth, 0),
            camera.target,
            fov=camera.fov,
        )
        for azimuth in _ARC_DEGREES * ((np.arange(view_count) + 0.5) / view_count - 0.5)
    ]


def time_views(case: BenchmarkCase, backend: str, view_count: int = GPU_VIEW_COUNT) -> float:
    """Return the seconds until all images and AOVs are in NumPy, after a warm-up.

    The warm-up excludes compilation and the BVH build from the time.
    """
    device.init(backend)
    scene = case.build_scene()
    return _time_cameras(
        _create_view_renderer(case, scene, case.samples), create_arc_cameras(scene, view_count)
    )


def time_mitsuba_views(
    case: BenchmarkCase, variant: str, view_count: int = GPU_VIEW_COUNT
) -> float:
    """Return the same as `time_views`, for Mitsuba's `aov` integrator."""
    device.init("cpu")
    scene = case.build_scene()
    peer = MitsubaRenderer(scene, case.size, MAX_BOUNCES, variant)
    return _time_cameras(
        lambda cameras: peer.render_views(cameras, case.samples),
        create_arc_cameras(scene, view_count),
    )


def time_view_overhead(
    case: BenchmarkCase, backend: str, view_count: int = GPU_VIEW_COUNT
) -> float:
    """Return the seconds per view excluding tracing, from the slope over 8x8 views at 1 sample."""
    device.init(backend)
    tiny_case, scene = BenchmarkCase(case.scene, (8, 8)), case.build_scene()
    render_views = _create_view_renderer(tiny_case, scene, 1)
    short_seconds, long_seconds = (
        np.median([_time_cameras(render_views, create_arc_cameras(scene, count)) for _ in range(3)])
        for count in (view_count, 3 * view_count)
    )
    return float(long_seconds - short_seconds) / (2 * view_count)


def _create_view_renderer(
    case: BenchmarkCase, scene: Scene, samples: int
) -> Callable[[Sequence[Camera]], Iterable[Any]]:
    renderer = case.create_renderer(scene)
    return lambda cameras: (
        (frame.color, frame.depth, frame.normal, frame.albedo, frame.object_id)
        for frame in renderer.views(cameras, samples)
    )


def _time_cameras(
    render_views: Callable[[Sequence[Camera]], Iterable[Any]], cameras: list[Camera]
) -> float:
    deque(render_views(cameras[:2]), 0)
    return time_call(lambda: deque(render_views(cameras), 0))[0]
