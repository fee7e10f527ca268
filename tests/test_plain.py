"""Scenes as plain data, and their digests."""

import pickle
from copy import copy

import numpy as np
import pytest
import trimesh
from helpers import get_asset_path, make_quad, make_square, make_transform, run_python

import taichi_pt as pt
from taichi_pt.scene.serialization import compute_scene_digest


def make_full_scene():
    rng = np.random.default_rng(0)
    image = pt.Texture(rng.integers(0, 256, (64, 64, 4), np.uint8), wrap=("clamp", "mirror"))
    material = pt.Principled(image, roughness=pt.Texture(image, channel="g"), opacity=0.9)
    sphere_mesh = pt.Mesh(
        trimesh.creation.icosphere(1, 0.2), pt.Metal("gold", roughness=0.3), smooth=True
    )
    spot = pt.SpotLight((0, 3, 1), (0.1, -3, -1), intensity=9, inner_angle=20, name="spot")
    spot.angle = 15
    scene = pt.Scene(
        make_quad(material, name="front", cull="back"),
        make_quad(material, transform=make_transform(x=1, z=-1), colors=rng.random((2, 3))),
        sphere_mesh,
        pt.Instances(
            sphere_mesh,
            [make_transform(1, 1, 1), make_transform(-1, 1, 1)],
            colors=["#f00", "#0f0"],
        ),
        pt.Spheres(rng.normal(size=(5, 3)), 0.2, pt.Glass(color=0.5), name="drops"),
        pt.Plane((0, -1, 0), (0.1, 1, 0.3), pt.Diffuse(pt.Texture("checker"))),
        pt.Mesh(make_square(0.3, 2), pt.Emissive(pt.Texture("noise"), 5)),
        spot,
        pt.SunLight((0.3, -0.7, -0.11)),
        pt.PointLight((1, 1, 2), enabled=False),
        camera=pt.Camera((0, 1, 5), (0, 0, 0), aperture=0.05),
        environment=pt.Environment(rng.random((4, 8, 3)), rotation=30, visible=False),
        exposure=1.5,
    )
    scene.cameras, scene.studio_strength = [pt.Camera.orthographic((1, 2, 3), (0, 0, 0))], 0.5
    return scene


def iter_leaves(data):
    if type(data) in (dict, list):
        assert all(type(key) is str for key in data) or type(data) is list
        for item in data.values() if type(data) is dict else data:
            yield from iter_leaves(item)
    else:
        yield data


def test_to_plain_contains_plain_types_and_stores_shared_objects_once():
    data = pt.to_plain(make_full_scene())
    assert {type(leaf) for leaf in iter_leaves(data)} == {
        np.ndarray,
        bool,
        int,
        float,
        str,
        type(None),
    }
    assert sum(np.shape(leaf) == (64, 64, 4) for leaf in iter_leaves(data)) == 1
    front, back, sphere_mesh, instances = pt.from_plain(data).objects[:4]
    assert front.material is back.material and instances.mesh is sphere_mesh
    assert front.material.base_color.pixels is front.material.roughness.pixels


def test_plain_round_trip_preserves_every_attribute():
    scene = make_full_scene()
    restored = pt.from_plain(pickle.loads(pickle.dumps(pt.to_plain(scene))))
    assert pt.to_plain(restored)["root"] == pt.to_plain(scene)["root"]
    for name in ("camera", "cameras", "up", "exposure", "studio", "studio_strength", "has_studio"):
        assert getattr(restored, name) == getattr(scene, name)
    for actual, expected in zip(restored.objects, scene.objects, strict=True):
        assert (actual.id, actual.name, actual.enabled) == (
            expected.id,
            expected.name,
            expected.enabled,
        )
        assert repr(actual) == repr(expected) and actual is not expected
    restored.camera = None
    assert restored.cameras == scene.cameras[:1]
    assert not restored.objects[0].vertices.flags.writeable


@pytest.mark.rendering
def test_plain_round_trip_renders_same_image():
    scene = make_full_scene()
    a, b = (
        pt.render(s, size=(24, 24), samples=4) for s in (scene, pt.from_plain(pt.to_plain(scene)))
    )
    assert np.allclose(a.color, b.color, rtol=1e-4, atol=1e-6) and a.color.std() > 0.1
    assert np.array_equal(a.object_id, b.object_id) and len(np.unique(a.object_id)) > 5


