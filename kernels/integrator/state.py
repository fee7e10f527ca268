"""The state that the integrator's stages share."""

from typing import Any, NamedTuple

import taichi as ti

from taichi_pt.kernels.geometry.records import Ray
from taichi_pt.kernels.math import vec3


class PathFlag:
    """Bits of `PathState.flags`."""

    ACTIVE = 1  # `PathState.ray` is still to be traced
    SHADOW_RAY_PENDING = 2  # the `ShadowRay` is to be traced first
    FEEDS_DIRECT = 4
    FEEDS_INDIRECT = 8
    AOV_PASS = 16  # the path ends at its first hit, and writes the AOVs
    REUSES_PRIMARY_HIT = 32  # its camera ray is that of the previous path
    SHADOW_CATCHER = 64  # its first hit was a shadow catcher
    IGNORES_OCCLUSION = 128  # its rays now count as unoccluded, whatever they hit
    UNBOUNDED_MEDIUM = 256  # its medium lies behind a plane, and so has no far boundary


@ti.dataclass
class PathState:
    ray: Ray
    flags: ti.i32
    depth: ti.i32  # scattering events so far
    sample_index: ti.u32  # with its bits reversed
    throughput: vec3
    bsdf_pdf: ti.f32  # of the ray's direction, for MIS; 0 after a delta lobe
    normal: vec3  # at the ray's origin, as the light tree was given it
    sigma_a: vec3  # the absorption coefficient of the current medium
    pixel_estimate: ti.f32  # the contribution that guiding expected of the first diffuse bounce
    # Product of 1/eta^2 and guiding weights. Russian roulette divides `throughput` by it.
    rr_throughput_scale: ti.f32


@ti.dataclass
class ShadowRay:
    """A light sample whose visibility is still unknown."""

    ray: Ray
    face: ti.i32  # with `instance`: the emitter, which does not occlude its own sample
    instance: ti.i32
    contribution: vec3  # if it is unoccluded
    guiding_cell: ti.i32  # that trains on the result, or -1
    nee_probability: ti.f32  # with which the sample was taken at all
    solid_angle: ti.f32  # of the light, roughly


class PixelState(NamedTuple):
    """What a thread keeps from one path to the next, as references to words of local memory.

    They are seldom read. As ordinary variables they, and the addresses that the compiler derives
    from them, would take some 60 of a GPU's registers throughout traversal.
    """

    work_index: Any
    tile: Any
    half: Any
    first_sample: Any
    direct_count: Any
    indirect_count: Any
    x: Any
    y: Any
    index: Any  # of the pixel, through all views
    params_offset: Any
    seed_bits: Any
    path_count: Any  # to trace in all
    started_count: Any
    dither_bits: Any  # of a float in [0, 1), for stochastic rounding; each path has its own
    cached_primary_hit: Any  # a tuple: the words of the last camera ray's `Intersection`

    @property
    def seed(self) -> Any:
        return ti.bit_cast(self.seed_bits, ti.u32)

    @property
    def dither(self) -> Any:
        return ti.bit_cast(self.dither_bits, ti.f32)


PIXEL_SCALAR_COUNT = len(PixelState._fields) - 1
PIXEL_STATE_WORDS = PIXEL_SCALAR_COUNT + 7


class FilmView(NamedTuple):
    """A kernel's film arguments, bundled to pass down as one `Template`."""

    width: Any
    height: Any
    sums: Any
    catcher_sums: Any
    sample_counts: Any
    aovs: Any
    ray_counters: Any


class ThreadContext(NamedTuple):
    """References to a thread's local variables, bundled likewise."""

    film: FilmView
    pixel: PixelState
    # These vectors are indexed at run time, which keeps them out of a GPU's registers.
    sums: Any
    catcher_sums: Any
    ray_counters: Any
    guiding: Any  # a `GuidingRecord`
