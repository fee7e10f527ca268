"""Compute the shading normals of one BVH group."""

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.geometry.device_transform import transform_device_normals
from taichi_pt.compiler.geometry.pools import Pools
from taichi_pt.compiler.geometry.sorting import sort_by_keys
from taichi_pt.compiler.geometry.submesh import NormalSource, Submesh
from taichi_pt.device import Buffer
from taichi_pt.kernels.geometry.normals import (
    compute_smooth_normals,
    find_run_leaders,
    hash_corners,
    pack_vertex_normals,
)


class ShadingNormals:
    """`submeshes` are sorted by `normal_source`, and `indices` holds their primitives in order."""

    def __init__(
        self, pools: Pools, submeshes: list[Submesh], indices: Buffer, is_dynamic: bool
    ) -> None:
        self._pools, self._indices, self._first_face = pools, indices, submeshes[0].first_face
        computed = [s for s in submeshes if s.normal_source == NormalSource.COMPUTED]
        supplied = [s for s in submeshes if s.normal_source == NormalSource.VERTEX_NORMALS]
        self._computed_corner_count = 3 * sum(submesh.face_count for submesh in computed)
        self._supplied_corner_count = 3 * sum(submesh.face_count for submesh in supplied)
        self._dirty_sources = {submesh.normal_source for submesh in submeshes}
        if computed:
            self._corner_order = self._sort_corners(is_dynamic)
            self._face_data = device.allocate_zeros(2 * self._computed_corner_count, np.float32)
        if supplied:
            self._first_vertex = supplied[0].first_vertex
            arrays = [s.geometry.normals for s in supplied if s.geometry.normals is not None]
            self._vertex_normals = device.upload_array(np.concatenate(arrays, dtype=np.float32))
            for submesh in supplied:
                if submesh.device_points:
                    self.tag_moved(submesh)

    def tag_moved(self, submesh: Submesh) -> None:
        """Mark the normals of `submesh` as dirty, and upload its vertex normals if it has any."""
        self._dirty_sources.add(submesh.normal_source)
        if submesh.normal_source == NormalSource.VERTEX_NORMALS:
            assert submesh.mesh is not None and submesh.geometry.normals is not None
            start, target = submesh.first_vertex - self._first_vertex, self._vertex_normals
            if submesh.device_points and submesh.mesh.triangles.normals:
                transform_device_normals(submesh, submesh.mesh.triangles.normals, target, start)
            else:
                device.write_array(target, 3 * start, submesh.geometry.normals.astype(np.float32))

    def update(self, material_buffer: Buffer) -> None:
        """Write the dirty normals to `faces`. `material_buffer` supplies the crease angles."""
        vertices, computed_count = self._pools.vertices.buffer, self._computed_corner_count
        output = self._first_face, self._pools.faces.buffer
        if NormalSource.COMPUTED in self._dirty_sources:
            inputs = vertices, self._indices, material_buffer, self._corner_order, self._face_data
            for steps in device.split_launch_range(2 * computed_count // 3, 3):
                compute_smooth_normals(*inputs, *steps, *output)
        if NormalSource.VERTEX_NORMALS in self._dirty_sources:
            corners = computed_count, computed_count + self._supplied_corner_count
            pack_vertex_normals(
                self._vertex_normals, self._first_vertex, self._indices, *corners, *output
            )
        self._dirty_sources.clear()

    def _sort_corners(self, is_dynamic: bool) -> Buffer:
        """Return the corners in an order in which those at one position are adjacent."""
        pools, count = self._pools, self._computed_corner_count
        keys, order = device.allocate_zeros(count), device.allocate_zeros(count)
        hash_corners(
            pools.vertices.buffer, self._indices, pools.faces.buffer, self._first_face, keys, order
        )
        if not is_dynamic:
            return sort_by_keys(order, keys)
        # Coincident vertices may separate later, so each vertex's corners must be adjacent too.
        order = sort_by_keys(order, self._indices, keys)
        # With the runs in face order, every later update reads memory sequentially.
        leaders = device.allocate_zeros(count)
        find_run_leaders(keys, order, leaders)
        return sort_by_keys(order, leaders)
