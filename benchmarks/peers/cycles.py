"""Exports a scene to Blender's Cycles, which runs in a separate Python interpreter with `bpy`.

The scene is passed as JSON and arrays, and `cycles_worker.py` builds, renders and times it.
"""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from math import dist
from pathlib import Path
from typing import Any

import numpy as np

from taichi_pt.benchmarks.peers.common import bake_texture, get_submeshes, triangulate_plane
from taichi_pt.image.io import read_image
from taichi_pt.scene.camera import compute_orbit_direction, get_upright_axes
from taichi_pt.scene.lights import Light, SpotLight, SunLight
from taichi_pt.scene.materials import Material, Metal
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.scene.shapes.instances import Instances
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.plane import Plane
from taichi_pt.scene.shapes.shape import Shape
from taichi_pt.scene.shapes.spheres import Spheres
from taichi_pt.scene.texture import Texture
from taichi_pt.scenes._mesh_builders import triangulate_grid
from taichi_pt.util.validation import Array

_COLOR_PARAMETERS = ("color", "base_color", "sheen_color", "specular_color")
_SPHERE_RINGS = 48


class CyclesRenderer:
    """A context manager. It accepts the same scenes as `MitsubaRenderer`, except shape colors."""

    def __init__(
        self,
        interpreter: Path,
        scene: Scene,
        size: tuple[int, int],
        max_bounces: int,
        guiding: bool,
    ) -> None:
        self._directory, self._arrays = tempfile.TemporaryDirectory(), dict[str, Array]()
        self._material_indices: dict[Material, int] = {}
        camera, axes = scene.camera, get_upright_axes(scene.up)
        assert camera is not None
        description = {
            "size": size,
            "max_bounces": max_bounces,
            "guiding": guiding,
            "camera": vars(camera) | {"basis": camera.compute_basis(scene.up)},
            "focus": camera.focus or dist(camera.position, camera.target),
            "meshes": [
                mesh for shape in scene.shapes for mesh in self._export_meshes(shape, scene)
            ],
            "materials": [self._export_material(material) for material in self._material_indices],
            "lights": [_export_light(obj) for obj in scene.objects if isinstance(obj, Light)],
        }
        if (environment := scene.environment) is not None:
            forward = compute_orbit_direction(-axes[2], axes[1], environment.rotation, 0)
            description["environment"] = {
                "radiance": np.multiply(environment.source, environment.strength),
                "axes": np.array([forward, np.cross(axes[1], forward), axes[1]]),
            }
        directory = Path(self._directory.name)
        (directory / "scene.json").write_text(json.dumps(description, default=self._store_array))
        np.savez(directory / "arrays.npz", allow_pickle=False, **self._arrays)
        with (directory / "log.txt").open("w") as log:
            # -I keeps this directory off `sys.path`, where `cycles.py` would shadow Blender's.
            command: list[Any] = [
                interpreter,
                "-I",
                Path(__file__).with_name("cycles_worker.py"),
                directory,
            ]
            self._worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )

    def __enter__(self) -> "CyclesRenderer":  # noqa: PYI034
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.kill()
        self._worker.communicate()
        self._directory.cleanup()

    def render(self, samples: int, seed: int) -> tuple[float, Array]:
        """Return the render time in seconds, and the image."""
        assert self._worker.stdin and self._worker.stdout
        directory = Path(self._directory.name)
        print(samples, seed, file=self._worker.stdin, flush=True)
        for line in self._worker.stdout:
            if line.startswith("seconds "):
                return float(line.split()[1]), read_image(directory / "image.exr")[..., :3]
        last_log_line = (directory / "log.txt").read_text().strip().rpartition("\n")[2]
        raise RuntimeError(f"The Cycles process exited: {last_log_line}")

    def _store_array(self, array: Array) -> dict[str, str]:
        self._arrays[name := f"array{len(self._arrays)}"] = array
        return {"array": name}

    def _export_meshes(self, shape: Shape, scene: Scene) -> Iterator[dict[str, Any]]:
        transforms = np.eye(4)[None]
        if isinstance(shape, Spheres):
            submeshes = [(_tessellate_sphere(scene.up), shape.effective_material)]
            transforms = np.tile(np.eye(4), (len(shape.centers), 1, 1))
            transforms[:, :3, :3] *= shape.radii.reshape(-1, 1, 1)
            transforms[:, :3, 3] = shape.centers
        elif isinstance(shape, Plane):
            submeshes = [(triangulate_plane(shape, scene), shape.effective_material)]
        elif isinstance(shape, Mesh):
            submeshes = get_submeshes(shape)
        else:
            assert isinstance(shape, Instances)
            submeshes, transforms = get_submeshes(shape.mesh), shape.transforms
        for geometry, material in submeshes:
            yield {
                "vertices": geometry.vertices,
                "faces": geometry.faces,
                "normals": None if geometry.normals is None else geometry.compute_vertex_normals(),
                "uv": geometry.uvs[0] if geometry.uvs else None,
                "material": self._material_indices.setdefault(
                    material, len(self._material_indices)
                ),
                "transforms": transforms,
            }

    def _export_material(self, material: Material) -> dict[str, Any]:
        values = {"type": type(material).__name__} | vars(material)
        if isinstance(material, Metal) and material.k is None:
            values["k"] = 3.0
        for name, value in values.items():
            if isinstance(value, Texture):
                pixels = bake_texture(value, name in _COLOR_PARAMETERS)
                values[name] = vars(value) | {"pixels": pixels, "matrix": value.matrix}
        return values


def _export_light(light: Light) -> dict[str, Any]:
    names = ["color", "direction", "irradiance", "angle"]
    if not isinstance(light, SunLight):
        names = ["color", "position", "intensity"]
        names += ["direction", "angle", "fade"] * isinstance(light, SpotLight)
    return {"type": type(light).__name__} | {name: getattr(light, name) for name in names}


def _tessellate_sphere(up: str) -> Geometry:
    """Return a unit sphere with UVs, because Cycles has no analytic sphere that takes a texture."""
    v, u = np.mgrid[0 : 1 : (_SPHERE_RINGS + 1) * 1j, 0 : 1 : (2 * _SPHERE_RINGS + 1) * 1j]
    azimuth, ring_radius = 2 * np.pi * (u - 0.5), np.sin(np.pi * v)
    points = np.dstack(
        [ring_radius * np.sin(azimuth), -np.cos(np.pi * v), ring_radius * np.cos(azimuth)]
    )
    vertices, faces = triangulate_grid(points @ get_upright_axes(up))
    return Geometry(vertices, faces, vertices, uvs=(np.column_stack([u.ravel(), v.ravel()]),))
