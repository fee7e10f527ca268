"""Adaptive sampling: how many samples each estimator takes next in each tile. It needs no device.

After n samples of cost c each, an estimator's squared error in a tile is v / n. For a given total
cost, the sum of those errors is least where n is proportional to sqrt(v / c). The scheduler scales
that allocation to the requested noise or time. It approaches it by at most doubling the samples in
each round, and measures v and c again in between. Arrays are indexed [estimator, tile], with the
direct estimator first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from taichi_pt.image.statistics import Noise
from taichi_pt.rendering.config import CONFIG
from taichi_pt.rendering.stop_criteria import MAX_SAMPLES, StopCriteria
from taichi_pt.util.validation import Array

MIN_ADAPTIVE_SAMPLES = 16
"""Uniform samples that every pixel gets before any error estimate is used."""
# A black image may only mean that light is hard to find, so uniform sampling then continues: up to
# this many samples in all, or this many in each pixel.
_BLACK_IMAGE_SAMPLES, _BLACK_IMAGE_SPP = 2**22, 4096
_TARGET_MARGIN = 0.98  # of the requested variance, so that the last round seldom just misses it
_MAX_LOCAL_WEIGHT = 0.75  # of a tile's own variance: rare bright paths show in only some tiles
_RELIABLE_NOISE = 0.1  # above it, that weight falls
_MIN_RELATIVE_VARIANCE = 0.02  # of the image's mean, in a tile that has shown none
_LIGHT_SAMPLE_COST = 0.5  # in rays, without its shadow ray


@dataclass(frozen=True)
class TileErrors:
    """Squared relative errors, summed over each tile's pixels that show geometry."""

    estimators: Array
    total: Array
    pixel_counts: Array
    is_measurable: tuple[bool, bool]  # whether both half buffers have samples in every tile
    robust_errors: Array  # like `estimators`, with outliers down-weighted
    is_black: bool = False  # geometry shows, but no light has been found on it

    def compute_noise(self) -> Noise:
        pixel_count = max(self.pixel_counts.sum(), 1)
        known = *self.is_measurable, all(self.is_measurable)
        return Noise._make(
            float(np.sqrt(errors.sum(dtype=np.float64) / pixel_count)) if is_known else inf
            for errors, is_known in zip((*self.estimators, self.total), known, strict=True)
        )


@dataclass(frozen=True)
class TileStatistics:
    """The film between two rounds."""

    grid: tuple[int, int]  # rows and columns
    samples: Array
    estimator_rays: Array  # for each sample of the whole tile
    shared_rays: Array  # likewise, and serving both estimators
    areas: Array
    measure_errors: Callable[[], TileErrors]

    @cached_property
    def errors(self) -> TileErrors:
        return self.measure_errors()

    def count_rays(self, samples: Array) -> float:
        return float((samples * self.estimator_rays).sum() + samples.max(axis=0) @ self.shared_rays)


