"""Batched views, `Renderer.labels`, and instance ids."""

import numpy as np
import pytest
import trimesh
from helpers import make_transform

import taichi_pt as pt
from taichi_pt.rendering.dispatch import WorkDispatcher

pytestmark = [pytest.mark.rendering, pytest.mark.usefixtures("all_features_kernel")]
BOX = trimesh.creation.box()


@pytest.fixture
def launch_counters(monkeypatch):
    """Record the ray counters of each launch of the integrator."""
    counters, launch_kernel = [], WorkDispatcher.launch_kernel

    def record_launch(*arguments):
        counters.append(launch_kernel(*arguments))
        return counters[-1]

    monkeypatch.setattr(WorkDispatcher, "launch_kernel", record_launch)
    return counters


def test_batched_views_match_separate_renders(launch_counters):
    scene = pt.Scene(pt.Mesh(BOX), pt.Spheres((1, 0, 0), 0.4), transparent=True)  # studio lighting
    scene.add_floor()
    cameras = [*pt.orbit_cameras(scene, 6), pt.Camera.orthographic((0, 3, 4), (0, 0, 0))]
    renderer = pt.Renderer(scene, (13, 10))
    renderer.prepare()
    launch_counters.clear()
    frames = list(renderer.views(cameras, 4))
    assert len(launch_counters) == 2 and scene.camera is None
    for camera, frame in zip(cameras, frames, strict=True):
        scene.camera = camera
        expected = renderer.render(4)
        for name in ("color", "alpha", "albedo", "depth", "normal", "object_id", "instance_id"):
            assert np.allclose(getattr(frame, name), getattr(expected, name), atol=1e-5), name
        assert frame.noise == pytest.approx(expected.noise, rel=1e-3)
        assert frame.rays == expected.rays


def test_edit_between_views_applies_to_rest_of_batch():
    box = pt.Mesh(BOX, pt.Emissive(1))
    cameras, means = [pt.Camera((0, 0, 1), (0, 0, 0))] * 3, []
    for frame in pt.Renderer(pt.Scene(box), (4, 4)).views(cameras, 1):
        means.append(frame.color.mean())
        box.material = pt.Emissive(len(means) + 1)
    assert means == pytest.approx([1, 2, 3])


def test_views_with_non_camera_raises_type_error():
    with pytest.raises(TypeError, match="cameras must hold only Cameras"):
        list(pt.Renderer(pt.Scene(pt.Mesh(BOX))).views([(0, 0, 1)], 1))


def test_each_instance_and_sphere_has_its_own_id():
    instances = pt.Instances(
        pt.Mesh(BOX), [make_transform(-2.5), make_transform(scale=0), make_transform(-1.5)]
    )
    spheres, box = (
        pt.Spheres([(1.5, 0, 0), (0.5, 0, 0)], 0.4),
        pt.Mesh(BOX, transform=make_transform(2.5)),
    )
    camera = pt.Camera.orthographic((0, 0, 5), (0, 0, 0), 1)
    labels = pt.Renderer(pt.Scene(box, spheres, instances, camera=camera), (6, 1)).labels()
    assert labels.instance_id.tolist() == [[0, 2, -1, 1, 0, -1]]
    assert labels.object_id.tolist() == [
        [instances.id, instances.id, -1, spheres.id, spheres.id, box.id]
    ]


def test_labels_trace_only_camera_rays_and_keep_accumulation(launch_counters):
    renderer = pt.Renderer(pt.scenes.cornell(), (16, 16))
    frame = renderer.render(4)
    launch_counters.clear()
    labels = renderer.labels(4)
    assert np.vstack(launch_counters).sum(axis=0).tolist() == [4 * 16 * 16, 0, 0, 0]
    for name, image in labels._asdict().items():
        assert np.allclose(image, getattr(frame, name), atol=1e-6), name
    assert (renderer.render(1).samples.direct == 5).all()
