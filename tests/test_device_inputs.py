"""Shapes whose positions are Taichi fields, ndarrays or torch tensors."""

import copy
import pickle

import numpy as np
import pytest
import taichi as ti
import trimesh
from compiler_helpers import (
    BOX,
    ICOSPHERE,
    assert_matches_fresh_renderer,
    create_device_array,
    create_renderer,
)
from helpers import make_square, make_transform
from trimesh.transformations import rotation_matrix

import taichi_pt as pt
from taichi_pt import device

pytestmark = pytest.mark.rendering


def iter_device_arrays(points):
    """Yield each kind of device container for 12 `points`, with the array to fill it from."""
    yield ti.Vector.field(3, ti.f32, 12), points
    yield ti.Vector.field(3, ti.f32, (3, 4), offset=(-1, 2)), points.reshape(3, 4, 3)
    yield ti.field(ti.f32, (12, 3)), points
    yield ti.Vector.ndarray(3, ti.f32, 12), points
    yield ti.ndarray(ti.f32, (12, 3)), points


def test_shapes_from_fields_and_ndarrays_copy_on_update():
    device.get_adapter()
    shape = trimesh.creation.icosahedron()
    for source, contents in iter_device_arrays(np.float32(shape.vertices)):
        source.from_numpy(contents)
        mesh, spheres = pt.Mesh((source, shape.faces)), pt.Spheres(source, 0.1)
        source.from_numpy(2 * contents)
        assert np.allclose(mesh.vertices, shape.vertices)  # a snapshot, until `update`
        mesh.update()
        spheres.update()
        assert np.allclose([mesh.vertices, spheres.centers], 2 * shape.vertices)
        version = mesh.version, spheres.version
        mesh.update()
        spheres.update()
        assert (mesh.version, spheres.version) == version


def test_shapes_from_torch_tensors_match_fresh_renderer():
    torch = pytest.importorskip("torch")
    torch_device = "cuda" if torch.cuda.is_available() else "cpu"
    vertices = torch.tensor(
        ICOSPHERE.vertices, dtype=torch.float32, device=torch_device, requires_grad=True
    )
    mesh = pt.Mesh(
        (vertices, torch.tensor(ICOSPHERE.faces, device=torch_device)), colors=vertices.abs()
    )
    mesh.vertices = (2 * vertices).T.contiguous().T
    assert np.allclose(mesh.vertices, 2 * ICOSPHERE.vertices, atol=1e-6)
    assert_matches_fresh_renderer(create_renderer(mesh, pt.Spheres(vertices + 1, 0.1)))


def test_invalid_device_vertices_raise_with_parameter_name():
    mesh, points = pt.Mesh(BOX), np.array(BOX.vertices)
    points[5, 1] = np.nan
    for value, message in [
        (points, "vertices must be finite.*row 5"),
        (points[:4], r"keep shape \(8, 3\).*set_triangles"),
        (points[:, :2], r"vertices must hold 3-vectors.*\(8, 2\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            mesh.vertices = create_device_array(value)
    assert np.array_equal(mesh.vertices, BOX.vertices)


def test_mesh_update_applies_written_normals_and_faces():
    mesh = pt.Mesh(make_square(3))
    renderer, fields = create_renderer(mesh), mesh.fields
    fields.normals.from_numpy(np.float32([(0.6, 0.8, 0)] * 4))
    mesh.transform = rotation_matrix(np.pi, (0, 1, 0))
    mesh.update()
    full_frame = renderer.render(1)
    assert np.allclose(full_frame.normal[full_frame.object_id >= 0], (-0.6, 0.8, 0), atol=1e-3)
    fields.faces[1] = (0, 1, 2)
    mesh.update()
    assert 0 < (renderer.render(1).object_id >= 0).sum() < 0.8 * (full_frame.object_id >= 0).sum()


def test_mesh_update_keeps_repeatedly_written_normals():
    mesh = pt.Mesh(make_square(3))
    renderer, fields = create_renderer(mesh), mesh.fields
    for height, writes in enumerate((True, True, True, False)):
        fields.vertices.from_numpy(np.float32(make_square(3, height / 9)[0]))
        if writes:
            fields.normals.from_numpy(np.float32([(0.6, 0.8, 0)] * 4))
        mesh.update()
        assert np.allclose(
            renderer.render(1).normal[10, 12], (0.6, 0.8, 0) if writes else (0, 1, 0), atol=1e-3
        )


def test_mesh_update_with_written_fields_follows_source():
    source = create_device_array(BOX.vertices)
    mesh = pt.Mesh((source, BOX.faces))
    for size in (2, 3):
        mesh.fields.normals.fill(size)
        source.from_numpy(np.float32(size * BOX.vertices))
        mesh.update()
        assert np.allclose(mesh.vertices, size * BOX.vertices)


def test_device_shapes_survive_copy_and_pickle():
    mesh, spheres = (
        pt.Mesh((create_device_array(BOX.vertices), BOX.faces)),
        pt.Spheres(create_device_array(BOX.vertices), 1),
    )
    for duplicate in (copy.deepcopy, lambda shape: pickle.loads(pickle.dumps(shape))):
        assert np.allclose([duplicate(mesh).vertices, duplicate(spheres).centers], BOX.vertices)


def test_simulation_loop_needs_no_readback_or_recompilation(monkeypatch):
    cloth, points = (
        pt.Mesh(trimesh.creation.icosphere(3)),
        np.random.default_rng(0).random((900, 3)),
    )
    field, centers = cloth.fields.vertices, create_device_array(points)
    spheres = pt.Spheres(centers, 0.02)
    renderer = create_renderer(cloth, spheres, pt.Plane((0, -2, 0)))
    rest_vertices, lengths, download = np.float32(cloth.vertices), [], device.download_array
    monkeypatch.setattr(
        device, "download_array", lambda *a: (array := download(*a), lengths.append(array.size))[0]
    )
    field.from_numpy(rest_vertices)
    runtime = ti.lang.impl.get_runtime()
    compiled = runtime.get_num_compiled_functions()
    for step in range(1, 5):
        field.from_numpy(rest_vertices * (1 + step / 9))
        cloth.update()
        spheres.centers = create_device_array(points[: 900 - step // 3] + step / 9)
        renderer.accumulate(1)
    cloth.transform = make_transform(1)
    renderer.scene.remove(spheres)
    renderer.accumulate(1)
    assert max(lengths) < 200 and runtime.get_num_compiled_functions() == compiled
    assert_matches_fresh_renderer(renderer)
