"""Compares scenes, lights, shapes, materials and cameras with Mitsuba, an independent renderer."""

import numpy as np
import pytest
import trimesh
from helpers import (
    count_differing_pixels,
    get_asset_path,
    make_quad,
    make_transform,
    render_seeded_images,
)

import taichi_pt as pt
from taichi_pt.benchmarks.cases import MAX_BOUNCES, BenchmarkCase
from taichi_pt.benchmarks.peers.mitsuba import MitsubaRenderer

pytestmark = pytest.mark.rendering
pytest.importorskip("mitsuba")


def assert_matches_mitsuba(
    scene, size, samples, max_bounces, tolerance=0.005, detectable_scale=1.08
):
    peer = MitsubaRenderer(scene, size, max_bounces)
    assert not peer.differences
    expected = np.array([peer.render(samples, seed) for seed in range(12)], float)
    actual = render_seeded_images(
        pt.Renderer(scene, size, max_bounces=max_bounces, filter="box"), samples, 12
    )
    lit_mask = expected.mean(axis=0) > 0
    assert count_differing_pixels(actual, expected, relative_tolerance=2e-3) == 0
    assert actual.mean() == pytest.approx(expected.mean(), rel=tolerance)
    ratios = actual.mean(axis=0)[lit_mask] / expected.mean(axis=0)[lit_mask]
    # The standard error of a median. The three channels are correlated.
    uncertainty = 1.25 * ratios.std() / (ratios.size / 3) ** 0.5
    assert np.median(ratios) == pytest.approx(1, abs=max(tolerance, 2.5 * uncertainty))
    # The test must be sensitive enough to detect a scaled image.
    assert count_differing_pixels(actual, detectable_scale * expected, relative_tolerance=2e-3) > 0


@pytest.mark.parametrize("name", ["cornell", "bunny", "sword", "hall", "glass", "outdoor"])
def test_built_in_scene_matches_mitsuba(name, monkeypatch, request):
    if name not in ("cornell", "bunny"):
        request.getfixturevalue("hardware_device")
    # Start path guiding early enough for this small render to use it.
    monkeypatch.setattr("taichi_pt.rendering.config.CONFIG.guiding_start_paths", 2**14)
    bunny = get_asset_path("meshes/stanford-bunny.obj") if name == "bunny" else None
    assert_matches_mitsuba(
        BenchmarkCase(name, bunny=bunny).build_scene(), (16, 12), 1024, MAX_BOUNCES
    )


TEXTURE_IMAGE = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
ENVIRONMENT_IMAGE = np.random.default_rng(1).random((8, 16, 3)) ** 8 * 5
BOX = trimesh.creation.box((0.6, 0.6, 0.6))
EMISSIVE = pt.Emissive((1, 0.8, 0.6), 6, two_sided=False)
INSTANCE_TRANSFORMS = [
    trimesh.transformations.euler_matrix(0.3, 0.5 * k, 0) @ make_transform(k - 1, 0.7, scale=scale)
    for k, scale in enumerate([1, (-1, 1.5, 0.5), 0.5])
]


def make_sphere_light():
    return pt.Spheres((1, 3, 1), 1, EMISSIVE)


def make_sphere(material):
    return pt.Spheres((0, 0.8, 0), 0.8, material)


OBJECT_FACTORIES = {
    "point": lambda: [
        pt.PointLight((1, 2, 1), (1, 0.5, 0.2), 4),
        pt.PointLight((-2, 1, 0)),
        make_sphere(None),
    ],
    "spot": lambda: [pt.SpotLight((1, 3, 0), (-0.3, -1, 0), 1, 9, 25, 25), make_sphere(None)],
    "sun": lambda: [pt.SunLight((1, -2, -1), irradiance=2, angle=0), make_sphere(None)],
    "sphere lights": lambda: [
        pt.Spheres([(-1, 0.3, 0), (1, 1, 0)], [0.25, 0.5], EMISSIVE, colors=np.eye(2, 3))
    ],
    "emissive instances": lambda: [
        pt.Instances(pt.Mesh(BOX, EMISSIVE, smooth=False), INSTANCE_TRANSFORMS, colors=np.eye(3))
    ],
    "instances": lambda: [
        make_sphere_light(),
        pt.Instances(
            pt.Mesh(BOX, pt.Metal("gold", roughness=0.5, multiscatter=False), smooth=False),
            INSTANCE_TRANSFORMS,
        ),
    ],
    "glass": lambda: [make_sphere_light(), make_sphere(pt.Glass(1.33))],
    "rough glass": lambda: [
        make_sphere_light(),
        make_sphere(pt.Glass(1.6, 0.5, multiscatter=False)),
    ],
    "texture": lambda: [
        make_sphere_light(),
        make_sphere(
            pt.Diffuse(pt.Texture(TEXTURE_IMAGE, scale=(2, 1), rotation=20, wrap="mirror"))
        ),
    ],
    "emissive texture": lambda: [
        make_quad(
            pt.Emissive(pt.Texture(TEXTURE_IMAGE), 3, False), transform=make_transform(y=1.01)
        )
    ],
    "opacity": lambda: [
        make_sphere_light(),
        make_sphere(pt.Principled(0.6, specular=0, opacity=0.4)),
    ],
}


def make_floor_scene(*objects, camera=None, environment=None):
    floor = pt.Plane(material=pt.Diffuse(pt.Texture("checker", scale=1)))
    camera = camera or pt.Camera((0, 3, 4), (0, 0.5, 0), fov=35)
    return pt.Scene(floor, *objects, camera=camera, environment=environment)


@pytest.mark.usefixtures("all_features_kernel", "hardware_device")
@pytest.mark.parametrize("name", OBJECT_FACTORIES)
def test_lights_shapes_and_materials_match_mitsuba(name):
    assert_matches_mitsuba(
        make_floor_scene(*OBJECT_FACTORIES[name]()), (12, 9), 256, 12, tolerance=0.01
    )


@pytest.mark.usefixtures("all_features_kernel", "hardware_device")
def test_environment_map_matches_mitsuba():
    scene = make_floor_scene(
        make_sphere(pt.Metal()), environment=pt.Environment(ENVIRONMENT_IMAGE, 2, rotation=70)
    )
    assert_matches_mitsuba(scene, (12, 9), 256, 4)


@pytest.mark.usefixtures("all_features_kernel", "hardware_device")
@pytest.mark.parametrize(
    "camera",
    [
        pt.Camera((0, 3, 4), (0, 0.5, 0), aperture=0.8, focus=3),
        pt.Camera.orthographic((0, 3, 4), (0, 0.5, 0), 3),
    ],
    ids=["thin lens", "orthographic"],
)
def test_camera_matches_mitsuba(camera):
    assert_matches_mitsuba(
        make_floor_scene(*OBJECT_FACTORIES["sun"](), camera=camera), (12, 9), 256, 3
    )
