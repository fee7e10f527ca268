"""Cameras, AOVs, scene edits and mesh fields, through the public API."""

import numpy as np
import pytest
import taichi as ti
import trimesh
from helpers import make_square, make_top_camera
from trimesh.transformations import translation_matrix

import taichi_pt as pt
from taichi_pt import device

pytestmark = pytest.mark.rendering


def test_aovs_sample_pixel_centers_with_row_0_on_top():
    wall = pt.Mesh(
        ([(-9, 0, -4), (0, 0, -4), (0, 9, -4)], [(0, 1, 2)]), pt.Diffuse((0.1, 0.2, 0.3))
    )
    floor = pt.Mesh(make_square(100, y=-1))
    scene = pt.Scene(wall, floor, camera=pt.Camera((0, 0, 0), (0, 0, -1), fov=90))
    frame = pt.render(scene, size=(12, 10), samples=4, filter="box")
    assert (frame.object_id[:5, 3:6] == wall.id).all() and (frame.object_id[5:] == floor.id).all()
    assert (frame.object_id[:5, 6:] == -1).all() and (frame.depth[:5, 6:] == np.inf).all()
    assert np.allclose(frame.depth[:5, 3:6], 4)
    assert np.allclose(frame.albedo[:5, 3:6], (0.1, 0.2, 0.3))
    assert np.allclose(frame.depth[5:].T, 5 / (np.arange(5) + 0.5), rtol=1e-5)
    assert np.allclose(frame.normal[2, 4], (0, 0, 1), atol=1e-4)
    assert np.allclose(frame.normal[8, 4], (0, 1, 0), atol=1e-4)


def test_gaussian_filter_has_half_pixel_standard_deviation():
    half_plane = pt.Mesh(make_square(), pt.Emissive(), transform=translation_matrix((1, 0, 0)))
    row = pt.render(
        pt.Scene(half_plane, camera=make_top_camera()), size=(6, 8), samples=512
    ).color.mean((0, 2))
    assert np.allclose(row, [0, 0.0013, 0.1587, 0.8413, 0.9987, 1], atol=2e-3)


@pytest.mark.parametrize(("up", "size"), [("y", (48, 24)), ("z", (24, 48))])
def test_loaded_model_is_framed_and_lit_automatically(up, size):
    model = trimesh.creation.box((3, 1, 2), translation_matrix((500, -20, 7)))
    frame = pt.render(pt.load(model, up=up), size=size, samples=16)
    is_covered = frame.object_id >= 0
    assert not (is_covered[[0, -1]].any() or is_covered[:, [0, -1]].any())
    assert max(is_covered.any(axis=0).mean(), is_covered.any(axis=1).mean()) > 0.75
    assert len(np.unique(frame.normal[is_covered].round(2), axis=0)) == 3
    assert frame.normal[is_covered][0, "xyz".index(up)] == pytest.approx(1, abs=1e-3)
    assert 90 < np.median(frame.to_srgb()[is_covered]) < 235 and (frame.alpha == 1).all()


def test_studio_is_disabled_by_emitter_environment_or_flag():
    floor, emitter = pt.Mesh(make_square()), pt.Mesh(make_square(y=-1), pt.Emissive())
    for scene in (
        pt.Scene(floor, emitter),
        pt.Scene(floor, environment=pt.Environment(0)),
        pt.Scene(floor, studio=False),
    ):
        scene.camera = make_top_camera()
        assert not pt.render(scene, size=(4, 4), samples=4).color.any()


def test_invisible_environment_lights_scene_over_transparent_background():
    floor = pt.Mesh(make_square(), pt.Diffuse(0.5), transform=translation_matrix((1, 0, 0)))
    scene = pt.Scene(floor, camera=make_top_camera(), environment=pt.Environment(1, visible=False))
    frame = pt.render(scene, size=(5, 1), samples=16, filter="box")
    assert np.allclose(frame.alpha, [0, 0, 0.5, 1, 1])
    assert np.allclose(frame.color[..., 0], frame.alpha / 2)


def test_empty_scene_shows_its_environment():
    scene = pt.Scene(camera=make_top_camera(), environment=pt.Environment((0.1, 0.2, 0.3)))
    assert np.allclose(pt.render(scene, size=(3, 3)).color, (0.1, 0.2, 0.3))
    with pytest.raises(ValueError, match="empty"):
        pt.render(pt.Scene())


def test_vertex_and_face_colors_tint_surface():
    vertex_colored = pt.Mesh(
        make_square(), colors=np.uint8([(255, 0, 0), (255, 0, 0), (0, 0, 188), (0, 0, 188)])
    )
    face_colored = pt.Mesh(
        make_square(),
        pt.Diffuse(0.5),
        colors=[(0, 1, 0), (1, 1, 0)],
        transform=translation_matrix((3, 0, 0)),
    )
    uncolored = pt.Mesh(make_square(), transform=translation_matrix((6, 0, 0)))
    scene = pt.Scene(vertex_colored, face_colored, uncolored, environment=pt.Environment(1))
    expected = {-0.5: (0.75, 0, 0.25 * 0.5029), 2.5: (0, 0.5, 0), 3.5: (0.5, 0.5, 0), 6: (0.7,) * 3}
    for x, color in expected.items():
        scene.camera = make_top_camera(fov=0.01, x=x)
        assert np.allclose(pt.render(scene, size=(2, 2), samples=4).color, color, atol=1e-3)


