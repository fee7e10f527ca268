"""Collect the emissive primitives and instances of a BVH group, and estimate their power."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.geometry.bvh_group import BvhGroup
from taichi_pt.compiler.geometry.instances import InstanceSet
from taichi_pt.compiler.geometry.submesh import TRIANGLE, Submesh
from taichi_pt.compiler.lights.emission import SubmeshEmission
from taichi_pt.device import Buffer
from taichi_pt.image.color import LUMINANCE
from taichi_pt.kernels.layout.features import Features
from taichi_pt.kernels.layout.geometry import Primitive
from taichi_pt.kernels.layout.lights import CELL_BITS, EmitterRecord
from taichi_pt.kernels.layout.materials import MaterialRecord
from taichi_pt.kernels.lights.emitters import estimate_emitter_luminance
from taichi_pt.util.validation import Array

_MAX_CELL_COUNT = 2**17  # over the textured emitters of a group
_MAX_SAMPLE_COUNT = 2**16  # for the luminance of one cell
_LUMINANCE_FLOOR = 0.002  # of the submesh's mean, so that a cell estimated as black is sampled
_HASH_WEIGHTS = np.random.default_rng(0).random(12)


class Emitters(NamedTuple):
    """Parallel arrays with a row for each emitter: a primitive, a triangle's cell, an instance."""

    records: Array  # `EmitterRecord`, without the CDF interval
    power: Array  # area times luminance times the number of emitting sides
    hashes: Array  # equal for the cells of one primitive, and for exactly coincident primitives
    proxy_vertices: Array  # (n, 3, 3); see `Submesh.get_proxy_indices`
    proxy_radii: Array
    moments: Array  # (n, 7): the centroid, the mean normal and the position variance


class GroupEmitters(NamedTuple):
    submeshes: list[Submesh]  # those from which the emitters were collected
    primitives: Emitters  # those that are not instanced
    instanced: list[tuple[Emitters, Emitters]]  # for each instanced mesh: its instances, its own


class EmitterInputs(NamedTuple):
    """The scene data from which emitters are collected."""

    emissions: Mapping[Submesh, SubmeshEmission]
    features: set[str]
    vertices: Buffer
    material_records: Array
    scene_data: Buffer
    texels: Buffer


_NO_EMITTERS = Emitters(
    np.zeros((0, EmitterRecord.SIZE), np.int32),
    np.zeros(0),
    np.zeros(0),
    np.zeros((0, 3, 3), np.float32),
    np.zeros(0),
    np.zeros((0, 7)),
)


def collect_emitters(group: BvhGroup, inputs: EmitterInputs) -> GroupEmitters:
    instanced = []
    for shape, instance_set in group.instance_sets.items():
        mesh_emitters = _create_primitive_emitters(group.shapes[shape], inputs)
        if mesh_emitters.power.any() and len(instance_set):
            instances = _create_instance_emitters(instance_set, mesh_emitters)
            instanced.append((instances, mesh_emitters))
    submeshes = [submesh for submesh in group.submeshes if submesh in inputs.emissions]
    primitives = _create_primitive_emitters((s for s in submeshes if not s.is_instanced), inputs)
    return GroupEmitters(submeshes, primitives, instanced)


def concatenate_emitters(blocks: list[Emitters]) -> Emitters:
    blocks = [block for block in blocks if len(block.power)] or [_NO_EMITTERS]
    if len(blocks) == 1:
        return blocks[0]
    return Emitters._make(map(np.concatenate, zip(*blocks, strict=True)))


def _create_instance_emitters(instance_set: InstanceSet, mesh_emitters: Emitters) -> Emitters:
    records = np.zeros((len(instance_set), EmitterRecord.SIZE), np.int32)
    records[:, :3], matrices = instance_set.pack_primitives(), instance_set.matrices
    singular_values = np.linalg.svd(matrices[:, :, :3], compute_uv=False)
    area_scales = (singular_values * np.roll(singular_values, 1, axis=1)).mean(axis=1)
    power = mesh_emitters.power.sum() * area_scales
    if instance_set.colors is not None:  # clamped, because they tint only some emissive materials
        power *= np.maximum(instance_set.colors @ LUMINANCE, 0.05)
    hashes = (matrices.reshape(-1, 12) * _HASH_WEIGHTS).sum(axis=1)
    box_diagonals = instance_set.boxes[:, [0, 1, 1]]
    moments = _transform_moments(mesh_emitters, matrices)
    return Emitters(records, power, hashes, box_diagonals, np.zeros_like(power), moments)


def _transform_moments(mesh_emitters: Emitters, matrices: Array) -> Array:
    """Return the moments of the whole mesh under each matrix; approximate for non-uniform scale."""
    power, moments, linear = mesh_emitters.power, mesh_emitters.moments, matrices[:, :, :3]
    means = power @ moments / power.sum()
    centroid, normal = means[:3], means[3:6]
    variance = means[6] + power @ ((moments[:, :3] - centroid) ** 2).sum(axis=1) / power.sum()
    normals = normal @ np.linalg.inv(linear)
    normals *= np.linalg.norm(normal) / (np.linalg.norm(normals, axis=1)[:, None] + 1e-300)
    variances = variance * (linear**2).mean(axis=1).sum(axis=1)
    return np.column_stack([linear @ centroid + matrices[:, :, 3], normals, variances])