class Scheduler:
    """Serves one call to render. `stopped_by` is set once `plan_round` has returned None."""

    def __init__(self, criteria: StopCriteria, tiles: TileStatistics) -> None:
        self._criteria = criteria
        self.stopped_by: str | None = None
        cap = CONFIG.sample_cap if criteria.seconds is None else MAX_SAMPLES
        max_added = np.array(criteria.samples or (cap, cap))
        self._is_requested: Array = max_added > 0
        self._max_samples: Array = tiles.samples + max_added[:, None]
        self.target_samples = self._max_samples
        """The counts at which the render is now expected to end."""

    def plan_round(
        self, tiles: TileStatistics, ray_budget: float, round_budget: float
    ) -> Array | None:
        """The samples to add. Time allows `ray_budget` rays in all, and `round_budget` now."""
        current, criteria = tiles.samples, self._criteria
        is_adaptive = criteria.noise is not None or criteria.samples is None
        minimum = np.minimum(MIN_ADAPTIVE_SAMPLES, self._max_samples)
        if criteria.noise is not None and (current >= minimum).all() and tiles.errors.is_black:
            spp = min(_BLACK_IMAGE_SAMPLES // tiles.areas.sum(), _BLACK_IMAGE_SPP)
            minimum = np.minimum(spp, self._max_samples)
        is_below_minimum = is_adaptive and bool((current < minimum).any())
        unconverged = self._is_requested if is_below_minimum else self.find_unconverged(tiles)
        if not unconverged.any():
            self.stopped_by = "noise"
        elif (current >= self._max_samples)[unconverged].all():
            self.stopped_by = "samples" if criteria.samples else "sample_cap"
        elif ray_budget <= 0:
            self.stopped_by = "seconds"
        if self.stopped_by:
            self.target_samples = current
            return None

        if is_below_minimum:
            self.target_samples = np.maximum(current, minimum)
        elif is_adaptive:
            self.target_samples = self._compute_adaptive_target(tiles, ray_budget)
        added: Array = self.target_samples - current
        if is_adaptive and not is_below_minimum:
            added = np.minimum(added, current.max(axis=0))
        fraction = min(ray_budget, round_budget) / tiles.count_rays(added)
        if fraction < 1:  # both estimators advance together, so that they share their rays
            step = np.ceil(added.max(axis=0) * fraction).astype(np.int64)
            added = np.minimum(added, np.maximum(step, 1))
        return added

    def estimate_path_count(self, tiles: TileStatistics, ray_budget: float) -> float:
        """The paths that the render is expected to take in all, except those that never scatter."""
        paths_per_sample = np.minimum(tiles.estimator_rays.sum(axis=0), tiles.areas)
        if self._criteria.noise is None and ray_budget < inf:  # known from the second round on
            spp = ray_budget / tiles.count_rays(np.ones_like(tiles.samples))
            return float(spp * paths_per_sample.sum())
        return float(self.target_samples[1] @ paths_per_sample)

    def get_noise_levels(self, tiles: TileStatistics) -> Array:
        """For each estimator, the error that is compared with its target."""
        noise = tiles.errors.compute_noise()
        is_joint = self._is_requested.all() and not isinstance(self._criteria.noise, tuple)
        return np.array([noise.total] * 2 if is_joint else noise[:2])

    def find_unconverged(self, tiles: TileStatistics) -> Array:
        """Whether each estimator is requested, and has not met a noise target."""
        if self._criteria.noise is None:
            return self._is_requested
        return np.asarray(
            self._is_requested & (self.get_noise_levels(tiles) > self._criteria.noise)
        )

    def _compute_adaptive_target(self, tiles: TileStatistics, ray_budget: float) -> Array:
        current, noise = tiles.samples, self._criteria.noise
        variance, unconverged = _estimate_variance(tiles), self.find_unconverged(tiles)
        variance[~unconverged] = 0
        estimator_cost = tiles.estimator_rays + np.array([[_LIGHT_SAMPLE_COST], [0]]) * tiles.areas
        allocation, cost = compute_sample_allocation(variance, estimator_cost, tiles.shared_rays)
        allocation[current >= self._max_samples] = 0
        error = variance / np.maximum(current, 1)

        scale = np.full((2, 1), inf)
        if noise is not None:
            rows = np.flatnonzero(unconverged)
            ratios = np.broadcast_to(noise, 2)[rows] / self.get_noise_levels(tiles)[rows]
            groups = rows[:, None] if isinstance(noise, tuple) else [rows]
            for group, fraction in zip(groups, _TARGET_MARGIN * ratios**2, strict=False):
                scale[group] = _solve_scale_for_error(
                    error[group], current[group], allocation[group], fraction
                )
        if ray_budget < inf:
            scale = np.minimum(scale, _solve_scale_for_cost(cost, current, allocation, ray_budget))

        with np.errstate(invalid="ignore"):
            ideal = np.nan_to_num(scale * allocation, nan=0, posinf=inf)
        target: Array = np.clip(2 * np.ceil(ideal / 2), current, self._max_samples).astype(np.int64)
        if (target > current).any():
            return target
        # No sample is expected to help, so sample uniformly until another limit ends the render.
        return np.where(unconverged[:, None], self._max_samples, current)


def _estimate_variance(tiles: TileStatistics) -> Array:
    """Each tile's variance, blended with that of its neighbours and of the whole image.

    A tile whose count depends on its own samples dilutes its bright paths, and is biased towards
    dark in proportion to the noise squared. So in a noisier image its own estimate weighs less.
    """
    errors, pixel_counts = tiles.errors, tiles.errors.pixel_counts
    variance = errors.robust_errors * tiles.samples
    padded = np.pad(
        np.vstack([variance, pixel_counts]).reshape(3, *tiles.grid), ((0, 0), (1, 1), (1, 1))
    )
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    sums = rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:] - padded[:, 1:-1, 1:-1]
    sums = np.maximum(sums.reshape(3, -1), 0)  # over the eight neighbours
    neighbor_variance = np.where(
        sums[2] > 0, sums[:2] / np.maximum(sums[2], 1) * pixel_counts, variance
    )
    image_variance = variance.sum(axis=1, keepdims=True) / max(pixel_counts.sum(), 1) * pixel_counts
    noise = np.array(errors.compute_noise()[:2])[:, None]
    weight = _MAX_LOCAL_WEIGHT * (_RELIABLE_NOISE / np.maximum(noise, _RELIABLE_NOISE)) ** 2
    variance = (
        weight * variance
        + (1 - weight) * neighbor_variance
        + _MIN_RELATIVE_VARIANCE * image_variance
    )
    # The variance of the outliers is assumed to be distributed like the rest.
    total = (errors.estimators * tiles.samples).sum(axis=1)
    return np.asarray(variance * (total / (variance.sum(axis=1) + 1e-300))[:, None])


