"""The time from a scene edit until the renderer can trace again.

Run each function in its own process.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from trimesh.transformations import rotation_matrix

from taichi_pt import device, scenes
from taichi_pt.benchmarks.timing import time_call
from taichi_pt.rendering.renderer import Renderer
from taichi_pt.scene.camera import Camera
from taichi_pt.scene.environment import Environment
from taichi_pt.scene.materials import Diffuse
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.spheres import Spheres

_IMAGE_SIZE = (64, 64)
_WARM_UP_FRAMES = 2


def time_transform_edit(backend: str) -> float:
    """Return the median seconds to rotate and translate the largest mesh of `hall`."""
    device.init(backend)
    scene = scenes.hall()
    mesh = max(
        (shape for shape in scene.shapes if isinstance(shape, Mesh)),
        key=lambda shape: len(shape.faces),
    )
    initial_transform, centroid = mesh.transform, mesh.vertices.mean(axis=0)

    def edit_transform(step: int) -> None:
        rotation = rotation_matrix(0.01 * (step + 1), (0, 1, 0), centroid)
        mesh.transform = initial_transform @ rotation + 0.01 * step * np.eye(4, k=3)

    return _time_median_edit(scene, edit_transform)


def time_material_edit(backend: str) -> float:
    device.init(backend)
    scene = scenes.hall()
    mesh = next(shape for shape in scene.shapes if isinstance(shape, Mesh) and not shape.emits)
    return _time_median_edit(scene, lambda step: setattr(mesh, "material", Diffuse(step / 50)))


def time_vertex_edit(backend: str, bunny: Path | None) -> float:
    device.init(backend)
    scene = scenes.bunny(bunny)
    mesh = max(
        (shape for shape in scene.shapes if isinstance(shape, Mesh)),
        key=lambda shape: len(shape.faces),
    )
    rest_vertices, field = mesh.vertices, mesh.fields.vertices
    size = np.ptp(rest_vertices, axis=0).max()

    def simulate_step(step: int) -> None:
        field.from_numpy(
            (
                rest_vertices + 0.03 * size * np.sin(step / 3 + 6 * rest_vertices[:, ::-1] / size)
            ).astype("f4")
        )

    return _time_median_edit(scene, lambda _: mesh.update(), simulate_step)


def time_particle_edit(backend: str, particle_count: int = 10**6) -> float:
    """Return the mean seconds per frame of a vortex, including the BVH rebuilds that it causes.

    Particles at unit distance from the axis rotate by one degree per frame.
    """
    device.init(backend)
    ti = device.import_taichi()
    points = np.random.default_rng(0).uniform(-1, 1, (particle_count, 3)).astype("f4")
    centers = ti.ndarray(ti.f32, points.shape)
    centers.from_numpy(points)
    spheres = Spheres(centers, 0.4 / particle_count ** (1 / 3))
    scene = Scene(spheres, camera=Camera((0, 2, 5), (0, 0, 0)), environment=Environment(1))
    rotation = np.exp(1j * np.radians(1) * np.hypot(points[:, 0], points[:, 1])).astype(
        np.complex64
    )

    def simulate_step(_: int) -> None:
        rotated = (points[:, 0] + 1j * points[:, 1]) * rotation
        points[:, 0], points[:, 1] = rotated.real, rotated.imag
        centers.from_numpy(points)

    return float(np.mean(_time_edits(scene, lambda _: spheres.update(), simulate_step, 40)))


def _time_median_edit(scene: Scene, *callbacks: Any) -> float:
    return float(np.median(_time_edits(scene, *callbacks)))


def _time_edits(
    scene: Scene,
    edit_scene: Callable[[int], Any],
    simulate_step: Callable[[int], Any] = int,
    frame_count: int = 20,
) -> list[float]:
    renderer, times = Renderer(scene, _IMAGE_SIZE), []
    renderer.render(1)

    def apply_edit(step: int) -> None:
        edit_scene(step)
        renderer.prepare()
        device.synchronize_device()

    for step in range(_WARM_UP_FRAMES + frame_count):
        simulate_step(step)
        device.synchronize_device()
        times.append(time_call(partial(apply_edit, step))[0])
    return times[_WARM_UP_FRAMES:]
