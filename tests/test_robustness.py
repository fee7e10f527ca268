"""Degenerate input, resource limits and concurrent use give a finite image or an exception."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from helpers import make_square, make_transform, run_python

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.device import adapters
from taichi_pt.kernels.layout.materials import MaterialRecord

pytestmark = pytest.mark.rendering


def make_extreme_material(rng):
    def choose_value(*values):
        return float(rng.choice(values))

    roughness, ior = (
        choose_value(0, 1e-6, 1e-3, 0.03, 0.5, 1),
        choose_value(0.1, 0.999, 1, 1.0001, 1.5, 100),
    )
    color = tuple(rng.choice([0, 1e-9, 0.5, 1], 3))
    return [
        pt.Diffuse(color, roughness),
        pt.Metal(color=color, roughness=roughness),
        pt.Glass(ior, roughness, color, choose_value(1e-9, 1, 1e9)),
        pt.Phong(0.4, 0.6, choose_value(0, 1, 1e5)),
        pt.Emissive(color, choose_value(0, 1e-9, 1, 1e9)),
        pt.ShadowCatcher(color),
        pt.Principled(
            color, choose_value(0, 0.5, 1), roughness, ior=max(ior, 1), transmission=choose_value(0, 1),
            clearcoat=choose_value(0, 1), sheen_color=color, opacity=choose_value(0, 0.5, 1),
        ),
    ][rng.integers(7)]  # fmt: skip


def make_degenerate_shape(rng):
    triangles = rng.normal(size=(8, 3, 3)) * 10 ** rng.uniform(-6, 1, (8, 1, 1))
    triangles[0, 1], triangles[1], triangles[2] = triangles[0, 0], triangles[1, 0], triangles[3]
    triangles[4, 2] = triangles[4, :2].mean(axis=0)
    soup, material = (
        (triangles.reshape(-1, 3), np.arange(24).reshape(8, 3)),
        make_extreme_material(rng),
    )
    return [
        pt.Mesh(soup, material, smooth=bool(rng.integers(2))),
        pt.Mesh(trimesh.creation.box((2, 2, 2)), material),  # coincident, enclosing the camera
        pt.Spheres(np.zeros((3, 3)), [0, 1.5, 1.5], material),
        pt.Plane(material=material),
        pt.Instances(
            pt.Mesh(soup, material),
            [make_transform(), make_transform(), make_transform(scale=(1, 0, -1))],
        ),
    ][rng.integers(5)]


@pytest.mark.usefixtures("all_features_kernel")
def test_degenerate_scenes_give_finite_nonnegative_passes():
    lit_scene_count = ray_count = discarded_count = 0
    for seed in range(8 if device.get_adapter().software else 60):
        rng = np.random.default_rng(seed)
        shapes = [make_degenerate_shape(rng) for _ in range(rng.integers(1, 6))]
        lights = pt.PointLight((0, 0, 0)), pt.SunLight(rng.normal(size=3))
        camera = pt.Camera(rng.choice([0, 0.3, 1, 4], 3), (0.1, 0.2, -0.3))
        scene = pt.Scene(*shapes, *lights, camera=camera, environment=pt.Environment(1))
        frame = pt.render(scene, size=(8, 8), samples=8)
        for image in (frame.emission, frame.direct, frame.indirect, frame.alpha, frame.albedo):
            assert np.isfinite(image).all() and image.min() >= 0, seed
        lit_scene_count += frame.direct.any()
        ray_count += sum(frame.rays)
        discarded_count += frame.discarded
    assert lit_scene_count > seed / 3 and discarded_count < 1e-4 * ray_count


def test_nonfinite_contributions_are_discarded_and_counted():
    renderer = pt.Renderer(pt.Scene(pt.Mesh(make_square()), environment=pt.Environment(1)), (4, 4))
    renderer.prepare()
    materials = renderer.dispatcher.geometry.buffers.materials
    device.write_array(materials, MaterialRecord.COLOR, np.float32([np.inf]))
    frame = renderer.render(4)
    assert np.isfinite(frame.color).all() and frame.discarded > 0


@pytest.mark.usefixtures("hardware_device")
def test_million_samples_in_one_pixel_do_not_drift():
    color, camera = (0.1, 0.7, 1 / 3), pt.Camera((0, 1, 0), (0, 0, 0))
    scene = pt.Scene(pt.Mesh(make_square(9), pt.Emissive(color)), camera=camera)
    frame = pt.render(scene, size=(1, 1), samples=10**6)
    assert frame.color[0, 0] == pytest.approx(color, rel=1e-5) and frame.alpha == 1


def test_splitting_launch_ranges_does_not_change_frame(monkeypatch):
    scene = pt.Scene(
        pt.Mesh(trimesh.creation.icosphere(4).subdivide()),
        environment=pt.Environment(1),
        studio=True,
    )
    expected = pt.Renderer(scene, (67, 61)).render(4)
    monkeypatch.setattr(device.launching, "_LAUNCH_ITEMS", 3500)
    renderer = pt.Renderer(scene, (67, 61))
    actual = renderer.render(4)
    assert np.allclose(actual.color, expected.color)
    assert np.array_equal(actual.normal, expected.normal)
    assert actual.noise == pytest.approx(expected.noise, rel=1e-4)


def test_image_above_available_memory_raises_before_allocation(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2**28))
    monkeypatch.setattr("psutil.swap_memory", lambda: SimpleNamespace(free=0))
    with pytest.raises(pt.DeviceError, match=r"needs a further \d+ MiB of memory, and 256 MiB"):
        pt.render(pt.scenes.cornell(), size=(4000, 4000), samples=1)


def test_memory_mapping_limit_raises_device_error(monkeypatch):
    if not adapters.Path("/proc/self/maps").exists():
        pytest.skip("only Linux has the limit")
    adapters.check_memory_mappings()
    monkeypatch.setattr(adapters.Path, "read_text", lambda _: "20")
    with pytest.raises(pt.DeviceError, match="max_map_count"):
        adapters.check_memory_mappings()


def test_threads_with_separate_renderers_match_serial_renders():
    def render_image(seed):
        return pt.render(pt.scenes.cornell(), size=(16, 16), samples=8, seed=seed).color

    expected = [render_image(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert np.allclose(list(pool.map(render_image, range(4))), expected, atol=1e-5)


def test_renderer_reentered_during_render_raises():
    scene = pt.scenes.cornell()
    renderer = pt.Renderer(scene, (8, 8))

    def render_in_thread(_):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(renderer.render, 1).result()

    def edit_and_prepare(_):
        scene.remove(scene.objects[-1])
        renderer.prepare()

    for callback, message in (
        (render_in_thread, "already rendering"),
        (edit_and_prepare, "Scene buffers were updated during a render"),
    ):
        with pytest.raises(RuntimeError, match=message):
            renderer.render(4, progress=callback)
        assert renderer.render(1).color.any()


def test_taichi_reset_during_render_raises_and_keeps_shape_data(tmp_path):
    code = """
import pytest, taichi as ti, taichi_pt as pt
renderer = pt.Renderer(pt.scenes.cornell(), (8, 8))
with pytest.raises(pt.DeviceError, match="restarted"):
    renderer.render(4, progress=lambda _: ti.reset())
assert renderer.render(1).color.any()
field = ti.Vector.field(3, ti.f32, 4)
field.fill(2)
spheres = pt.Spheres(field, 1)
ti.reset()
assert (spheres.centers == 2).all() and pt.render(spheres, size=(4, 4), samples=1).albedo.any()
with pytest.raises(pt.DeviceError, match="restarted"):
    spheres.update()
print("done")
"""
    assert "done" in run_python(code, tmp_path)
