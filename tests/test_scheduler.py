"""The scheduler on synthetic tiles whose squared error is exactly variance / samples."""

from math import inf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from taichi_pt.rendering.scheduler import (
    Scheduler,
    TileErrors,
    TileStatistics,
    compute_sample_allocation,
)
from taichi_pt.rendering.stop_criteria import validate_stop_criteria

GRID = (3, 4)
TILE_AREAS = np.full(12, 64)


def simulate_render(variance, estimator_rays, samples=None, noise=None, ray_budget=inf):
    def create_statistics(counts):
        errors = variance * TILE_AREAS / np.maximum(counts, 1)
        tile_errors = TileErrors(
            errors, errors.sum(axis=0), TILE_AREAS, tuple(counts.min(axis=1) > 1), errors
        )
        return TileStatistics(
            GRID,
            counts,
            estimator_rays * TILE_AREAS,
            2.0 * TILE_AREAS,
            TILE_AREAS,
            lambda: tile_errors,
        )

    tiles = create_statistics(np.zeros((2, 12), np.int64))
    scheduler = Scheduler(
        validate_stop_criteria(samples, noise, None if ray_budget == inf else 1), tiles
    )
    ray_count = 0
    for _ in range(100):
        added = scheduler.plan_round(tiles, ray_budget - ray_count, inf)
        if added is None:
            return tiles, scheduler.stopped_by, ray_count
        assert added.min() >= 0 and added.any()
        tiles, ray_count = (
            create_statistics(tiles.samples + added),
            ray_count + tiles.count_rays(added),
        )
    raise AssertionError("the scheduler did not stop within 100 rounds")


def make_random_tiles(seed):
    rng = np.random.default_rng(seed)
    variance = rng.lognormal(0, 1, (2, 12)) * 10 ** rng.uniform(-2, 0, (2, 1))
    return variance, rng.uniform(0.5, 6, (2, 12))


@given(st.integers(0, 2**32))
def test_noise_target_is_met_closely_at_no_more_than_uniform_cost(seed):
    variance, estimator_rays = make_random_tiles(seed)
    target = np.sqrt(variance.sum(axis=0).mean() / 500)
    tiles, stopped_by, ray_count = simulate_render(variance, estimator_rays, noise=target)
    assert stopped_by == "noise" and 0.9 * target < tiles.errors.compute_noise().total <= target
    assert ray_count <= 1.05 * tiles.count_rays(np.full((2, 12), 500))


@given(st.integers(0, 2**32))
def test_ray_budget_is_used_and_noise_is_no_worse_than_uniform(seed):
    variance, estimator_rays = make_random_tiles(seed)
    uniform, _, ray_budget = simulate_render(variance, estimator_rays, samples=500)
    tiles, stopped_by, ray_count = simulate_render(variance, estimator_rays, ray_budget=ray_budget)
    assert stopped_by == "seconds" and ray_budget <= ray_count < 1.01 * ray_budget
    assert tiles.errors.compute_noise().total < 1.02 * uniform.errors.compute_noise().total


@pytest.mark.parametrize("variance", [(1, 1), (1, 100), (100, 1), (1, 3), (1, 0.3)])
def test_sample_allocation_between_estimators_is_optimal(variance):
    variance, estimator_rays, shared_rays = np.array(variance, float), np.array([1.0, 4.0]), 2.0

    def compute_inefficiency(counts):
        return (variance / counts).sum() * (estimator_rays @ counts + shared_rays * counts.max())

    minimum = minimize(
        lambda x: compute_inefficiency(np.exp([0, x[0]])), [0.1], method="Nelder-Mead"
    ).fun
    allocation, _ = compute_sample_allocation(
        variance[:, None], estimator_rays[:, None], np.array([shared_rays])
    )
    assert compute_inefficiency(allocation[:, 0]) == pytest.approx(minimum, rel=1e-3)


def test_zero_variance_image_stops_at_minimum_samples_or_ray_budget():
    zero_variance_tiles = np.zeros((2, 12)), np.ones((2, 12))
    tiles, stopped_by, _ = simulate_render(*zero_variance_tiles, noise=0.01)
    assert stopped_by == "noise" and (tiles.samples == 16).all()
    assert simulate_render(*zero_variance_tiles, ray_budget=1e6)[1] == "seconds"
