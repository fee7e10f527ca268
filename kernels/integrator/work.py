"""The beginning and the end of a thread's work on one pixel, and of each path."""

import taichi as ti

from taichi_pt.kernels.camera import compute_camera_ray, sample_filter
from taichi_pt.kernels.film.accumulation import (
    accumulate_film,
    count_samples,
    get_pixel_coordinates,
)
from taichi_pt.kernels.guiding.training import commit_guiding_record
from taichi_pt.kernels.integrator.state import PathFlag, PathState
from taichi_pt.kernels.layout.film import HALF_COUNT, TILE_PIXELS, TILE_SIZE, RayCounters, WorkTile
from taichi_pt.kernels.math import Template, ivec2, vec2, vec3
from taichi_pt.kernels.sampling.dimensions import Dimension
from taichi_pt.kernels.sampling.sobol import (
    GOLDEN_RATIO_U32,
    hash_u32,
    reverse_bits,
    sobol_2d,
    u32_to_unit_float,
)
from taichi_pt.kernels.sampling.warps import sample_disk

_SPLIT_BITS = 2
"""Four samples that feed only the indirect estimator split from one camera ray."""


@ti.func
def start_pixel(
    pixel: Template,
    film: Template,
    work_tiles: Template,
    thread_index: int,
    params_size: int,
    image_seed: ti.u32,
):
    """Fill in `pixel` from its `WorkTile`. Every view has the same seeds."""
    pixel.work_index = thread_index // TILE_PIXELS
    offset = pixel.work_index * WorkTile.SIZE
    pixel.tile, pixel.half = work_tiles[offset + WorkTile.TILE], work_tiles[offset + WorkTile.HALF]
    pixel.first_sample = work_tiles[offset + WorkTile.FIRST_SAMPLE]
    pixel.direct_count = work_tiles[offset + WorkTile.DIRECT]
    pixel.indirect_count = work_tiles[offset + WorkTile.INDIRECT]
    x, y, view = get_pixel_coordinates(
        pixel.tile, thread_index % TILE_PIXELS, film.width, film.height
    )
    pixel.x, pixel.y, pixel.params_offset = x, y, view * params_size
    pixel.index = (view * film.height + y) * film.width + x
    stream = ti.u32((y * film.width + x) * HALF_COUNT + pixel.half)
    pixel.seed_bits = ti.i32(hash_u32(hash_u32(image_seed) + stream * ti.u32(GOLDEN_RATIO_U32)))
    path_count = ti.max(pixel.direct_count, pixel.indirect_count, 1)
    pixel.path_count = ti.select((x < film.width) & (y < film.height), path_count, 0)
    pixel.started_count = 0


@ti.func
def generate_camera_ray(scene: Template, pixel: Template) -> PathState:
    """Start the pixel's next path."""
    direct_count = pixel.direct_count
    sample = pixel.first_sample + pixel.started_count
    flags, camera_sample, seed = PathFlag.ACTIVE | PathFlag.FEEDS_DIRECT, sample, pixel.seed
    if direct_count < 0:
        flags |= PathFlag.AOV_PASS
    elif pixel.started_count >= direct_count:
        flags, camera_sample, seed = PathFlag.ACTIVE, sample >> _SPLIT_BITS, ~seed
        if pixel.started_count > direct_count and sample & ((1 << _SPLIT_BITS) - 1):
            flags |= PathFlag.REUSES_PRIMARY_HIT
    if pixel.started_count < pixel.indirect_count:
        flags |= PathFlag.FEEDS_INDIRECT
    dither = u32_to_unit_float((pixel.seed + ti.u32(sample)) * ti.u32(GOLDEN_RATIO_U32))
    pixel.dither_bits = ti.bit_cast(dither, ti.i32)
    pixel.started_count += 1

    index, offset, lens = reverse_bits(ti.u32(camera_sample)), vec2(0), vec2(0)
    if direct_count >= 0:
        u = u32_to_unit_float(sobol_2d(index, seed + ti.u32(Dimension.FILTER)))
        offset = sample_filter(scene.params, u)
        if ti.static(scene.features.lens):
            lens = sample_disk(u32_to_unit_float(sobol_2d(index, seed + ti.u32(Dimension.LENS))))
    ray = compute_camera_ray(scene, ivec2(pixel.x, pixel.y) + 0.5 + offset, lens)
    return PathState(ray, flags, 0, index, vec3(1), rr_throughput_scale=1.0)


@ti.func
def split_path(pixel: Template, path: Template):
    """Give a path that shares its camera ray its own sample index, from the first hit on."""
    sample = pixel.first_sample + pixel.started_count - 1
    path.sample_index = reverse_bits(ti.u32(sample))
    path.flags &= ~PathFlag.REUSES_PRIMARY_HIT


@ti.func
def finish_path(thread: Template):
    if thread.guiding.scale > 0:
        commit_guiding_record(thread.guiding, thread.pixel.half, thread.pixel.dither)


@ti.func
def finish_pixel(scene: Template, thread: Template):
    """Add the thread's local sums and counters to the film's."""
    film, pixel = ti.static(thread.film, thread.pixel)
    if pixel.started_count > 0 and pixel.direct_count >= 0:
        record = pixel.index * HALF_COUNT + pixel.half
        accumulate_film(film.sums, record, thread.sums, pixel.dither)
        if ti.static(scene.features.catchers):
            accumulate_film(film.catcher_sums, record, thread.catcher_sums, pixel.dither)
        if (pixel.x | pixel.y) % TILE_SIZE == 0:
            count_samples(
                film.sample_counts, pixel.tile, pixel.half, pixel.direct_count, pixel.indirect_count
            )
        for word in range(RayCounters.SIZE):
            if thread.ray_counters[word] != 0:
                film.ray_counters[pixel.work_index * RayCounters.SIZE + word] += (
                    thread.ray_counters[word]
                )
