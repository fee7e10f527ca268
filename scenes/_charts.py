"""Spheres that show materials side by side."""

import numpy as np

from taichi_pt.scene.camera import Camera
from taichi_pt.scene.environment import Environment
from taichi_pt.scene.lights import PointLight, SunLight
from taichi_pt.scene.materials import Diffuse, Emissive, Glass, Material, Metal, Phong, Principled
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.plane import Plane
from taichi_pt.scene.shapes.spheres import Spheres
from taichi_pt.scene.texture import Texture
from taichi_pt.scenes._mesh_builders import make_quad
from taichi_pt.util.validation import Array


def _generate_dimple_normal_map() -> Array:
    """Return a normal map of one circular dimple."""
    y, x = np.meshgrid(np.linspace(1, -1, 32), np.linspace(-1, 1, 32), indexing="ij")
    depth = 0.6 * (x * x + y * y < 0.7)
    normals = np.dstack([-x * depth, -y * depth, np.ones_like(x)])
    return np.asarray(normals / np.linalg.norm(normals, axis=2, keepdims=True) / 2 + 0.5)


def materials() -> Scene:
    """A material chart.

    From the back row: metal, plastic and glass of increasing roughness, then the other materials.
    """
    roughness_values = (0, 0.15, 0.3, 0.45, 0.65, 0.9)
    metals = ("silver", "gold", "copper", "chromium", "nickel", "aluminium")
    rows: list[list[Material]] = [
        [
            Metal(name, roughness=roughness)
            for name, roughness in zip(metals, roughness_values, strict=True)
        ],
        [Principled((0.03, 0.16, 0.5), roughness=roughness) for roughness in roughness_values],
        [
            Glass(),
            Glass(color="#e89a40"),
            *(Glass(roughness=roughness) for roughness in roughness_values[1:5]),
        ],
        [
            Diffuse("#c07a50", roughness=1),
            Phong("#2f8a4a", 0.15, 60),
            Principled("#b01818", metallic=1, roughness=0.5, clearcoat=1),
            Principled("#30103c", roughness=1, specular=0, sheen_color="#e0a0ff"),
            Principled(
                0.8, roughness=0.3, normal=Texture(_generate_dimple_normal_map(), scale=(20, 10))
            ),
            Principled(Texture("noise", colors=("#202830", "#f0e8d8"), scale=3), roughness=0.2),
        ],
    ]
    scene = Scene(
        Plane(material=Diffuse(Texture("checker", colors=(0.25, 0.45), scale=2)), name="floor"),
        camera=Camera((0, 10.5, 11), (0, 0.1, 0.25), fov=25),
        environment=Environment((0.25, 0.28, 0.33)),
    )
    light_quad = make_quad((-6, 7, -1), (3, 1, 0), (0, 0, 4))
    scene.add(
        Mesh(light_quad, Emissive((1, 0.95, 0.88), 18, two_sided=False), smooth=False, name="lamp")
    )
    for z, row in enumerate(rows):
        for x, material in enumerate(row):
            scene.add(Spheres((1.2 * x - 3, 0.5, 1.6 * z - 2.4), 0.5, material))
    return scene


def spheres() -> Scene:
    """Metal and plastic spheres at three roughnesses, above one triangle for each culling mode.

    The triangles face the camera, so the front-culled one is visible only in shadows and
    reflections.
    """
    scene = Scene(
        Plane((0, -1, 0), material=Diffuse(0.6), name="floor"),
        Plane((0, 0, -4), (0, 0, 1), Diffuse((0.42, 0.46, 0.52)), name="wall"),
        PointLight((0, 6, 4), (1, 0.75, 0.55), 30),
        PointLight((-7, 3, 6), (1, 0.85, 0.65), 90),
        PointLight((4, 2, 7), (0.45, 0.55, 0.8), 30),
        SunLight((-0.4, -0.8, -0.6), irradiance=0.5, angle=0),
        camera=Camera((0, 3, 10), (0, 2.3, 0), fov=42),
    )
    vertices = np.array([(-0.75, -0.5, 0), (0.75, -0.5, 0), (0, 0.9, 0)])
    for x, roughness, cull in zip((-2, 0, 2), (1, 0.55, 0.2), ("back", "front", None), strict=True):
        scene.add(Spheres((x, 4, 0), 0.8, Metal("silver", roughness=roughness)))
        scene.add(Spheres((x, 2.1, 0), 0.8, Principled((0.5, 0.06, 0.04), roughness=roughness)))
        triangle = vertices + (x, 0, 0), [(0, 1, 2)]
        scene.add(Mesh(triangle, Diffuse(0.85), cull=cull, smooth=False, name=f"cull={cull}"))
    return scene
