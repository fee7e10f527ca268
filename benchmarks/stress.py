"""Stress tests at the largest sizes that users render. Run each in its own process."""

import gc
import signal
from collections.abc import Callable
from itertools import pairwise
from time import perf_counter
from typing import NamedTuple

import numpy as np
import psutil

import taichi_pt as pt
from taichi_pt.benchmarks.features import make_knot

_TIMER_INTERVAL_SECONDS = 0.02


class StressResult(NamedTuple):
    seconds: float
    max_interrupt_latency: float  # the longest delay of Ctrl-C in seconds; 0 without `setitimer`


def _create_large_mesh_job() -> tuple[pt.Scene, tuple[int, int]]:
    return pt.Scene(pt.Mesh(make_knot(10**7))), (256, 256)


def _create_large_image_job() -> tuple[pt.Scene, tuple[int, int]]:
    return pt.Scene(pt.Mesh(make_knot(1000))), (7680, 4320)


def _create_many_emitters_job() -> tuple[pt.Scene, tuple[int, int]]:
    return pt.Scene(pt.Mesh(make_knot(10**6), pt.Emissive()), pt.Mesh(make_knot(100))), (256, 256)


JOBS: dict[str, Callable[[], tuple[pt.Scene, tuple[int, int]]]] = {
    "ten million triangles": _create_large_mesh_job,
    "an 8K image": _create_large_image_job,
    "a million emissive triangles": _create_many_emitters_job,
}


def run_stress_job(job: str, backend: str) -> StressResult:
    """Time `job` from its scene to a frame with two samples per pixel, excluding compilation."""
    pt.init(backend)
    for material in (None, pt.Emissive()):
        pt.render(
            pt.Scene(pt.Mesh(make_knot(9000), material), pt.Mesh(make_knot(100))),
            size=(8, 8),
            samples=2,
        )
    scene, size = JOBS[job]()
    signal_times, has_timers = [perf_counter()], hasattr(signal, "setitimer")
    if has_timers:  # Python runs this handler at the same points as the SIGINT handler.
        signal.signal(signal.SIGALRM, lambda *_: signal_times.append(perf_counter()))
        signal.setitimer(signal.ITIMER_REAL, _TIMER_INTERVAL_SECONDS, _TIMER_INTERVAL_SECONDS)
    frame = pt.render(scene, size=size, samples=2)
    signal_times.append(perf_counter())
    if has_timers:
        signal.setitimer(signal.ITIMER_REAL, 0)
    if frame.discarded or not np.isfinite(frame.direct).all() or not frame.direct.any():
        raise RuntimeError(f"The image of job {job!r} is black, or has non-finite samples")
    return StressResult(
        signal_times[-1] - signal_times[0],
        max(later - earlier for earlier, later in pairwise(signal_times)) * has_timers,
    )


def measure_memory_growth(backend: str, is_animated: bool, iteration_count: int = 1000) -> float:
    """Return the growth of resident memory in MB over the last 80% of the iterations.

    Each iteration renders a new scene or, if `is_animated`, a new frame of one deforming mesh.
    """
    pt.init(backend)
    model, resident_bytes = make_knot(2000), []
    renderer = pt.Renderer(pt.Scene(mesh := pt.Mesh(model)), (32, 32))
    for step in range(iteration_count):
        if is_animated:
            mesh.vertices = model.vertices * (1, 1.5 + np.sin(step / 9), 1)
        else:
            renderer = pt.Renderer(pt.Scene(pt.Mesh(make_knot(1000 + step % 50 * 20))), (32, 32))
        renderer.render(1)
        if step in (iteration_count // 5, iteration_count - 1):
            gc.collect()
            resident_bytes.append(psutil.Process().memory_info().rss)
    return float(resident_bytes[1] - resident_bytes[0]) / 1e6
