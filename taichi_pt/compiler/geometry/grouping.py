"""Assign shapes to BVHs, so that the cost of an edit is proportional to the edited shapes.

All static shapes start in one group. A shape that is added, rebuilt or moved for the first time
joins a new dynamic group, with the other such shapes of that update, and its primitives in the old
group are disabled. Later moves refit only the dynamic group.
"""

from collections.abc import Sequence

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.dirty_tracking import GeometryChanges, ShapeState
from taichi_pt.compiler.geometry.bvh import TUNINGS
from taichi_pt.compiler.geometry.bvh_group import BvhGroup
from taichi_pt.compiler.geometry.frame import NormalizedFrame, fit_frame
from taichi_pt.compiler.geometry.pools import Pools
from taichi_pt.compiler.geometry.shape_types import get_submesh_type
from taichi_pt.kernels.bvh.refit import disable_primitives
from taichi_pt.kernels.geometry.points import transform_points
from taichi_pt.kernels.layout.geometry import MAX_GROUPS, MAX_PLANES, MAX_ROOTS
from taichi_pt.scene.bounds import iter_bounding_spheres
from taichi_pt.scene.shapes.shape import Shape

_MAX_FRAME_DRIFT = 16  # render space is refitted when the scene's size or offset changes this much


class BvhGroups:
    def __init__(self, up: str) -> None:
        self.groups: list[BvhGroup] = []
        self._up = up
        self._states: dict[Shape, ShapeState] = {}
        self._moving_shapes: set[Shape] = set()
        self._is_built = False

    def update(self, shapes: Sequence[Shape]) -> GeometryChanges:
        """Build, refit or regroup as the edits to `shapes` since the last update require."""
        _check_plane_count(shapes)
        old_states = self._states
        self._states = {shape: _get_state(shape, old_states.get(shape)) for shape in shapes}
        if not self._is_built:
            self._moving_shapes = {s for s in shapes if get_submesh_type(s).expects_motion(s)}
            self._rebuild_all()
            return GeometryChanges(set(), set(), is_regrouped=True)

        shape_groups = {shape: group for group in self.groups for shape in group.shapes}
        removed = old_states.keys() - self._states.keys()
        rebuilt, migrating, moved, material_edited = [], [], [], set()
        for shape, state in self._states.items():
            old_state = old_states.get(shape)
            if state is old_state:
                continue
            if old_state is None or state.topology_key != old_state.topology_key:
                rebuilt.append(shape)
                continue
            has_moved = state.position_key != old_state.position_key
            if has_moved and not shape_groups[shape].is_dynamic:
                migrating.append(shape)
                continue
            shape_groups[shape].update_shape(shape, has_moved)
            if has_moved:
                moved.append(shape)
            if state.material_key != old_state.material_key:
                material_edited.add(shape)
        self._moving_shapes = (self._moving_shapes | {*migrating, *moved}) - removed

        leaving = {*removed, *rebuilt, *migrating}
        for group in dict.fromkeys(shape_groups[shape] for shape in moved):
            if not group.refit_bvh():
                migrating += [shape for shape in group.shapes if shape not in leaving]
        is_regrouped = bool(removed or rebuilt or migrating)
        if is_regrouped:
            self._regroup_shapes({*leaving, *migrating}, [rebuilt, migrating])
        if self._has_frame_drifted():
            self._rebuild_all()
            is_regrouped = True
        return GeometryChanges(set(moved), material_edited, is_regrouped)

    def _rebuild_all(self) -> None:
        """Choose a new render space, and build one static and one dynamic group in new pools."""
        self.groups, self._is_built = [], True  # this frees the old groups' buffers first
        self.pools = Pools(TUNINGS[device.get_adapter().backend])
        shapes = list(self._states)
        self.frame = fit_frame(iter_bounding_spheres(shapes, read_back=False))
        is_bounded = any(get_submesh_type(shape).is_bounded for shape in shapes)
        if shapes and not is_bounded:
            anchor = get_submesh_type(shapes[-1]).get_anchor(shapes[-1])
            self.frame = self.frame if anchor is None else NormalizedFrame(anchor, 1.0)
        for is_dynamic in (False, True):
            if batch := [shape for shape in shapes if (shape in self._moving_shapes) == is_dynamic]:
                fills_frame = is_bounded and len(batch) == len(shapes)
                self._add_group(batch, is_dynamic, fills_frame)
        if self._moving_shapes:
            device.run_once(BvhGroups, _precompile_edit_kernels)

    def _add_group(self, shapes: list[Shape], is_dynamic: bool, fills_frame: bool) -> None:
        group = BvhGroup(shapes, self.pools, self.frame, self._up, is_dynamic, fills_frame)
        self.groups.append(group)

    def _regroup_shapes(self, leaving: set[Shape], batches: list[list[Shape]]) -> None:
        """Remove `leaving` from their groups, and build a dynamic group for each of `batches`.

        The last batch also receives the remaining shapes of any group that is removed.
        """

        def remove_group(group: BvhGroup) -> None:
            batches[-1] += [shape for shape in group.shapes if shape not in leaving]
            self.groups.remove(group)
            group.free_storage()

        for group in list(self.groups):
            if leaving.issuperset(group.shapes):
                remove_group(group)
            elif leaving_group := leaving.intersection(group.shapes):
                group.disable_shapes(leaving_group)
                if 2 * group.active_primitive_count < group.initial_primitive_count:
                    remove_group(group)
        while len(self.groups) + sum(map(bool, batches)) > MAX_GROUPS:
            remove_group(min(self.groups, key=lambda group: group.active_primitive_count))
        if not self.groups:
            self._rebuild_all()
            return
        for batch in filter(None, batches):
            self._add_group(batch, is_dynamic=True, fills_frame=False)
        if sum(len(group.roots) for group in self.groups) > MAX_ROOTS:  # counts disabled planes
            self._rebuild_all()

    def _has_frame_drifted(self) -> bool:
        boxes = np.array([group.bounds for group in self.groups if group.bounds is not None])
        if not len(boxes):
            return False
        low, high = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
        half_extent, center_offset = (high - low).max() / 2, np.abs(low + high).max() / 2
        is_too_small = max(center_offset, 1) > _MAX_FRAME_DRIFT * half_extent > 0
        return bool(half_extent > _MAX_FRAME_DRIFT or is_too_small)


def _get_state(shape: Shape, old_state: ShapeState | None) -> ShapeState:
    """Return `old_state` itself if `shape` has not been edited since."""
    if old_state is not None and old_state.version == shape.version:
        return old_state
    return get_submesh_type(shape).get_state(shape)


def _precompile_edit_kernels() -> None:
    """Launch them with no work, so that no later frame of an animation waits for compilation."""
    ints, floats = device.get_dummy_buffer(), device.get_dummy_buffer(np.float32)
    disable_primitives(ints, ints, np.zeros(1, np.int32), 0, 0)
    transform_points(floats, 0, 0, np.zeros(1, np.float32), floats, 0)


def _check_plane_count(shapes: Sequence[Shape]) -> None:
    plane_count = sum(not get_submesh_type(shape).is_bounded for shape in shapes)
    if plane_count > MAX_PLANES:
        raise ValueError(f"The scene has {plane_count} planes; at most {MAX_PLANES} are supported")
