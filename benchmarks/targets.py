"""The metrics that have a performance target, grouped by `--topic`."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from taichi_pt import device
from taichi_pt.benchmarks import edits, features, stress, views
from taichi_pt.benchmarks.capacity import (
    measure_instancing_megabytes,
    time_million_spheres,
)
from taichi_pt.benchmarks.cases import BenchmarkCase
from taichi_pt.benchmarks.cluster import measure_two_worker_speedup
from taichi_pt.benchmarks.comparison import get_default_size, get_mitsuba_variant
from taichi_pt.benchmarks.error import (
    compute_noise_floor,
    compute_relative_mse,
    interpolate_time_to_error,
)
from taichi_pt.benchmarks.loading import measure_load_time_ratios
from taichi_pt.benchmarks.methods import measure_gains
from taichi_pt.benchmarks.noise_accuracy import measure_noise_accuracy
from taichi_pt.benchmarks.timing import measure_series, run_in_subprocess, time_call, time_render
from taichi_pt.benchmarks.viewer import Latency, measure_drag_latency
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.mesh import Mesh

_STARTUP_CASES = {
    "cornell": ("import taichi_pt as pt; scene = pt.scenes.cornell()", 16, 8, 4),
    "a scene with every feature": (
        (
            "from taichi_pt.benchmarks.capacity import build_all_features_scene, pt; "
            "scene = build_all_features_scene()"
        ),
        1,
        20,
        6,
    ),
}
"""The code that builds `scene`, the sample count, and the target seconds when cold and cached."""


@dataclass(frozen=True)
class Metric:
    """A measured `value` and its target range. The fields are keys of `bench.json`."""

    backend: str
    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def meets_target(self) -> bool:
        return (self.at_least or -np.inf) <= self.value <= (self.at_most or np.inf)


def measure_topics(
    cases: Sequence[BenchmarkCase],
    backend: str,
    size: tuple[int, int] | None,
    topics: Iterable[str],
) -> Iterator[Metric]:
    sized_cases = [replace(case, size=size or get_default_size(backend)) for case in cases]
    for topic in topics:
        yield from TOPICS[topic](sized_cases, backend)


def _measure_startup(_: Sequence[BenchmarkCase], backend: str) -> Iterator[Metric]:
    for name, (code, samples, max_cold_seconds, max_cached_seconds) in _STARTUP_CASES.items():
        cold, cached = _time_first_image(backend, code, samples)
        yield Metric(
            backend, f"first image of {name}, cold: seconds", cold, at_most=max_cold_seconds
        )
        yield Metric(
            backend, f"first image of {name}, cached: seconds", cached, at_most=max_cached_seconds
        )


def _measure_loading(_: Sequence[BenchmarkCase], backend: str) -> Iterator[Metric]:
    for name, ratio in run_in_subprocess(measure_load_time_ratios).items():
        yield Metric(backend, f"loading {name}: time relative to trimesh", ratio, at_most=1.5)


def _time_first_image(backend: str, code: str, samples: int) -> tuple[float, float]:
    """Return the seconds from starting Python to a saved 256 x 256 image, cold and then cached."""
    with tempfile.TemporaryDirectory() as directory:
        settings = {"TI_OFFLINE_CACHE_FILE_PATH": directory, "TI_OFFLINE_CACHE": "1"}
        environment = os.environ | settings | {"TAICHI_PT_BACKEND": backend}
        code += f"; pt.render(scene, size=(256, 256), samples={samples}).save('first.png')"
        command = [sys.executable, "-c", code]
        run_script = partial(subprocess.run, command, env=environment, cwd=directory, check=True)
        cold_seconds, *cached_seconds = (time_call(run_script)[0] for _ in range(4))
        return cold_seconds, float(np.median(cached_seconds))


def _measure_capacity(backend: str, cases: Sequence[BenchmarkCase]) -> list[Metric]:
    device.init(backend)
    seconds, upper_bound = time_million_spheres(), 0.3 if _is_hardware_gpu(backend) else 3
    metrics = [
        Metric(backend, "a million spheres: seconds to a sample", seconds, at_most=upper_bound)
    ]
    for case in cases:
        if case.scene == "bunny":
            size = measure_instancing_megabytes(case.bunny)
            metrics.append(Metric(backend, "10,000 bunnies: device MB", size, at_most=50))
    return metrics


def _is_hardware_gpu(backend: str) -> bool:
    return get_mitsuba_variant(backend) == "cuda_ad_rgb"


def _measure_scene(case: BenchmarkCase, backend: str) -> list[Metric]:
    device.init(backend)
    scene, slowdown = case.build_scene(), _measure_adaptive_slowdown(case)
    meshes_only = all(isinstance(shape, Mesh) for shape in scene.shapes)
    return [
        *(_measure_bvh(scene, 16 * case.size[0] * case.size[1], backend) if meshes_only else ()),
        Metric(
            backend, "time of noise= relative to samples=, at equal error", slowdown, at_most=1.05
        ),
    ]


def _measure_bvh(scene: Scene, ray_count: int, backend: str) -> Iterator[Metric]:
    with device.kernel_scope():
        from taichi_pt.benchmarks.bvh import measure_bvh

        statistics = measure_bvh(scene, ray_count)
    speed = statistics["speed_beside_binned_sah"]
    yield Metric(backend, "trace speed relative to binned SAH", speed, at_least=0.9)
    if statistics["triangles"] >= 1e6:
        seconds = statistics["build_seconds"] * 1e6 / statistics["triangles"]
        upper_bound = 0.05 if _is_hardware_gpu(backend) else 2
        yield Metric(
            backend, "BVH build: seconds per million triangles", seconds, at_most=upper_bound
        )
        yield Metric(
            backend, "device bytes per triangle", statistics["bytes_per_triangle"], at_most=120
        )


def _measure_adaptive_slowdown(case: BenchmarkCase) -> float:
    """Return the time of `noise=` over that of uniform sampling, at equal measured error.

    The requested noise is what `case.samples` uniform samples report.
    """
    renderer = case.create_renderer(case.build_scene())
    frame = renderer.render(case.samples)
    counts = [case.samples // 2, case.samples]
    seconds, uniform, _ = measure_series(
        partial(time_render, renderer, "samples"), counts, case.seed_count
    )
    adaptive = measure_series(
        partial(time_render, renderer, "noise"), [frame.noise.total], case.seed_count
    )

    reference_image = np.median(np.concatenate([uniform[-1], adaptive.images[0]]), axis=0)
    floor, surface_mask = compute_noise_floor(reference_image, frame.albedo)
    errors = [
        compute_relative_mse(images, reference_image, None, floor, surface_mask)
        for images in uniform
    ]
    error = compute_relative_mse(adaptive.images[0], reference_image, None, floor, surface_mask)
    return adaptive.seconds[0] / interpolate_time_to_error(seconds, errors, error)


def _measure_noise(case: BenchmarkCase, backend: str) -> list[Metric]:
    device.init(backend)
    accuracy, tolerance = measure_noise_accuracy(case), 2 if case.scene == "glass" else 1.2
    metrics = [
        Metric(
            backend,
            "true noise relative to reported",
            accuracy.true_to_reported,
            tolerance,
            1 / tolerance,
        ),
        Metric(
            backend, "true noise relative to requested", accuracy.true_to_requested, at_most=1.2
        ),
    ]
    for region, (bias, uncertainty) in accuracy.biases.items():
        metrics.append(Metric(backend, f"bias {region}, % (± {uncertainty:.2f})", bias, 0.3, -0.3))
    return metrics


def _measure_interactivity(cases: Sequence[BenchmarkCase], backend: str) -> Iterator[Metric]:
    is_gpu = _is_hardware_gpu(backend)
    bunny = next((case for case in cases if case.scene == "bunny"), None)

    def measure_milliseconds(
        name: str, cpu_and_gpu_bounds: tuple[int, int] | None, *call: Any
    ) -> Metric:
        return Metric(
            backend,
            f"{name}: ms",
            1e3 * run_in_subprocess(*call),
            cpu_and_gpu_bounds and cpu_and_gpu_bounds[is_gpu],
        )

    latency = run_in_subprocess(_measure_viewer_latency, backend)
    name = "camera move to a frame at {}x{}: ms".format(*latency.rendered_size)
    yield Metric(backend, name, 1e3 * latency.median_seconds, 16 if is_gpu else 70)
    yield measure_milliseconds(
        "moving an object of hall", (10, 2), edits.time_transform_edit, backend
    )
    yield measure_milliseconds(
        "editing a material of hall", None, edits.time_material_edit, backend
    )
    if bunny:
        deform = edits.time_vertex_edit
        yield measure_milliseconds("deforming the bunny", (10, 1), deform, backend, bunny.bunny)
    yield measure_milliseconds(
        "moving a million particles", (300, 10), edits.time_particle_edit, backend
    )


def _measure_viewer_latency(backend: str) -> Latency:
    device.init(backend)
    return measure_drag_latency()


def _measure_views(cases: Sequence[BenchmarkCase], backend: str) -> Iterator[Metric]:
    for case in (views.create_views_case(case.bunny) for case in cases if case.scene == "bunny"):
        overhead = run_in_subprocess(views.time_view_overhead, case, backend)
        yield Metric(backend, "overhead per view: ms", 1e3 * overhead, at_most=2)
        if (variant := get_mitsuba_variant(backend)) and find_spec("mitsuba"):
            count = views.GPU_VIEW_COUNT if _is_hardware_gpu(backend) else views.CPU_VIEW_COUNT
            our_seconds = run_in_subprocess(views.time_views, case, backend, count)
            mitsuba_seconds = run_in_subprocess(views.time_mitsuba_views, case, variant, count)
            name = f"{count} views in {our_seconds:.3g} s: speed-up over Mitsuba"
            yield Metric(
                backend,
                name,
                mitsuba_seconds / our_seconds,
                at_least=5 if _is_hardware_gpu(backend) else 1,
            )
    if backend == "cpu" and find_spec("distributed"):
        gain = measure_two_worker_speedup(BenchmarkCase("cornell", (64, 64), 64))
        yield Metric(backend, "speed-up from a second worker", gain, at_least=1.8)


def _measure_methods(cases: Sequence[BenchmarkCase], backend: str) -> Iterator[Metric]:
    for case in cases:
        for name, gain in run_in_subprocess(measure_gains, case, backend).items():
            yield Metric(backend, f"{case.scene}: gain from {name}", gain, at_least=0.9)


def _measure_features(_: Sequence[BenchmarkCase], backend: str) -> Iterator[Metric]:
    overheads = run_in_subprocess(features.time_fixed_overheads, backend)
    for name, (seconds, upper_bound) in overheads.items():
        yield Metric(backend, f"{name}: ms", 1e3 * seconds, 1e3 * upper_bound)
    for name, (typical, large) in run_in_subprocess(features.time_features, backend).items():
        growth = f"{name}: {1e3 * typical:.0f} ms, then {1e3 * large:.0f}: growth"
        yield Metric(backend, growth, large / typical, at_most=features.SCALES[1])


def _measure_stress(_: Sequence[BenchmarkCase], backend: str) -> Iterator[Metric]:
    for job in stress.JOBS:
        seconds, latency = run_in_subprocess(stress.run_stress_job, job, backend)
        yield Metric(backend, f"{job}, {seconds:.0f} s: longest wait for Ctrl-C", latency, 0.5)
    for is_animated, name in enumerate(("1,000 scenes", "1,000 animated frames")):
        growth = run_in_subprocess(stress.measure_memory_growth, backend, is_animated)
        yield Metric(backend, f"{name}: MB of growth", growth, at_most=5)


def _measure_each_case(
    measure_case: Callable[[BenchmarkCase, str], list[Metric]],
    cases: Sequence[BenchmarkCase],
    backend: str,
) -> Iterator[Metric]:
    """Run `measure_case` in a new process per case, and prefix each name with the case's scene."""
    for case in cases:
        for metric in run_in_subprocess(measure_case, case, backend):
            yield replace(metric, name=f"{case.scene}: {metric.name}")


TOPICS: dict[str, Callable[[Sequence[BenchmarkCase], str], Iterable[Metric]]] = {
    "start-up": _measure_startup,
    "capacity": lambda cases, backend: run_in_subprocess(_measure_capacity, backend, cases),
    "loading": _measure_loading,
    "scenes": partial(_measure_each_case, _measure_scene),
    "noise": partial(_measure_each_case, _measure_noise),
    "methods": _measure_methods,
    "live": _measure_interactivity,
    "views": _measure_views,
    "features": _measure_features,
    "strain": _measure_stress,
}
