"""The material updater, which packs only the submeshes that are new or edited.

It owns the material records, the texels, the albedo tables, and the attributes and texture bindings
in `scene_data`.
"""

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.buffer_builder import BufferBuilder
from taichi_pt.compiler.dirty_tracking import GeometryChanges
from taichi_pt.compiler.geometry.pools import Pool
from taichi_pt.compiler.geometry.submesh import Submesh
from taichi_pt.compiler.geometry.updater import GeometryUpdater
from taichi_pt.compiler.materials.albedo_tables import build_albedo_tables
from taichi_pt.compiler.materials.attributes import pack_attributes
from taichi_pt.compiler.materials.packing import PackedMaterial, pack_material
from taichi_pt.compiler.materials.texels import TexelBuffer
from taichi_pt.device import Buffer
from taichi_pt.kernels.layout.geometry import SceneData
from taichi_pt.kernels.layout.materials import (
    ABSENT,
    AttributeOffsets,
    MaterialRecord,
    SubmeshRecord,
)
from taichi_pt.util.validation import Array


class MaterialUpdater:
    def __init__(self, geometry: GeometryUpdater) -> None:
        self.is_dirty = True
        self.packed: dict[Submesh, PackedMaterial] = {}
        self.records = np.zeros((0, MaterialRecord.SIZE), np.float32)
        """The host copy of the `materials` buffer, with a row for each submesh index."""
        self.features: set[str] = set()
        """The names of the `Features` flags that the materials need."""
        self.shadow_catcher_fades: dict[Submesh, float] = {}
        self.albedo_buffer: Buffer = None
        self._geometry, self._texels = geometry, TexelBuffer()
        self._albedo_key: object = None
        self._needs_repack = True
        self._dirty_submeshes: set[Submesh] = set()
        self._dirty_texture_spaces: list[Submesh] = []
        self._attribute_offsets = np.zeros((0, AttributeOffsets.SIZE), np.int32)
        # The pool of `scene_data`, and the ranges that are allocated in it:
        self._pool: Pool | None = None
        self._offset_table = range(0)
        self._allocations: dict[Submesh, range] = {}

    @property
    def texel_buffer(self) -> Buffer:
        return self._texels.buffer

    def tag_update(self, changes: GeometryChanges) -> None:
        for submesh in self._geometry.submeshes:
            if submesh not in self.packed or submesh.shape in changes.material_edited:
                self._dirty_submeshes.add(submesh)
            elif submesh.shape in changes.moved and self.packed[submesh].textures:
                if self._attribute_offsets[submesh.index, AttributeOffsets.TANGENTS] != ABSENT:
                    self._dirty_submeshes.add(submesh)  # its tangents rotate with it
                else:
                    self._dirty_texture_spaces.append(submesh)
        self._needs_repack = changes.is_regrouped or bool(self._dirty_submeshes)
        self.is_dirty = self._needs_repack or bool(self._dirty_texture_spaces)

    def update(self) -> list[Submesh]:
        """Return the submeshes whose rows in `records` were rewritten."""
        repacked = self._repack_submeshes() if self._needs_repack else []
        begin = SubmeshRecord.TEXTURE_SPACE
        texture_spaces = self.records[:, begin : begin + SubmeshRecord.TEXTURE_SPACE_SIZE]
        for submesh in self._dirty_texture_spaces + repacked:
            if self.packed[submesh].textures:
                texture_space = submesh.compute_texture_space(self._geometry.up)
                texture_spaces[submesh.index] = np.clip(texture_space, -1e30, 1e30)
        self._dirty_submeshes, self._dirty_texture_spaces, self.is_dirty = set(), [], False
        return repacked

    def _repack_submeshes(self) -> list[Submesh]:
        geometry, dirty = self._geometry, self._dirty_submeshes
        self.packed = {
            s: pack_material(s, geometry.frame.scale) if s in dirty else self.packed[s]
            for s in geometry.submeshes
        }
        materials = self.packed.values()
        relocated = self._texels.update([image for m in materials for image in m.images.values()])
        repacked = [
            submesh
            for submesh, material in self.packed.items()
            if submesh in dirty
            or (relocated and not relocated.isdisjoint(material.images.values()))
        ]
        self.records = _resize_rows(self.records, geometry.submesh_row_count)
        for submesh in repacked:
            self.records[submesh.index] = self.packed[submesh].record
        self._write_attributes(repacked)
        self.features = {name for material in materials for name in material.features}
        self.shadow_catcher_fades = {
            s: m.shadow_fade for s, m in self.packed.items() if m.shadow_fade is not None
        }
        self._update_albedo_tables()
        return repacked

    def _write_attributes(self, submeshes: list[Submesh]) -> None:
        """Replace the blocks of `submeshes` in `scene_data`, and free those of removed ones."""
        pool, row_count = self._geometry.pools.scene_data, self._geometry.submesh_row_count
        if pool is not self._pool:
            self._pool, self._offset_table, self._allocations = pool, range(0), {}
        for submesh in self._allocations.keys() - (self.packed.keys() - submeshes):
            pool.free(self._allocations.pop(submesh))
        pool.free(self._offset_table)

        # One allocation holds the offset table and all new blocks, so the pool grows at most once.
        builder, table_size, blocks = BufferBuilder(), row_count * AttributeOffsets.SIZE, []
        offsets = np.zeros((len(submeshes), AttributeOffsets.SIZE), np.int64)
        for i, submesh in enumerate(submeshes):
            begin = builder.size
            offsets[i] = pack_attributes(submesh, self.packed[submesh], self._texels, builder)
            blocks.append((submesh, begin, builder.size))
        allocation = pool.allocate(table_size + builder.size)
        self._offset_table, data = allocation[:table_size], allocation[table_size:]
        self._allocations |= {submesh: data[begin:end] for submesh, begin, end in blocks}
        offsets[offsets != ABSENT] += data.start
        self._attribute_offsets = _resize_rows(self._attribute_offsets, row_count)
        self._attribute_offsets[[submesh.index for submesh in submeshes]] = offsets

        header = np.array([allocation.start], np.int32)
        device.write_array(pool.buffer, SceneData.ATTRIBUTE_OFFSETS, header)
        device.write_array(pool.buffer, allocation.start, self._attribute_offsets)
        device.write_array(pool.buffer, data.start, builder.build_array())

    def _update_albedo_tables(self) -> None:
        ior_ranges = {pair for material in self.packed.values() for pair in material.ior_ranges}
        key = "conductor" in self.features, "principled" in self.features, ior_ranges
        if key != self._albedo_key:
            self.albedo_buffer, self._albedo_key = (
                device.upload_array(build_albedo_tables(*key)),
                key,
            )


def _resize_rows(table: Array, row_count: int) -> Array:
    """Return `table` truncated, or padded with zeros, to `row_count` rows."""
    resized = np.zeros((row_count, table.shape[1]), table.dtype)
    resized[: len(table)] = table[:row_count]
    return resized