EDITS = {
    "transform": lambda scene, mesh: setattr(mesh, "transform", translation_matrix((0, 0.4, 0))),
    "vertices": lambda scene, mesh: setattr(mesh, "vertices", mesh.vertices * 0.5),
    "material": lambda scene, mesh: setattr(mesh, "material", pt.Emissive()),
    "camera": lambda scene, mesh: setattr(scene, "camera", pt.Camera((1, 1, 3), (0, 1, 0))),
    "environment": lambda scene, mesh: setattr(scene, "environment", pt.Environment(1)),
    "remove": lambda scene, mesh: scene.remove(mesh),
    "add": lambda scene, mesh: scene.add(pt.Mesh(make_square(y=1), smooth=False)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_scene_edit_restarts_accumulation_and_matches_new_renderer(edit):
    scene = pt.scenes.cornell()
    renderer = pt.Renderer(scene, (12, 12))
    before = renderer.render(4)
    EDITS[edit](scene, scene.objects[-1])
    after, expected = renderer.render(4), pt.render(scene, size=(12, 12), samples=4)
    assert (after.samples.direct == 4).all() and not np.allclose(after.color, before.color)
    assert np.allclose(after.color, expected.color, atol=1e-5)
    assert np.allclose(after.depth, expected.depth)


def test_edit_between_progressive_frames_restarts_accumulation():
    scene = pt.scenes.cornell()
    frames = pt.Renderer(scene, (12, 12)).progressive(samples=8)
    next(frames)
    scene.remove(scene.objects[-1])
    *_, last_frame = frames
    assert np.allclose(
        last_frame.color, pt.render(scene, size=(12, 12), samples=8).color, atol=1e-5
    )


def test_exposure_edit_keeps_accumulated_samples():
    scene = pt.scenes.cornell()
    renderer = pt.Renderer(scene, (8, 8))
    renderer.render(2)
    scene.exposure = 1
    frame = renderer.render(2)
    assert frame.exposure == 1 and (frame.samples.direct == 4).all()


def test_scene_of_other_size_compiles_no_kernel():
    def make_scene(subdivisions):
        sphere = pt.Mesh(
            trimesh.creation.icosphere(subdivisions), pt.Metal(roughness=0.1 * subdivisions)
        )
        return pt.Scene(
            sphere, *(pt.Mesh(make_square(y=2 + k), pt.Emissive()) for k in range(2 * subdivisions))
        )

    pt.render(make_scene(1), size=(8, 8), noise=5)
    runtime = ti.lang.impl.get_runtime()
    compiled_count = runtime.get_num_compiled_functions()
    pt.render(
        make_scene(4), size=(19, 11), samples=3, light_sampling="area", filter="box", max_bounces=3
    )
    assert runtime.get_num_compiled_functions() == compiled_count > 0


def test_device_memory_is_below_120_bytes_per_triangle():
    sphere = trimesh.creation.icosphere(5)
    mesh = pt.Mesh(sphere, pt.Emissive(), colors=np.ones((len(sphere.vertices), 3)))
    assert 40 < pt.Renderer(pt.Scene(mesh), (8, 8)).scene_bytes / len(sphere.faces) < 120


def test_buffer_above_device_limit_raises_device_error():
    with device.kernel_scope(), pytest.raises(pt.DeviceError, match="MiB"):
        device.allocate_zeros(2**31)


def test_user_kernel_moves_mesh_through_its_fields():
    vertices, faces = make_square()
    mesh = pt.Mesh((vertices, faces), smooth=False)
    renderer = pt.Renderer(pt.Scene(mesh, camera=make_top_camera(2), studio=False), (2, 2))
    assert np.allclose(renderer.render(1).depth, 2)
    fields = mesh.fields
    assert fields is mesh.fields and np.array_equal(fields.faces.to_numpy(), faces)
    assert np.array_equal(fields.vertices.to_numpy(), vertices)
    assert np.allclose(fields.normals.to_numpy(), (0, 1, 0))

    @ti.kernel
    def tilt_vertices():
        for i in fields.vertices:
            fields.vertices[i].y = 0.5 + fields.vertices[i].x

    tilt_vertices()
    mesh.update()
    assert np.allclose(renderer.render(1).depth, 1.5, atol=0.01)
    assert np.allclose(fields.normals.to_numpy(), np.array([-1, 1, 0]) / 2**0.5)
    mesh.vertices = vertices
    assert np.array_equal(fields.vertices.to_numpy(), vertices)
    fields.faces[0] = (0, 1, 9)
    with pytest.raises(ValueError, match="out of range"):
        mesh.update()
    assert np.array_equal(mesh.faces, faces)


def test_mesh_fields_are_limited_and_can_be_released(monkeypatch):
    first, second = pt.Mesh(make_square()), pt.Mesh(make_square())
    monkeypatch.setattr(device.buffers, "_MAX_FIELD_TREES", first.fields._snode_tree.id + 1)
    with pytest.raises(pt.DeviceError, match="release_fields"):
        _ = second.fields
    released = first.fields
    first.release_fields()
    with pytest.raises(pt.DeviceError, match="released"):
        _ = released.vertices
    assert second.fields.faces.shape == (2,)
