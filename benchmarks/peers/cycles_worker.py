"""Builds the scene that `cycles.py` wrote to a directory, and renders it for each input line.

It runs in Blender's Python, so it does not import taichi_pt.
"""

import json
import sys
from math import acos, pi, radians
from pathlib import Path
from time import perf_counter
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

_WRAP_MODES = {"repeat": "REPEAT", "clamp": "EXTEND", "mirror": "MIRROR"}
_PRINCIPLED_INPUTS = {
    "Base Color": "base_color",
    "Metallic": "metallic",
    "Roughness": "roughness",
    "IOR": "ior",
    "Alpha": "opacity",
    "Transmission Weight": "transmission",
    "Coat Weight": "clearcoat",
    "Coat Roughness": "clearcoat_roughness",
    "Sheen Tint": "sheen_color",
    "Sheen Roughness": "sheen_roughness",
}


def _add_node(
    tree: Any, type_name: str, inputs: dict[Any, Any] | None = None, **settings: Any
) -> Any:
    """Add a shader node and return its first output socket.

    Each value of `inputs` is a constant, a texture description, or another node's output socket.
    """
    node = tree.nodes.new(f"ShaderNode{type_name}")
    for name, value in settings.items():
        setattr(node, name, value)
    for name, value in (inputs or {}).items():
        socket = node.inputs[name]
        if isinstance(value, dict):
            value = _add_texture_nodes(tree, value)
        if isinstance(value, bpy.types.NodeSocket):
            tree.links.new(value, socket)
        elif socket.type == "VALUE":
            socket.default_value = value
        else:
            socket.default_value = [*np.broadcast_to(value, 3), 1][: len(socket.default_value)]
    return node.outputs[0] if node.outputs else None


def _create_image(pixels: Any) -> Any:
    image = bpy.data.images.new("", pixels.shape[1], pixels.shape[0], float_buffer=True)
    rgba = np.dstack([pixels[::-1], np.ones(pixels.shape[:2])])
    image.pixels.foreach_set(rgba.astype(np.float32).ravel())
    image.pack()
    return image


def _add_texture_nodes(tree: Any, texture: dict[str, Any]) -> Any:
    matrix, rotation = texture["matrix"], radians(texture["rotation"])
    unrotated = (
        np.array([[np.cos(rotation), np.sin(rotation)], [-np.sin(rotation), np.cos(rotation)]])
        @ matrix
    )
    mapping = {
        "Vector": _add_node(tree, "UVMap"),
        "Location": (*matrix[:, 2], 0),
        "Rotation": (0, 0, rotation),
        "Scale": (unrotated[0, 0], unrotated[1, 1], 1),
    }
    return _add_node(
        tree,
        "TexImage",
        {"Vector": _add_node(tree, "Mapping", mapping)},
        image=_create_image(texture["pixels"]),
        extension=_WRAP_MODES[texture["wrap"][0]],
        interpolation="Linear" if texture["filter"] == "linear" else "Closest",
    )


def _add_shader_nodes(tree: Any, description: dict[str, Any]) -> Any:
    if description["type"] == "Emissive":
        backfacing = tree.nodes.new("ShaderNodeNewGeometry").outputs["Backfacing"]
        emission = _add_node(
            tree, "Emission", {"Color": description["color"], "Strength": description["strength"]}
        )
        return _add_node(tree, "MixShader", {0: backfacing, 1: emission})
    inputs = {"Roughness": description.get("roughness", 0)}
    if description["normal"]:
        inputs["Normal"] = _add_node(tree, "NormalMap", {"Color": description["normal"]})
    if description["type"] == "Diffuse":
        return _add_node(tree, "BsdfDiffuse", inputs | {"Color": description["color"]})
    if description["type"] == "Glass":
        inputs |= {"Color": 1, "IOR": description["ior"]}
        return _add_node(tree, "BsdfGlass", inputs, distribution="GGX")
    if description["type"] == "Metal":
        inputs |= {"IOR": description["eta"], "Extinction": description["k"]}
        settings = {"distribution": "GGX", "fresnel_type": "PHYSICAL_CONDUCTOR"}
        return _add_node(tree, "BsdfMetallic", inputs, **settings)
    if description["type"] == "Phong":
        inputs |= {
            "Base Color": description["color"],
            "Roughness": (2 / (description["exponent"] + 2)) ** 0.25,
        }
    else:
        inputs |= {name: description[key] for name, key in _PRINCIPLED_INPUTS.items()}
        inputs["Sheen Weight"] = float(description["sheen_color"] != [0, 0, 0])
    return _add_node(tree, "BsdfPrincipled", inputs)


def _create_material(description: dict[str, Any]) -> Any:
    material = bpy.data.materials.new("")
    tree = material.node_tree
    tree.nodes.clear()
    _add_node(tree, "OutputMaterial", {"Surface": _add_shader_nodes(tree, description)})
    material.cycles.emission_sampling = "FRONT"
    return material


