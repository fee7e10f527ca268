"""The work of a launch, and the statistics that it accumulates beside the passes."""

from taichi_pt.kernels.layout.passes import Estimator

TILE_SIZE = 8
"""Pixels along a tile's side. Sample counts and error estimates are kept for each tile."""
TILE_PIXELS = TILE_SIZE * TILE_SIZE
HALF_COUNT = 2
"""Half buffers. Each has its own scrambling, so their difference estimates the error."""


class WorkTile:
    """Integers: a range of samples of one half buffer, for every pixel of one tile."""

    TILE = 0
    HALF = 1
    FIRST_SAMPLE = 2
    DIRECT = 3  # the first so many samples feed the direct estimator; -1 requests the AOV pass
    INDIRECT = 4  # and the first so many feed the indirect estimator
    SIZE = 5


class ShadowCatcherChannels:
    """Floats: the sums of one half buffer in one pixel, over samples that hit a shadow catcher."""

    BACKGROUND = 0  # the RGB radiance behind it, which its shadows darken
    SAMPLES = 3
    UNOCCLUDED = 4  # the light that would arrive with no occluder
    OCCLUDED = 5  # the part of that which is blocked
    SIZE = 6


class SampleCounts:
    """Integers: the samples in each pixel of a tile, with one word for each half buffer."""

    DIRECT = HALF_COUNT * Estimator.DIRECT
    INDIRECT = HALF_COUNT * Estimator.INDIRECT
    CAMERA = HALF_COUNT * Estimator.CAMERA
    SIZE = HALF_COUNT * len(Estimator)


class RayCounters:
    """Integers: the statistics of one work tile."""

    SHARED_RAYS = 0  # camera rays and first bounces, which serve both estimators
    DIRECT_RAYS = 1  # shadow rays from the first surface
    INDIRECT_RAYS = 2  # every ray from a later surface
    DISCARDED = 3  # contributions that were not finite
    SIZE = 4


class TileError:
    """Floats: squared relative errors, summed over a tile's pixels that show geometry."""

    DIRECT = 0
    INDIRECT = 1
    TOTAL = 2
    PIXELS = 3
    ROBUST_ERROR = 4  # two words, as `DIRECT` and `INDIRECT` but with outliers down-weighted
    SIZE = 6
