"""Spheres, planes, instances, culling and the thin lens."""

import numpy as np
import pytest
import trimesh
from helpers import make_quad, make_transform, render_front_view
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import taichi_pt as pt

pytestmark = pytest.mark.rendering
all_features_kernel = pytest.mark.usefixtures("all_features_kernel")
few_examples = settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
ICOSPHERE = trimesh.creation.icosphere(1)


@all_features_kernel
@few_examples
@given(
    seed=st.integers(0, 2**32), count=st.sampled_from([1, 7, 3000]), plane_count=st.integers(0, 9)
)
def test_spheres_and_planes_match_brute_force_depth(seed, count, plane_count):
    rng = np.random.default_rng(seed)
    centers, radii = rng.uniform(-1, 1, (count, 3)), rng.uniform(0.2, 1, count) / count**0.5
    colors, slopes = rng.random((count, 3)), rng.normal(0, 0.2, (plane_count, 2))
    plane_shapes = [pt.Plane((0, 0, -1), (*slope, 1)) for slope in slopes]
    frame = render_front_view(
        pt.Spheres(centers, radii, colors=colors), *plane_shapes, size=(32, 32)
    )
    y, x = (np.mgrid[15.5:-16:-1, -15.5:16] / 16)[..., None]
    squared_lengths = radii**2 - (x - centers[:, 0]) ** 2 - (y - centers[:, 1]) ** 2
    heights = np.where(
        squared_lengths > 0, centers[:, 2] + np.sqrt(np.abs(squared_lengths)), -np.inf
    )
    heights = np.dstack([heights, -1 - x * slopes[:, 0] - y * slopes[:, 1]])
    is_unambiguous = (np.abs(squared_lengths) > 1e-5).all(axis=2)
    assert np.allclose(
        frame.depth[is_unambiguous], 5 - heights.max(axis=2)[is_unambiguous], atol=2e-4
    )


@all_features_kernel
@pytest.mark.parametrize(("scale", "offset"), [(1e-5, 0), (1e4, 0), (1, 1e6)])
def test_shapes_at_any_scale_have_no_self_shadowing(scale, offset):
    sheared = np.array([[1, 0.9, 0, 0], [0, 1, 0, 0], [0.5, 0, 0.1, 0], [0, 0, 0, 1]])
    transform = make_transform(offset, scale=scale)
    shapes = [
        pt.Spheres((offset, 0, -1000 * scale), 1000 * scale, pt.Diffuse(1)),
        pt.Plane((offset, 0, 0), (0.3, 0.2, 1), pt.Diffuse(1)),
        pt.Instances(
            make_quad(pt.Diffuse(1)), [transform @ sheared, transform @ make_transform(300, 0, -9)]
        ),
    ]
    for shape in shapes:
        camera = pt.Camera.orthographic((offset, 0, 3 * scale), (offset, 0, 0), 0.5 * scale)
        scene = pt.Scene(shape, pt.SunLight((0, 0, -1), 1, np.pi, 0), camera=camera)
        frame = pt.render(scene, size=(16, 16), samples=8)
        assert np.allclose(frame.color[..., 0], frame.normal[..., 2], atol=1e-3)
        assert frame.color.min() > 0.7


@all_features_kernel
def test_plane_with_default_normal_reaches_horizon():
    scene = pt.Scene(pt.Plane(), camera=pt.Camera((0, 0, 1), (0, 1, 1), fov=0.01), up="z")
    frame = pt.render(scene, size=(2, 8), samples=1)
    assert np.isinf(frame.depth[:4]).all() and np.allclose(frame.normal[4:], (0, 0, 1))
    assert frame.depth[4] == pytest.approx(8 / np.tan(np.radians(0.005)), rel=1e-3)


@all_features_kernel
@few_examples
@given(seed=st.integers(0, 2**32), count=st.sampled_from([1, 5, 120]))
def test_instances_match_equivalent_meshes(seed, count):
    rng = np.random.default_rng(seed)
    matrices = np.tile(np.eye(4), (count, 1, 1))
    matrices[:, :3] = np.dstack(
        [rng.normal(0, 0.4 / count**0.3, (count, 3, 3)), rng.uniform(-1, 1, (count, 3))]
    )
    colors, mesh_transform = rng.random((count, 3)), make_transform(0.2, scale=(1, 0.5, 1))
    icosphere = trimesh.Trimesh(
        ICOSPHERE.vertices, ICOSPHERE.faces, vertex_normals=ICOSPHERE.vertices
    )
    instances = [
        pt.Instances(pt.Mesh(icosphere, transform=mesh_transform), matrices, colors=colors),
        pt.Instances(make_quad(pt.Diffuse(0.2)), [make_transform(z=-2)]),
    ]
    meshes = [
        pt.Mesh(icosphere, pt.Diffuse(c), transform=m @ mesh_transform)
        for m, c in zip(matrices, colors, strict=True)
    ]
    meshes.append(make_quad(pt.Diffuse(0.2), transform=make_transform(z=-2)))
    sun = pt.SunLight((1, -1, -2), angle=0)
    actual, expected = (
        render_front_view(*objects, sun, size=(24, 24), max_bounces=1)
        for objects in (instances, meshes)
    )
    assert np.allclose(actual.depth, expected.depth, atol=1e-3)
    assert np.allclose(actual.albedo, expected.albedo, atol=1e-4)
    assert np.array_equal(actual.object_id == instances[1].id, expected.object_id == meshes[-1].id)
    assert np.abs(actual.color - expected.color).mean() < 0.05 * expected.color.mean()


