"""Emitter sampling strategies: the light tree, solid-angle sampling and RIS candidate counts."""

import numpy as np
import pytest
import trimesh
from compiler_helpers import compile_scene, create_floor_renderer, measure_irradiance
from helpers import (
    make_quad,
    make_square,
    make_transform,
    render_front_view,
    render_seeded_images,
)

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.compiler import view
from taichi_pt.kernels.layout.params import KernelParams

pytestmark = [pytest.mark.rendering, pytest.mark.usefixtures("all_features_kernel")]


@pytest.fixture
def forced_light_tree(monkeypatch, all_features_kernel):
    """Set `KernelParams.LIGHT_TREE`, even where selection by power would be preferred."""
    compile_view = view.compile_view

    def compile_with_tree(scene, cameras, geometry, *arguments):
        assert geometry.features.light_tree
        compiled = compile_view(scene, cameras, geometry, *arguments)
        device.write_array(compiled.params, KernelParams.LIGHT_TREE, np.ones(1, np.float32))
        return compiled

    monkeypatch.setattr(view, "compile_view", compile_with_tree)


def get_candidate_count(scene):
    return compile_scene(scene)[1].params[KernelParams.CANDIDATE_COUNT]


SPOT_IMAGE = np.zeros((128, 256))
SPOT_IMAGE[100:108, 20:28] = 1


@pytest.mark.parametrize(
    "emitter",
    [
        pt.Spheres((0, 2, 0), 1.5, pt.Emissive(pt.Texture(SPOT_IMAGE), 300)),
        pt.Spheres((0, 2, 0), 1.5, pt.Principled(0, specular=0, emission=1, opacity=0.3)),
        pt.Spheres([(0, 2, 0)] * 2, 1.5, pt.Emissive()),
        pt.Instances(make_quad(pt.Emissive()), [make_transform(0, 1.1, 1, 1)] * 2),
    ],
    ids=["textured sphere", "translucent sphere", "duplicate sphere", "duplicate instance"],
)
def test_emitter_edge_cases_match_bsdf_sampling(emitter):
    other = pt.Spheres((9, 1, 0), 0.1, pt.Emissive())
    bsdf_sampled = measure_irradiance(emitter, other, light_sampling="none", samples=8192)
    assert measure_irradiance(emitter, other, samples=8192) == pytest.approx(bsdf_sampled, rel=0.05)


def create_mixed_emitters(seed):
    """Return emitters of varied size, sidedness and type, with duplicates, on both floor sides."""
    rng = np.random.default_rng(seed)
    vertices = rng.normal(size=(40, 3, 3)) * np.geomspace(0.05, 1, 40)[:, None, None]
    vertices += rng.uniform((-3, -1, -3), 3, (40, 1, 3))
    soups = [
        (triangles.reshape(-1, 3), np.arange(60).reshape(-1, 3))
        for triangles in np.split(vertices, 2)
    ]
    torus = trimesh.creation.torus(0.6, 0.2, 8, 5)
    transforms = [make_transform(*rng.uniform(0.5, 2, 3), scale) for scale in (0.3, (-1, 0.5, 1))]
    return (
        pt.Mesh(soups[0], pt.Emissive(1, 20, two_sided=False), smooth=False),
        pt.Mesh(soups[1], pt.Emissive(), smooth=False),
        pt.Mesh(soups[1], pt.Emissive(), smooth=False),
        pt.Spheres(rng.uniform((-3, 1, -3), 3, (5, 3)), 0.4, pt.Emissive(1, 2)),
        pt.Instances(pt.Mesh(torus, pt.Emissive(two_sided=False), smooth=False), transforms * 2),
        pt.Mesh(trimesh.creation.icosphere(1), smooth=False, transform=make_transform(0, -2, 0)),
    )


@pytest.mark.parametrize("seed", range(3))
def test_light_tree_matches_bsdf_sampling(seed, forced_light_tree):
    emitters = create_mixed_emitters(seed)
    bsdf_sampled = measure_irradiance(*emitters, light_sampling="none", samples=8192)
    assert measure_irradiance(*emitters, samples=2048) == pytest.approx(bsdf_sampled, rel=0.015)


