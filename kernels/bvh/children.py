"""The child references of a wide node, and the ray data for the slab test of their boxes."""

import taichi as ti

from taichi_pt.kernels.math import EPSILON, ivec3, max_component, vec3

NO_CHILD = -1
"""A leaf of no triangles. Inner nodes are numbered from 0, and other leaves lie below this."""
LEAF_BITS = 3
MAX_LEAF_SIZE = (1 << LEAF_BITS) - 1
MAX_TRIANGLES = 1 << (31 - LEAF_BITS - 1)


@ti.func
def encode_leaf(first: int, count: int) -> int:
    return ~((first << LEAF_BITS) | count)


@ti.dataclass
class Slabs:
    """A ray enters the plane at `x` at `x * inverse + enter`, and leaves it at `... + leave`."""

    inverse: vec3
    enter: vec3
    leave: vec3
    negative: ivec3


@ti.func
def prepare_slabs(origin: vec3, direction: vec3) -> Slabs:
    inverse = 1 / ti.select(ti.abs(direction) < 1e-18, 1e-18, direction)
    # Covers the rounding that is due to the origin; the builder pads boxes for the rest.
    margin = 8 * EPSILON * max_component(ti.abs(origin)) * ti.abs(inverse)
    shift = -origin * inverse
    return Slabs(inverse, shift - margin, shift + margin, ti.select(inverse < 0, 1, 0))
