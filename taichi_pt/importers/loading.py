"""Construction of a `Scene` from an imported model."""

import os
from typing import Any

from taichi_pt.importers.point_clouds import estimate_point_radius
from taichi_pt.importers.registry import import_source
from taichi_pt.scene.editable import SceneObject
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.instances import Instances
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.spheres import Spheres
from taichi_pt.scene.shapes.triangles import Triangles


def load(
    source: Any,
    up: str | None = None,
    studio: bool | None = None,
    *,
    asset_root: str | os.PathLike[str] | None = None,
) -> Scene:
    """Load a file or a trimesh object as a scene, with its materials, lights and cameras.

    The scene uses the first camera that has the model in view, or else automatic framing. Studio
    lighting is added unless the model's own lights illuminate most of it, and `exposure` is set
    for those lights. A model may reference only files in its own directory and in `asset_root`.
    """
    imported = import_source(source, asset_root)
    scene = Scene(up=(imported.up or "y") if up is None else up, studio=studio)
    for part in imported.parts:
        scene.add(Mesh(Triangles([part]), name=part.name))
    for parts, transforms, name in imported.instances:
        scene.add(Instances(Mesh(Triangles(parts)), transforms, name=name))
    for points, colors, name in imported.point_clouds:
        scene.add(Spheres(points, estimate_point_radius(points), colors=colors, name=name))
    for light in imported.lights:
        scene.add(light).from_file = True
    scene.cameras = imported.cameras

    if scene.shapes and (scene.lights or scene.cameras):
        scene.camera, _, scene.exposure = scene.choose_lighting()
        scene.studio_strength = 2 ** (-scene.exposure - (scene.exposure < 0))
    return scene


def convert_to_scene(source: Any, asset_root: str | os.PathLike[str] | None = None) -> Scene:
    """Return a scene for `source`: a `Scene`, a scene object, or any argument of `load`."""
    if isinstance(source, Scene):
        return source
    return Scene(source) if isinstance(source, SceneObject) else load(source, asset_root=asset_root)
