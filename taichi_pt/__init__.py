"""A GPU path tracer for meshes in Python.

import taichi_pt as pt

pt.render("model.ply").save("model.png")
"""

from taichi_pt import _layout  # noqa: F401

# isort: split
from taichi_pt import cluster, scenes
from taichi_pt.device import backends, init
from taichi_pt.device.adapters import DeviceError
from taichi_pt.image.frame import Frame
from taichi_pt.importers.imported_scene import FileWarning
from taichi_pt.importers.loading import load
from taichi_pt.output.datasets.writing import write_dataset
from taichi_pt.output.notebook import show
from taichi_pt.output.video import save_animation
from taichi_pt.rendering.checkpoint import load_frame
from taichi_pt.rendering.render_loop import NoiseWarning, Progress
from taichi_pt.rendering.renderer import Renderer, render
from taichi_pt.scene.camera import Camera
from taichi_pt.scene.camera_rigs import hemisphere_cameras, orbit_cameras
from taichi_pt.scene.colormap import colormap
from taichi_pt.scene.environment import Environment
from taichi_pt.scene.lights import PointLight, SpotLight, SunLight
from taichi_pt.scene.materials import (
    Diffuse,
    Emissive,
    Glass,
    Metal,
    Phong,
    Principled,
    ShadowCatcher,
)
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.serialization import from_plain, to_plain
from taichi_pt.scene.shapes.instances import Instances
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.plane import Plane
from taichi_pt.scene.shapes.spheres import Spheres
from taichi_pt.scene.texture import Texture
from taichi_pt.viewer.launch import view

__all__ = [
    "Camera",
    "DeviceError",
    "Diffuse",
    "Emissive",
    "Environment",
    "FileWarning",
    "Frame",
    "Glass",
    "Instances",
    "Mesh",
    "Metal",
    "NoiseWarning",
    "Phong",
    "Plane",
    "PointLight",
    "Principled",
    "Progress",
    "Renderer",
    "Scene",
    "ShadowCatcher",
    "Spheres",
    "SpotLight",
    "SunLight",
    "Texture",
    "backends",
    "cluster",
    "colormap",
    "from_plain",
    "hemisphere_cameras",
    "init",
    "load",
    "load_frame",
    "orbit_cameras",
    "render",
    "save_animation",
    "scenes",
    "show",
    "to_plain",
    "view",
    "write_dataset",
]
