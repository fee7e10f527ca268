"""The scenes and settings with which all renderers are compared."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from taichi_pt import scenes
from taichi_pt.importers.loading import load
from taichi_pt.rendering.renderer import Renderer
from taichi_pt.scene.camera import frame_points
from taichi_pt.scene.environment import Environment
from taichi_pt.scene.materials import Diffuse, Emissive, Glass, Material, Metal, Principled
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.instances import Instances
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.plane import Plane
from taichi_pt.scene.shapes.spheres import Spheres
from taichi_pt.scene.shapes.triangles import Triangles
from taichi_pt.util.validation import Array

MAX_BOUNCES = 7


@dataclass(frozen=True)
class BenchmarkCase:
    scene: str  # the name of a built-in scene, or a file path
    size: tuple[int, int] = (128, 128)
    samples: int = 256
    seed_count: int = 4
    bunny: Path | None = None

    @property
    def total_samples(self) -> int:
        return self.size[0] * self.size[1] * self.samples

    def build_scene(self) -> Scene:
        """Return the scene without the features that a peer renderer lacks."""
        if self.scene not in scenes.BY_NAME:
            return self._load_scene_file()
        scene = scenes.bunny(self.bunny) if self.scene == "bunny" else scenes.BY_NAME[self.scene]()
        for shape in scene.shapes:
            shape = shape.mesh if isinstance(shape, Instances) else shape
            assert isinstance(shape, Mesh | Spheres | Plane)
            shape.material = shape.material and _make_portable_material(shape.material)
        return scene

    def create_renderer(self, scene: Scene, light_sampling: str = "auto") -> Renderer:
        return Renderer(
            scene, self.size, max_bounces=MAX_BOUNCES, filter="box", light_sampling=light_sampling
        )

    def _load_scene_file(self) -> Scene:
        """Also remove vertex colors, and replace the studio lighting by an environment map."""
        scene, points = load(self.scene), []
        has_studio = scene.has_studio
        for shape in scene.shapes:
            if isinstance(shape, Mesh):
                scene.remove(shape)
                points.append(scene.add(_make_portable_mesh(shape)).vertices)
            elif isinstance(shape, Instances):
                shape.mesh = _make_portable_mesh(shape.mesh)
                vertex_subset = shape.mesh.vertices[:: len(shape.mesh.vertices) // 64 + 1]
                transformed = vertex_subset @ shape.transforms[:, :3, :3].transpose(0, 2, 1)
                points.append((transformed + shape.transforms[:, None, :3, 3]).reshape(-1, 3))
            elif isinstance(shape, Spheres):
                shape.colors = None
                points.append(shape.centers)
        aspect = self.size[0] / self.size[1]
        scene.camera = scene.camera or frame_points(np.concatenate(points), scene.up, aspect)
        if has_studio:
            scene.environment = Environment(_generate_environment_map(), scene.studio_strength)
        scene.studio = False
        return scene


def _make_portable_material(material: Material) -> Material:
    """Remove multiple scattering and absorption. Make emitters one-sided and non-reflective."""
    match material:
        case Metal(eta=eta, k=k, roughness=roughness) if k is not None:
            return Metal(eta=eta, k=k, roughness=roughness, multiscatter=False)
        case Glass():
            return Glass(material.ior, material.roughness, multiscatter=False)
        case Emissive():
            return Emissive(material.color, material.strength, two_sided=False)
        case Principled(emits=True):
            return Emissive(material.emission, material.emission_strength, two_sided=False)
    return material


def _make_portable_mesh(mesh: Mesh) -> Mesh:
    """Also remove vertex colors, and the layers that Mitsuba tints differently."""
    submeshes = []
    for geometry, _ in mesh.get_world_parts():
        material = _make_portable_material(geometry.material or Diffuse())
        if isinstance(material, Principled):
            material = replace(material, specular_color=1, sheen_color=0, attenuation_color=1)
        submeshes.append(replace(geometry, colors=None, alphas=None, material=material))
    return Mesh(Triangles(submeshes))


def _generate_environment_map() -> Array:
    """Return a vertical gradient with one Gaussian light source."""
    row, column = np.mgrid[:64, :128]
    return np.asarray(0.6 - row / 128 + 6 * np.exp(-((row - 17) ** 2 + (column - 15) ** 2) / 50))