@all_features_kernel
def test_instances_with_singular_transforms_follow_mesh_edits():
    mesh = pt.Mesh(trimesh.creation.box((2, 2, 2)), pt.Emissive(1))
    scene = pt.Scene(pt.Instances(mesh, [make_transform(scale=0), make_transform(scale=(1, 1, 0))]))
    scene.camera = pt.Camera.orthographic((0, 0, 5), (0, 0, 0), 1)
    renderer = pt.Renderer(scene, (4, 4))
    assert renderer.render(1).depth == pytest.approx(5, abs=1e-3)
    mesh.material = pt.Emissive(2)
    assert renderer.render(1).color == pytest.approx(2)
    scene.objects[0].transforms = [make_transform(scale=0)]
    assert not renderer.render(1).color.any()


@all_features_kernel
def test_instances_store_triangles_once():
    mesh = pt.Mesh(trimesh.creation.icosphere(4))
    one_instance_bytes, many_instance_bytes = (
        pt.Renderer(
            pt.Scene(pt.Instances(mesh, [make_transform(3 * k) for k in range(n)])), (4, 4)
        ).scene_bytes
        for n in (1, 1001)
    )
    assert one_instance_bytes > 200_000 and (many_instance_bytes - one_instance_bytes) / 1000 < 250


@all_features_kernel
@pytest.mark.parametrize("cull", ["front", "back", None])
@pytest.mark.parametrize("facing", [1, -1])
def test_culled_side_is_invisible_but_casts_shadow(cull, facing):
    occluder = make_quad(
        pt.Diffuse(0), cull=cull, transform=make_transform(z=1, scale=(2 * facing, 2, facing))
    )
    frame = render_front_view(
        occluder, wall := make_quad(pt.Diffuse(1)), pt.SunLight((0, 0, -1), angle=0)
    )
    is_culled = cull == ("front" if facing > 0 else "back")
    assert (frame.object_id == (wall if is_culled else occluder).id).all() and not frame.color.any()


@all_features_kernel
@pytest.mark.parametrize(("focus", "blur"), [(None, 0), (2, 0.5), (8, 0.25)])
def test_thin_lens_blur_matches_circle_of_confusion(focus, blur):
    camera = pt.Camera(
        (0, 0, 4), (0, 0, 0), fov=2 * np.degrees(np.arctan(1 / 8)), aperture=0.5, focus=focus
    )
    scene = pt.Scene(pt.Spheres((0, 0, 0), 0.05, pt.Emissive()), camera=camera)
    frame = pt.render(scene, size=(32, 32), samples=256, filter="box")
    image, squared_lengths = (
        frame.color[..., 0],
        (np.mgrid[-15.5:16, -15.5:16] ** 2).sum(axis=0) / 32**2,
    )
    assert image.mean() == pytest.approx(np.pi * 0.05**2, rel=0.05)
    second_moment = (image * squared_lengths).sum() / image.sum() - 1 / (6 * 32**2)
    assert second_moment == pytest.approx(((blur / 2) ** 2 + 0.05**2) / 2, rel=0.03, abs=1.5e-4)
    assert np.isfinite(frame.depth).sum() == 12  # AOV rays pass through the lens's centre


def test_auto_framing_contains_spheres_and_ignores_planes():
    sphere = pt.Spheres((5, 1, 0), 1)
    ids = pt.render(pt.Scene(pt.Plane(), sphere), size=(40, 30), samples=1).object_id
    rows = np.flatnonzero((ids == sphere.id).any(axis=1))
    assert 1 <= rows[0] <= 3 and 26 <= rows[-1] <= 28
    with pytest.raises(ValueError, match="only planes"):
        pt.render(pt.Plane())


@pytest.mark.parametrize("name", ["materials", "spheres"])
def test_specialized_kernel_matches_all_features_kernel(name, request):
    scene = pt.scenes.BY_NAME[name]()
    specialised = pt.render(scene, size=(16, 12), samples=16, light_sampling="area", max_bounces=2)
    request.getfixturevalue("all_features_kernel")
    general = pt.render(scene, size=(16, 12), samples=16, light_sampling="area", max_bounces=2)
    assert np.allclose(general.albedo, specialised.albedo, atol=0.01)
    assert np.median(general.color / specialised.color) == pytest.approx(1, abs=0.02)
