"""The BVH's build time, and its traversal speed relative to a BVH built by binned SAH alone."""

from time import perf_counter
from typing import NamedTuple

import numpy as np
import taichi as ti

from taichi_pt import device
from taichi_pt.benchmarks.geometry_readback import compile_geometry, read_vertex_indices
from taichi_pt.compiler.geometry.bvh import build_bvh
from taichi_pt.compiler.geometry.pools import Pools
from taichi_pt.compiler.scene_buffers import DeviceGeometry
from taichi_pt.device import Buffer
from taichi_pt.kernels.bvh.traverse import trace_ray
from taichi_pt.kernels.geometry.records import CLOSEST_HIT, Ray, RayQuery
from taichi_pt.kernels.layout.arguments import SceneView
from taichi_pt.kernels.layout.features import Features, Tuning
from taichi_pt.kernels.layout.geometry import SceneData
from taichi_pt.kernels.math import FLOAT_LARGE, FlatArray, Floats, Ints, Template, load3
from taichi_pt.scene.scene import Scene
from taichi_pt.util.validation import Array

_RAYS_PER_THREAD = 16  # they share the cost of initialising its stack


@ti.kernel
def cast_rays(  # type: ignore[no-untyped-def]
    tuning: Template,
    nodes: FlatArray,
    primitives: Ints,
    vertices: Floats,
    scene_data: Ints,
    count: int,
    rays: Floats,
    hits: Floats,
):
    """The distance to the nearest hit of each (origin, direction), or `FLOAT_LARGE`."""
    scene = ti.static(
        SceneView(tuning, Features(), nodes, primitives, vertices, scene_data=scene_data)
    )
    ti.loop_config(block_dim=tuning.block)
    for batch in range((count + _RAYS_PER_THREAD - 1) // _RAYS_PER_THREAD):
        stack, query = (
            ti.Vector([tuning.stack_fill] * scene.stack_words),
            RayQuery(CLOSEST_HIT, 0, 0, 0, 0),
        )
        for i in range(batch * _RAYS_PER_THREAD, ti.min((batch + 1) * _RAYS_PER_THREAD, count)):
            ray = Ray(load3(rays, 6 * i), load3(rays, 6 * i + 3), FLOAT_LARGE)
            hits[i] = trace_ray(scene, ray, query, stack).distance


class StandaloneBvh(NamedTuple):
    """The first arguments of `cast_rays`."""

    tuning: Tuning
    nodes: Buffer
    primitives: Buffer
    vertices: Buffer
    scene_data: Buffer


def build_standalone_bvh(
    vertices: Buffer, indices: Buffer, tuning: Tuning, only_sah: bool = False
) -> StandaloneBvh:
    pools, scene_data = Pools(tuning), np.zeros(SceneData.HEADER_SIZE, np.int32)
    pools.vertices.buffer, scene_data[SceneData.ROOT_COUNT] = vertices, 1
    faces = device.upload_array(np.arange(indices.shape[0] // 3, dtype=np.int32))
    build_bvh(pools, indices, faces, only_sah=only_sah)
    return StandaloneBvh(
        tuning,
        pools.nodes.buffer,
        pools.primitives.buffer,
        vertices,
        device.upload_array(scene_data),
    )


def measure_bvh(scene: Scene, ray_count: int) -> dict[str, float]:
    """Call inside `device.kernel_scope()`."""
    geometry = compile_geometry(scene.shapes)
    tuning, vertices = geometry.tuning, geometry.buffers.vertices
    faces = read_vertex_indices(geometry)
    indices = device.upload_array(faces)
    build_seconds = []
    for _ in range(3):
        started = perf_counter()
        bvh = build_standalone_bvh(vertices, indices, tuning)
        device.synchronize_device()
        build_seconds.append(perf_counter() - started)

    trees = bvh, build_standalone_bvh(vertices, indices, tuning, only_sah=True)
    rays = device.upload_array(_generate_path_rays(scene, geometry, bvh, ray_count))
    hits, min_seconds = device.allocate_zeros(ray_count, np.float32), [np.inf, np.inf]
    for _ in range(7):
        for k, tree in enumerate(trees):
            started = perf_counter()
            cast_rays(*tree, ray_count, rays, hits)
            device.synchronize_device()
            min_seconds[k] = min(min_seconds[k], perf_counter() - started)
    return {
        "triangles": len(faces),
        "build_seconds": min(build_seconds),
        "bytes_per_triangle": geometry.buffers.byte_count / len(faces),
        "rays_per_second": ray_count / min_seconds[0],
        "speed_beside_binned_sah": min_seconds[1] / min_seconds[0],
    }


def _generate_path_rays(
    scene: Scene, geometry: DeviceGeometry, tree: StandaloneBvh, count: int
) -> Array:
    """Random walks from the camera, of four rays each, which change direction at every surface."""
    assert scene.camera is not None
    random, path_count = np.random.default_rng(0), count // 4
    film_positions = np.tan(np.radians(scene.camera.fov / 2)) * random.uniform(
        -1, 1, (path_count, 2)
    )
    directions = np.column_stack(
        [film_positions, np.ones(path_count)]
    ) @ scene.camera.compute_basis(scene.up)
    origins = np.tile((scene.camera.position - geometry.center) / geometry.scale, (path_count, 1))
    segments, hits = [], np.zeros(path_count, np.float32)
    for _ in range(4):
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        segments.append(np.hstack([origins, directions], dtype=np.float32))
        cast_rays(*tree, path_count, segments[-1].reshape(-1), hits)
        origins = origins + directions * np.where(hits < FLOAT_LARGE / 2, 0.9999 * hits, 0)[:, None]
        directions = random.normal(size=(path_count, 3))
    return np.stack(segments, axis=1)
