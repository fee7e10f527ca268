"""A group of shapes that share a top-level BVH, and their storage in the scene's pools."""

from collections.abc import Iterable, Sequence

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.geometry.bvh import UNIT_CUBE, Bvh, Refitter, build_bvh
from taichi_pt.compiler.geometry.device_transform import transform_device_vertices
from taichi_pt.compiler.geometry.frame import NormalizedFrame
from taichi_pt.compiler.geometry.instances import InstanceSet
from taichi_pt.compiler.geometry.normals import ShadingNormals
from taichi_pt.compiler.geometry.pools import Pools, RangeAllocator
from taichi_pt.compiler.geometry.shape_types import get_submesh_type
from taichi_pt.compiler.geometry.submesh import Submesh
from taichi_pt.device import Buffer
from taichi_pt.kernels.bvh.children import LEAF_BITS, MAX_LEAF_SIZE, MAX_TRIANGLES
from taichi_pt.kernels.bvh.refit import disable_primitives
from taichi_pt.kernels.geometry.triangle import rotate_to_widest_angle
from taichi_pt.kernels.layout.geometry import Face, Instance, Primitive
from taichi_pt.scene.bounds import compute_bounds, iter_bounding_spheres
from taichi_pt.scene.shapes.shape import Shape
from taichi_pt.util.validation import Array


