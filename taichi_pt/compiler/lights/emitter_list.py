"""Build the `lights` buffer: all emitters, a CDF of their power, and the light tree.

`EmitterRecord` describes the layout.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from taichi_pt.compiler.geometry.instances import is_instance
from taichi_pt.compiler.lights.emitters import Emitters, GroupEmitters, concatenate_emitters
from taichi_pt.compiler.lights.light_tree import build_light_tree, compute_morton_codes
from taichi_pt.kernels.layout.geometry import Primitive
from taichi_pt.kernels.layout.lights import CELL_BITS, EmitterRecord
from taichi_pt.util.validation import Array

_PROBE_EMITTER_COUNT = 128
_MIN_NODE_BUDGET, _PRIMITIVES_PER_NODE, _MAX_NODE_COUNT = 128, 192, 2**14
_MIN_EMITTERS_FOR_TREE = 3  # a single quad needs no tree


class Proxies(NamedTuple):
    """Triangles (n, 3, 3) dilated by `radii`. A sphere's is a point, an instance's a diagonal."""

    vertices: Array
    radii: Array


class EmitterList(NamedTuple):
    data: Array
    power: float
    probe_emitters: Proxies  # a stratified sample by power, for the light probes
    is_whole_primitive: Array  # for each of those: it is neither a cell nor an instance
    has_tree: bool = False


def compute_tree_node_budget(primitive_count: int) -> int:
    """Keep the size of the light tree proportional to that of the scene."""
    return _MIN_NODE_BUDGET + primitive_count // _PRIMITIVES_PER_NODE


def build_emitter_list(groups: Collection[GroupEmitters], node_budget: int) -> EmitterList:
    emitters, mesh_lists = _merge_groups(groups)
    if not emitters.power.any():
        proxies = Proxies(emitters.proxy_vertices, emitters.proxy_radii)
        return EmitterList(np.zeros(0, np.int32), 0, proxies, emitters.power > 0)

    codes = compute_morton_codes(emitters.moments[:, :3])
    order = np.argsort(codes, kind="stable")
    records, indices, cdf = _assign_cdf(emitters, order[_find_unique_emitters(emitters)[order]])

    lists = [*mesh_lists, records]
    list_starts = np.cumsum([1, *map(len, lists)])  # in records; record 0 is the header
    tables_offset = list_starts[-1] * EmitterRecord.SIZE
    header = np.zeros(EmitterRecord.SIZE, np.int32)
    header[EmitterRecord.CUTPOINT_TABLE] = tables_offset + sum(map(len, mesh_lists))
    header[EmitterRecord.LIST_LENGTH] = len(records)
    records[is_instance(records), EmitterRecord.CUTPOINT_TABLE] += tables_offset
    cutpoint_tables = [
        (start + _find_cutpoints(list_records, len(list_records))) * EmitterRecord.SIZE
        for start, list_records in zip(list_starts[:-1], lists, strict=True)
    ]
    blocks = [header, *lists, *cutpoint_tables]
    if has_tree := len(records) >= _MIN_EMITTERS_FOR_TREE:
        blocks.append(np.zeros(-sum(block.size for block in blocks) % 8, np.int32))
        header[EmitterRecord.TREE_ROOT] = root_row = sum(block.size for block in blocks) // 8
        nodes, leaf_table = _pack_light_tree(emitters, codes, indices, cdf, root_row, node_budget)
        header[EmitterRecord.LEAF_TABLE] = 8 * root_row + nodes.size
        header[EmitterRecord.LEAF_TABLE_LENGTH] = len(leaf_table)
        blocks += [nodes, leaf_table]
    data = np.concatenate([block.ravel() for block in blocks], dtype=np.int32)

    sampled = indices[_find_cutpoints(records, _PROBE_EMITTER_COUNT)]
    proxies = Proxies(emitters.proxy_vertices[sampled], emitters.proxy_radii[sampled])
    # An instance's `CELL` is 0, and that of an undivided primitive is cell 0 of 1.
    is_whole_primitive = emitters.records[sampled, EmitterRecord.CELL] == 1 << CELL_BITS
    power = float(emitters.power[indices].sum())
    return EmitterList(data, power, proxies, is_whole_primitive, has_tree)


def _merge_groups(groups: Collection[GroupEmitters]) -> tuple[Emitters, list[Array]]:
    """Return the emitters of the scene's list, and the records of each instanced mesh's list.

    The `CUTPOINT_TABLE` of an instance is relative to the first table.
    """
    blocks, mesh_lists, table_offset = [group.primitives for group in groups], [], 0
    for instances, mesh_emitters in (pair for group in groups for pair in group.instanced):
        unique_indices = np.flatnonzero(_find_unique_emitters(mesh_emitters))
        mesh_lists.append(_assign_cdf(mesh_emitters, unique_indices)[0])
        records = instances.records.copy()
        records[:, EmitterRecord.CUTPOINT_TABLE] = table_offset
        records[:, EmitterRecord.LIST_LENGTH] = len(mesh_lists[-1])
        table_offset += len(mesh_lists[-1])
        hashes = instances.hashes + len(mesh_lists)  # instances of two meshes are never duplicates
        blocks.append(instances._replace(records=records, hashes=hashes))
    return concatenate_emitters(blocks), mesh_lists


def _get_emitter_ids(records: Array) -> Array:
    """Return the face index of each record, or the negated `Instance` offset of an instance."""
    return np.where(is_instance(records), -records[:, 1], records[:, Primitive.FACE])


def _pack_light_tree(
    emitters: Emitters, codes: Array, indices: Array, cdf: Array, root_row: int, node_budget: int
) -> tuple[Array, Array]:
    """Return the nodes and the leaf table of the tree over the emitters at `indices`."""
    non_triangle_count = int(np.count_nonzero(emitters.records[:, Primitive.TYPE] < 0))
    max_node_count = min(node_budget + non_triangle_count, _MAX_NODE_COUNT)
    pmf = emitters.power[indices] / emitters.power[indices].sum()
    moments = emitters.moments.take(indices, axis=0)
    nodes, leaf_starts = build_light_tree(
        codes[indices], pmf, moments, cdf, root_row, max_node_count
    )
    # An omitted duplicate has the Morton code of the listed emitter, so it maps to the same leaf.
    ids, first_cells = np.unique(_get_emitter_ids(emitters.records), return_index=True)
    leaves = np.searchsorted(codes[indices[leaf_starts[1:]]], codes[first_cells], side="right")
    cdf_values = cdf[leaf_starts[leaves]]
    leaf_table = np.column_stack([ids, cdf_values.astype(np.uint32).view(np.int32)])
    return nodes, leaf_table[np.diff(cdf_values, prepend=-1) != 0]


def _find_unique_emitters(emitters: Emitters) -> Array:
    """Return a mask that excludes all but the first of exactly coincident primitives.

    A ray hits only one of them, so light sampling must also count only one.
    """
    hashes = np.sort(emitters.hashes)
    if (hashes[1:] > hashes[:-1]).all():
        return np.ones(len(hashes), bool)
    _, first_indices, inverse = np.unique(emitters.hashes, return_index=True, return_inverse=True)
    ids = _get_emitter_ids(emitters.records)
    return np.asarray(ids == ids[first_indices[inverse]])


def _assign_cdf(emitters: Emitters, indices: Array) -> tuple[Array, Array, Array]:
    """Return the records, the indices and the CDF of the emitters at `indices` that have power."""
    # The CDF is fixed-point, because float32 would lose the dimmest of a million emitters. Each
    # emitter gets at least one unit, because the light tree may favour it.
    indices = indices[emitters.power[indices] > 0]
    cumulative = np.append(0, np.cumsum(emitters.power[indices]))
    cdf = np.round(cumulative / cumulative[-1] * (2**32 - len(indices))).astype(np.int64)
    cdf += np.arange(len(cdf))
    records = emitters.records.take(indices, axis=0).view(np.uint32)
    records[:, EmitterRecord.CDF_FIRST] = cdf[:-1]
    records[:, EmitterRecord.CDF_LAST] = cdf[1:] - 1
    return records.view(np.int32), indices, cdf


def _find_cutpoints(records: Array, count: int) -> Array:
    """Return the indices of the records whose intervals hold i / `count`, for each i."""
    cdf_values = (np.arange(count, dtype=np.int64) << 32) // count
    return np.searchsorted(records[:, EmitterRecord.CDF_LAST].view(np.uint32), cdf_values)
