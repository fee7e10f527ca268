"""After any edit, a renderer matches a fresh one, and has rebuilt only the necessary BVHs."""

import copy
import gc
from pathlib import Path

import numpy as np
import pytest
import trimesh
from compiler_helpers import (
    BOX,
    CAMERA,
    ICOSPHERE,
    assert_matches_fresh_renderer,
    create_device_array,
    create_renderer,
)
from helpers import make_square, make_transform
from trimesh.transformations import rotation_matrix

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.compiler.geometry import bvh_group as group_module

pytestmark = pytest.mark.rendering

MATERIALS = [
    pt.Diffuse((0.8, 0.3, 0.2)),
    pt.Diffuse(pt.Texture("checker", scale=3)),
    pt.Metal("gold", roughness=0.5),
    pt.Emissive((1, 2, 3)),
    pt.Emissive(2, two_sided=False),
]


def create_random_transform(rng):
    rotation = rotation_matrix(rng.uniform(0, 6), rng.normal(size=3))
    scales = rng.uniform(0.6, 1.3, 3) * (rng.choice([1, 1, 1, -1]), 1, 1)
    return (
        make_transform(*rng.uniform((-2, 0, -2), (2, 2, 2)))
        @ rotation
        @ make_transform(scale=scales)
    )


def choose_item(rng, items):
    return items[rng.integers(len(items))]


def create_random_shape(rng):
    material, kind = choose_item(rng, MATERIALS), rng.integers(6)
    if kind == 0:
        return pt.Spheres(rng.uniform(-2, 2, (9, 3)), 0.3, material)
    if kind == 1:
        return pt.Instances(
            pt.Mesh(ICOSPHERE, material), [create_random_transform(rng) for _ in range(3)]
        )
    if kind == 2:
        return pt.Plane((0, rng.uniform(-2, -1), 0), material=MATERIALS[rng.integers(2)])
    source = choose_item(rng, [BOX, ICOSPHERE, (ICOSPHERE.vertices, ICOSPHERE.faces)])
    return pt.Mesh(source, material, transform=create_random_transform(rng))


def apply_random_edit(scene, rng):
    shape, kind = choose_item(rng, scene.shapes), rng.integers(9)
    convert = create_device_array if rng.random() < 0.5 else np.asarray
    if kind == 0:
        scene.add(create_random_shape(rng))
    elif kind == 1 and len(scene.shapes) > 3:
        scene.remove(shape)
    elif kind == 2:
        getattr(shape, "mesh", shape).material = choose_item(
            rng, MATERIALS[: 2 if isinstance(shape, pt.Plane) else 9]
        )
    elif kind == 3:
        shape.enabled = not shape.enabled
    elif isinstance(shape, pt.Plane):
        shape.point = (0, rng.uniform(-2, -1), 0)
    elif isinstance(shape, pt.Spheres):
        count = len(shape.centers) if kind > 4 else rng.choice([0, 1, 29])
        shape.centers = convert(rng.uniform(-2, 2, (count, 3))) if count else np.zeros((0, 3))
    elif isinstance(shape, pt.Instances) and kind < 8:
        shape.transforms = [
            create_random_transform(rng) for _ in range(3 if kind > 4 else rng.integers(1, 5))
        ]
    elif kind == 4:
        other = choose_item(rng, [BOX, ICOSPHERE])
        shape.set_triangles(convert(other.vertices), other.faces)
    elif kind < 7:
        shape.transform = create_random_transform(rng)
    else:
        mesh = getattr(shape, "mesh", shape)
        mesh.vertices = convert(mesh.vertices + 0.1 * np.sin(5 * mesh.vertices[:, ::-1] + kind))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("all_features_kernel")
def test_renderer_after_random_edits_matches_fresh_renderer(seed):
    rng, software = np.random.default_rng(seed), device.get_adapter().software
    shapes = [create_random_shape(rng) for _ in range(5)]
    scene = pt.Scene(*shapes, camera=CAMERA, environment=pt.Environment(0.1))
    renderer = pt.Renderer(scene, (24, 18), max_bounces=2)
    for _ in range(5 if software else 30):
        for _ in range(rng.integers(1, 4)):
            apply_random_edit(scene, rng)
        renderer.prepare()
        if software or rng.random() < 0.5:
            assert_matches_fresh_renderer(renderer, 24)


