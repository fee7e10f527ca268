"""Build the sampling distributions of path guiding from its training sums."""

import taichi as ti

from taichi_pt.kernels.guiding.training import FIXED_POINT_SCALE
from taichi_pt.kernels.layout.film import HALF_COUNT
from taichi_pt.kernels.layout.guiding import BINS_PER_AXIS, GuidingSums, GuidingTable
from taichi_pt.kernels.math import Floats, Ints, Template, vec2, vec3

_MAX_GUIDED_FRACTION = 0.85  # the rest of the density stays uniform, so every weight is below 7
_MIN_RELATIVE_VARIANCE = 0.05  # between a cell's bins; below it the cell stays unguided
_MIN_NONZERO_BINS = 16
_MIN_LIGHT_THROUGHPUT = 300 * FIXED_POINT_SCALE  # before any light sample may be skipped
_BLUR_WEIGHT = 0.15  # of each neighbouring bin
_LAST_BIN = BINS_PER_AXIS - 1
_CDF_SIZE = BINS_PER_AXIS + 1


@ti.func
def _load_blurred_bin(sums: Template, offset: int, row: int, column: int) -> vec2:
    """The value of each half buffer."""
    total = vec2(0)
    for tap in range(9):
        dy, dx = tap // 3 - 1, tap % 3 - 1
        y, x = ti.min(ti.max(row + dy, 0), _LAST_BIN), ti.min(ti.max(column + dx, 0), _LAST_BIN)
        word = offset + (y * BINS_PER_AXIS + x) * HALF_COUNT
        weight = ti.select(dy, _BLUR_WEIGHT, 1 - 2 * _BLUR_WEIGHT)
        weight *= ti.select(dx, _BLUR_WEIGHT, 1 - 2 * _BLUR_WEIGHT)
        total += weight * vec2(ti.u32(sums[word]), ti.u32(sums[word + 1]))
    return total


@ti.func
def _compute_rms(sums: Template, offset: int) -> float:
    """From the sums of squared throughput and squared contribution that start at `offset`."""
    return ti.sqrt((float(ti.u32(sums[offset + 1])) + 1) / float(ti.u32(sums[offset])))


@ti.func
def _write_cdf(tables: Template, offset: int, prefix_sums: Template):
    for k in range(1, BINS_PER_AXIS):
        tables[offset + k] = prefix_sums[k] / prefix_sums[BINS_PER_AXIS]
    tables[offset + BINS_PER_AXIS] = 1


@ti.kernel
def build_guiding_tables(sums: Ints, cell_count: int, tables: Floats):
    """Each cell's histogram is blended with a uniform one, the more its half buffers disagree."""
    ti.loop_config(block_dim=64)
    for cell in range(cell_count):
        offset, table, nonzero_count = cell * GuidingSums.SIZE, cell * GuidingTable.SIZE, 0
        light_sums = offset + GuidingSums.LIGHT_THROUGHPUT_SQUARED
        bounce_sums = offset + GuidingSums.BOUNCE_THROUGHPUT_SQUARED
        if ti.u32(sums[light_sums]) >= _MIN_LIGHT_THROUGHPUT:
            tables[table + GuidingTable.LIGHT_RMS] = _compute_rms(sums, light_sums)
        if sums[bounce_sums] != 0:
            for word in range(offset, bounce_sums):
                nonzero_count += sums[word] != 0
        if nonzero_count >= _MIN_NONZERO_BINS:
            tables[table + GuidingTable.BOUNCE_RMS] = _compute_rms(sums, bounce_sums)
            means, products = vec3(1e-9), vec3(0)  # of each half buffer, and of their sum
            for index in range(BINS_PER_AXIS**2):
                squares = _load_blurred_bin(
                    sums, offset, index // BINS_PER_AXIS, index % BINS_PER_AXIS
                )
                roots = ti.sqrt(vec3(squares, squares.sum()))
                means += roots / BINS_PER_AXIS**2
                products += roots.xyx * roots.xyy / BINS_PER_AXIS**2
            moments = products / (means.xyx * means.xyy) - 1  # two variances, and the covariance
            covariance = moments[2]
            if covariance > _MIN_RELATIVE_VARIANCE:
                reliability = ti.min(4 * covariance / (moments.sum() + covariance), 1.0)
                guided_fraction = _MAX_GUIDED_FRACTION * reliability
                marginal, conditional = ti.Vector([0.0] * _CDF_SIZE), ti.Vector([0.0] * _CDF_SIZE)
                for row in range(BINS_PER_AXIS):
                    for column in range(BINS_PER_AXIS):
                        target = (
                            ti.sqrt(_load_blurred_bin(sums, offset, row, column).sum()) / means[2]
                        )
                        conditional[column + 1] = (
                            conditional[column] + 1 + guided_fraction * (target - 1)
                        )
                    _write_cdf(tables, table + (1 + row) * _CDF_SIZE, conditional)
                    marginal[row + 1] = marginal[row] + conditional[BINS_PER_AXIS]
                _write_cdf(tables, table, marginal)
            else:
                tables[table + BINS_PER_AXIS] = 0
