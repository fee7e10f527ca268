"""Checks over many short renders that `noise=` delivers the requested error, without bias."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from taichi_pt.benchmarks.cases import BenchmarkCase
from taichi_pt.benchmarks.error import compute_noise_floor, compute_relative_mse
from taichi_pt.benchmarks.timing import time_render
from taichi_pt.image.color import LUMINANCE

_SEED_COUNT = 32
_REFERENCE_COUNT = 16


class NoiseAccuracy(NamedTuple):
    true_to_reported: float  # the true error over the reported error
    true_to_requested: float  # the true error over the requested error
    biases: dict[str, tuple[float, float]]  # in percent, each with its standard error


def measure_noise_accuracy(case: BenchmarkCase) -> NoiseAccuracy:
    """Render at half of `case.size`, and request the noise of a quarter of `case.samples`."""
    case = replace(case, size=(max(case.size[0] // 2, 1), max(case.size[1] // 2, 1)))
    renderer = case.create_renderer(case.build_scene())
    reference_seeds = range(_SEED_COUNT, _SEED_COUNT + _REFERENCE_COUNT)
    references = np.array(
        [time_render(renderer, "samples", case.samples, seed).image for seed in reference_seeds]
    )
    renderer.reset(reference_seeds.stop)
    # Independent, so that its masks are uncorrelated with the errors.
    pilot = renderer.render(case.samples)
    reference_image, requested_noise, frames = references.mean(axis=0), 2 * pilot.noise.total, []
    for seed in range(_SEED_COUNT):
        renderer.reset(seed)
        frames.append(renderer.render(noise=requested_noise))

    images = np.array([frame.color for frame in frames])
    floor, surface_mask = compute_noise_floor(reference_image, pilot.albedo)
    true_noise = (
        compute_relative_mse(images, reference_image, references, floor, surface_mask) ** 0.5
    )
    luminance, biases = pilot.color @ LUMINANCE, {}
    dark_mask = surface_mask & (luminance <= np.percentile(luminance[surface_mask], 25))
    for name, mask in {"overall": surface_mask, "in the darkest quarter": dark_mask}.items():
        weights = mask / (luminance + floor)
        adaptive_sums, reference_sums = (
            ((image_set @ LUMINANCE) * weights).sum(axis=(1, 2))
            for image_set in (images, references)
        )
        standard_error = (
            adaptive_sums.var(ddof=1) / len(adaptive_sums)
            + reference_sums.var(ddof=1) / len(reference_sums)
        ) ** 0.5
        biases[name] = (
            float(100 * (adaptive_sums.mean() / reference_sums.mean() - 1)),
            float(100 * standard_error / reference_sums.mean()),
        )
    return NoiseAccuracy(
        true_noise / float(np.mean([frame.noise.total for frame in frames])),
        true_noise / requested_noise,
        biases,
    )
