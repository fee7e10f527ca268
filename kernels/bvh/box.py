"""Axis-aligned bounding boxes, stored as six floats: the minimum, then the maximum."""

import taichi as ti

from taichi_pt.kernels.geometry.primitive import bound_record
from taichi_pt.kernels.math import (
    EPSILON,
    Template,
    fast_max,
    ivec3,
    load3,
    max_component,
    store3,
    vec3,
)

BOX_SIZE = 6


@ti.dataclass
class Box:
    low: vec3
    high: vec3


@ti.func
def load_box(boxes: Template, index: int) -> Box:
    return Box(load3(boxes, BOX_SIZE * index), load3(boxes, BOX_SIZE * index + 3))


@ti.func
def store_box(boxes: Template, index: int, low: vec3, high: vec3):
    store3(boxes, BOX_SIZE * index, low)
    store3(boxes, BOX_SIZE * index + 3, high)


@ti.func
def compute_half_area(extent: vec3) -> float:
    return extent[0] * (extent[1] + extent[2]) + extent[1] * extent[2]


@ti.func
def compute_box_area(boxes: Template, index: int) -> float:
    """Return half the surface area of box `index`. The SAH needs only ratios of areas."""
    return compute_half_area(load3(boxes, BOX_SIZE * index + 3) - load3(boxes, BOX_SIZE * index))


@ti.func
def bound_primitive(vertices: Template, record: ivec3) -> Box:
    """Return conservative bounds, given `record`, the first three words of a `Primitive`."""
    low, high = vec3(0), vec3(0)
    bound_record(vertices, record, low, high)
    # The margin covers the rounding error that the vertices cause in box and triangle tests.
    margin = 8 * EPSILON * max_component(fast_max(high, -low))
    return Box(low - margin, high + margin)