def _create_primitive_emitters(submeshes: Iterable[Submesh], inputs: EmitterInputs) -> Emitters:
    """Return an emitter for each primitive, or for each cell of a textured triangle."""
    submeshes = [submesh for submesh in submeshes if submesh in inputs.emissions]
    if not submeshes:
        return _NO_EMITTERS
    emissions = [inputs.emissions[submesh] for submesh in submeshes]
    submesh_indices = np.array([submesh.index for submesh in submeshes])
    # For each primitive, the index of its submesh in `submeshes`.
    owners = np.repeat(np.arange(len(submeshes)), [submesh.face_count for submesh in submeshes])
    side_counts = np.array([emission.side_count for emission in emissions])[owners]
    vertices, radii = _read_proxies(submeshes, inputs.vertices)
    areas, hashes, moments = _measure_proxies(vertices, radii, side_counts == 1)

    submesh_areas = np.bincount(owners, areas) + 1e-300
    texel_counts = np.array([emission.texel_count for emission in emissions])[owners]
    texel_counts = texel_counts * areas / submesh_areas[owners]
    texels_per_cell = max(4, texel_counts.sum() / _MAX_CELL_COUNT)
    resolutions = np.maximum(np.sqrt(texel_counts / texels_per_cell).round().astype(np.int32), 1)
    resolutions[np.array([s.primitive_type != TRIANGLE for s in submeshes])[owners]] = 1
    cell_counts = resolutions * resolutions

    primitives = np.repeat(np.arange(len(owners)), cell_counts)  # of each cell
    cell_indices = np.arange(len(primitives)) - (np.cumsum(cell_counts) - cell_counts)[primitives]
    cell_owners, cell_areas = owners[primitives], (areas / cell_counts)[primitives]
    records = np.zeros((len(primitives), EmitterRecord.SIZE), np.int32)
    records[:, :3] = np.concatenate([s.pack_primitives() for s in submeshes]).take(primitives, 0)
    records[:, Primitive.FACE] = np.concatenate([s.face_indices for s in submeshes])[primitives]
    records[:, EmitterRecord.CELL] = resolutions[primitives] << CELL_BITS | cell_indices
    records[:, EmitterRecord.SUBMESH] = submesh_indices[cell_owners]

    if all(emission.is_uniform for emission in emissions):
        rows = inputs.material_records[submesh_indices].astype(np.float64)
        colors = rows[:, MaterialRecord.EMISSION : MaterialRecord.EMISSION + 3]
        luminances = (colors @ LUMINANCE * rows[:, MaterialRecord.STRENGTH])[cell_owners]
    else:
        sample_counts = np.clip(2 * texel_counts / cell_counts, 4, _MAX_SAMPLE_COUNT)
        luminances = _estimate_luminances(inputs, records, sample_counts[primitives])
        means = np.bincount(cell_owners, luminances * cell_areas) / submesh_areas
        # This is the largest mean that the samples could have missed entirely.
        detection_limits = [emission.max_radiance / _MAX_SAMPLE_COUNT for emission in emissions]
        luminances += _LUMINANCE_FLOOR * np.maximum(means, detection_limits)[cell_owners]
    power = cell_areas * luminances * side_counts[primitives]
    per_cell = (array.take(primitives, axis=0) for array in (hashes, vertices, radii, moments))
    return Emitters(records, power, *per_cell)


def _read_proxies(submeshes: list[Submesh], vertex_buffer: Buffer) -> tuple[Array, Array]:
    """Return the proxy vertices and radii of all primitives, as the device has them."""
    begin = min(submesh.first_vertex for submesh in submeshes)
    end = max(submesh.first_vertex + len(submesh.geometry.vertices) for submesh in submeshes)
    vertices = device.download_array(vertex_buffer, 3 * begin, 3 * end).reshape(-1, 3)
    indices = [
        submesh.get_proxy_indices(np.arange(submesh.face_count)) + (submesh.first_vertex - begin)
        for submesh in submeshes
    ]
    radii = np.concatenate([np.full(s.face_count, s.proxy_radii, np.float32) for s in submeshes])
    return vertices.take(np.concatenate(indices), axis=0), radii.astype(np.float64)


def _measure_proxies(
    vertices: Array, radii: Array, is_one_sided: Array
) -> tuple[Array, Array, Array]:
    """Return the area, the hash and the moments of each proxy."""
    a, b, c = vertices.astype(np.float64).transpose(1, 0, 2)
    area_normals = np.cross(b - a, c - a) / 2
    areas = np.sqrt(np.einsum("fx,fx->f", area_normals, area_normals)) + 4 * np.pi * radii**2
    normals = area_normals * (is_one_sided / (areas + 1e-300))[:, None]
    variances = sum(np.einsum("fx,fx->f", edge, edge) for edge in (b - a, c - b, a - c)) / 36
    moments = np.column_stack([(a + b + c) / 3, normals, variances + radii**2])
    # The hash ignores vertex order, but distinguishes one-sided triangles that face opposite ways.
    orientations = np.sign(normals @ _HASH_WEIGHTS[:3])
    vertex_hashes = np.sort((vertices * _HASH_WEIGHTS[3:6]).sum(axis=2), axis=1)
    hashes = (vertex_hashes * _HASH_WEIGHTS[6:9]).sum(axis=1)
    return areas, hashes + orientations * _HASH_WEIGHTS[9] + radii * _HASH_WEIGHTS[10], moments


def _estimate_luminances(inputs: EmitterInputs, records: Array, sample_counts: Array) -> Array:
    flags = {name: name in inputs.features for name in ("colors", "textures", "cutouts")}
    luminances = np.zeros(len(records), np.float32)
    estimate_emitter_luminance(
        Features(**flags),
        inputs.vertices,
        device.upload_array(inputs.material_records),
        inputs.scene_data,
        inputs.texels,
        device.upload_array(records),
        sample_counts.astype(np.int32),
        luminances,
    )
    return luminances.astype(np.float64)
