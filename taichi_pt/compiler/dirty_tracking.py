"""Classify edits to shapes. A shape's arrays are immutable, so identity reveals a change."""

from typing import Any, NamedTuple

from taichi_pt.scene.shapes.shape import Shape


class IdentityKey:
    """Equal to a key of the same objects. It keeps them alive, so that their ids stay unique."""

    def __init__(self, *objects: Any) -> None:
        self._objects = objects

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, IdentityKey):
            return False
        return [*map(id, self._objects)] == [*map(id, other._objects)]


class ShapeState(NamedTuple):
    """Keys whose comparison with an earlier state tells what an edit invalidates."""

    version: object
    topology_key: object  # a change requires a new BVH
    position_key: object  # a change requires a refit
    material_key: object  # a change requires the shape's materials and attributes to be repacked


class GeometryChanges(NamedTuple):
    """What a geometry update did, for the updaters that follow it."""

    moved: set[Shape]
    material_edited: set[Shape]
    is_regrouped: bool  # whether submeshes were created or removed
