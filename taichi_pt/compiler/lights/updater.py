"""The light updater, which owns the emitter list, the light tree and the light probes."""

from collections.abc import Iterable

from taichi_pt import device
from taichi_pt.compiler.dirty_tracking import GeometryChanges
from taichi_pt.compiler.geometry.bvh_group import BvhGroup
from taichi_pt.compiler.geometry.submesh import Submesh
from taichi_pt.compiler.geometry.updater import GeometryUpdater
from taichi_pt.compiler.lights.emission import SubmeshEmission, get_submesh_emission
from taichi_pt.compiler.lights.emitter_list import build_emitter_list, compute_tree_node_budget
from taichi_pt.compiler.lights.emitters import EmitterInputs, GroupEmitters, collect_emitters
from taichi_pt.compiler.lights.probes import compute_light_probes, sample_receivers
from taichi_pt.compiler.materials.updater import MaterialUpdater
from taichi_pt.kernels.layout.materials import SubmeshRecord


class LightUpdater:
    """Emitters are cached for each BVH group, and collected again only if their emission changes.

    The probes also depend on the surfaces that reflect light, so they can be dirty on their own.
    """

    def __init__(self, geometry: GeometryUpdater, materials: MaterialUpdater) -> None:
        self._geometry, self._materials = geometry, materials
        self._emissions: dict[Submesh, SubmeshEmission] = {}  # of the light-sampled submeshes
        self._group_emitters: dict[BvhGroup, GroupEmitters] = {}
        self._dirty_submeshes: set[Submesh] = set()  # whose emitters are new, changed or removed
        self._node_budget = 0
        self._receiver_submeshes: list[Submesh] = []
        self._is_list_dirty = self._are_receivers_dirty = True

    @property
    def is_dirty(self) -> bool:
        return self._is_list_dirty or self._are_receivers_dirty

    @property
    def features(self) -> set[str]:
        """The names of the `Features` flags that the emitters need."""
        flags = {"mesh_lights": self._list.power > 0, "light_tree": self._list.has_tree}
        return {name for name, is_used in flags.items() if is_used}

    def tag_update(self, changes: GeometryChanges, repacked: Iterable[Submesh]) -> None:
        """`repacked` are the submeshes whose materials the material updater has just packed."""
        packed, dirty = self._materials.packed, self._dirty_submeshes
        dirty.update(s for s in self._emissions if s not in packed or s.shape in changes.moved)
        self._emissions = {s: emission for s, emission in self._emissions.items() if s in packed}
        for submesh in repacked:
            emission = get_submesh_emission(submesh, packed[submesh])
            if emission != self._emissions.pop(submesh, None):
                dirty.add(submesh)
            if emission is not None:
                self._emissions[submesh] = emission

        if changes.is_regrouped:  # a removed group would keep its device buffers alive
            cache, groups = self._group_emitters, self._geometry.groups
            self._group_emitters = {group: cache[group] for group in groups if group in cache}

        node_budget = compute_tree_node_budget(self._geometry.pools.primitives.end)
        is_tree_resized = bool(self._emissions) and node_budget != self._node_budget
        self._is_list_dirty |= bool(dirty) or is_tree_resized
        receivers = [s for s in packed if packed[s].reflects_light and not s.is_instanced]
        self._are_receivers_dirty |= changes.is_regrouped or receivers != self._receiver_submeshes
        self._node_budget, self._receiver_submeshes = node_budget, receivers

    def update(self) -> None:
        if self._is_list_dirty:
            self._rebuild_emitter_list()
        if self._are_receivers_dirty:
            instance_sets = [s for g in self._geometry.groups for s in g.instance_sets.values()]
            self._receivers = sample_receivers(self._receiver_submeshes, instance_sets)
        self.probes = compute_light_probes(self._receivers, self._list)
        self._is_list_dirty = self._are_receivers_dirty = False

    def write_submesh_records(self) -> None:
        """Set the `SubmeshRecord` words that depend on the emitter list, in the host records."""
        records, total_power = self._materials.records, self._list.power or 1
        for submesh, emission in self._emissions.items():
            records[submesh.index, SubmeshRecord.LIGHT_PDF_AREA] = emission.side_count / total_power
            records[submesh.index, SubmeshRecord.IS_SUBDIVIDED] = emission.texel_count > 0

    def _rebuild_emitter_list(self) -> None:
        pools, materials = self._geometry.pools, self._materials
        inputs = EmitterInputs(
            self._emissions,
            materials.features,
            pools.vertices.buffer,
            materials.records,
            pools.scene_data.buffer,
            materials.texel_buffer,
        )
        cached = {
            group: emitters
            for group, emitters in self._group_emitters.items()
            if self._dirty_submeshes.isdisjoint([*emitters.submeshes, *group.submeshes])
        }
        self._group_emitters = {
            group: cached.get(group) or collect_emitters(group, inputs)
            for group in self._geometry.groups
        }
        self._list = build_emitter_list(self._group_emitters.values(), self._node_budget)
        self.buffer = device.upload_array(self._list.data)
        self._dirty_submeshes = set()
