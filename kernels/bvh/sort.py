"""A prefix sum and a stable radix sort. They use no shared memory, so every backend runs them."""

import taichi as ti

from taichi_pt.kernels.math import Ints, Template

SCAN_CHUNK = 256
DIGIT_BITS = 10
RADIX = 1 << DIGIT_BITS
KEY_BITS = 3 * DIGIT_BITS
SORT_CHUNK = 1024


@ti.func
def exclusive_scan(values: Template, chunk_sums: Template, count: int):
    """Replace `values` by their exclusive prefix sums, and store the total in `chunk_sums[0]`.

    Its loops are parallel, so call it from a kernel's outermost scope. `chunk_sums` must hold
    `count // SCAN_CHUNK + 2` words.
    """
    chunk_count = (count + SCAN_CHUNK - 1) // SCAN_CHUNK
    for chunk in range(chunk_count):
        total = 0
        for i in range(chunk * SCAN_CHUNK, ti.min((chunk + 1) * SCAN_CHUNK, count)):
            value = values[i]
            values[i] = total
            total += value
        chunk_sums[chunk + 1] = total
    for _ in range(1):
        total = 0
        for chunk in range(chunk_count):
            value = chunk_sums[chunk + 1]
            chunk_sums[chunk + 1] = total
            total += value
        chunk_sums[0] = total
    ti.loop_config(block_dim=256)
    for i in range(count):
        values[i] = values[i] + chunk_sums[i // SCAN_CHUNK + 1]


@ti.kernel
def sort_by_digit(
    keys: Ints,
    shift: int,
    count: int,
    begin: int,
    end: int,
    order: Ints,
    histograms: Ints,
    chunk_sums: Ints,
    sorted_order: Ints,
):
    """Sort `order`, indices into `keys`, by the digit at bit `shift`, into `sorted_order`.

    A pass has one step for each chunk that counts digits, and then one for each chunk that
    scatters. This launch runs steps `begin` to `end`. `histograms` has `RADIX` words for each
    chunk, and is zero before and after a pass.
    """
    chunk_count = (count + SORT_CHUNK - 1) // SORT_CHUNK
    for chunk in range(ti.min(begin, chunk_count), ti.min(end, chunk_count)):
        for i in range(chunk * SORT_CHUNK, ti.min((chunk + 1) * SORT_CHUNK, count)):
            histograms[((keys[order[i]] >> shift) & (RADIX - 1)) * chunk_count + chunk] += 1
    exclusive_scan(
        histograms,
        chunk_sums,
        ti.select((begin < chunk_count) & (chunk_count <= end), RADIX * chunk_count, 0),
    )
    for chunk in range(ti.max(begin - chunk_count, 0), ti.max(end - chunk_count, 0)):
        for i in range(chunk * SORT_CHUNK, ti.min((chunk + 1) * SORT_CHUNK, count)):
            index = order[i]
            digit = (keys[index] >> shift) & (RADIX - 1)
            sorted_order[ti.atomic_add(histograms[digit * chunk_count + chunk], 1)] = index
    ti.loop_config(block_dim=256)
    for i in range(ti.select(end == 2 * chunk_count, RADIX * chunk_count, 0)):
        histograms[i] = 0
