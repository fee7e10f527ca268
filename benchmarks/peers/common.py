"""Converts shapes and textures into plain arrays that every peer renderer accepts."""

from dataclasses import replace
from math import dist
from typing import Any

import numpy as np

from taichi_pt import device
from taichi_pt.image.color import srgb_to_linear
from taichi_pt.scene.materials import Material
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.plane import Plane
from taichi_pt.scene.shapes.triangles import Triangles
from taichi_pt.scene.texture import CHANNELS, Texture
from taichi_pt.util.validation import Array

_PLANE_HALF_EXTENT = 100  # relative to the camera's target distance


def bake_texture(texture: Texture, is_color: bool, scale: Any = 1) -> Array:
    """Return linear RGB with the channel, colors and strength of `texture` applied, times `scale`.

    Procedural noise is replaced by a constant.
    """
    pixels = np.full((2, 2, 1), 0.5) if texture.pixels is None else texture.pixels
    channel_indices = [0, 1, 2] if pixels.shape[2] > 2 else [0, 0, 0]
    if texture.channel == "a":
        pixels, channel_indices = pixels if texture.has_alpha else np.ones((2, 2, 1)), [-1] * 3
    elif texture.channel:
        channel_indices = [channel_indices[CHANNELS.index(texture.channel)]] * 3
    pixels = pixels[..., channel_indices]
    if pixels.dtype.kind == "u":
        pixels = pixels / np.float32(np.iinfo(pixels.dtype).max)
        if is_color and texture.srgb is not False:
            pixels = srgb_to_linear(pixels)
    low, high = np.array(texture.colors) * (texture.strength if is_color else 1) * scale
    return np.asarray(low + pixels * (high - low), np.float32)


def triangulate_plane(plane: Plane, scene: Scene) -> Geometry:
    assert scene.camera is not None
    right, _, front = plane.compute_basis(scene.up)
    half_extent = _PLANE_HALF_EXTENT * dist(scene.camera.position, scene.camera.target)
    uvs = half_extent * np.array([(-1.0, -1), (1, -1), (1, 1), (-1, 1)])
    vertices = plane.point + uvs @ [right, -front]
    return Geometry(vertices, np.array([(0, 1, 2), (0, 2, 3)]), uvs=(uvs,))


def get_submeshes(mesh: Mesh, is_tinted: bool = False) -> list[tuple[Geometry, Material]]:
    """Return world-space submeshes with our shading normals, since peers have no crease angle."""
    submeshes = mesh.get_world_parts(is_tinted)
    if mesh.smooth is False:
        return [(replace(geometry, normals=None), material) for geometry, material in submeshes]
    return [
        (_add_shading_normals(geometry, mesh.smooth), material) for geometry, material in submeshes
    ]


def _add_shading_normals(geometry: Geometry, smooth: bool | None) -> Geometry:
    if geometry.normals is not None and not smooth and geometry.normals.any(axis=1).all():
        return geometry
    with device.kernel_scope():
        from taichi_pt.benchmarks.geometry_readback import (
            compile_geometry,
            read_vertex_indices,
            unpack_corners,
        )

        positions_only = Geometry(geometry.vertices, geometry.faces)
        compiled = compile_geometry([Mesh(Triangles([positions_only]), smooth=smooth)])
        vertex_indices = read_vertex_indices(compiled).ravel()
        normals = np.zeros((len(vertex_indices), 3), np.float32)
        unpack_corners(compiled.buffers.faces, len(vertex_indices), normals.reshape(-1))
    # One vertex for each distinct pair of position and normal.
    keys = vertex_indices + 1j * (normals @ np.sqrt([2, 3, 5]))
    _, first_indices, faces = np.unique(keys, return_index=True, return_inverse=True)
    uvs = tuple(uv[vertex_indices[first_indices]] for uv in geometry.uvs)
    return Geometry(
        geometry.vertices[vertex_indices[first_indices]],
        faces.reshape(-1, 3),
        normals[first_indices],
        uvs=uvs,
    )
