"""The hash grid of path guiding."""

from taichi_pt.kernels.layout.film import HALF_COUNT

CELL_COUNT = 2**13
BINS_PER_AXIS = 8


class GuidingTable:
    """Floats: the sampling distribution of one cell.

    It starts with the marginal CDF of the rows, which is all zero while the cell is unguided, and
    one conditional CDF for each row.
    """

    # Root mean square contributions for unit throughput; 0 if unknown.
    BOUNCE_RMS = (BINS_PER_AXIS + 1) ** 2
    LIGHT_RMS = BOUNCE_RMS + 1
    SIZE = LIGHT_RMS + 1


class GuidingSums:
    """Fixed-point integers: the training data of one cell.

    It starts with the squared contribution in each bin, with one word for each half buffer.
    """

    BOUNCE_THROUGHPUT_SQUARED = BINS_PER_AXIS**2 * HALF_COUNT
    BOUNCE_CONTRIBUTION_SQUARED = BOUNCE_THROUGHPUT_SQUARED + 1
    LIGHT_THROUGHPUT_SQUARED = BOUNCE_THROUGHPUT_SQUARED + 2
    LIGHT_CONTRIBUTION_SQUARED = BOUNCE_THROUGHPUT_SQUARED + 3
    SIZE = BOUNCE_THROUGHPUT_SQUARED + 4
