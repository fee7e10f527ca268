"""One call to render: rounds of samples until a stop criterion is met."""

import warnings
from collections.abc import Callable
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from taichi_pt.image.statistics import Noise
from taichi_pt.rendering.scheduler import Scheduler, TileErrors
from taichi_pt.rendering.stop_criteria import StopCriteria
from taichi_pt.util.validation import Array

if TYPE_CHECKING:
    from taichi_pt.rendering.dispatch import WorkDispatcher

_MAX_PROGRESSIVE_ROUND_SECONDS = 1.0


class NoiseWarning(UserWarning):
    """Another limit ended a render before its noise target was met."""


class Progress(NamedTuple):
    """For the direct and the indirect estimator: mean samples per pixel, so far and expected."""

    samples: tuple[float, float]
    expected: tuple[float, float]
    noise: Noise | None
    stopped_by: str | None = None


ProgressCallback = Callable[[Progress], None] | None


class RenderLoop:
    """Call `trace_round` for as long as `plan_round` returns true."""

    def __init__(
        self,
        dispatcher: "WorkDispatcher",
        criteria: StopCriteria,
        is_progressive: bool = False,
        start_time: float | None = None,
    ) -> None:
        """If it `is_progressive`, rounds stay short."""
        self.dispatcher, self._criteria, self._is_progressive = dispatcher, criteria, is_progressive
        dispatcher.finish_interrupted_sweep()
        self.start_time = perf_counter() if start_time is None else start_time
        self._deadline = inf if criteria.seconds is None else self.start_time + criteria.seconds
        self._tiles = dispatcher.film.get_tile_statistics()
        self._scheduler = Scheduler(criteria, self._tiles)
        self._rays_per_second = 0.0
        self._round_samples: Array | None = None
        self._ray_budget = inf

    @property
    def has_traced(self) -> bool:
        return self._rays_per_second > 0

    @property
    def errors(self) -> TileErrors:
        return self._tiles.errors

    @property
    def stopped_by(self) -> str | None:
        return self._scheduler.stopped_by

    def plan_round(self) -> bool:
        now, round_budget = perf_counter(), inf
        if self.has_traced:
            self._ray_budget = (self._deadline - now) * self._rays_per_second
            if self._is_progressive:
                seconds = min(now - self.start_time, _MAX_PROGRESSIVE_ROUND_SECONDS)
                round_budget = seconds * self._rays_per_second
        elif self._is_progressive or self._criteria.seconds:
            round_budget = 0  # one sample, to measure the speed
        self._round_samples = self._scheduler.plan_round(
            self._tiles, self._ray_budget, round_budget
        )
        return self._round_samples is not None

    def trace_round(self, progress: ProgressCallback = None) -> None:
        if not self.dispatcher.lock.acquire(blocking=False):
            raise RuntimeError("This Renderer is already rendering: give each thread its own")
        try:
            self._trace_round(progress)
        finally:
            self.dispatcher.lock.release()

    def _trace_round(self, progress: ProgressCallback) -> None:
        tiles, samples = self._tiles, self._round_samples
        assert samples is not None
        if self._criteria.samples is None:
            path_count = self._scheduler.estimate_path_count(tiles, self._ray_budget)
            self.dispatcher.guiding.expect_paths(path_count, int(tiles.samples[1].max()))
        started, fraction_done = perf_counter(), 0.0
        for fraction_done in self.dispatcher.trace_round(samples):
            if progress:
                progress(self.get_progress(fraction_done * samples))
                self.dispatcher.check_buffers()
            if self.has_traced and perf_counter() > self._deadline:
                self.dispatcher.finish_sweep()
                break
        self._tiles = self.dispatcher.film.get_tile_statistics()
        self._rays_per_second = (
            fraction_done * self._tiles.count_rays(samples) / (perf_counter() - started)
        )

    def run_to_completion(self, progress: ProgressCallback = None) -> None:
        while self.plan_round():
            self.trace_round(progress)
        if progress:
            progress(self.get_progress())
            self.dispatcher.check_buffers()

    def get_progress(self, added_samples: Array | int = 0) -> Progress:
        tiles = self._tiles
        current, expected = (
            counts @ tiles.areas / tiles.areas.sum()
            for counts in (tiles.samples + added_samples, self._scheduler.target_samples)
        )
        noise = Noise(inf, inf, inf) if tiles.samples.any() else None
        if tiles.samples.max() > 1:
            noise = tiles.errors.compute_noise()
        return Progress(
            (current[0], current[1]), (expected[0], expected[1]), noise, self.stopped_by
        )

    def warn_if_noisy(self, stacklevel: int) -> None:
        scheduler, tiles, target = self._scheduler, self._tiles, self._criteria.noise
        if target is not None and (unconverged := scheduler.find_unconverged(tiles)).any():
            levels = dict.fromkeys(
                f"{level:.3g}" for level in scheduler.get_noise_levels(tiles)[unconverged]
            )
            warnings.warn(
                f"The render stopped by {self.stopped_by} at a noise of {' and '.join(levels)}, "
                f"short of {target}.",
                NoiseWarning,
                stacklevel=stacklevel + 1,
            )