def test_plain_round_trip_with_imported_light_keeps_studio():
    scene = pt.Scene(make_quad(None), pt.PointLight((0, 0, -1)))
    assert not pt.from_plain(pt.to_plain(scene)).has_studio
    scene.objects[1].from_file = True
    assert pt.from_plain(pt.to_plain(scene)).has_studio


def test_plain_round_trip_of_gltf_asset_preserves_digest():
    scene = pt.load(next(get_asset_path("gltf").rglob("GlamVelvetSofa*.gl*")))
    restored = pt.from_plain(pt.to_plain(scene))
    assert (
        compute_scene_digest(restored) == compute_scene_digest(scene)
        and restored.has_studio == scene.has_studio
    )


def test_scene_digest_ignores_only_ids_names_and_exposure():
    scene = make_full_scene()
    scene.exposure, scene.objects[0].name = 0, "another"
    digests = [compute_scene_digest(scene)]
    assert digests[0] == compute_scene_digest(make_full_scene())
    mesh, spheres, sun = scene.objects[0], scene.objects[4], scene.objects[8]
    for obj, name, value in [
        (mesh, "vertices", mesh.vertices + 1e-9),
        (mesh, "uv", mesh.uv[::-1]),
        (mesh, "colors", np.ones((4, 3))),
        (mesh, "smooth", False),
        (mesh, "material", pt.Diffuse(pt.Texture(np.eye(2)))),
        (mesh, "material", pt.Diffuse(pt.Texture(np.eye(2)[::-1]))),
        (spheres, "centers", spheres.centers * 2),
        (sun, "enabled", False),
        (scene.environment, "rotation", 31),
        (scene, "up", "z"),
        (scene, "studio", True),
        (scene, "camera", None),
    ]:
        before = compute_scene_digest(scene, camera=False)
        setattr(obj, name, value)
        digests.append(compute_scene_digest(scene))
        assert (compute_scene_digest(scene, camera=False) == before) == (name == "camera")
    assert len(set(digests)) == len(digests)


def test_from_plain_in_another_process_preserves_digest_and_reserves_ids(tmp_path):
    scene = make_full_scene()
    scene.add(copy(scene.objects[0])).id += 50
    (tmp_path / "scene").write_bytes(pickle.dumps(pt.to_plain(scene)))
    code = """
import pickle, pathlib, taichi_pt as pt
from taichi_pt.scene.serialization import compute_scene_digest
scene = pt.from_plain(pickle.loads(pathlib.Path("scene").read_bytes()))
print(compute_scene_digest(scene), pt.Plane().id)
"""
    digest, new_id = run_python(code, tmp_path, PYTHONHASHSEED="7").split()
    assert digest == compute_scene_digest(scene) and int(new_id) > scene.objects[-1].id


def test_from_plain_with_cache_reuses_unchanged_objects():
    scene, built = make_full_scene(), {}
    first = pt.from_plain(pt.to_plain(scene), built)
    scene.objects[1].transform = make_transform(y=1)
    second = pt.from_plain(pt.to_plain(scene), built)
    changed = [a is not b for a, b in zip(first.objects, second.objects, strict=True)]
    assert np.flatnonzero(changed).tolist() == [1] and second.objects[1].transform[1, 3] == 1


def test_from_plain_invalid_data_raises():
    data = pt.to_plain(pt.Scene(make_quad(None)))
    with pytest.raises(TypeError, match="scene must be"):
        pt.to_plain("model.ply")
    with pytest.raises(ValueError, match="to_plain"):
        pt.from_plain({})
    with pytest.raises(ValueError, match="version 2"):
        pt.from_plain(data | {"version": 2})
    with pytest.raises(ValueError, match="damaged.*Path"):
        pt.from_plain(data | {"table": {data["root"]: {"type": "Path"}}})
    stored = pt.to_plain(pt.Scene(pt.Plane()))
    next(entry for entry in stored["table"].values() if entry["type"] == "Plane")["id"] = 10**12
    with pytest.raises(ValueError, match="id must be"):
        pt.from_plain(stored)
    for key, entry in data["table"].items():
        if np.shape(entry) == (2, 3):
            data["table"][key] = entry + 9
    with pytest.raises(ValueError, match="faces are out of range"):
        pt.from_plain(data)