def compute_sample_allocation(
    variance: Array, estimator_cost: Array, shared_cost: Array
) -> tuple[Array, Array]:
    """The optimal counts up to a common factor, and the cost of a further sample at those counts.

    The estimator with more samples bears `shared_cost`. If that would leave either with fewer
    samples than the other, both get equal counts and bear half of it.
    """
    as_larger = np.sqrt(variance / (estimator_cost + shared_cost))
    as_smaller = np.sqrt(variance / np.maximum(estimator_cost, 1e-3 * shared_cost))
    as_equal = np.sqrt(variance.sum(axis=0) / (estimator_cost.sum(axis=0) + shared_cost))
    is_larger = as_larger > as_smaller[::-1]
    allocation = np.where(is_larger, as_larger, np.where(is_larger[::-1], as_smaller, as_equal))
    shared_fraction = np.where(is_larger, 1, np.where(is_larger[::-1], 0, 0.5))
    return allocation, estimator_cost + shared_cost * shared_fraction


def _solve_scale_for_error(
    error: Array, current: Array, allocation: Array, fraction: float
) -> float:
    """The factor on `allocation` that leaves `fraction` of the error, where no count can fall."""
    active = allocation > 0
    while True:
        allowed_error = fraction * error.sum() - error[~active].sum()
        if allowed_error <= 0 or not active.any():
            return inf
        scale = float((error * current)[active] @ (1 / allocation[active]) / allowed_error)
        still_active = active & (scale * allocation > current)
        if still_active.sum() in (0, active.sum()):
            return scale
        active = still_active


def _solve_scale_for_cost(
    cost: Array, current: Array, allocation: Array, ray_budget: float
) -> float:
    """The factor on `allocation` that spends `ray_budget` more rays."""
    active, scale = allocation > 0, inf
    while active.any():
        scale = float(
            (ray_budget + cost[active] @ current[active]) / (cost[active] @ allocation[active])
        )
        still_active = active & (scale * allocation > current)
        if still_active.sum() == active.sum():
            break
        active = still_active
    return scale
