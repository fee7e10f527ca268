"""Divide a round of samples into sweeps over the image, work tiles, and short launches."""

from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from threading import Lock
from time import perf_counter

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.scene_buffers import DeviceGeometry
from taichi_pt.compiler.view import DeviceView
from taichi_pt.device.adapters import DeviceError
from taichi_pt.image.statistics import Fingerprint
from taichi_pt.kernels.integrator.megakernel import trace_paths
from taichi_pt.kernels.layout.film import HALF_COUNT, TILE_PIXELS, RayCounters, WorkTile
from taichi_pt.kernels.layout.passes import AOV_CHANNEL_COUNT, AOV_OFFSETS, Estimator
from taichi_pt.rendering.config import CONFIG
from taichi_pt.rendering.film import Film, FilmFormat
from taichi_pt.rendering.guiding import GuidingTrainer
from taichi_pt.rendering.snapshot import AovReader, DeviceImages, create_aov_reader
from taichi_pt.util.validation import Array

_MAX_SWEEP_GROWTH = 0.25  # of a tile's sample count, in a sweep that is too long to finish
_FIRST_LAUNCH_OCCUPANCY = 4  # times the work that fills the device
_MAX_TILE_SAMPLES = 64  # a thread sums these in 32 bits, and its launch must wait for it
_CONTIGUOUS_TILES = 8  # stay together in the tile order, to share the cache
_RAY_COST = 8  # relative to the simplest item of a kernel
_SAMPLE_WORDS = [WorkTile.DIRECT, WorkTile.INDIRECT]


@lru_cache(8)
def _compute_tile_order(tile_count: int) -> Array:
    """A low-discrepancy order, in which every launch costs about the same."""
    return np.argsort(
        np.arange(tile_count) // _CONTIGUOUS_TILES * 0.6180339887498949 % 1, kind="stable"
    )


