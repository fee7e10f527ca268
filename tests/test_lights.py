"""Lights against closed forms, on a white floor whose radiance is irradiance / pi."""

import numpy as np
import pytest
import trimesh
from compiler_helpers import create_floor_renderer, measure_irradiance
from helpers import (
    get_asset_path,
    make_quad,
    make_square,
    make_top_camera,
    make_transform,
    render_front_view,
    render_seeded_images,
)

import taichi_pt as pt
from taichi_pt.compiler.lights import studio

pytestmark = [pytest.mark.rendering, pytest.mark.usefixtures("all_features_kernel")]
SAMPLING_MODES = ["auto", "area", "none"]


@pytest.mark.parametrize("light_sampling", SAMPLING_MODES)
def test_delta_lights_in_any_sampling_mode_sum_to_expected_irradiance(light_sampling):
    lights = (
        pt.PointLight((3, 4, 0), (1, 0.5, 0), 50),
        pt.SunLight((0, -1, 1), (0, 1, 1), 2, angle=0),
    )
    expected = np.array([1, 0.5, 0]) * 50 * 0.8 / 25 + np.array([0, 1, 1]) * 2**0.5
    assert measure_irradiance(*lights, light_sampling=light_sampling) == pytest.approx(
        expected, rel=0.01
    )


def test_thousand_point_lights_sum_to_expected_irradiance():
    rng = np.random.default_rng(0)
    points, powers = rng.uniform((-5, 1, -5), 5, (1000, 3)), rng.random(1000)
    lights = [pt.PointLight(point, 1, power) for point, power in zip(points, powers, strict=True)]
    expected = powers @ (points[:, 1] / np.linalg.norm(points, axis=1) ** 3)
    assert measure_irradiance(*lights) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("degrees", [0, 19, 30, 41])
def test_spot_light_falloff_matches_gltf(degrees):
    spot, x = (
        pt.SpotLight((0, 2, 0), (0, -5, 0), 1, 8, angle=40, inner_angle=20),
        np.radians(degrees),
    )
    inner, outer = np.cos(np.radians([20, 40]))
    falloff = np.clip((np.cos(x) - outer) / (inner - outer), 0, 1) ** 2
    assert measure_irradiance(spot, x=2 * np.tan(x)) == pytest.approx(
        2 * np.cos(x) ** 3 * falloff, abs=2e-3
    )


@pytest.mark.parametrize("angle", [0, 0.001, 0.01, 0.53, 60])
def test_sun_of_any_angle_gives_stated_irradiance(angle):
    assert measure_irradiance(pt.SunLight((3, -4, 0), 1, 2, angle)) == pytest.approx(1.6, rel=0.005)


def test_sun_is_visible_in_mirror_but_not_to_camera():
    sun = pt.SunLight((0, 0, -1))
    radiance = 1 / (np.pi * np.sin(np.radians(0.265)) ** 2)
    assert render_front_view(make_quad(pt.Metal(color=1)), sun).color == pytest.approx(
        radiance, rel=1e-3
    )
    assert not render_front_view(pt.Spheres((9, 0, 0), 1), sun, side=-1).color.any()


@pytest.mark.parametrize("light_sampling", SAMPLING_MODES)
def test_sphere_light_matches_analytic_irradiance(light_sampling):
    emitter = pt.Spheres((1, 2, 0), 1.5, pt.Emissive(1, 3))
    actual = measure_irradiance(emitter, light_sampling=light_sampling, samples=1024)
    assert actual == pytest.approx(3 * np.pi * 1.5**2 / 5 * 2 / 5**0.5, rel=0.01)


def test_sphere_light_distant_or_enclosing_matches_analytic_irradiance():
    distant_sphere = pt.Spheres((0, 100, 0), 1e-3, pt.Emissive(1, 1e10))
    assert measure_irradiance(distant_sphere) == pytest.approx(np.pi, rel=0.005)
    assert measure_irradiance(pt.Spheres((1, 0, 0), 5, pt.Emissive())) == pytest.approx(
        np.pi, rel=0.005
    )
    assert not measure_irradiance(pt.Spheres((1, 0, 0), 5, pt.Emissive(two_sided=False))).any()