@pytest.fixture
def built_bvh_sizes(monkeypatch):
    """Return a list that records the primitive count of each BVH that is built."""
    sizes, build = [], group_module.build_bvh

    def record_build(pools, indices, *arguments):
        sizes.append(indices.shape[0] // 3)
        return build(pools, indices, *arguments)

    monkeypatch.setattr(group_module, "build_bvh", record_build)
    return sizes


def test_edit_builds_bvh_only_for_new_or_first_moved_shapes(built_bvh_sizes):
    static_mesh, sphere = (
        pt.Mesh(trimesh.creation.icosphere(3), transform=make_transform(-2)),
        pt.Mesh(ICOSPHERE),
    )
    renderer = create_renderer(static_mesh, sphere)
    scene, box = renderer.scene, pt.Mesh(BOX, transform=make_transform(2))
    for apply_edit, expected_sizes in [
        (lambda: setattr(static_mesh, "material", pt.Diffuse(0.2)), []),
        (lambda: setattr(scene, "camera", pt.Camera((1, 2, 7), (0, 0, 0))), []),
        (lambda: setattr(sphere, "transform", make_transform(y=1)), [80]),
        (lambda: setattr(sphere, "transform", make_transform(y=2)), []),
        (lambda: setattr(sphere, "vertices", sphere.vertices * (1, 1.2, 1)), []),
        (lambda: scene.add(box), [12]),
        (lambda: scene.remove(sphere), []),
    ]:
        built_bvh_sizes.clear()
        apply_edit()
        renderer.prepare()
        assert built_bvh_sizes == expected_sizes
    assert_matches_fresh_renderer(renderer)


def test_bvh_after_particles_mix_is_rebuilt(built_bvh_sizes):
    rng = np.random.default_rng(0)
    centers = rng.uniform(-2, 2, (3000, 3))
    spheres = pt.Spheres(create_device_array(centers), 0.04)
    renderer = create_renderer(spheres)
    built_bvh_sizes.clear()
    spheres.centers = centers + rng.normal(0, 0.005, centers.shape)
    renderer.prepare()
    assert not built_bvh_sizes
    spheres.centers = rng.permutation(centers)
    renderer.prepare()
    assert built_bvh_sizes == [3000]
    assert_matches_fresh_renderer(renderer)


def test_normals_after_many_moves_match_fresh_renderer():
    sphere = pt.Mesh((2 * ICOSPHERE.vertices * (1, 0.5, 1.5), ICOSPHERE.faces), smooth=True)
    renderer = create_renderer(pt.Mesh(make_square(4, -2)), sphere)
    for step in range(1, 30):
        sphere.transform = rotation_matrix(step, (1, 2, 3)) @ make_transform(
            scale=(1, 1, 1 + (step > 20))
        )
        renderer.prepare()
        if step in (20, 21, 29):
            assert_matches_fresh_renderer(renderer, 4)


def test_duplicate_emitter_moved_apart_is_sampled():
    emitters = [pt.Mesh(make_square(0.3, 2), pt.Emissive(20)) for _ in range(2)]
    renderer = create_renderer(pt.Mesh(make_square(4)), *emitters)
    renderer.scene.environment = None
    for x in (1, 0, -1):
        emitters[0].transform = make_transform(x)
        assert_matches_fresh_renderer(renderer)


def test_shape_moved_far_from_origin_matches_fresh_renderer():
    sphere = pt.Mesh(ICOSPHERE)
    renderer = create_renderer(sphere)
    for distance in (3, 1e3, 1e7):
        sphere.transform, renderer.scene.camera = (
            make_transform(distance),
            pt.Camera((distance, 0, 3), (distance, 0, 0)),
        )
        assert_matches_fresh_renderer(renderer, 4)


def test_renderer_after_rejected_edit_recovers():
    spheres = pt.Spheres(np.eye(3), [0.2, 0.3, 0.4])
    renderer = create_renderer(spheres)
    spheres.centers = np.eye(3)[:2]
    with pytest.raises(ValueError, match="radii must have one row for each of 2"):
        renderer.prepare()
    spheres.radii = 0.5
    assert_matches_fresh_renderer(renderer)


def test_unreferenced_distant_vertex_causes_no_rebuild(built_bvh_sizes):
    points = np.vstack([ICOSPHERE.vertices, (1e9, 0, 0)])
    mesh = pt.Mesh((create_device_array(points), ICOSPHERE.faces))
    renderer = create_renderer(mesh)
    built_bvh_sizes.clear()
    mesh.vertices = create_device_array(1.1 * points)
    depth = renderer.render(1).depth
    assert not built_bvh_sizes and np.allclose(
        depth, create_renderer(pt.Mesh((1.1 * points, ICOSPHERE.faces))).frame().depth
    )


def test_initially_coincident_sheets_keep_separate_normals():
    faces = np.random.default_rng(0).permutation(np.vstack([ICOSPHERE.faces, ICOSPHERE.faces + 42]))
    mesh = pt.Mesh((create_device_array(np.vstack([3 * ICOSPHERE.vertices] * 2)), faces))
    renderer = create_renderer(mesh)
    mesh.vertices = np.vstack([3 * ICOSPHERE.vertices, 3.02 * ICOSPHERE.vertices])
    assert_matches_fresh_renderer(renderer, 4)


def test_instances_with_replaced_mesh_use_its_settings():
    instances = pt.Instances(pt.Mesh(ICOSPHERE, pt.Emissive(9)), [make_transform()])
    renderer, duplicate = create_renderer(instances), copy.copy(instances.mesh)
    duplicate.enabled, instances.mesh = False, duplicate
    assert renderer.render(1).color.max() <= 1


def test_mesh_with_changed_face_count_matches_fresh_renderer():
    mesh = pt.Mesh(ICOSPHERE)
    renderer = create_renderer(mesh)
    for count in (30, 80, 5):
        mesh.faces = ICOSPHERE.faces[:count]
        assert_matches_fresh_renderer(renderer, 4)
    with pytest.raises(ValueError, match="out of range"):
        mesh.faces = [(0, 1, 42)]


@pytest.mark.usefixtures("hardware_device")
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs /proc/self/statm")
def test_memory_use_under_repeated_edits_is_constant():
    rng, sphere, spheres = np.random.default_rng(0), pt.Mesh(ICOSPHERE), pt.Spheres((0, 0, 0), 0.01)
    renderer, sizes = (
        create_renderer(pt.Mesh(trimesh.creation.icosphere(4)), sphere, spheres, size=(64, 64)),
        [],
    )
    for frame in range(200):
        sphere.transform = make_transform(np.sin(frame))
        if frame % 4 == 0:
            spheres.centers = rng.random((rng.integers(1000, 2000), 3))
        renderer.accumulate(1)
        if frame in (50, 199):
            gc.collect()
            sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * 4096)
    assert sizes[1] - sizes[0] < 4e6 and renderer.scene_bytes < 1.5e6
