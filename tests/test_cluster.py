"""A real local cluster of two worker processes."""

import os
import pickle
import sys
from itertools import islice

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from helpers import count_differing_pixels, make_transform, render_seeded_images

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.benchmarks.views import create_arc_cameras
from taichi_pt.cluster import worker

SIZE = 16, 12


@pytest.fixture(scope="module")
def client():
    backend = {"TAICHI_PT_BACKEND": device.get_adapter().backend}
    options = {"host": "127.0.0.1", "dashboard_address": None, "env": backend}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as dask_client,
    ):
        yield dask_client


def are_frames_equal(frames, expected):
    return len(frames) == len(expected) and all(
        np.allclose(a.color, b.color, rtol=1e-3, atol=1e-5)
        and np.array_equal(a.object_id, b.object_id)
        for a, b in zip(frames, expected, strict=True)
    )


def list_scene_plugins(client):
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    return [name for names in plugins.values() for name in names if name.startswith("taichi_pt")]


def test_cluster_views_match_local_render_and_use_worker_thread_count(client):
    scene = pt.scenes.cornell()
    cameras = create_arc_cameras(scene, 35)
    frames = list(pt.cluster.views(client, scene, cameras, samples=4, size=SIZE, seed=3))
    assert are_frames_equal(frames, list(pt.Renderer(scene, SIZE, seed=3).views(cameras, 4)))
    assert not frames[0].direct.flags.writeable and not list_scene_plugins(client)
    threads = client.run(lambda: device.import_taichi().lang.impl.current_cfg().cpu_max_num_threads)
    assert list(threads.values()) == [1, 1]


def test_cluster_render_matches_local_render_within_noise(client):
    scene = pt.scenes.cornell()
    frames = [pt.cluster.render(client, scene, samples=63, size=SIZE, seed=s) for s in range(8)]
    local_images = render_seeded_images(pt.Renderer(scene, SIZE), 63, 8)
    assert count_differing_pixels(np.array([frame.color for frame in frames]), local_images) == 0
    assert len({seed for frame in frames for seed in frame.seeds}) == 16
    assert (np.array(frames[0].samples) == 63).all()


def test_cluster_render_stop_criteria_apply_to_merged_frame(client):
    scene = pt.scenes.cornell()
    frame = pt.cluster.render(client, scene, noise=0.1, size=SIZE, parts=3)
    assert frame.stopped_by == "noise" and 0.07 < frame.noise.total <= 0.105
    frame = pt.cluster.render(client, scene, samples=(1, 3), size=SIZE, parts=8)
    assert (frame.samples.direct == 1).all() and (frame.samples.indirect == 3).all()
    with pytest.warns(pt.NoiseWarning, match="short of 0.001"):
        pt.cluster.render(client, scene, samples=8, noise=0.001, size=SIZE)
    with pytest.warns(pt.NoiseWarning, match="short of 0.001"):
        list(pt.cluster.views(client, scene, [scene.camera], samples=8, noise=0.001, size=SIZE))


def test_cluster_animation_sends_only_changed_entries(client, monkeypatch):
    def generate_scenes(scene):
        box = scene.shapes[-1]
        for step in range(5):
            box.transform = make_transform(y=0.1 * (step % 3))
            yield scene

    scene, sizes, submit = pt.scenes.cornell(), [], client.submit
    texture = pt.Texture(np.random.default_rng(0).random((200, 200, 3)))
    scene.shapes[0].material = pt.Diffuse(texture)
    # Off the axis, or pixel centres would lie on the edges between walls, and either could win.
    scene.camera = pt.Camera((0.03, 1.07, 3.8), (0, 1, 0))
    monkeypatch.setattr(
        client, "submit", lambda f, **o: sizes.append(len(pickle.dumps(f))) or submit(f, **o)
    )
    frames = list(pt.cluster.animation(client, generate_scenes(scene), samples=4, size=SIZE))
    assert are_frames_equal(
        frames, [pt.render(s, samples=4, size=SIZE) for s in generate_scenes(scene)]
    )
    assert not are_frames_equal(frames[:1], frames[1:2]) and max(sizes) < texture.pixels.nbytes / 20


def test_write_dataset_with_client_matches_local_labels(client, tmp_path):
    scene = pt.scenes.cornell()
    for name, option in [("remote", client), ("local", None)]:
        pt.write_dataset(
            tmp_path / name,
            scene,
            create_arc_cameras(scene, 3),
            size=SIZE,
            samples=2,
            client=option,
        )
    remote_labels, local_labels = (
        np.load(tmp_path / name / "labels/00002.npz") for name in ("remote", "local")
    )
    assert all(
        np.allclose(remote_labels[name], local_labels[name], atol=1e-5)
        for name in local_labels.files
    )


def test_cluster_errors_propagate_and_plugins_are_unregistered(client, monkeypatch):
    scene = pt.scenes.cornell()
    with pytest.raises(ValueError, match="scene is empty"):
        pt.cluster.render(client, pt.Scene(), samples=2)
    frames = pt.cluster.views(client, scene, create_arc_cameras(scene, 20), samples=1, size=SIZE)
    next(frames)
    assert len(list_scene_plugins(client)) == 2
    frames.close()
    assert not list_scene_plugins(client)
    with pytest.raises(TypeError, match="client must be"):
        pt.cluster.render("127.0.0.1", scene)
    with pytest.raises(TypeError, match="scenes must"):
        pt.cluster.animation(client, [])
    with pytest.raises(ValueError, match="filter"):
        pt.cluster.views(client, scene, [], filter="tent")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"pip install ..\[cluster\]"):
        pt.cluster.render(client, scene)


def test_cluster_views_when_worker_is_killed_lose_no_frame(client):
    scene = pt.scenes.cornell()
    cameras, killed_pid = create_arc_cameras(scene, 24), min(client.run(os.getpid).values())
    frame_iterator = pt.cluster.views(client, scene, cameras, samples=32, size=SIZE)
    frames = list(islice(frame_iterator, 3))
    psutil.Process(killed_pid).kill()
    frames += frame_iterator
    assert are_frames_equal(frames, list(pt.Renderer(scene, SIZE).views(cameras, 32)))
    assert killed_pid not in client.run(os.getpid, on_error="ignore").values()


def test_select_device_gives_each_worker_on_a_machine_its_own_gpu(monkeypatch):
    identities = [("c", ("x", None)), ("a", ("x", None)), ("b", ("y", None)), ("d", ("x", "1"))]
    assert worker.assign_ranks(identities) == {"a": 0, "c": 1, "b": 0, "d": 0}
    monkeypatch.setenv("TAICHI_PT_BACKEND", "cpu")
    assert worker.select_device(1) == ("auto", None)
    monkeypatch.setattr(worker.subprocess, "check_output", lambda *_, **__: "cuda 0 1 2\n")
    assert [worker.select_device(rank) for rank in (1, 2, 3)] == [("cuda", k) for k in (1, 2, 0)]
