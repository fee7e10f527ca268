"""The camera, studio lighting, exposure and point radius that `load` selects for a model."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import get_asset_path

import taichi_pt as pt
from taichi_pt.importers.imported_scene import ImportedScene
from taichi_pt.scene.shapes.geometry import validate_geometry


@pytest.fixture
def load_mock_model(monkeypatch):
    """Return a function that loads (trimesh, material) pairs, lights and cameras as one model."""

    def load_meshes(*meshes, lights=(), cameras=(), **options):
        parts = [
            replace(validate_geometry(mesh.vertices, mesh.faces), material=material)
            for mesh, material in meshes
        ]
        imported = ImportedScene(parts, lights=list(lights), cameras=list(cameras))
        monkeypatch.setattr("taichi_pt.importers.loading.import_source", lambda *_: imported)
        return pt.load("model", **options)

    return load_meshes


SPHERE = trimesh.creation.icosphere(2), None
FLOOR = (
    trimesh.Trimesh([(-9, -1, 9), (9, -1, 9), (9, -1, -9), (-9, -1, -9)], [(0, 1, 2), (0, 2, 3)]),
    None,
)


def test_load_with_small_emitter_keeps_studio(load_mock_model):
    small_emitter = (
        trimesh.creation.box([0.02] * 3).apply_translation((0, 0, 1.05)),
        pt.Emissive(1, 50),
    )
    scene = load_mock_model(SPHERE, small_emitter)
    assert scene.has_studio and scene.exposure == 0
    assert load_mock_model(SPHERE, small_emitter, studio=False).has_studio is False
    assert pt.Scene(pt.Plane(), *scene.objects).has_studio
    scene.environment = pt.Environment(0)
    assert not scene.has_studio
    scene.environment, scene.objects[1].material = None, pt.Emissive()
    assert not scene.has_studio  # a user-assigned emitter always disables the studio


@pytest.mark.rendering
@pytest.mark.usefixtures("all_features_kernel")
@pytest.mark.parametrize("candela", [0.1, 100, 54351, 1e9])
@pytest.mark.parametrize("has_floor", [True, False])
def test_load_keeps_light_intensity_and_sets_usable_exposure(load_mock_model, candela, has_floor):
    light = pt.PointLight((2, 6, 3), intensity=candela)
    scene = load_mock_model(SPHERE, *[FLOOR] * has_floor, lights=[light])
    assert scene.lights[0].intensity == candela and scene.has_studio is not has_floor
    frame = pt.render(scene, size=(24, 18), samples=4)
    assert 70 < np.median(frame.to_srgb()[frame.object_id >= 0][:, :3]) < 230


def test_load_selects_first_camera_with_model_in_view(load_mock_model):
    facing_away, facing_model = pt.Camera((0, 0, 5), (0, 0, 9)), pt.Camera((0, 0, 5), (0, 0, 0))
    scene = load_mock_model(SPHERE, cameras=[facing_away, facing_model])
    assert scene.camera == facing_model and scene.cameras == (facing_away, facing_model)
    assert load_mock_model(SPHERE, cameras=[facing_away]).camera is None


@pytest.mark.parametrize(
    ("name", "studio"),
    [
        ("obj/cornell/CornellBox-Original.obj", False),
        ("obj/cornell/CornellBox-Sphere.obj", False),
        ("obj/tinyobj/cornell_box_multimaterial.obj", False),
        ("gltf/TextureEncodingTest.glb", True),
        ("gltf/GlamVelvetSofa.glb", True),
    ],
)
def test_load_real_models_enables_studio_only_if_unlit(name, studio):
    scene = pt.load(get_asset_path(name))
    assert (
        scene.has_studio is studio is pt.Scene(pt.Mesh(get_asset_path(name))).has_studio
        and abs(scene.exposure) < 3
    )


@pytest.mark.parametrize("points_per_side", [10, 100, 700])
@pytest.mark.parametrize("scale", [1e-3, 50])
def test_load_point_radius_matches_point_spacing(points_per_side, scale):
    points = (
        np.random.default_rng(0).random((points_per_side * points_per_side, 3)) * (scale, 0, scale)
        + 1e3
    )
    colors = np.full((len(points), 4), (255, 0, 0, 255), np.uint8)
    (spheres,) = pt.load(trimesh.PointCloud(points, colors)).objects
    assert 0.45 < spheres.radii / (scale / points_per_side) < 0.95
    assert np.array_equal(spheres.centers, points) and (spheres.colors == (1, 0, 0)).all()


@pytest.mark.parametrize("points", [np.zeros((1, 3)), np.ones((50, 3)), np.eye(3)])
def test_load_tiny_point_cloud_has_positive_radius(points):
    assert 0.01 < pt.load(trimesh.PointCloud(points)).objects[0].radii < 0.1
