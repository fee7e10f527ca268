"""Compares each backend's time to equal error with Mitsuba's and, on the CPU, with Cycles'."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from taichi_pt.benchmarks.cases import BenchmarkCase
from taichi_pt.benchmarks.error import (
    compute_relative_mse,
    interpolate_error,
    interpolate_time_to_error,
)
from taichi_pt.benchmarks.timing import (
    RendererMeasurement,
    run_in_subprocess,
    time_cycles,
    time_mitsuba,
    time_taichi_pt,
)
from taichi_pt.device.adapters import list_adapters
from taichi_pt.util.validation import Array

_DEFAULT_SIZES = {"cuda_ad_rgb": (1024, 1024), "llvm_ad_rgb": (128, 128), None: (32, 32)}


@dataclass(frozen=True)
class ComparisonResult:
    """One renderer's result on one scene. The fields, except the image, are keys of `bench.json`.

    Ratios are relative to peers in the same run, and exceed 1 where this renderer is better.
    """

    scene: str
    renderer: str
    size: tuple[int, int]
    samples: int
    compile_seconds: float | None = None
    build_seconds: float | None = None
    samples_per_second: float | None = None
    curve_seconds: tuple[float, ...] = ()
    curve_relmse: tuple[float, ...] = ()
    target_relmse: float | None = None
    seconds_to_target: float | None = None
    samples_ratio: float | None = None  # to Mitsuba
    time_ratio: float | None = None  # to the fastest peer
    ray_ratio: float | None = None  # of relMSE at equal ray count, to our baseline sampling
    mean_ratio: float | None = None
    differences: tuple[str, ...] = ()
    settings: dict[str, Any] | None = None  # those selected for Mitsuba
    failure: str | None = None
    equal_time_image: Array | None = field(default=None, compare=False, repr=False)


def get_mitsuba_variant(backend: str) -> str | None:
    """Return the Mitsuba variant for the same type of device, or None for a software GPU."""
    if list_adapters(backend)[0].software:
        return None
    return "llvm_ad_rgb" if backend == "cpu" else "cuda_ad_rgb"


def get_default_size(backend: str) -> tuple[int, int]:
    return _DEFAULT_SIZES[get_mitsuba_variant(backend)]


def compare_renderers(
    cases: Sequence[BenchmarkCase],
    backends: Sequence[str],
    size: tuple[int, int] | None,
    cycles_interpreter: Path | None = None,
) -> Iterator[ComparisonResult]:
    """Yield each scene's results as it completes. A failure is recorded, and the rest continue.

    `cycles_interpreter` is a Python interpreter that has `bpy`.
    """
    for base_case in cases:
        for variant in dict.fromkeys(map(get_mitsuba_variant, backends)):
            case = replace(base_case, size=size or _DEFAULT_SIZES[variant])
            runs = dict[str, RendererMeasurement | str]()
            if variant and find_spec("mitsuba"):
                runs["mitsuba"] = _try_measurement(partial(time_mitsuba, case, variant), variant)
            mitsuba = runs.get("mitsuba")
            seconds = (
                mitsuba.series.seconds[-1] if isinstance(mitsuba, RendererMeasurement) else None
            )
            if cycles_interpreter and variant == "llvm_ad_rgb":
                for name, guiding in (("cycles", False), ("cycles guided", True)):
                    runs[name] = _try_measurement(
                        partial(time_cycles, case, cycles_interpreter, guiding, seconds)
                    )
            for backend in backends:
                if get_mitsuba_variant(backend) == variant:
                    runs[backend] = _try_measurement(
                        partial(time_taichi_pt, case, backend, seconds)
                    )
            yield from build_results(case, runs)


def _try_measurement(
    measure: Callable[[], RendererMeasurement], variant: str = ""
) -> RendererMeasurement | str:
    try:
        return run_in_subprocess(measure)
    except BrokenProcessPool:
        hint = ": point DRJIT_LIBLLVM_PATH at a newer LLVM" if "llvm" in variant else ""
        return f"the process terminated abruptly{hint}"
    except (OSError, RuntimeError, ImportError, ValueError) as error:
        return str(error)


def build_results(
    case: BenchmarkCase, outcomes: dict[str, RendererMeasurement | str]
) -> Iterator[ComparisonResult]:
    """`outcomes` has a measurement or an error message per renderer.

    The first measurement sets the target error.
    """
    runs = {name: run for name, run in outcomes.items() if isinstance(run, RendererMeasurement)}
    results = {
        name: ComparisonResult(case.scene, name, case.size, case.samples) for name in outcomes
    }
    if runs:
        first_run, mitsuba = next(iter(runs.values())), runs.get("mitsuba")
        reference_image = np.median(
            np.concatenate([run.series.images[-1] for run in runs.values()]), axis=0
        )
        target_error = compute_relative_mse(
            (first_run.baseline or first_run.series).images[-1], reference_image
        )
        for name, run in runs.items():
            results[name] = _add_metrics(results[name], run, mitsuba, reference_image, target_error)
    peer_seconds = [
        results[name].seconds_to_target or np.inf for name in runs if runs[name].baseline is None
    ]
    for name, result in results.items():
        if name not in runs:
            result = replace(result, failure=str(outcomes[name]))
        elif peer_seconds and result.seconds_to_target:
            result = replace(result, time_ratio=min(peer_seconds) / result.seconds_to_target)
        yield result


def _add_metrics(
    result: ComparisonResult,
    run: RendererMeasurement,
    mitsuba: RendererMeasurement | None,
    reference_image: Array,
    target_error: float,
) -> ComparisonResult:
    # Our error includes bias, measured against Mitsuba if it converges to the same image, and
    # otherwise against our unbiased baseline. A peer's error is only its variance.
    unbiased_images = None
    if run.baseline is not None:
        is_exact = mitsuba is not None and not mitsuba.differences
        unbiased_images = (mitsuba.series if mitsuba and is_exact else run.baseline).images[-1]
    errors = [
        max(
            compute_relative_mse(images, reference_image, unbiased_images),
            compute_relative_mse(images, reference_image),
            1e-30,
        )
        for images in run.series.images
    ]
    result = replace(
        result,
        compile_seconds=run.compile_seconds,
        build_seconds=run.build_seconds,
        samples_per_second=run.samples_per_second,
        curve_seconds=tuple(run.series.seconds),
        curve_relmse=tuple(errors),
        target_relmse=target_error,
        seconds_to_target=interpolate_time_to_error(
            run.series.seconds, errors, target_error or 1e-30
        ),
        differences=run.differences,
        settings=run.settings,
        equal_time_image=run.equal_time_image,
    )
    if run.baseline is not None:
        equal_ray_error = interpolate_error(run.series.rays, errors, run.baseline.rays[0])
        result = replace(
            result,
            ray_ratio=compute_relative_mse(run.baseline.images[0], reference_image)
            / equal_ray_error,
        )
    if mitsuba is not None:
        means = [
            measurement.series.images[-1].mean(dtype=float) or 1e-30
            for measurement in (run, mitsuba)
        ]
        throughput_ratio = run.samples_per_second / mitsuba.samples_per_second
        result = replace(
            result, samples_ratio=throughput_ratio, mean_ratio=float(means[0] / means[1])
        )
    return result
