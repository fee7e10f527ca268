"""Resource limits for one model. Readers check declared sizes before they allocate memory."""

from collections.abc import Callable, Hashable, Iterable
from graphlib import CycleError, TopologicalSorter

import numpy as np

from taichi_pt.util.validation import Array

LIMITS = {
    "triangles and points": 2**27,  # the capacity of the BVH
    "instances": 2**24,
    "nodes": 2**21,
    "levels of nesting": 256,  # the XML formats are traversed recursively
    "levels of glTF nodes": 10_000,
    "decompressed bytes": 2**32,
    "texture pixels": 2**32,
}
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_MAX_ITEMS_WITHOUT_DATA = 2**20
_MAX_COMPRESSION_RATIO = 1032  # the maximum of deflate; that of meshopt is 1024


def check_limit(quantity: str, count: float) -> None:
    """Raise ValueError if `count` exceeds `LIMITS[quantity]`."""
    if count > LIMITS[quantity]:
        raise ValueError(
            f"the model has at least {count:,} {quantity}; the limit is {LIMITS[quantity]:,}"
        )


def check_compression_ratio(quantity: str, count: int, compressed_size: int) -> None:
    """Raise ValueError if `compressed_size` bytes cannot encode `count` items."""
    if not 0 <= count <= _MAX_ITEMS_WITHOUT_DATA + _MAX_COMPRESSION_RATIO * compressed_size:
        raise ValueError(
            f"the file declares {count:,} {quantity}, "
            f"but has only {compressed_size:,} bytes of data for them"
        )


def check_coordinate_range(name: str, coordinates: Array) -> float:
    """Return the largest magnitude in `coordinates`. Raise ValueError if it overflows float32."""
    magnitude = float(max(coordinates.max(initial=0), -coordinates.min(initial=0)))
    if not magnitude <= _FLOAT32_MAX:
        actual = f"{magnitude:g}" if np.isfinite(magnitude) else "NaN or infinity"
        raise ValueError(f"{name} must be finite and within {_FLOAT32_MAX:.2g}, got {actual}")
    return magnitude


def check_node_graph[Node: Hashable](
    roots: Iterable[Node],
    get_children: Callable[[Node], list[Node]],
    get_name: Callable[[Node], str],
) -> None:
    """Check the depth and the node count of the tree that a graph expands to.

    A shared node counts once per reference, but is visited only once.
    """
    roots = list(roots)
    children: dict[Node, list[Node]] = {}
    stack = list(roots)
    while stack:
        if (node := stack.pop()) not in children:
            children[node] = get_children(node)
            stack += children[node]
    subtree_sizes: dict[Node, int] = {}
    for node in sort_topologically(children, get_name, "levels of nesting"):
        subtree_sizes[node] = 1 + sum(subtree_sizes[child] for child in children[node])
        check_limit("nodes", subtree_sizes[node])
    check_limit("nodes", sum(subtree_sizes[root] for root in roots))


def sort_topologically[Node: Hashable](
    children: dict[Node, list[Node]], get_name: Callable[[Node], str], depth_limit_key: str
) -> list[Node]:
    """Return the nodes with every child before its parents.

    Raise ValueError if they form a cycle, or if their depth exceeds `LIMITS[depth_limit_key]`.
    """
    try:
        order = list(TopologicalSorter(children).static_order())
    except CycleError as error:
        name = get_name(error.args[1][0])
        raise ValueError(f"the node graph has a cycle through {name}") from None
    heights: dict[Node, int] = {}
    for node in order:
        heights[node] = 1 + max((heights[child] for child in children.get(node, ())), default=0)
    check_limit(depth_limit_key, max(heights.values(), default=0))
    return order
