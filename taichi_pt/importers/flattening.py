"""Flattening of a file's nodes into world-space geometry and instances."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taichi_pt.importers.builders import build_point_clouds
from taichi_pt.importers.imported_scene import ImportedInstances, ImportedScene
from taichi_pt.importers.limits import check_coordinate_range, check_limit
from taichi_pt.scene.shapes.geometry import validate_transforms
from taichi_pt.util.validation import make_read_only

MAX_DUPLICATED_FACES = 100_000
"""A repeated mesh is instanced only if duplicating it would add more faces than this, because
world-space triangles are traced faster than instances."""


class MeshReference(NamedTuple):
    """An object-space mesh, with the world matrix and name of each node that references it."""

    mesh: ImportedScene
    matrices: Any
    names: Sequence[str | None]
    is_instanced: bool = False  # whether the file requests instancing


def flatten_nodes(references: Iterable[MeshReference], up: str | None = None) -> ImportedScene:
    """Instance or duplicate each mesh. Limits are checked before any geometry is duplicated."""
    scene, references = ImportedScene(up=up), list(references)
    if not references:
        return scene
    check_limit("instances", sum(len(reference.names) for reference in references))
    matrices = validate_transforms(
        "node transforms", np.concatenate([reference.matrices for reference in references])
    )
    check_coordinate_range("node transforms", matrices)
    scales = np.abs(matrices[:, :3, :3]).max(axis=(1, 2)).tolist()  # a scale of 0 hides a node
    is_invertible = (np.linalg.det(matrices[:, :3, :3]) != 0).tolist()
    duplications = []  # each mesh, with the nodes that duplicate its point clouds and its parts
    end = primitive_count = 0
    for mesh, _, names, is_instanced in references:
        start, end = end, end + len(names)
        visible_nodes = {index: name for index, name in enumerate(names, start) if scales[index]}
        primitive_count += len(visible_nodes) * sum(
            len(cloud.points) for cloud in mesh.point_clouds
        )
        face_count = sum(len(part.faces) for part in mesh.parts)
        if (scale := max(scales[start:end], default=0)) > 1:
            for part in mesh.parts:
                magnitude = check_coordinate_range("vertices", part.vertices)
                check_coordinate_range("vertices", np.array(scale * magnitude))
        part_nodes = visible_nodes
        duplicated_face_count = (len(visible_nodes) - 1) * face_count
        if face_count and (is_instanced or duplicated_face_count > MAX_DUPLICATED_FACES):
            if indices := [index for index in visible_nodes if is_invertible[index]]:
                name = visible_nodes[indices[0]]
                parts = [replace(part, name=name) for part in mesh.parts]
                transforms = make_read_only(matrices[indices])
                scene.instances.append(ImportedInstances(parts, transforms, name))
                primitive_count += face_count
            part_nodes = {
                index: name for index, name in visible_nodes.items() if not is_invertible[index]
            }
        primitive_count += len(part_nodes) * face_count
        duplications.append((mesh, visible_nodes, part_nodes))
    check_limit("triangles and points", primitive_count)
    for mesh, cloud_nodes, part_nodes in duplications:
        for points, colors, _ in mesh.point_clouds:
            for index, name in cloud_nodes.items():
                world_points = points @ matrices[index, :3, :3].T + matrices[index, :3, 3]
                scene.point_clouds += build_point_clouds(world_points, colors, name)
        for index, name in part_nodes.items():
            for part in mesh.parts:
                scene.parts.append(replace(part.apply_transform(matrices[index]), name=name))
    return scene
