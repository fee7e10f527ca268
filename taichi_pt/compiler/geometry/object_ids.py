"""Map the submesh indices that kernels write to the ids that users see."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from taichi_pt.compiler.geometry.submesh import Submesh
from taichi_pt.scene.shapes.shape import Shape
from taichi_pt.util.validation import Array


class ObjectIdTable(NamedTuple):
    """Row 0 is the background, and row i + 1 is submesh i."""

    shapes: list[Shape | None]
    instance_id_offsets: Array  # each submesh's `instance_id_offset`

    def get_object_ids(self) -> Array:
        """Read the ids now, since assigning `shape.id` does not update the device scene."""
        return np.array([-1 if shape is None else shape.id for shape in self.shapes], np.int32)


def build_object_id_table(submeshes: Iterable[Submesh], submesh_count: int) -> ObjectIdTable:
    shapes: list[Shape | None] = [None] * (1 + submesh_count)
    instance_id_offsets = np.full(len(shapes), -1, np.int32)
    for submesh in submeshes:
        shapes[1 + submesh.index] = submesh.shape
        instance_id_offsets[1 + submesh.index] = submesh.instance_id_offset
    return ObjectIdTable(shapes, instance_id_offsets)