def test_emissive_plane_with_sampled_emitter_sums_irradiance():
    emitter = pt.Spheres((0, 2, 0), 1, pt.Emissive(1, 5))
    assert measure_irradiance(
        pt.Plane((0, 9, 0), material=pt.Emissive()), emitter
    ) == pytest.approx(2 * np.pi, 0.01)


def test_emissive_instances_match_equivalent_meshes():
    torus = pt.Mesh(
        trimesh.creation.torus(0.6, 0.2, 8, 5), pt.Emissive(two_sided=False), smooth=False
    )
    rotation = trimesh.transformations.euler_matrix(1, 0.4, 0)
    transforms = [
        make_transform(0, 1, 0) @ rotation,
        make_transform(1, 3, 1, (-2, 1, 0.5)) @ rotation,
        make_transform(-2, 2, 0, 0.3),
    ]
    meshes = [
        pt.Mesh((torus.vertices, torus.faces), torus.material, transform=m, smooth=False)
        for m in transforms
    ]
    expected = measure_irradiance(*meshes, samples=1024)
    assert measure_irradiance(pt.Instances(torus, transforms), samples=1024) == pytest.approx(
        expected, rel=0.015
    )


def test_textured_emitter_is_importance_sampled():
    image = np.zeros((64, 64))
    image[15, 47] = 4096
    overhead = make_transform(y=2) @ trimesh.transformations.rotation_matrix(np.pi / 2, (1, 0, 0))
    emitter = make_quad(pt.Emissive(pt.Texture(image)), transform=overhead)
    images = np.pi * render_seeded_images(
        create_floor_renderer(emitter, light_sampling="area"), 16, 8
    )
    assert images.mean() == pytest.approx(
        4 * 4 / (4 + (31 / 64) ** 2 + (33 / 64) ** 2) ** 2, rel=0.03
    )
    assert images.std() / images.mean() < 0.3  # by area alone it would be over 10


@pytest.mark.parametrize("light_sampling", ["auto", "area"])
def test_hdr_environment_irradiance_matches_quadrature(light_sampling):
    environment_map = pt.Environment(get_asset_path("envmaps/sunny_sky_1k.hdr"))
    polar = (np.arange(256) + 0.5) * np.pi / 512
    expected = (
        np.einsum("yxc,y->c", environment_map.source[:256], np.cos(polar) * np.sin(polar))
        * (np.pi / 512) ** 2
    )
    images = np.pi * render_seeded_images(
        create_floor_renderer(environment=environment_map, light_sampling=light_sampling), 64, 4
    )
    assert images.mean(axis=(0, 1, 2)) == pytest.approx(expected, rel=0.01)
    assert (images.std(axis=0) / images.mean(axis=0)).mean() < 0.05


def test_environment_with_mis_compensation_has_low_variance():
    polar, azimuth = (np.mgrid[:64, :128] + 0.5) * np.pi / 64
    image = 1 + 12 * np.exp(-30 * ((polar - 0.7) ** 2 + (azimuth - 2) ** 2))
    expected = (image * np.cos(polar) * np.sin(polar))[:32].sum() * (np.pi / 64) ** 2
    images = np.pi * render_seeded_images(
        create_floor_renderer(environment=pt.Environment(image)), 128, 8
    )
    assert images.mean() == pytest.approx(expected, rel=2e-3)
    assert images.std() / expected < 0.004


def render_direction(environment, direction, up="y"):
    scene = pt.Scene(camera=pt.Camera((0, 0, 0), direction, fov=1), environment=environment, up=up)
    return pt.render(scene, size=(2, 2), samples=4).color.mean(axis=(0, 1))


