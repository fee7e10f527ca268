"""The geometry updater, which owns the BVHs, the vertices, and the header of `scene_data`."""

from collections.abc import Container, Sequence

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.dirty_tracking import GeometryChanges
from taichi_pt.compiler.geometry.bvh_group import BvhGroup
from taichi_pt.compiler.geometry.frame import NormalizedFrame
from taichi_pt.compiler.geometry.grouping import BvhGroups
from taichi_pt.compiler.geometry.object_ids import build_object_id_table
from taichi_pt.compiler.geometry.pools import Pools
from taichi_pt.compiler.geometry.submesh import TRIANGLE, NormalSource, Submesh
from taichi_pt.device import Buffer
from taichi_pt.kernels.bvh.children import NO_CHILD
from taichi_pt.kernels.layout.geometry import SceneData
from taichi_pt.scene.bounds import iter_bounding_spheres
from taichi_pt.scene.shapes.shape import Shape
from taichi_pt.util.validation import Array


class GeometryUpdater:
    """Any edit to a shape makes it dirty, since it classifies the edits for the other updaters."""

    def __init__(self, up: str) -> None:
        self.up = up
        self.is_dirty = True
        self.submeshes: list[Submesh] = []
        self.features: set[str] = set()
        """The names of the `Features` flags that the geometry needs."""
        self.object_id_table = build_object_id_table([], 0)
        self._bvh_groups = BvhGroups(up)
        self._versions: dict[Shape, object] = {}
        self._bounds_cache: dict[tuple[Shape, object], list[Array]] = {}

    @property
    def groups(self) -> list[BvhGroup]:
        return self._bvh_groups.groups

    @property
    def pools(self) -> Pools:
        """Replaced, together with `frame` and all submeshes, when the whole scene is rebuilt."""
        return self._bvh_groups.pools

    @property
    def frame(self) -> NormalizedFrame:
        """Render space."""
        return self._bvh_groups.frame

    @property
    def submesh_row_count(self) -> int:
        """The length of a table that is indexed by submesh. Some indices may be unused."""
        return max(self.pools.submeshes.end, 1)

    def tag_update(self, shapes: Sequence[Shape]) -> None:
        versions = {shape: shape.version for shape in shapes}
        self.is_dirty |= versions != self._versions
        self._versions = versions

    def update(self) -> GeometryChanges:
        changes = self._bvh_groups.update(list(self._versions))
        if changes.is_regrouped:
            self.submeshes = [submesh for group in self.groups for submesh in group.submeshes]
            self.object_id_table = build_object_id_table(self.submeshes, self.submesh_row_count)
            flags = {
                "smooth": any(s.normal_source != NormalSource.FLAT for s in self.submeshes),
                "analytic": any(s.primitive_type != TRIANGLE for s in self.submeshes),
                "instances": any(s.is_instanced for s in self.submeshes),
            }
            self.features = {name for name, is_used in flags.items() if is_used}
            self._write_roots()
        self.is_dirty = False
        return changes

    def update_normals(self, material_buffer: Buffer) -> None:
        for group in self.groups:
            group.update_normals(material_buffer)

    def compute_radius(self, excluded: Container[Submesh]) -> float:
        """Return half the longest side, in render space, of the bounds of the other submeshes."""
        versions = {s.shape: s.shape.version for s in self.submeshes if s not in excluded}
        self._bounds_cache = {
            key: self._bounds_cache.get(key)
            or [spheres.bounds for spheres in iter_bounding_spheres(key[:1], False)]
            for key in versions.items()
        }
        boxes = [box for shape_boxes in self._bounds_cache.values() for box in shape_boxes]
        radius = float(np.ptp(np.vstack(boxes), axis=0).max() / 2) if boxes else 0
        return (radius or 1.0) / self.frame.scale

    def _write_roots(self) -> None:
        roots = [root for group in self.groups for root in group.roots] or [NO_CHILD]
        roots.sort(key=lambda root: root < 0)  # planes are cheap, so their leaves are popped first
        header = np.array([len(roots), *roots], np.int32)
        device.write_array(self.pools.scene_data.buffer, SceneData.ROOT_COUNT, header)
