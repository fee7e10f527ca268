"""Record a path's bounces and radiance, and add them to the training sums of path guiding."""

from typing import Any, NamedTuple

import taichi as ti

from taichi_pt.kernels.layout.film import HALF_COUNT
from taichi_pt.kernels.layout.guiding import BINS_PER_AXIS, GuidingSums
from taichi_pt.kernels.math import Template, fast_min, vec2

MAX_TRAINING_DEPTH = 4
FIXED_POINT_SCALE = 16
"""Of squared throughputs."""
_MAX_INCREMENT = 2.0**20
_BIN, _PDF, _RADIANCE = (k * MAX_TRAINING_DEPTH for k in range(3))
RECORD_SIZE = 3 * MAX_TRAINING_DEPTH


class GuidingRecord(NamedTuple):
    """The training state of one thread."""

    sums: Any  # the buffer of `GuidingSums`
    scale: Any  # from radiance to fixed point; 0 if this thread does not train
    bounces: Any
    """`RECORD_SIZE` floats. For each bounce: its bin, its density or 0, and the radiance found."""


@ti.func
def accumulate_guiding_sum(sums: Template, cell: int, word: int, value: float, dither: float):
    """Round `value` stochastically. Integer sums do not depend on the order of threads."""
    if value + dither >= 1:
        sums[cell * GuidingSums.SIZE + word] += int(fast_min(value, _MAX_INCREMENT) + dither)


@ti.func
def record_bounce(record: Template, depth: int, cell: int, u: vec2, pdf: float):
    row = cell * BINS_PER_AXIS + int(u[0] * BINS_PER_AXIS)
    record.bounces[_BIN + depth] = row * BINS_PER_AXIS + int(u[1] * BINS_PER_AXIS)
    record.bounces[_PDF + depth] = pdf


@ti.func
def record_radiance(record: Template, bounce_count: int, radiance: float):
    """Credit `radiance` to the first `bounce_count` bounces, through which it arrived."""
    for depth in range(ti.min(bounce_count, MAX_TRAINING_DEPTH)):
        record.bounces[_RADIANCE + depth] += radiance


@ti.func
def commit_guiding_record(record: Template, half: int, dither: float):
    """Add the squared contribution of each recorded bounce to the sums, then clear `record`."""
    for depth in range(MAX_TRAINING_DEPTH):
        square, pdf = record.bounces[_RADIANCE + depth] ** 2, record.bounces[_PDF + depth]
        if square * pdf > 0:
            index = int(record.bounces[_BIN + depth])
            cell, word = index >> 6, (index & 63) * HALF_COUNT + half  # a cell has 64 bins
            accumulate_guiding_sum(record.sums, cell, word, square * pdf, dither)
            word = GuidingSums.BOUNCE_CONTRIBUTION_SQUARED
            accumulate_guiding_sum(record.sums, cell, word, square, dither)
        record.bounces[_RADIANCE + depth] = record.bounces[_PDF + depth] = 0.0
