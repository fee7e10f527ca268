"""Russian roulette, for paths and for their light samples.

After Rath et al. 2022, "EARS: Efficiency-Aware Russian Roulette and Splitting", with the first
bounce's second moment in place of the pixel's variance, and constants for the ratios of costs.
"""

import taichi as ti

from taichi_pt.kernels.guiding.training import FIXED_POINT_SCALE, accumulate_guiding_sum
from taichi_pt.kernels.layout.guiding import GuidingSums, GuidingTable
from taichi_pt.kernels.math import Template, fast_max, fast_min, max_component

_MIN_ROULETTE_DEPTH = 3  # for roulette by throughput
_MAX_SURVIVAL = 0.95
_MIN_SURVIVAL = 0.1  # where guiding expects little, since its estimate may be wrong
_MAX_CERTAIN_DEPTH = 8  # from which `_MAX_SURVIVAL` also limits roulette by expected contribution
# About the square root of a path's cost over that of one bounce or light sample. They are larger,
# since stratification makes the first bounce's second moment overstate the pixel's variance.
_BOUNCE_COST_FACTOR, _LIGHT_COST_FACTOR = 1.5, 5.0


@ti.func
def compute_nee_probability(scene: Template, thread: Template, path: Template, cell: int) -> float:
    """The probability of a light sample at a later vertex: low where they have contributed little."""
    throughput, probability = path.throughput.sum(), 1.0
    expected = throughput * scene.guiding_tables[cell * GuidingTable.SIZE + GuidingTable.LIGHT_RMS]
    if expected * path.pixel_estimate > 0:
        probability = _LIGHT_COST_FACTOR * expected / path.pixel_estimate
        probability = fast_min(fast_max(probability, _MIN_SURVIVAL), 1.0)
    if thread.guiding.scale > 0:
        word, value = GuidingSums.LIGHT_THROUGHPUT_SQUARED, FIXED_POINT_SCALE * throughput**2
        accumulate_guiding_sum(thread.guiding.sums, cell, word, value, thread.pixel.dither)
    return probability


@ti.func
def compute_survival_probability(path: Template, expected_contribution: float) -> float:
    """By `expected_contribution` where guiding provides one, and else by throughput."""
    throughput = fast_min(max_component(path.throughput) / path.rr_throughput_scale, _MAX_SURVIVAL)
    probability = ti.select(path.depth >= _MIN_ROULETTE_DEPTH, throughput, 1.0)
    if expected_contribution > 0:
        limit = ti.select(path.depth < _MAX_CERTAIN_DEPTH, 1.0, _MAX_SURVIVAL)
        probability = _BOUNCE_COST_FACTOR * expected_contribution / path.pixel_estimate
        probability = fast_min(fast_max(probability, _MIN_SURVIVAL), limit)
    return probability
