"""Scenes that use every feature at once, or very many spheres or instances."""

from pathlib import Path

import numpy as np

import taichi_pt as pt
from taichi_pt.benchmarks.timing import time_call


def build_all_features_scene() -> pt.Scene:
    """Return the `materials` scene, plus one object for each feature that it lacks."""
    scene, environment_image = pt.scenes.materials(), np.linspace(1, 0, 32 * 64).reshape(32, 64)
    scene.environment = pt.Environment(environment_image)
    scene.camera = pt.Camera((0, 5, 9), (0, 0, 0), aperture=0.1)
    vertices, faces = np.eye(3) + (0, 1, 0), [(0, 1, 2)]
    translucent_triangle = pt.Mesh(
        (vertices, faces), pt.Principled(opacity=0.5), colors=np.eye(3), cull="back"
    )
    scene.add(pt.Instances(translucent_triangle, [np.eye(4), np.diag([-1, 1, 1, 1])]))
    scene.add(pt.Mesh((vertices + 1, faces), pt.Emissive(pt.Texture("checker"))))
    scene.add(pt.SpotLight((0, 4, 0), (0, -1, 0), intensity=9))
    scene.add(pt.SunLight((1, -1, 0)))
    return scene


def time_million_spheres() -> float:
    """Return the seconds from arrays to the first sample at 256 x 256, excluding compilation."""
    rng = np.random.default_rng(0)
    centers, colors = rng.normal(size=(10**6, 3)), rng.random((10**6, 3))

    def render_first_sample(count: int) -> None:
        spheres = pt.Spheres(centers[:count], 0.01, colors=colors[:count])
        pt.render(spheres, size=(256, 256), samples=1)

    render_first_sample(10)
    return min(time_call(lambda: render_first_sample(10**6))[0] for _ in range(3))


def measure_instancing_megabytes(bunny: Path | None) -> float:
    """Return the device memory of a scene with 10,000 instances of the bunny."""
    mesh = next(shape for shape in pt.scenes.bunny(bunny).shapes if shape.name == "bunny")
    assert isinstance(mesh, pt.Mesh)
    transforms = np.tile(np.eye(4), (10_000, 1, 1))
    transforms[:, 0, 3], transforms[:, 2, 3] = 2 * np.array(np.divmod(np.arange(10_000), 100))
    return pt.Renderer(pt.Scene(pt.Instances(mesh, transforms)), (8, 8)).scene_bytes / 1e6
