"""Path guiding in primary sample space: diffuse bounces favour directions that found light before.

Each cell of a hash grid warps the unit square from which the bounce is sampled. So the cosine stays
in the density, stratification is preserved, and neither BSDFs nor lights depend on guiding. After
Guo et al. 2018, "Primary Sample Space Path Guiding", with one histogram for each cell in place of
their tree. The target function is the square root of the second moment, after Rath et al. 2020,
"Variance-Aware Path Guiding".
"""

import taichi as ti

from taichi_pt.kernels.layout.guiding import BINS_PER_AXIS, CELL_COUNT, GuidingTable
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.kernels.math import EXPONENT_MASK, Template, dot, fast_min, load3, vec3
from taichi_pt.kernels.sampling.sobol import GOLDEN_RATIO_U32, hash_u32


@ti.func
def get_guiding_cell(params: Template, position: vec3, normal: vec3) -> int:
    """Cells grow with their distance from the camera. Cells whose hashes collide share a table."""
    offset = position - load3(params, KernelParams.CAMERA_ORIGIN)
    size = params[KernelParams.GUIDING_CELL_SIZE]
    size += params[KernelParams.GUIDING_CELL_GROWTH] * ti.sqrt(dot(offset, offset))
    level = ti.bit_cast(size, ti.i32) & EXPONENT_MASK
    inverse_size = ti.bit_cast(0x7F000000 - level, ti.f32)
    # The fractional shift keeps walls, which often lie at round coordinates, off cell boundaries.
    cell = ti.cast(int(position * inverse_size + 65536.37), ti.u32)
    normal_bin = ti.cast(normal * 1.3 + 1.5, ti.i32)
    key = level + normal_bin[0] + 3 * normal_bin[1] + 9 * normal_bin[2]
    key += ti.select(normal[2] < 0, 27, 0)
    cell_hash = (cell[0] * ti.u32(GOLDEN_RATIO_U32) + cell[1]) * ti.u32(0x85EBCA6B) + cell[2]
    return ti.i32(hash_u32(cell_hash * ti.u32(0xC2B2AE35) + ti.u32(key))) & (CELL_COUNT - 1)


@ti.func
def warp_sample(tables: Template, cell: int, u: Template) -> float:
    """Warp `u` by the cell's distribution, and return the inverse of its density."""
    table, inverse_pdf = cell * GuidingTable.SIZE, 1.0
    if tables[table + BINS_PER_AXIS] != 0:
        cdf = table
        for axis in ti.static(range(2)):
            edge = cdf + ti.select(tables[cdf + 4] <= u[axis], 4, 0)
            edge += ti.select(tables[edge + 2] <= u[axis], 2, 0)
            edge += ti.select(tables[edge + 1] <= u[axis], 1, 0)
            inverse_pmf = 1 / (tables[edge + 1] - tables[edge])
            u_remapped = fast_min((u[axis] - tables[edge]) * inverse_pmf, 1 - 2.0**-20)
            u[axis] = (edge - cdf + u_remapped) / BINS_PER_AXIS
            inverse_pdf *= inverse_pmf / BINS_PER_AXIS
            cdf = table + (1 + edge - cdf) * (BINS_PER_AXIS + 1)
    return inverse_pdf
