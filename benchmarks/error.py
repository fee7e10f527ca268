"""Error estimates from sets of independent images, which need no converged reference."""

import numpy as np

from taichi_pt.image.color import LUMINANCE
from taichi_pt.util.validation import Array


def compute_relative_mse(
    images: Array,
    reference_image: Array,
    unbiased_images: Array | None = None,
    floor: float = 0.1,
    mask: Array | None = None,
) -> float:
    """Estimate the mean of (x - true value)^2 / (reference_image^2 + floor^2) for one of `images`.

    `reference_image` only weights the pixels, so it may be approximate. With two or more
    `unbiased_images`, the result includes bias: their mean is the true value, and its variance is
    subtracted. Without them, the result is the variance alone. `mask` selects the pixels.
    """
    if unbiased_images is None:
        squared_errors = images.var(axis=0, ddof=1)
    else:
        squared_errors = ((images - unbiased_images.mean(axis=0)) ** 2).mean(axis=0)
        squared_errors -= unbiased_images.var(axis=0, ddof=1) / len(unbiased_images)
    errors = squared_errors / (reference_image**2 + floor**2)
    return float((errors if mask is None else errors[mask]).mean(dtype=np.float64))


def compute_noise_floor(reference_image: Array, albedo: Array) -> tuple[float, Array]:
    """Return the `floor` and `mask` with which `compute_relative_mse` is the square of `noise=`."""
    surface_mask = albedo.max(axis=2) > 0
    luminance = reference_image[surface_mask] @ LUMINANCE
    return float(np.median(luminance[luminance > 0])) / 2, surface_mask


def interpolate_time_to_error(
    seconds: list[float], errors: list[float], target_error: float
) -> float:
    """Interpolate the error curve in log-log space. Beyond its ends, error falls as 1 / time."""
    if not errors[-1] < target_error < errors[0]:
        end = 0 if target_error >= errors[0] else -1
        return seconds[end] * errors[end] / target_error
    return float(np.exp(np.interp(-np.log(target_error), -np.log(errors), np.log(seconds))))


def interpolate_error(costs: list[float], errors: list[float], cost: float) -> float:
    """Return the error at `cost`. This is the inverse of `interpolate_time_to_error`."""
    return 1 / interpolate_time_to_error(
        [1 / error for error in errors], [1 / point_cost for point_cost in costs], 1 / cost
    )
