"""Shapes and assertions that the tests of scene compilation and lights share."""

import numpy as np
import taichi as ti
import trimesh
from helpers import make_top_camera

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.compiler.device_scene import DeviceScene
from taichi_pt.compiler.options import Options
from taichi_pt.compiler.view import compile_view

CAMERA = pt.Camera((0.3, 2.5, 7), (0, 0.5, 0))
ICOSPHERE, BOX = trimesh.creation.icosphere(1, 0.6), trimesh.creation.box((0.9, 0.9, 0.9))


def create_device_array(points):
    device.get_adapter()
    array = ti.ndarray(ti.f32, points.shape)
    array.from_numpy(np.float32(points))
    return array


def assert_matches_fresh_renderer(renderer, samples=48):
    """Compare AOVs exactly, and radiance within noise, since the emitter order may differ."""
    fresh = pt.Renderer(renderer.scene, renderer.size, max_bounces=renderer.max_bounces)
    actual, expected = renderer.render(samples), fresh.render(samples)
    is_equal = (actual.object_id == expected.object_id) & (
        actual.instance_id == expected.instance_id
    )
    is_equal &= np.isclose(actual.depth, expected.depth, rtol=1e-4)
    is_equal &= np.isclose(actual.normal, expected.normal, atol=2e-3).all(axis=2)
    assert is_equal.mean() > 0.995
    assert np.abs(actual.albedo - expected.albedo).mean() < 1e-3
    assert np.abs(actual.emission - expected.emission).mean() < 1e-3
    differences = (actual.direct + actual.indirect - expected.direct - expected.indirect).sum(
        axis=2
    )
    assert abs(differences.mean()) < 4.5 * differences.std() / differences.size**0.5 + 1e-4


def create_renderer(*shapes, size=(24, 18)):
    scene = pt.Scene(*shapes, camera=CAMERA, environment=pt.Environment(1))
    renderer = pt.Renderer(scene, size, max_bounces=2)
    renderer.render(1)
    return renderer


def compile_scene(scene, light_sampling="auto"):
    """Return the `DeviceGeometry` of `scene`, and a `DeviceView` that looks along -z."""
    with device.kernel_scope():
        device_scene, cameras = DeviceScene(), [pt.Camera((0, 0, 5), (0, 0, 0))]
        device_scene.update(scene)
        geometry, options = device_scene.geometry, Options((8, 8), 1, "box", light_sampling, True)
        return geometry, compile_view(
            scene, cameras, geometry, device_scene.environment_map, options
        )


def create_floor_renderer(*objects, environment=None, x=0.0, **options):
    scene = pt.Scene(pt.Plane(material=pt.Diffuse(1)), *objects, environment=environment)
    scene.camera = make_top_camera(0.1, fov=0.1, x=x)
    return pt.Renderer(scene, (4, 4), max_bounces=1, **options)


def measure_irradiance(*objects, samples=256, **options):
    return np.pi * create_floor_renderer(*objects, **options).render(samples).color.mean(
        axis=(0, 1), dtype=float
    )