def test_rough_glass_backlit_by_many_emitters_matches_bsdf_sampling():
    centers = np.random.default_rng(0).uniform((-2, -2, -3), (2, 2, -1), (30, 3))
    objects = make_quad(pt.Glass(roughness=0.7)), pt.Spheres(centers, 0.2, pt.Emissive())
    bsdf_sampled = render_front_view(*objects, samples=8192, light_sampling="none").color.mean()
    assert render_front_view(*objects, samples=2048).color.mean() == pytest.approx(
        bsdf_sampled, rel=0.03
    )


def test_light_tree_with_thousands_of_emitters_has_low_variance():
    x, z = np.mgrid[-30:31, -30:31].reshape(2, -1)
    centers = np.column_stack([x + 7, np.full(len(x), 0.3), z + 11])
    objects = (
        pt.Spheres(centers, 0.01, pt.Emissive(1, 1e4)),
        pt.Mesh(make_square(30, -1), smooth=False),
    )
    images = np.pi * render_seeded_images(create_floor_renderer(*objects), 64, 16)
    expected = np.pi * (0.3 / np.linalg.norm(centers, axis=1) ** 3).sum()
    assert images.mean() == pytest.approx(expected, rel=0.01)
    assert images.std() / images.mean() < 0.1  # by power alone it is about 6


@pytest.mark.parametrize("height", [1e-4, 0.02, 1, 4])
def test_large_emitter_at_any_height_matches_form_factor(height):
    emitter = pt.Mesh(make_square(1, 0.1 + height), pt.Emissive(), smooth=False)
    x = 1 / np.hypot(1, 0.1 + height)
    assert measure_irradiance(emitter) == pytest.approx(4 * x * np.arctan(x), rel=0.005)


def test_solid_angle_sampling_interpolates_vertex_colors():
    emitter = pt.Mesh(make_square(1, 0.5), pt.Emissive(), colors=np.eye(4)[:, :3], smooth=False)
    bsdf_sampled = measure_irradiance(emitter, x=0.4, light_sampling="none", samples=4096)
    assert measure_irradiance(emitter, x=0.4) == pytest.approx(bsdf_sampled, rel=0.01)


def create_tiled_square(count, half_size, y):
    """Return a square that consists of `count` x `count` quads."""
    vertices, faces = make_square(half_size / count, y)
    x, z = (np.mgrid[:count, :count].reshape(2, -1) * 2 + 1 - count) * half_size / count
    points = vertices + np.column_stack([x, 0 * x, z])[:, None]
    return points.reshape(-1, 3), (faces + 4 * np.arange(len(x))[:, None, None]).reshape(-1, 3)


@pytest.mark.parametrize(("count", "distance"), [(100, 100), (8, 1000), (1, 5000)])
def test_dim_emitter_with_extreme_power_ratio_is_unbiased(count, distance, forced_light_tree):
    emitter = pt.Mesh(create_tiled_square(count, 0.2, 0.3), pt.Emissive(), smooth=False)
    sun = pt.Spheres((0, -distance, distance), distance / 100, pt.Emissive(1, 1e4))
    x = 0.2 / np.hypot(0.2, 0.3)
    assert measure_irradiance(emitter, sun, samples=1024) == pytest.approx(
        4 * x * np.arctan(x), rel=0.005
    )


def test_candidate_count_with_dominant_sun_is_one():
    renderer = create_floor_renderer(
        pt.SunLight((0, -1, 0)), pt.Mesh(make_square(0.1, 1), pt.Emissive(1, 1e-3))
    )
    assert get_candidate_count(renderer.scene) == 1


def test_candidate_count_follows_residual_variance():
    def count_candidates(emitter):
        renderer = create_floor_renderer(
            pt.Mesh(create_tiled_square(8, 3, 0), smooth=False), emitter
        )
        return get_candidate_count(renderer.scene)

    panel = pt.Mesh(create_tiled_square(24, 3, 1), pt.Emissive(), smooth=False)
    strip = pt.Mesh(
        make_square(3, 0.3), pt.Emissive(), transform=make_transform(scale=(1, 1, 0.003))
    )
    assert (
        count_candidates(pt.Instances(panel, [make_transform()])) > 3
        and count_candidates(strip) > 3
    )
    assert (
        count_candidates(panel) <= 2
        and count_candidates(pt.Mesh(make_square(3, 1), pt.Emissive())) == 1
    )
