"""Run the device's radix sort."""

from taichi_pt import device
from taichi_pt.device import Buffer
from taichi_pt.kernels.bvh import sort


def allocate_scan_scratch(count: int) -> Buffer:
    return device.allocate_zeros(count // sort.SCAN_CHUNK + 2)


def sort_by_keys(order: Buffer, *keys: Buffer) -> Buffer:
    """Return the indices in `order`, sorted stably by 30-bit `keys`, least significant key first.

    The contents of `order` are overwritten.
    """
    count = order.shape[0]
    chunk_count = -(-count // sort.SORT_CHUNK)
    histogram_size = sort.RADIX * chunk_count
    histograms, scan_sums = (
        device.allocate_zeros(histogram_size),
        allocate_scan_scratch(histogram_size),
    )
    output = device.allocate_zeros(count)
    for key in keys:
        for shift in range(0, sort.KEY_BITS, sort.DIGIT_BITS):
            for steps in device.split_launch_range(2 * chunk_count, sort.SORT_CHUNK):
                sort.sort_by_digit(key, shift, count, *steps, order, histograms, scan_sums, output)
            order, output = output, order
    return order
