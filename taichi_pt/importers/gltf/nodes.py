"""Transforms of glTF nodes, GPU instances and skin joints."""

from typing import Any

import numpy as np

from taichi_pt.importers.gltf.container import Json, get_extension
from taichi_pt.importers.gltf.document import Document
from taichi_pt.importers.limits import sort_topologically
from taichi_pt.util.validation import Array

_IDENTITY_TRS = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


def evaluate_hierarchy(root: Json) -> tuple[Array, list[int]]:
    """Return every node's world matrix, and the indices of the default scene's visible nodes."""
    nodes = root.get("nodes", [])
    children = {index: node["children"] for index, node in enumerate(nodes) if "children" in node}
    top_down_order = sort_topologically(children, "node {}".format, "levels of glTF nodes")[::-1]
    if scenes := root.get("scenes"):
        scene_nodes = set(scenes[root.get("scene", 0)].get("nodes", ()))
    else:
        scene_nodes = set(range(len(nodes)))
    local_matrices = _compose_trs(
        *([node.get(key, default) for node in nodes] for key, default in _IDENTITY_TRS.items())
    )
    for index, node in enumerate(nodes):
        if "matrix" in node:
            local_matrices[index] = np.reshape(node["matrix"], (4, 4)).T @ local_matrices[index]
    world_matrices = local_matrices.copy()
    hidden_nodes = {
        index
        for index, node in enumerate(nodes)
        if not get_extension(node, "KHR_node_visibility").get("visible", True)
    }
    for index in filter(children.get, top_down_order):
        world_matrices[children[index]] = world_matrices[index] @ local_matrices[children[index]]
        for node_set in (scene_nodes, hidden_nodes):
            if index in node_set:
                node_set.update(children[index])
    return world_matrices, sorted(scene_nodes - hidden_nodes)


def _get_instance_accessors(node: Json) -> dict[str, int]:
    attributes = get_extension(node, "EXT_mesh_gpu_instancing").get("attributes") or {}
    return {name: attributes[name.upper()] for name in _IDENTITY_TRS if name.upper() in attributes}


def count_instances(document: Document, node: Json) -> int:
    return max(map(document.get_accessor_count, _get_instance_accessors(node).values()), default=1)


def read_instance_matrices(document: Document, node: Json) -> Array | None:
    """Return the matrices of EXT_mesh_gpu_instancing, which apply before that of `node`."""
    accessors = _get_instance_accessors(node)
    if not accessors:
        return None
    arrays = {name: document.read_float_accessor(index) for name, index in accessors.items()}
    count = max(map(len, arrays.values()))
    return _compose_trs(
        *(arrays.get(name, [default] * count) for name, default in _IDENTITY_TRS.items())
    )


def compute_joint_matrices(document: Document, skin_index: int, world_matrices: Array) -> Array:
    """Return the bind-space-to-world matrix of each joint of a skin."""
    skin = document.json["skins"][skin_index]
    matrices: Array = world_matrices[skin["joints"]]
    if "inverseBindMatrices" in skin:
        inverse_bind_matrices = document.read_float_accessor(skin["inverseBindMatrices"])
        matrices = matrices @ inverse_bind_matrices[: len(matrices)].transpose(0, 2, 1)
    return matrices


def _compose_trs(translations: Any, rotations: Any, scales: Any) -> Array:
    """Return matrices of shape (n, 4, 4). `rotations` are quaternions in (x, y, z, w) order."""
    quaternions = np.array(rotations, np.float64).reshape(-1, 4)
    lengths = np.linalg.norm(quaternions, axis=1)
    x, y, z, w = quaternions.T * np.sqrt(2) / np.where(lengths > 0, lengths, 1)
    rotation_matrices = np.array(
        [
            [1 - y * y - z * z, x * y - z * w, x * z + y * w],
            [x * y + z * w, 1 - x * x - z * z, y * z - x * w],
            [x * z - y * w, y * z + x * w, 1 - x * x - y * y],
        ]
    )
    matrices = np.tile(np.eye(4), (len(quaternions), 1, 1))
    matrices[:, :3, :3] = rotation_matrices.transpose(2, 0, 1) * np.reshape(scales, (-1, 1, 3))
    matrices[:, :3, 3] = np.reshape(translations, (-1, 3))
    return matrices
