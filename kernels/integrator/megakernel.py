"""The kernel that drives the integrator's stages, on every backend.

A thread owns one pixel of one work tile. Each iteration of its loop traces one ray, and a path that
ends is replaced by the next at once, so that no GPU thread waits for its neighbours' longer paths.
"""

import taichi as ti

from taichi_pt.kernels.guiding.training import RECORD_SIZE, GuidingRecord
from taichi_pt.kernels.integrator.intersect import intersect_next_ray, is_miss
from taichi_pt.kernels.integrator.light_passes import accumulate_contribution
from taichi_pt.kernels.integrator.shade_miss import shade_miss
from taichi_pt.kernels.integrator.shade_shadow import shade_shadow
from taichi_pt.kernels.integrator.shade_surface import shade_surface
from taichi_pt.kernels.integrator.state import (
    PIXEL_SCALAR_COUNT,
    PIXEL_STATE_WORDS,
    FilmView,
    PathFlag,
    PathState,
    PixelState,
    ShadowRay,
    ThreadContext,
)
from taichi_pt.kernels.integrator.work import (
    finish_path,
    finish_pixel,
    generate_camera_ray,
    start_pixel,
)
from taichi_pt.kernels.layout.arguments import SceneView
from taichi_pt.kernels.layout.film import TILE_PIXELS, RayCounters, ShadowCatcherChannels
from taichi_pt.kernels.layout.passes import FILM_CHANNEL_COUNT
from taichi_pt.kernels.math import FlatArray, Floats, Ints, Template, vec3

_HAS_RAY = PathFlag.ACTIVE | PathFlag.SHADOW_RAY_PENDING


@ti.kernel
def trace_paths(
    tuning: Template,
    features: Template,
    nodes: FlatArray,
    primitives: Ints,
    vertices: Floats,
    faces: Ints,
    materials: Floats,
    scene_data: Ints,
    texels: Ints,
    lights: Ints,
    albedos: Floats,
    params: Floats,
    environment: Floats,
    guiding_tables: Floats,
    guiding_sums: Ints,
    guiding_scale: float,
    params_size: int,
    image_seed: ti.u32,
    work_count: int,
    work_tiles: Ints,
    width: int,
    height: int,
    sums: Floats,
    catcher_sums: Floats,
    sample_counts: Ints,
    aovs: Floats,
    ray_counters: Ints,
):
    """The arguments are those of `SceneView`, of guiding, of the work, and of `FilmView`."""
    film = ti.static(FilmView(width, height, sums, catcher_sums, sample_counts, aovs, ray_counters))
    ti.loop_config(block_dim=tuning.block)
    for index in range(work_count * TILE_PIXELS):
        # Indexing the stack at run time keeps it in memory, and with it the `PixelState` at its end.
        stack_words = ti.static(SceneView(tuning, features).stack_words)
        stack = ti.Vector([tuning.stack_fill] * (stack_words + PIXEL_STATE_WORDS))
        state = ti.static([stack[stack_words + k] for k in ti.static(range(PIXEL_STATE_WORDS))])
        pixel = ti.static(PixelState(*state[:PIXEL_SCALAR_COUNT], state[PIXEL_SCALAR_COUNT:]))
        start_pixel(pixel, film, work_tiles, index, params_size, image_seed)
        scene = ti.static(
            SceneView(
                tuning, features, nodes, primitives, vertices, faces, materials, scene_data, texels,
                lights, albedos, params, environment, guiding_tables, pixel.params_offset,
            )
        )  # fmt: skip
        # Train on one tile in `1 + pixel_count // 2**19`, so that the 32-bit sums do not overflow.
        scale = ti.select(pixel.tile % (1 + (width * height >> 19)), 0.0, guiding_scale)
        bounces = ti.Vector([0.0] * RECORD_SIZE)
        pixel_sums, counters = (
            ti.Vector([0.0] * FILM_CHANNEL_COUNT),
            ti.Vector([0] * RayCounters.SIZE),
        )
        pixel_catcher_sums = ti.Vector([0.0] * ShadowCatcherChannels.SIZE)
        thread = ti.static(
            ThreadContext(
                film, pixel, pixel_sums, pixel_catcher_sums, counters,
                GuidingRecord(guiding_sums, scale, bounces),
            )
        )  # fmt: skip
        path, shadow = PathState(), ShadowRay()
        while path.flags & _HAS_RAY or pixel.started_count < pixel.path_count:
            if not path.flags & _HAS_RAY:
                path = generate_camera_ray(scene, pixel)
            hit = intersect_next_ray(scene, thread, path, shadow, stack)
            depth, is_shadow_ray = path.depth, path.flags & PathFlag.SHADOW_RAY_PENDING
            contribution, missed = vec3(0), is_miss(features, path, hit)
            if is_shadow_ray:
                contribution = shade_shadow(thread, path, shadow, missed)
            elif missed:
                contribution = shade_miss(scene, path)
            else:
                contribution = shade_surface(scene, thread, path, hit, shadow)
            accumulate_contribution(
                scene, thread, path, shadow, hit, contribution, depth, is_shadow_ray
            )
            if not path.flags & _HAS_RAY:
                finish_path(thread)
        finish_pixel(scene, thread)