def test_equirectangular_map_has_expected_orientation():
    image = np.dstack(
        [*np.meshgrid((np.arange(64) + 0.5) / 64, (np.arange(32) + 0.5) / 32), np.ones((32, 64))]
    )
    environment_map = pt.Environment(image, 2)
    assert render_direction(environment_map, (0, 0, -1)) == pytest.approx((1, 1, 2), abs=0.005)
    assert render_direction(environment_map, (1, 1, 0)) == pytest.approx((1.5, 0.5, 2), abs=0.005)
    assert render_direction(environment_map, (0, 1, 1), up="z") == pytest.approx(
        (1, 0.5, 2), abs=0.005
    )
    environment_map.rotation = 90
    assert render_direction(environment_map, (-1, 0, 0)) == pytest.approx((1, 1, 2), abs=0.005)


def test_cube_map_faces_are_not_mirrored():
    y, x = (np.mgrid[:16, :16] + 0.5) / 16
    environment_map = pt.Environment(
        [np.dstack([x, y, np.full_like(x, face)]) for face in range(6)]
    )
    views = [
        (1, 0.5, 0.5),
        (-1, 0.5, -0.5),
        (0.5, 1, 0.5),
        (0.5, -1, -0.5),
        (0.5, 0.5, -1),
        (-0.5, 0.5, 1),
    ]
    for face, direction in enumerate(views):  # each is towards the upper right of its face
        assert render_direction(environment_map, direction) == pytest.approx(
            (0.75, 0.25, face), abs=0.01
        )


def test_invisible_environment_still_illuminates():
    environment_map = pt.Environment(np.full((4, 8, 3), 2.0), visible=False)
    assert measure_irradiance(environment=environment_map) == pytest.approx(2 * np.pi, rel=1e-3)
    assert not render_direction(environment_map, (0, 0, 1)).any()


def test_disabling_lights_removes_each_without_enabling_studio():
    renderer = create_floor_renderer(
        pt.PointLight((0, 1, 0)),
        pt.SpotLight((0, 1, 0), (0, -1, 0)),
        pt.SunLight((0, -1, 0)),
        pt.Spheres((2, 2, 0), 1, pt.Emissive()),
        pt.Instances(make_quad(pt.Emissive()), [make_transform(0, 2, -2)]),
        environment=pt.Environment(np.arange(8.0).reshape(2, 4)),
    )
    levels = [renderer.render(64).color.mean()]
    for light in renderer.scene.lights:
        light.enabled = False
        levels.append(renderer.render(64).color.mean())
    assert len(levels) == 7 and (np.diff(levels) < -0.02).all() and levels[-1] == 0
    renderer.scene.lights[0].enabled, renderer.scene.lights[0].intensity = True, np.pi
    assert renderer.render(4).color == pytest.approx(1, rel=1e-3)


def test_studio_lights_give_stated_irradiance_and_add_to_emitters():
    def measure_radiance(*objects, **options):
        scene = pt.Scene(pt.Plane(material=pt.Diffuse(1)), *objects, studio=True, **options)
        scene.camera = make_top_camera(0.1, fov=0.1)
        return pt.render(scene, size=(8, 8), samples=512, max_bounces=1).color.mean(axis=(0, 1))

    # Both softboxes are wholly above the horizon, so each gives its irradiance times a cosine.
    softboxes = studio.create_studio_lights(np.array([1.0, 0, 0]), np.array([0, 1.0, 0]), 1)
    expected = sum(-light.direction[1] * light.irradiance for light in softboxes) / np.pi
    black = pt.Environment(0)
    assert measure_radiance(environment=black) == pytest.approx(expected, rel=5e-3)
    dome = (measure_radiance() - expected - studio.BACKDROP) / studio.DOME
    assert dome == pytest.approx(1, abs=0.02)  # a camera that looks down has the whole dome behind
    emitter, x = pt.Mesh(make_square(0.1, 1), pt.Emissive(1, 50)), 0.1 / np.hypot(0.1, 1)
    expected += 50 * 4 * x * np.arctan(x) / np.pi
    assert measure_radiance(emitter, environment=black) == pytest.approx(expected, rel=5e-3)
