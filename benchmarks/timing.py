"""Times one renderer on one case. Run each `time_<renderer>` function in its own process."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from math import isqrt
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from taichi_pt import device, scenes
from taichi_pt.benchmarks.cases import MAX_BOUNCES, BenchmarkCase
from taichi_pt.benchmarks.error import compute_relative_mse
from taichi_pt.benchmarks.peers.cycles import CyclesRenderer
from taichi_pt.benchmarks.peers.mitsuba import DEFAULT_SETTINGS, MitsubaRenderer, MitsubaSettings
from taichi_pt.rendering.renderer import Renderer
from taichi_pt.util.validation import Array

_EFFORT_DIVISORS = (16, 4, 1)
"""A series has the full effort divided by each of these."""
_PILOT_SEED = 1000
"""The first seed of the renders that select Mitsuba's settings, apart from the measured ones."""


class TimedRender(NamedTuple):
    seconds: float
    image: Array
    rays: float = 0


class RenderSeries(NamedTuple):
    """For each effort, in increasing order: median seconds, an image per seed, and mean rays."""

    seconds: list[float]
    images: list[Array]
    rays: list[float]


@dataclass(frozen=True)
class RendererMeasurement:
    compile_seconds: float | None
    build_seconds: float
    samples_per_second: float
    series: RenderSeries
    equal_time_image: Array  # rendered for as long as Mitsuba took
    baseline: RenderSeries | None = None  # ours with `light_sampling="area"` and uniform samples
    differences: tuple[str, ...] = ()  # the features that a peer only approximates
    settings: dict[str, Any] | None = None  # those selected for a peer