class BvhGroup:
    """If `is_dynamic`, it retains the buffers needed to refit its BVH and recompute its normals.

    `fills_frame` says that its bounds are known to be the cube [-1, 1]^3 of render space.
    """

    def __init__(
        self,
        shapes: Sequence[Shape],
        pools: Pools,
        frame: NormalizedFrame,
        up: str,
        is_dynamic: bool,
        fills_frame: bool,
    ) -> None:
        self._pools, self._frame, self._up, self.is_dynamic = pools, frame, up, is_dynamic
        self._allocations: list[tuple[RangeAllocator, range]] = []
        self.instance_sets: dict[Shape, InstanceSet] = {}
        for shape in shapes:
            instance_set = get_submesh_type(shape).create_instance_set(shape, frame)
            if instance_set is not None:
                self.instance_sets[shape] = instance_set
        self.shapes = {shape: self._create_submeshes(shape) for shape in shapes}
        self.initial_primitive_count = self.active_primitive_count
        # `ShadingNormals` needs the triangles first, ordered by the source of their normals.
        submeshes = sorted(self.submeshes, key=lambda s: (-s.primitive_type, s.normal_source))
        self._allocate_storage(submeshes)
        records = {submesh: submesh.pack_primitives() for submesh in submeshes}
        indices = self._upload_primitives(records.values())
        self._normals: ShadingNormals | None = ShadingNormals(pools, submeshes, indices, is_dynamic)

        self.bounds: Array | None = np.array([[-1.0] * 3, [1.0] * 3])
        """In render space; None if it has no bounded primitives."""
        if not fills_frame:
            spheres = list(iter_bounding_spheres(shapes, read_back=False))
            center, scale = frame
            self.bounds = (compute_bounds(spheres) - center) / scale if spheres else None
        self.roots: list[int] = []
        self._top_level_primitives: list[range] = []
        self._build_instanced_bvhs(records)
        bvh = self._build_top_level_bvh(records, indices)
        self._refitter = Refitter(pools, bvh) if is_dynamic and bvh else None
        self._add_unbounded_leaves([submesh for submesh in submeshes if not submesh.is_bounded])

    @property
    def submeshes(self) -> list[Submesh]:
        return [submesh for submeshes in self.shapes.values() for submesh in submeshes]

    @property
    def active_primitive_count(self) -> int:
        """The number of its primitives and instances that are not disabled."""
        instance_count = sum(map(len, self.instance_sets.values()))
        return instance_count + sum(submesh.face_count for submesh in self.submeshes)

    def update_normals(self, material_buffer: Buffer) -> None:
        if self._normals:
            self._normals.update(material_buffer)
            self._normals = self._normals if self.is_dynamic else None

    def update_shape(self, shape: Shape, has_moved: bool) -> None:
        """Apply an edit that preserves the topology. If `has_moved`, `refit_bvh` must follow."""
        for submesh, edited in zip(self.shapes[shape], self._create_submeshes(shape), strict=True):
            submesh.geometry, submesh.material = edited.geometry, edited.material
            submesh.mesh, submesh.device_points = edited.mesh, edited.device_points
        vertices = self._pools.vertices.buffer
        if (instance_set := self.instance_sets.get(shape)) is not None:
            if has_moved:
                instance_set.update_transforms()
                device.write_array(vertices, 3 * instance_set.first_vertex, instance_set.boxes)
            if has_moved or instance_set.has_edited_colors:
                instance_set.write_records(self._pools.scene_data.buffer)
        elif has_moved:
            assert self._normals is not None
            for submesh in self.shapes[shape]:
                if submesh.device_points:
                    transform_device_vertices(submesh, vertices)
                else:
                    device.write_array(vertices, 3 * submesh.first_vertex, submesh.pack_vertices())
                self._normals.tag_moved(submesh)

    def refit_bvh(self) -> bool:
        """Refit the top-level BVH, and return whether its quality is still acceptable."""
        if self._refitter is None:
            return True
        is_acceptable = self._refitter.refit_bvh()
        self.bounds = self._refitter.bounds
        return is_acceptable

    def disable_shapes(self, shapes: Iterable[Shape]) -> None:
        """Make `shapes` invisible to rays. Their storage stays allocated."""
        pools, is_removed = self._pools, np.zeros(self._pools.submeshes.end, np.int32)
        for shape in shapes:
            is_removed[[submesh.index for submesh in self.shapes.pop(shape)]] = 1
            self.instance_sets.pop(shape, None)
        buffers = pools.primitives.buffer, pools.faces.buffer
        for primitives in self._top_level_primitives:
            disable_primitives(*buffers, is_removed, primitives.start, primitives.stop)

    def free_storage(self) -> None:
        for allocator, allocation in self._allocations:
            allocator.free(allocation)

    def _create_submeshes(self, shape: Shape) -> list[Submesh]:
        instance_set = self.instance_sets.get(shape)
        frame = self._frame if instance_set is None else instance_set.object_frame
        return get_submesh_type(shape).create_submeshes(shape, frame, self._up)

    def _allocate_range(self, allocator: RangeAllocator, count: int) -> int:
        allocation = allocator.allocate(count)
        self._allocations.append((allocator, allocation))
        return allocation.start

    def _allocate_storage(self, submeshes: list[Submesh]) -> None:
        """Assign pool ranges to submeshes and instance sets, and write the vertices and faces."""
        pools, instance_sets = self._pools, self.instance_sets.values()
        if (total := pools.primitives.end + self.initial_primitive_count) > MAX_TRIANGLES:
            raise ValueError(
                f"The scene has {total} primitives; at most {MAX_TRIANGLES} are supported"
            )
        face_counts = [submesh.face_count for submesh in submeshes]
        blocks = [submesh.pack_vertices() for submesh in submeshes]
        blocks += [instance_set.boxes.reshape(-1, 3) for instance_set in instance_sets]
        vertex = self._allocate_range(pools.vertices, sum(map(len, blocks)))
        face = self._allocate_range(pools.faces, sum(face_counts))
        index = self._allocate_range(pools.submeshes, len(submeshes))
        device.write_array(pools.vertices.buffer, 3 * vertex, np.concatenate(blocks))
        faces = np.zeros((sum(face_counts), Face.SIZE), np.int32)
        faces[:, Face.SUBMESH] = np.repeat(np.arange(index, index + len(submeshes)), face_counts)
        device.write_array(pools.faces.buffer, Face.SIZE * face, faces)
        for submesh in submeshes:
            submesh.index, submesh.first_vertex, submesh.first_face = index, vertex, face
            index, face = index + 1, face + submesh.face_count
            vertex += len(submesh.geometry.vertices)
            if submesh.device_points:
                transform_device_vertices(submesh, pools.vertices.buffer)
        instance_count = sum(map(len, instance_sets))
        offset = self._allocate_range(pools.scene_data, instance_count * Instance.SIZE)
        for instance_set in instance_sets:
            instance_set.first_vertex, instance_set.record_offset = vertex, offset
            vertex += 2 * len(instance_set)
            offset += Instance.SIZE * len(instance_set)

    def _upload_primitives(self, records: Iterable[Array]) -> Buffer:
        indices = device.upload_array(np.concatenate(list(records)))
        rotate_to_widest_angle(self._pools.vertices.buffer, indices.shape[0] // 3, indices)
        return indices

    def _build_bvh(self, indices: Buffer, faces: list[Array], bounding_cube: Array) -> Bvh:
        pools = self._pools
        bvh = build_bvh(pools, indices, device.upload_array(np.concatenate(faces)), bounding_cube)
        self._allocations += [(pools.nodes, bvh.nodes), (pools.primitives, bvh.primitives)]
        return bvh

    def _build_instanced_bvhs(self, records: dict[Submesh, Array]) -> None:
        for shape, instance_set in self.instance_sets.items():
            indices = self._upload_primitives(records[submesh] for submesh in self.shapes[shape])
            faces = [submesh.face_indices for submesh in self.shapes[shape]]
            instance_set.root = self._build_bvh(indices, faces, UNIT_CUBE).nodes.start
            instance_set.write_records(self._pools.scene_data.buffer)

    def _build_top_level_bvh(self, records: dict[Submesh, Array], indices: Buffer) -> Bvh | None:
        """Build over the instances and all other bounded primitives. `indices` holds `records`."""
        submeshes = [s for s in records if s.is_bounded and not s.is_instanced]
        faces = [submesh.face_indices for submesh in submeshes] + [
            np.full(len(instance_set), self.shapes[shape][0].first_face, np.int32)
            for shape, instance_set in self.instance_sets.items()
        ]
        if self.bounds is None or not any(map(len, faces)):
            return None
        if len(submeshes) < len(records):
            instances = [instances.pack_primitives() for instances in self.instance_sets.values()]
            indices = self._upload_primitives([*(records[s] for s in submeshes), *instances])
        half_extent = max(np.ptp(self.bounds, axis=0).max() / 2, 1e-9)
        bvh = self._build_bvh(indices, faces, np.append(self.bounds.mean(axis=0), half_extent))
        self.roots.append(bvh.nodes.start)
        self._top_level_primitives.append(bvh.primitives)
        return bvh

    def _add_unbounded_leaves(self, submeshes: list[Submesh]) -> None:
        """Store unbounded primitives in leaves that are roots, so that every ray tests them."""
        if not submeshes:
            return
        blocks = [np.column_stack([s.pack_primitives(), s.face_indices]) for s in submeshes]
        records = np.concatenate(blocks, dtype=np.int32)
        first = self._allocate_range(self._pools.primitives, len(records))
        device.write_array(self._pools.primitives.buffer, first * Primitive.SIZE, records)
        primitives = range(first, first + len(records))
        self._top_level_primitives.append(primitives)
        for start in primitives[::MAX_LEAF_SIZE]:
            self.roots.append(~(start << LEAF_BITS | min(primitives.stop - start, MAX_LEAF_SIZE)))
