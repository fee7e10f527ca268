"""glTF reader: the meshes, lights and cameras of the default scene."""

from collections import Counter
from collections.abc import Iterator
from math import degrees, pi
from typing import BinaryIO, NamedTuple

import numpy as np

from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.flattening import MeshReference, flatten_nodes
from taichi_pt.importers.gltf.container import Json, get_extension
from taichi_pt.importers.gltf.document import Document
from taichi_pt.importers.gltf.material_cache import MaterialCache
from taichi_pt.importers.gltf.meshes import convert_mesh, count_triangles_and_points
from taichi_pt.importers.gltf.nodes import (
    compute_joint_matrices,
    count_instances,
    evaluate_hierarchy,
    read_instance_matrices,
)
from taichi_pt.importers.imported_scene import ImportedScene
from taichi_pt.importers.limits import check_coordinate_range, check_limit
from taichi_pt.importers.material_conversion import clamp_value
from taichi_pt.scene.camera import Camera
from taichi_pt.scene.color import MAX_RADIANCE
from taichi_pt.scene.lights import Light, PointLight, SpotLight, SunLight
from taichi_pt.util.validation import Array


class _MeshKey(NamedTuple):
    """Nodes with equal keys share one converted mesh."""

    mesh_index: int
    morph_weights: tuple[float, ...]
    skin_index: int | None
    instancing_node_index: int | None  # set if the node uses EXT_mesh_gpu_instancing


def read_scene(file: BinaryIO, assets: AssetResolver) -> ImportedScene:
    document = Document(file.read(), assets)
    world_matrices, visible_nodes = evaluate_hierarchy(document.json)
    scene = flatten_nodes(_iter_mesh_references(document, world_matrices, visible_nodes), up="y")
    lights = get_extension(document.json, "KHR_lights_punctual").get("lights", [])
    bounds = None
    for index in visible_nodes:
        node, matrix = document.json["nodes"][index], world_matrices[index]
        light_index = get_extension(node, "KHR_lights_punctual").get("light")
        if (light_index is None and "camera" not in node) or not np.linalg.det(matrix):
            continue
        check_coordinate_range("node transforms", matrix)
        if light_index is not None:
            light = lights[light_index]
            scene.lights.append(_convert_light(light, matrix, _get_name(node, light)))
        if "camera" in node and scene.has_geometry:
            bounds = _estimate_bounds(scene) if bounds is None else bounds
            camera = document.json["cameras"][node["camera"]]
            scene.cameras.append(_convert_camera(camera, matrix, bounds))
    return scene


def _iter_mesh_references(
    document: Document, world_matrices: Array, visible_nodes: list[int]
) -> Iterator[MeshReference]:
    nodes, meshes = document.json.get("nodes", []), document.json.get("meshes", [])
    mesh_nodes = {index: nodes[index] for index in visible_nodes if "mesh" in nodes[index]}
    check_limit("instances", sum(count_instances(document, node) for node in mesh_nodes.values()))
    node_groups: dict[_MeshKey, list[tuple[Array, str]]] = {}
    for index, node in mesh_nodes.items():
        mesh = meshes[node["mesh"]]
        is_skinned = "skin" in node and any(
            "JOINTS_0" in primitive["attributes"] for primitive in mesh["primitives"]
        )
        instance_matrices = read_instance_matrices(document, node)
        # Only its joints transform a skinned mesh; the transform of its node is ignored.
        matrix = np.eye(4) if is_skinned else world_matrices[index]
        matrices = matrix[None] if instance_matrices is None else matrix @ instance_matrices
        key = _MeshKey(
            node["mesh"],
            tuple(node.get("weights", mesh.get("weights", ()))),
            node["skin"] if is_skinned else None,
            None if instance_matrices is None else index,
        )
        node_groups.setdefault(key, []).append((matrices, _get_name(node, mesh) or str(index)))
    variant_counts = Counter(key.mesh_index for key in node_groups)
    check_limit(
        "triangles and points",
        sum(
            count * count_triangles_and_points(document, index)
            for index, count in variant_counts.items()
        ),
    )
    material_indices = {
        primitive.get("material")
        for index in variant_counts
        for primitive in meshes[index]["primitives"]
    }
    materials = MaterialCache(document, material_indices - {None})
    for key, group in node_groups.items():
        joint_matrices = None
        if key.skin_index is not None:
            joint_matrices = compute_joint_matrices(document, key.skin_index, world_matrices)
        yield MeshReference(
            convert_mesh(document, materials, key.mesh_index, key.morph_weights, joint_matrices),
            np.concatenate([matrices for matrices, _ in group]),
            [name for matrices, name in group for _ in range(len(matrices))],
            is_instanced=key.instancing_node_index is not None,
        )


def _get_name(node: Json, attachment: Json) -> str | None:
    name = node.get("name") or attachment.get("name")
    return None if name is None else str(name)


def _convert_light(source: Json, matrix: Array, name: str | None) -> Light:
    position, direction = matrix[:3, 3], -matrix[:3, 2]
    color = clamp_value(source.get("color", (1, 1, 1)), maximum=MAX_RADIANCE)
    intensity = clamp_value(source.get("intensity", 1), maximum=MAX_RADIANCE)
    if source["type"] == "directional":
        return SunLight(direction, color, intensity, angle=0, name=name)
    if source["type"] != "spot":
        return PointLight(position, color, intensity, name=name)
    cone = source.get("spot", {})
    outer_angle = clamp_value(degrees(cone.get("outerConeAngle", pi / 4)), 0.1, 180)
    inner_angle = clamp_value(degrees(cone.get("innerConeAngle", 0)), 0, outer_angle)
    return SpotLight(position, direction, color, intensity, outer_angle, inner_angle, name=name)


def _convert_camera(source: Json, matrix: Array, bounds: Array) -> Camera:
    """Convert a camera. glTF stores no target, so it is set at the depth of the bounds' centre."""
    position, up = matrix[:3, 3], matrix[:3, 1] / np.linalg.norm(matrix[:3, 1])
    forward = -matrix[:3, 2] / np.linalg.norm(matrix[:3, 2])
    diagonal = float(np.linalg.norm(bounds[1] - bounds[0])) or 1
    target = position + forward * max((bounds.mean(axis=0) - position) @ forward, diagonal / 10)
    if "orthographic" in source:
        height = 2 * abs(source["orthographic"]["ymag"]) or None
        return Camera.orthographic(position, target, height, up=up)
    fov = clamp_value(degrees(source["perspective"]["yfov"]), 0.01, 179)
    return Camera(position, target, up=up, fov=fov)


def _estimate_bounds(scene: ImportedScene) -> Array:
    """Return the minimum and maximum corners of a subsample of the vertices and points."""
    arrays = [part.vertices for part in scene.parts] + [
        cloud.points for cloud in scene.point_clouds
    ]
    for parts, matrices, _ in scene.instances:
        arrays.append(matrices[:, :3] @ np.append(parts[0].vertices[0], 1))
    points = np.concatenate([array[:: max(len(array) // 1000, 1)] for array in arrays])
    return np.array([points.min(axis=0), points.max(axis=0)])