class WorkDispatcher:
    """One accumulation: a compiled scene, its film, and its path guiding."""

    def __init__(self, geometry: DeviceGeometry, view: DeviceView, seed: int) -> None:
        self.geometry, self.view, self.seed = geometry, view, seed
        self._runtime_token, adapter = device.get_runtime_token(), device.get_adapter()
        self.film = Film(
            FilmFormat(
                view.size,
                len(view.cameras),
                view.transparent,
                view.fade,
                geometry.features.catchers,
            )
        )
        self.guiding = GuidingTrainer(view.size[0] * view.size[1], view.uses_guiding)
        self.fingerprints: list[Fingerprint] = []
        """Of each view. The renderer computes them if a frame is read."""
        self.lock = Lock()
        """Held for a round, since two at once would take the same samples."""
        is_cpu = adapter.backend == "cpu" or adapter.software
        self._saturating_tile_count = (2**12 if is_cpu else 2**19) // TILE_PIXELS
        # Older versions of lavapipe silently end a thread after 65,535 loop iterations.
        self._max_tile_samples = 8 if adapter.software else _MAX_TILE_SAMPLES
        # Summed over a launch's work tiles, and adapted to the measured speed.
        self._launch_samples = float(
            CONFIG.launch_samples or _FIRST_LAUNCH_OCCUPANCY * self._saturating_tile_count
        )
        self._tile_order = _compute_tile_order(self.film.tile_count)
        self._sweep_end: Array | None = None  # `get_half_counts()` after the sweep in progress
        compile_kernel = partial(self.launch_kernel, np.zeros((0, WorkTile.SIZE), np.int32))
        device.run_once((geometry.tuning, view.features), compile_kernel)

    def check_buffers(self) -> None:
        """Raise if a callback or another thread has invalidated the scene's buffers."""
        if self._runtime_token is not device.get_runtime_token():
            raise DeviceError("Taichi was restarted during a render")
        if self.geometry.superseded.is_set():
            raise RuntimeError(
                "Scene buffers were updated during a render. Do not render an edited scene on "
                "this Renderer from a `progress` callback or another thread."
            )

    def launch_kernel(self, work_tiles: Array, aovs: device.Buffer = None) -> Array:
        """Return the `RayCounters` of each work tile."""
        view, film, guiding = self.view, self.film, self.guiding
        counters = np.zeros((len(work_tiles) or 1, RayCounters.SIZE), np.int32)
        with device.kernel_scope():
            self.check_buffers()
            trace_paths(
                self.geometry.tuning, view.features, *self.geometry.buffers, view.params, view.environment_map,
                guiding.tables, guiding.sums, guiding.scale,
                view.params.shape[0] // len(view.cameras), self.seed, len(work_tiles),
                work_tiles.reshape(-1) if len(work_tiles) else np.zeros(1, np.int32),
                *view.size, film.sums, film.catcher_sums, film.sample_counts,
                aovs or device.get_dummy_buffer(np.float32), counters.reshape(-1),
            )  # fmt: skip
        return counters

    @cached_property
    def aovs(self) -> device.Buffer:
        """Traced on first use, by one ray through each pixel's centre."""
        aovs = device.allocate_zeros(self.film.pixel_count * AOV_CHANNEL_COUNT, np.float32)
        work_tiles = np.zeros((self.film.tile_count, WorkTile.SIZE), np.int32)
        work_tiles[:, WorkTile.TILE], work_tiles[:, WorkTile.DIRECT] = (
            np.arange(len(work_tiles)),
            -1,
        )
        for begin, end in device.split_launch_range(len(work_tiles), _RAY_COST * TILE_PIXELS):
            self.launch_kernel(work_tiles[begin:end], aovs)
        return aovs

    @cached_property
    def _aov_images(self) -> DeviceImages:
        return DeviceImages(self.aovs, AOV_OFFSETS, self.film)

    def snapshot_aovs(self) -> AovReader:
        """With the shapes' current ids."""
        names = self.geometry.object_id_table
        return create_aov_reader(
            self._aov_images, names.get_object_ids(), names.instance_id_offsets
        )

    def trace_round(self, samples: Array) -> Iterator[float]:
        """Add `samples`, indexed [estimator, tile], yielding the fraction done after each launch.

        Stopping early leaves every tile with a correct count, which `finish_sweep` then evens out.
        """
        total, fraction_done = samples.max(axis=0).sum(), 0.0
        while samples.any():
            sweep = samples
            if self.guiding.next_update_spp is not None and samples[1].any():
                indirect_counts = self.film.get_half_counts()[Estimator.INDIRECT].sum(axis=0)
                until_update = self.guiding.next_update_spp - indirect_counts
                if not (until_update * samples[1]).any():
                    self.guiding.update_distributions(self.film.measure_mean_radiance)
                    continue
                sweep = np.where(
                    samples[1] > until_update, np.minimum(samples, until_update), samples
                )
            sweep = self._limit_sweep(sweep)
            fraction = sweep.max(axis=0).sum() / total
            for sweep_fraction in self._trace_sweep(sweep):
                yield fraction_done + fraction * sweep_fraction
            samples, fraction_done = samples - sweep, fraction_done + fraction

    def finish_sweep(self) -> None:
        """If a sweep was cut short, complete it in the tiles that would be visibly noisier."""
        if self._sweep_end is not None:
            counts = self.film.get_half_counts()
            missing = self._sweep_end - counts
            lags = (missing.sum(axis=1) > _MAX_SWEEP_GROWTH * counts.sum(axis=1)).any(axis=0)
            for _ in self._trace_samples(missing[:2] * lags):
                pass
            self._sweep_end = None

    def finish_interrupted_sweep(self) -> None:
        """`finish_sweep`, unless the sweep is still running, as it is in a `progress` callback."""
        if self.lock.acquire(blocking=False):
            try:
                self.finish_sweep()
            finally:
                self.lock.release()

    def _limit_sweep(self, samples: Array) -> Array:
        """The part of `samples` for the next sweep over all tiles.

        A sweep is either short enough to finish after an interrupt, or small beside the samples
        so far. Both estimators advance together, so that the division changes no sample.
        """
        path_counts = samples.max(axis=0)
        fraction = self._launch_samples * CONFIG.launches_per_sweep / path_counts.sum()
        if fraction >= 1:
            return samples
        counts = self.film.get_half_counts()[:2].sum(axis=1)
        least_count = np.where(samples > 0, counts, counts.max()).min(axis=0)
        step = np.maximum(path_counts * fraction, _MAX_SWEEP_GROWTH * least_count)
        return np.asarray(np.minimum(samples, np.maximum(step.astype(np.int64), 1)))

    def _trace_sweep(self, samples: Array) -> Iterator[float]:
        counts = self.film.get_half_counts()
        first, second = counts[Estimator.CAMERA]
        goes_first = np.array([first <= second, first > second])  # the half buffers alternate
        half_samples = (samples[:, None] + goes_first) // HALF_COUNT
        self._sweep_end = counts + [*half_samples, half_samples.max(axis=0)]
        yield from self._trace_samples(half_samples)
        self._sweep_end = None

    def _trace_samples(self, half_samples: Array) -> Iterator[float]:
        """`half_samples` is indexed [estimator, half buffer, tile]."""
        order = self._tile_order
        work = np.empty((len(order), HALF_COUNT, WorkTile.SIZE), np.int32)
        work[..., WorkTile.TILE], work[..., WorkTile.HALF] = order[:, None], np.arange(HALF_COUNT)
        work[..., WorkTile.FIRST_SAMPLE] = self.film.get_half_counts()[Estimator.CAMERA].T.take(
            order, axis=0
        )
        for word, samples in zip(_SAMPLE_WORDS, half_samples, strict=True):
            work[..., word] = samples.T.take(order, axis=0)
        for fraction_done, sample_count, work_tiles in self._iter_launches(
            work.reshape(-1, WorkTile.SIZE)
        ):
            started = perf_counter()
            with device.kernel_scope():  # so that no other thread reads the counts in between
                self.film.invalidate_counts()
                counters = self.launch_kernel(work_tiles)
            self.film.add_ray_counters(work_tiles[:, WorkTile.TILE], counters)
            affordable = sample_count * CONFIG.launch_seconds / (perf_counter() - started)
            self._launch_samples = CONFIG.launch_samples or min(
                affordable, 8 * self._launch_samples
            )
            yield fraction_done

    def _iter_launches(self, work: Array) -> Iterator[tuple[float, int, Array]]:
        """Concatenate the sample ranges of `work`, and cut that sequence into launches.

        Yield the fraction done after each launch, its samples, and its work tiles.
        """
        lengths = np.maximum(work[:, WorkTile.DIRECT], work[:, WorkTile.INDIRECT]).astype(np.int64)
        ends = np.cumsum(lengths)
        starts, total, begin = ends - lengths, int(ends[-1]), 0
        while begin < total:
            end = min(begin + max(int(self._launch_samples), 1), total)
            chunk_size = min(
                max((end - begin) // self._saturating_tile_count, 1), self._max_tile_samples
            )
            rows = np.arange(*np.searchsorted(ends, [begin, end - 1], side="right") + (0, 1))
            low = np.maximum(begin - starts[rows], 0)
            high = np.minimum(end - starts[rows], lengths[rows])
            chunk_counts = -((low - high) // chunk_size)
            first_chunks = np.repeat(np.cumsum(chunk_counts) - chunk_counts, chunk_counts)
            offsets = (
                np.repeat(low, chunk_counts)
                + (np.arange(len(first_chunks)) - first_chunks) * chunk_size
            )
            sizes = np.minimum(np.repeat(high, chunk_counts) - offsets, chunk_size)
            work_tiles = work.take(np.repeat(rows, chunk_counts), axis=0)
            work_tiles[:, WorkTile.FIRST_SAMPLE] += offsets
            for word in _SAMPLE_WORDS:
                work_tiles[:, word] = np.clip(work_tiles[:, word] - offsets, 0, sizes)
            yield end / total, end - begin, work_tiles
            begin = end
