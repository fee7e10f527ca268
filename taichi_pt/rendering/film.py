"""The film: accumulation buffers on the device, and the statistics that are read from them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from taichi_pt import device
from taichi_pt.device.adapters import check_host_memory
from taichi_pt.kernels.film.error import measure_tiles, sample_luminance
from taichi_pt.kernels.film.resolve import RESOLVED_CHANNEL_COUNT, resolve_passes
from taichi_pt.kernels.layout.film import (
    HALF_COUNT,
    TILE_PIXELS,
    TILE_SIZE,
    RayCounters,
    SampleCounts,
    ShadowCatcherChannels,
    TileError,
)
from taichi_pt.kernels.layout.passes import (
    AOV_CHANNEL_COUNT,
    FILM_CHANNEL_COUNT,
    FILM_OFFSETS,
    SAMPLED_PASSES,
    Estimator,
)
from taichi_pt.rendering.scheduler import TileErrors, TileStatistics
from taichi_pt.util.validation import Array

_MEDIAN_PIXELS = 8192
_LARGE_IMAGE_PIXELS = 2**21
_DEVICE_BYTES_PER_PIXEL = 4 * (
    HALF_COUNT * FILM_CHANNEL_COUNT + AOV_CHANNEL_COUNT + RESOLVED_CHANNEL_COUNT
)
_FRAME_BYTES_PER_PIXEL = 4 * (RESOLVED_CHANNEL_COUNT + AOV_CHANNEL_COUNT + 5)
_INITIAL_RAYS_PER_SAMPLE = np.array([[2.0], [1.0], [4.0]])  # shared, direct and indirect


class FilmFormat(NamedTuple):
    size: tuple[int, int]
    view_count: int
    transparent: bool
    fade: float  # of a shadow catcher's shadows at the image's border
    has_catcher: bool


class Film:
    """Of one view, or of a batch of views of one size."""

    def __init__(self, film_format: FilmFormat) -> None:
        self.format = film_format
        self.width, self.height = film_format.size
        self.tile_grid = -(-self.height // TILE_SIZE), -(-self.width // TILE_SIZE)
        self.tile_count = film_format.view_count * self.tile_grid[0] * self.tile_grid[1]
        self.pixel_count = film_format.view_count * self.width * self.height
        if self.pixel_count > _LARGE_IMAGE_PIXELS:  # fail before rendering, and not after it
            is_on_host = device.get_adapter().backend == "cpu"
            check_host_memory(
                self.pixel_count * (_DEVICE_BYTES_PER_PIXEL * is_on_host + _FRAME_BYTES_PER_PIXEL)
            )
        record_count = self.pixel_count * HALF_COUNT
        with device.kernel_scope():
            self.sums = device.allocate_zeros(record_count * FILM_CHANNEL_COUNT, np.float32)
            self.sample_counts = device.allocate_zeros(self.tile_count * SampleCounts.SIZE)
            self.catcher_sums = device.get_dummy_buffer(np.float32)
            if film_format.has_catcher:
                self.catcher_sums = device.allocate_zeros(
                    record_count * ShadowCatcherChannels.SIZE, np.float32
                )
        self.ray_counters = np.zeros((self.tile_count, RayCounters.SIZE), np.int64)
        sides = (
            np.minimum(n - np.arange(0, n, TILE_SIZE), TILE_SIZE) for n in (self.height, self.width)
        )
        self.tile_areas = np.tile(np.outer(*sides).ravel(), film_format.view_count)
        self._half_counts: Array | None = np.zeros(
            (len(Estimator), HALF_COUNT, self.tile_count), np.int64
        )

    def invalidate_counts(self) -> None:
        """Call it before a launch that adds samples."""
        self._half_counts = None

    def add_ray_counters(self, tiles: Array, counters: Array) -> None:
        """`tiles` has the tile of each row of `counters`. Equal ones are adjacent."""
        starts = np.flatnonzero(np.diff(tiles, prepend=-1))
        self.ray_counters[tiles[starts]] += np.add.reduceat(counters, starts, dtype=np.int64)

    def get_half_counts(self) -> Array:
        """Samples so far, indexed [`Estimator`, half buffer, tile]."""
        if (half_counts := self._half_counts) is None:
            with device.kernel_scope():  # so that no launch comes before the assignment
                counts = device.download_array(self.sample_counts).reshape(
                    -1, len(Estimator), HALF_COUNT
                )
                half_counts = self._half_counts = counts.transpose(1, 2, 0).astype(
                    np.int64, order="C"
                )
        return half_counts

    def get_tile_statistics(self) -> TileStatistics:
        # Both are in the order shared, direct, indirect.
        samples = self.get_half_counts().sum(axis=1)[
            [Estimator.CAMERA, Estimator.DIRECT, Estimator.INDIRECT]
        ]
        rays = self.ray_counters.T[: RayCounters.DISCARDED]
        initial_rays = _INITIAL_RAYS_PER_SAMPLE * self.tile_areas
        rays_per_sample = np.where(samples > 0, rays / np.maximum(samples, 1), initial_rays)
        shared_rays = np.maximum(rays_per_sample[0], self.tile_areas / 4)
        return TileStatistics(
            self.tile_grid,
            samples[1:],
            rays_per_sample[1:],
            shared_rays,
            self.tile_areas,
            lambda: self.measure_errors()[0],
        )

    def resolve_passes(self) -> device.Buffer:
        """A new buffer with the mean of each sampled pass, and `color`."""
        with device.kernel_scope():
            resolved = device.allocate_zeros(self.pixel_count * RESOLVED_CHANNEL_COUNT, np.float32)
            inputs = self.sums, self.catcher_sums, self.sample_counts, self.width, self.height
            for begin, end in device.split_launch_range(self.pixel_count):
                resolve_passes(*inputs, self.format.fade, begin, end, resolved)
        return resolved

    def _sample_luminance(self, max_pixel_count: int) -> Array:
        """The output of `sample_luminance`, indexed [row, view, pixel]."""
        view_pixel_count = self.width * self.height
        stride = -(-view_pixel_count // max_pixel_count)
        while np.gcd(stride, self.width) > 1:  # or whole columns would be skipped
            stride += 1
        output = np.empty(
            (HALF_COUNT + 1, self.format.view_count, -(-view_pixel_count // stride)), np.float32
        )
        with device.kernel_scope():
            inputs = self.sums, self.sample_counts, self.width, self.height
            sample_luminance(*inputs, stride, output[0].size, output.ravel())
        return output

    def measure_mean_radiance(self) -> float:
        """Of scattered light, summed over its channels."""
        return float(self._sample_luminance(2 * _MEDIAN_PIXELS)[HALF_COUNT].mean())

    def measure_errors(self) -> list[TileErrors]:
        """One for each view."""
        halves, pixel_count = (
            self._sample_luminance(_MEDIAN_PIXELS)[:HALF_COUNT],
            self.width * self.height,
        )
        if pixel_count > _MEDIAN_PIXELS and np.count_nonzero(halves.any(axis=0), axis=1).min() < 64:
            halves = self._sample_luminance(min(pixel_count, _LARGE_IMAGE_PIXELS))[:HALF_COUNT]
        medians = np.array(
            [_estimate_median_luminance(*view) for view in halves.swapaxes(0, 1)], np.float32
        )
        floors = np.where(medians > 0, medians / 2, np.float32(1))
        errors = np.empty((self.tile_count, TileError.SIZE), np.float32)
        inputs = self.sums, self.catcher_sums, self.sample_counts, self.width, self.height
        for begin, end in device.split_launch_range(self.tile_count, TILE_PIXELS):
            with device.kernel_scope():
                measure_tiles(*inputs, floors, begin, end - begin, errors[begin:end].ravel())
        by_view = errors.reshape(len(medians), -1, TileError.SIZE).transpose(0, 2, 1)
        has_direct, has_indirect = (bool(counts.all()) for counts in self.get_half_counts()[:2])
        return [
            TileErrors(
                rows[[TileError.DIRECT, TileError.INDIRECT]],
                rows[TileError.TOTAL],
                rows[TileError.PIXELS],
                (has_direct, has_indirect),
                rows[TileError.ROBUST_ERROR :],
                is_black=bool(median == 0 and rows[TileError.PIXELS].any()),
            )
            for median, rows in zip(medians, by_view.astype(np.float64, order="C"), strict=True)
        ]

    def export_arrays(self) -> dict[str, Array]:
        """Under their names in a checkpoint."""
        buffers = {"sums": self.sums, "caught": self.catcher_sums, "counts": self.sample_counts}
        return {name: device.download_array(buffer) for name, buffer in buffers.items()} | {
            "tallies": self.ray_counters
        }

    def import_arrays(self, arrays: Mapping[str, Array], passes: Mapping[str, int]) -> None:
        """`passes` has the stored passes in order, with their channel counts. Others stay zero."""

        def load_array(name: str, shape: tuple[int, ...], dtype: type[np.generic]) -> Array:
            array = arrays[name]
            if (array.shape, array.dtype) != (shape, np.dtype(dtype)):
                raise ValueError(
                    f"checkpoint array {name!r} has shape {array.shape} and dtype {array.dtype}; "
                    f"expected {shape} and {np.dtype(dtype)}"
                )
            return array

        record_count, channel_counts = self.pixel_count * HALF_COUNT, list(passes.values())
        sums = load_array("sums", (record_count * sum(channel_counts),), np.float32).reshape(
            record_count, -1
        )
        if list(passes.items()) != [(each.name, each.channel_count) for each in SAMPLED_PASSES]:
            stored = dict(
                zip(passes, np.split(sums, np.cumsum(channel_counts)[:-1], axis=1), strict=True)
            )
            sums = np.zeros((record_count, FILM_CHANNEL_COUNT), np.float32)
            for each in SAMPLED_PASSES:
                offset = FILM_OFFSETS[each.name]
                sums[:, offset : offset + each.channel_count] = stored.get(each.name, 0)
        device.write_array(self.sums, 0, sums)
        self.catcher_sums = device.upload_array(
            load_array("caught", self.catcher_sums.shape, np.float32)
        )
        device.write_array(
            self.sample_counts, 0, load_array("counts", self.sample_counts.shape, np.int32)
        )
        self.ray_counters = load_array("tallies", self.ray_counters.shape, np.int64).copy()
        self.invalidate_counts()


def _estimate_median_luminance(first_half: Array, second_half: Array) -> float:
    """Of the pixels that are not black."""
    sums = first_half + second_half
    nonzero = sums[sums > 0]
    if not nonzero.size:
        return 0
    # While most pixels are still black, the others overstate the true value: by about the ratio of
    # their number to that of the pixels that are nonzero in both half buffers.
    confirmed_fraction = (
        max(int(np.count_nonzero(np.minimum(first_half, second_half))), 1) / nonzero.size
    )
    median = np.partition(nonzero, nonzero.size // 2)[nonzero.size // 2] / 2
    return float(median * min(2 * confirmed_fraction, 1))