def run_in_subprocess[T](function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_call[T](function: Callable[[], T]) -> tuple[float, T]:
    start_time = perf_counter()
    result = function()
    return perf_counter() - start_time, result


def measure_series(
    render: Callable[[Any, int], TimedRender], efforts: Sequence[Any], seed_count: int
) -> RenderSeries:
    """Call `render(effort, seed)`, which renders from scratch, for each effort and seed."""
    renders = [[render(effort, seed) for seed in range(seed_count)] for effort in efforts]
    return RenderSeries(
        [float(np.median([result.seconds for result in row])) for row in renders],
        [np.array([result.image for result in row]) for row in renders],
        [float(np.mean([result.rays for result in row])) for row in renders],
    )


def time_render(renderer: Renderer, criterion: str, limit: Any, seed: int) -> TimedRender:
    """Render from scratch until `criterion` ("samples", "noise" or "seconds") reaches `limit`."""
    renderer.reset(seed)
    start_time = perf_counter()
    frame = renderer.render(**{criterion: limit})
    image = frame.color
    return TimedRender(perf_counter() - start_time, image, sum(frame.rays))


def time_taichi_pt(
    case: BenchmarkCase, backend: str, peer_seconds: float | None
) -> RendererMeasurement:
    os.environ["TI_OFFLINE_CACHE"] = "0"
    device.init(backend)
    scene = case.build_scene()
    first_seconds, _ = time_call(lambda: case.create_renderer(scene).render(1))
    renderer = case.create_renderer(scene, light_sampling="area")
    build_seconds, _ = time_call(renderer.prepare)
    sample_seconds, _ = time_call(lambda: renderer.render(1))
    baseline = measure_series(
        partial(time_render, renderer, "samples"), [case.samples], case.seed_count
    )

    renderer, full_seconds = case.create_renderer(scene), peer_seconds or baseline.seconds[0]
    # Compiles what adaptive sampling needs.
    renderer.render(seconds=full_seconds / _EFFORT_DIVISORS[0])
    efforts = [full_seconds / divisor for divisor in _EFFORT_DIVISORS]
    adaptive = measure_series(partial(time_render, renderer, "seconds"), efforts, case.seed_count)
    samples_per_second = case.total_samples / baseline.seconds[0]
    return RendererMeasurement(
        first_seconds - build_seconds - sample_seconds,
        build_seconds,
        samples_per_second,
        adaptive,
        adaptive.images[-1][0],
        baseline,
    )


def _get_sample_counts(case: BenchmarkCase) -> list[int]:
    """Return square numbers, which the multijitter sampler requires."""
    return sorted({max(isqrt(case.samples // divisor), 1) ** 2 for divisor in _EFFORT_DIVISORS})


def list_mitsuba_options(case: BenchmarkCase) -> dict[str, list[Any]]:
    """The values to try for each field of `MitsubaSettings`."""
    samplers = ["multijitter", "independent", "stratified"]
    if all(count.bit_count() == 1 for count in _get_sample_counts(case)):
        samplers.append("ldsampler")  # it would round any other count up
    return {
        "emitter_tree": [True, False],
        "roulette_depth": [2, 3, 5, MAX_BOUNCES + 1],
        "sampler": samplers,
    }


def minimize_cost(
    measure_cost: Callable[[MitsubaSettings], float], options: dict[str, list[Any]]
) -> MitsubaSettings:
    """One pass of coordinate descent from the default settings, in the order of `options`."""
    best, cached_cost = DEFAULT_SETTINGS, cache(measure_cost)
    for name, values in options.items():
        best = min((best._replace(**{name: value}) for value in values), key=cached_cost)
    return best


def time_mitsuba(case: BenchmarkCase, variant: str) -> RendererMeasurement:
    """Use the settings whose relMSE times render time is lowest at a quarter of the samples."""
    device.init("cpu")
    scene, counts = case.build_scene(), _get_sample_counts(case)
    create_peer = partial(MitsubaRenderer, scene, case.size, MAX_BOUNCES, variant)

    def measure_peer(
        peer: MitsubaRenderer, sample_counts: list[int], first_seed: int
    ) -> RenderSeries:
        def render(samples: int, seed: int) -> TimedRender:
            if seed == 0:
                peer.render(samples, 0)  # it compiles for each sample count
            return TimedRender(*time_call(partial(peer.render, samples, first_seed + seed)))

        return measure_series(render, sample_counts, case.seed_count)

    pilot_count = counts[len(counts) // 2]
    peer = create_peer()
    first_seconds, reference_image = time_call(partial(peer.render, pilot_count, _PILOT_SEED - 1))
    compile_seconds = first_seconds - time_call(partial(peer.render, pilot_count, 0))[0]

    def measure_cost(settings: MitsubaSettings) -> float:
        pilot = measure_peer(create_peer(settings=settings), [pilot_count], _PILOT_SEED)
        return compute_relative_mse(pilot.images[0], reference_image) * pilot.seconds[0]

    settings = minimize_cost(measure_cost, list_mitsuba_options(case))
    peer = create_peer(settings=settings)
    best_series = measure_peer(peer, counts, 0)
    # Throughput is compared at our roulette depth, so that paths have the same length.
    throughput_settings = settings._replace(
        sampler="independent", roulette_depth=DEFAULT_SETTINGS.roulette_depth
    )
    independent = measure_peer(create_peer(settings=throughput_settings), [case.samples], 0)
    if case.scene not in scenes.BY_NAME:  # Coarse smooth-shaded meshes get dark silhouettes.
        peer.differences.add("its own handling of shading normals")
    return RendererMeasurement(
        max(compile_seconds, 0),
        peer.load_seconds,
        case.total_samples / min(independent.seconds[0], best_series.seconds[-1]),
        best_series,
        best_series.images[-1][0],
        differences=tuple(sorted(peer.differences)),
        settings=settings._asdict(),
    )


def time_cycles(
    case: BenchmarkCase, interpreter: Path, guiding: bool, peer_seconds: float | None
) -> RendererMeasurement:
    device.init("cpu")
    with CyclesRenderer(interpreter, case.build_scene(), case.size, MAX_BOUNCES, guiding) as peer:
        # Blender synchronises the scene and writes a file in every render; neither should count.
        first_seconds, overhead_seconds = peer.render(1, 0)[0], peer.render(1, 0)[0]

        def render(samples: int, seed: int) -> TimedRender:
            seconds, image = peer.render(samples, seed)
            return TimedRender(
                max(seconds - overhead_seconds, 1e-3) * samples / max(samples - 1, 1), image
            )

        cycles_series = measure_series(render, _get_sample_counts(case), case.seed_count)
        time_fraction = (peer_seconds or cycles_series.seconds[-1]) / cycles_series.seconds[-1]
        equal_time_image = render(max(round(time_fraction * case.samples), 1), 0).image
    samples_per_second = case.total_samples / cycles_series.seconds[-1]
    differences = ("its own shading normals and closures",)
    return RendererMeasurement(
        None,
        first_seconds - overhead_seconds,
        samples_per_second,
        cycles_series,
        equal_time_image,
        differences=differences,
    )