def _add_object(data: Any, matrix: Any) -> Any:
    obj = bpy.data.objects.new("", data)
    obj.matrix_world = matrix
    bpy.context.scene.collection.objects.link(obj)
    return obj


def _add_mesh(description: dict[str, Any], materials: list[Any]) -> None:
    mesh, faces = bpy.data.meshes.new(""), description["faces"]
    mesh.from_pydata(description["vertices"].tolist(), [], faces.tolist())
    if description["uv"] is not None:
        mesh.uv_layers.new().data.foreach_set(
            "uv", description["uv"][faces].astype(np.float32).ravel()
        )
    if description["normals"] is not None:
        mesh.shade_smooth()
        mesh.normals_split_custom_set_from_vertices(description["normals"].tolist())
    mesh.materials.append(materials[description["material"]])
    for transform in description["transforms"]:
        _add_object(mesh, Matrix(transform.tolist()))


def _add_light(description: dict[str, Any]) -> None:
    light = bpy.data.lights.new("", description["type"].removesuffix("Light").upper())
    light.color, light.shadow_soft_size = description["color"], 0
    light.energy = description.get("irradiance") or 4 * pi * description.get("intensity", 0)
    if light.type == "SUN":
        light.angle = radians(description["angle"])
    elif light.type == "SPOT":
        cutoff, fade = description["fade"]
        light.spot_size, light.spot_blend = 2 * acos(1 - cutoff), fade / cutoff
    rotation = (
        Vector(description.get("direction", (0, 0, -1)))
        .to_track_quat("-Z", "Y")
        .to_matrix()
        .to_4x4()
    )
    _add_object(light, Matrix.Translation(description.get("position", (0, 0, 0))) @ rotation)


def _add_camera(description: dict[str, Any], focus: float) -> None:
    camera, matrix = bpy.data.cameras.new(""), np.eye(4)
    matrix[:3] = np.vstack([description["basis"] * [[1], [1], [-1]], description["position"]]).T
    camera.sensor_fit, camera.clip_start, camera.clip_end = "VERTICAL", 1e-4 * focus, 1e4 * focus
    camera.angle = radians(description["fov"])
    if description["height"]:
        camera.type, camera.ortho_scale = "ORTHO", description["height"]
    if description["aperture"]:
        camera.dof.use_dof, camera.dof.focus_distance = True, focus
        camera.dof.aperture_fstop = camera.lens / 1000 / description["aperture"]
    bpy.context.scene.camera = _add_object(camera, Matrix(matrix.tolist()))


def _add_environment(description: dict[str, Any]) -> None:
    world = bpy.context.scene.world = bpy.data.worlds.new("")
    tree, color = world.node_tree, description["radiance"]
    tree.nodes.clear()
    if color.ndim > 1:
        rotation = {
            "Vector": _add_node(tree, "TexCoord"),
            "Rotation": Matrix(description["axes"]).to_euler(),
        }
        color = _add_node(
            tree,
            "TexEnvironment",
            {0: _add_node(tree, "Mapping", rotation)},
            image=_create_image(color),
        )
    _add_node(tree, "OutputWorld", {"Surface": _add_node(tree, "Background", {"Color": color})})


def _configure_render(description: dict[str, Any], path: Path) -> None:
    """Disable clamping, glossy blur and denoising. Keep the default light tree and sampler."""
    render, cycles = bpy.context.scene.render, bpy.context.scene.cycles
    render.engine, render.use_persistent_data, render.filepath = "CYCLES", True, str(path)
    render.resolution_x, render.resolution_y = description["size"]
    render.image_settings.file_format, render.image_settings.color_depth = "OPEN_EXR", "32"
    cycles.use_adaptive_sampling = cycles.use_denoising = False
    cycles.sample_clamp_indirect = cycles.blur_glossy = cycles.light_sampling_threshold = 0
    cycles.pixel_filter_type, cycles.use_guiding = "BOX", description["guiding"]
    for type_name in ("max", "diffuse", "glossy", "transmission"):
        setattr(cycles, f"{type_name}_bounces", description["max_bounces"] - 1)


def main(directory: Path) -> None:
    arrays = np.load(directory / "arrays.npz")
    description = json.loads(
        (directory / "scene.json").read_text(),
        object_hook=lambda item: arrays[item["array"]] if "array" in item else item,
    )
    bpy.ops.wm.read_factory_settings(use_empty=True)
    _configure_render(description, directory / "image.exr")
    materials = [_create_material(material) for material in description["materials"]]
    for mesh in description["meshes"]:
        _add_mesh(mesh, materials)
    for light in description["lights"]:
        _add_light(light)
    _add_camera(description["camera"], description["focus"])
    if "environment" in description:
        _add_environment(description["environment"])
    for line in sys.stdin:
        bpy.context.scene.cycles.samples, bpy.context.scene.cycles.seed = map(int, line.split())
        bpy.context.scene.update_tag()  # Otherwise persistent data keeps the old values.
        start_time = perf_counter()
        bpy.ops.render.render(write_still=True)
        print(f"\nseconds {perf_counter() - start_time}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
