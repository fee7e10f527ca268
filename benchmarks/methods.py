"""The efficiency gain of each sampling method: relMSE times seconds without it, over with it."""

from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from taichi_pt import device
from taichi_pt.benchmarks.cases import MAX_BOUNCES, BenchmarkCase
from taichi_pt.benchmarks.error import compute_relative_mse
from taichi_pt.benchmarks.timing import RenderSeries, measure_series, time_render
from taichi_pt.compiler.lights.environment import compile_environment
from taichi_pt.rendering.renderer import Renderer

_NO_GUIDING = "taichi_pt.rendering.config.CONFIG.guiding_start_paths", 2**60
_NO_LIGHT_TREE = "taichi_pt.compiler.lights.light_records._MIN_LIGHT_TREE_GAIN", np.inf
_NO_MIS_COMPENSATION = (
    "taichi_pt.compiler.lights.environment.compile_environment",
    lambda image: compile_environment(image)._replace(compensation_level=0),
)


def measure_gains(case: BenchmarkCase, backend: str) -> dict[str, float]:
    """Enable the methods cumulatively. Each render takes about 3/4 of `case.samples`."""
    device.init(backend)
    scene, samples = case.build_scene(), 3 * case.samples // 4

    def measure_variant(
        criterion: str, limit: float, *disabled_methods: tuple[str, Any], **options: Any
    ) -> RenderSeries:
        renderer = Renderer(scene, case.size, max_bounces=MAX_BOUNCES, filter="box", **options)
        with ExitStack() as patches:
            for method in disabled_methods:
                patches.enter_context(patch(*method))
            renderer.render(2)
            return measure_series(
                partial(time_render, renderer, criterion), [limit], case.seed_count
            )

    runs = {
        "": measure_variant("samples", samples, _NO_MIS_COMPENSATION, light_sampling="area"),
        "MIS compensation": measure_variant("samples", samples, light_sampling="area"),
        "solid-angle sampling and RIS": measure_variant(
            "samples", samples, _NO_LIGHT_TREE, _NO_GUIDING
        ),
        "the light tree": measure_variant("samples", samples, _NO_GUIDING),
        "path guiding": measure_variant("samples", samples),
    }
    runs["adaptive sampling"] = measure_variant("seconds", runs["path guiding"].seconds[0])
    reference_image = np.median(np.concatenate([run.images[0] for run in runs.values()]), axis=0)
    costs = [
        compute_relative_mse(run.images[0], reference_image) * run.seconds[0]
        for run in runs.values()
    ]
    return {name: costs[index] / costs[index + 1] for index, name in enumerate(list(runs)[1:])}
