"""A full disk, an edit or an interrupt loses no work, and leaves no stale result."""

import signal
import sys
from contextlib import contextmanager
from dataclasses import fields, replace

import imageio.v3 as iio
import numpy as np
import pytest
import taichi as ti
import trimesh

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.device import memory
from taichi_pt.rendering.config import CONFIG
from taichi_pt.util.files import write_json


def make_box_scene():
    return pt.Scene(pt.Mesh(trimesh.creation.box(), smooth=False), environment=pt.Environment(1))


@contextmanager
def limit_file_size(byte_count):
    resource = pytest.importorskip("resource")
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("suffix", ["png", "jpg", "exr", "gif", "mp4", "ckpt", "json"])
def test_short_write_raises_and_keeps_previous_file(tmp_path, suffix):
    renderer, path = pt.Renderer(pt.scenes.cornell(), (48, 48)), tmp_path / f"output.{suffix}"
    frame = renderer.render(2)

    def save_file():
        if suffix in ("gif", "mp4"):
            pt.save_animation([frame] * 3, path, progress=False)
        elif suffix == "json":
            write_json(path, list(range(1000)))
        else:
            (renderer.save_checkpoint if suffix == "ckpt" else frame.save)(path)

    save_file()
    original = path.read_bytes()
    for missing_bytes in (1, 5, 500, len(original) // 2):
        with pytest.raises(OSError), limit_file_size(len(original) - missing_bytes):
            save_file()
        assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == original


@pytest.mark.parametrize("suffix", ["gif", "mp4"])
@pytest.mark.parametrize("exception", [KeyboardInterrupt, ZeroDivisionError])
def test_interrupted_video_keeps_its_frames_and_previous_files(tmp_path, suffix, exception):
    frame, path = pt.render(make_box_scene(), size=(16, 16), samples=1), tmp_path / f"a.{suffix}"

    def generate_frames(count):
        yield from (replace(frame, exposure=-k) for k in range(count))
        raise exception

    path.write_text("old")
    for attempt in (1, 2):
        with pytest.warns(UserWarning, match=f"a-incomplete-{attempt}"), pytest.raises(exception):
            pt.save_animation(generate_frames(attempt + 2), path, progress=False)
    videos = [
        iio.imread(tmp_path / f"a-incomplete-{attempt}.{suffix}", index=...) for attempt in (1, 2)
    ]
    assert [len(video) for video in videos] == [3, 4] and path.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize(
    "discard_samples",
    [
        lambda renderer: renderer.reset(),
        lambda renderer: setattr(renderer, "max_bounces", 2),
        lambda renderer: setattr(renderer.scene, "camera", renderer.camera),
        lambda renderer: setattr(renderer.scene.shapes[0], "material", pt.Diffuse(0.1)),
    ],
)
def test_save_checkpoint_without_samples_raises(tmp_path, discard_samples, prepared):
    renderer = pt.Renderer(make_box_scene(), (8, 8))
    renderer.render(2)
    original = renderer.save_checkpoint(tmp_path / "a.ckpt").read_bytes()
    discard_samples(renderer)
    if prepared:
        renderer.prepare()
    with pytest.raises(RuntimeError, match="a.ckpt: nothing has been rendered"):
        renderer.save_checkpoint(tmp_path / "a.ckpt")
    assert (tmp_path / "a.ckpt").read_bytes() == original


def test_checkpoint_resumes_with_automatically_framed_camera(tmp_path, monkeypatch):
    renderer = pt.Renderer(make_box_scene(), (8, 8))
    renderer.render(2)
    path, expected = renderer.save_checkpoint(tmp_path / "a.ckpt"), renderer.render(2)
    other_camera = pt.Camera((0, 0, 9), (0, 0, 0))
    monkeypatch.setattr("taichi_pt.rendering.renderer.frame_scene", lambda *_: other_camera)
    for camera in (None, renderer.camera):
        resumed = pt.Renderer(make_box_scene(), (8, 8))
        resumed.scene.camera = camera
        resumed.load_checkpoint(path)
        assert resumed.camera == renderer.camera
        assert np.allclose(resumed.render(2).color, expected.color, atol=1e-6)
    resumed.scene.camera = other_camera
    with pytest.raises(ValueError, match="another camera"):
        resumed.load_checkpoint(path)


def test_load_frame_equals_saved_frame(tmp_path):
    scene = make_box_scene()
    scene.transparent, scene.exposure = True, 1
    scene.add_floor(pt.ShadowCatcher(fade=0.4))
    renderer = pt.Renderer(scene, (20, 12), seed=3)
    expected = renderer.render((4, 6))
    frame = pt.load_frame(renderer.save_checkpoint(tmp_path / "a.ckpt"))
    for name in {"color", *(field.name for field in fields(expected))} - {"stopped_by"}:
        assert np.array_equal(getattr(frame, name), getattr(expected, name)), name
    merged = pt.Frame.merge([frame, pt.render(scene, size=(20, 12), samples=4)])
    assert (merged.samples.direct == 8).all()
    (tmp_path / "a.ckpt").write_text("text")
    with pytest.raises(ValueError, match="a.ckpt: it is damaged"):
        pt.load_frame(tmp_path / "a.ckpt")


@pytest.mark.parametrize("edit_after", [0, 1])
def test_dataset_with_camera_generator_that_edits_scene_raises(tmp_path, edit_after):
    scene = make_box_scene()

    def generate_cameras():
        for index in range(2):
            yield pt.Camera((index, 1, 5), (0, 0, 0))
            if index == edit_after:
                scene.shapes[0].material = pt.Diffuse(0.1)

    with pytest.raises(ValueError, match=f"edited the scene after view {edit_after}"):
        pt.write_dataset(tmp_path, scene, generate_cameras(), size=(8, 8), samples=1)
    with pytest.raises(ValueError, match="edited the scene"):
        pt.cluster.views(None, scene, generate_cameras())
    assert not list(tmp_path.iterdir())


def test_dataset_with_progress_callback_that_edits_scene_raises(tmp_path):
    scene = make_box_scene()

    def edit_scene(*_):
        scene.shapes[0].material = pt.Diffuse(0.1)

    cameras = pt.orbit_cameras(scene, 40)
    with pytest.raises(RuntimeError, match="edited while"):
        pt.write_dataset(tmp_path, scene, cameras, size=(8, 8), samples=1, progress=edit_scene)
    assert {
        round(float(np.load(path)["albedo"].max()), 2) for path in tmp_path.glob("labels/*")
    } == {0.7}


@pytest.fixture
def short_launches(monkeypatch):
    """Fix launches at 16 tile samples and sweeps at 500, independent of the device's speed."""
    monkeypatch.setattr(CONFIG, "launch_samples", 16)
    monkeypatch.setattr(CONFIG, "launches_per_sweep", 500 / 16)


@pytest.mark.usefixtures("short_launches")
@pytest.mark.parametrize("launch_count", [1, 7, 40, 100, 300])
def test_interrupted_render_has_uniform_sample_counts(launch_count):
    renderer, launches = pt.Renderer(pt.scenes.cornell(), (64, 64)), iter(range(launch_count - 1))

    def raise_interrupt(_):
        if next(launches, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        renderer.render(1000, progress=raise_interrupt)
    frame = renderer.frame()
    assert frame.samples.direct.max() <= 1.25 * frame.samples.direct.min()
    assert np.isfinite(frame.noise.total)


@pytest.mark.usefixtures("short_launches")
def test_deadline_inside_round_leaves_uniform_sample_counts(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("taichi_pt.rendering.render_loop.perf_counter", lambda: clock[0])

    def advance_clock(progress):
        clock[0] += 100 if progress.samples[0] > 2 else 1e-3

    frame = pt.render(pt.scenes.cornell(), size=(64, 64), seconds=10, progress=advance_clock)
    assert frame.stopped_by == "seconds" and np.ptp(frame.samples.direct) == 0
    assert 2 < frame.samples.direct.min() < 16 and np.isfinite(frame.noise.total)


def test_division_into_sweeps_changes_no_sample(request):
    expected = pt.render(pt.scenes.cornell(), size=(64, 64), samples=(11, 29))
    request.getfixturevalue("short_launches")
    frame = pt.render(pt.scenes.cornell(), size=(64, 64), samples=(11, 29))
    assert np.allclose(frame.color, expected.color, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("edit", "difference"),
    [
        (lambda renderer: setattr(renderer.scene.shapes[0], "material", pt.Diffuse(0.69)), "scene"),
        (lambda renderer: setattr(renderer.scene.environment, "strength", 2), "scene"),
        (lambda renderer: setattr(renderer.scene, "transparent", True), "scene"),
        (lambda renderer: setattr(renderer.scene.shapes[0], "vertices", renderer.scene.shapes[0].vertices / 2), "positions"),
        (lambda renderer: setattr(renderer.scene, "camera", pt.Camera((0, 0, 9), (0, 0, 0))), "camera"),
        (lambda renderer: setattr(renderer, "max_bounces", 1), "max_bounces"),
    ],
)  # fmt: skip
def test_merge_of_different_images_raises(edit, difference):
    renderer = pt.Renderer(make_box_scene(), (8, 8))
    first = renderer.render(2)
    edit(renderer)
    renderer.reset(1)
    with pytest.raises(ValueError, match=f"differ in their {difference}"):
        pt.Frame.merge([first, renderer.render(2)])


def test_merge_compares_device_positions_by_depth():
    scene = make_box_scene()
    scene.camera, mesh = pt.Camera((1, 1, 3), (0, 0, 0)), scene.shapes[0]
    first = pt.render(scene, size=(16, 16), samples=2, light_sampling="area")
    device.init()
    vertices = ti.Vector.ndarray(3, ti.f32, 8)
    vertices.from_numpy(mesh.vertices.astype(np.float32))
    mesh.vertices = vertices
    second = pt.render(scene, size=(16, 16), samples=2, seed=1)
    assert pt.Frame.merge([first, second]).seeds == (0, 1)
    vertices.from_numpy(mesh.vertices.astype(np.float32) / 2)
    mesh.update()
    with pytest.raises(ValueError, match="depth differs"):
        pt.Frame.merge([first, pt.render(scene, size=(16, 16), samples=2, seed=1)])


def test_assigned_id_appears_in_labels_and_keeps_samples():
    renderer = pt.Renderer(make_box_scene(), (8, 8))
    before, box = renderer.render(2), renderer.scene.shapes[0]
    old_id, box.id = box.id, box.id + 500
    frame = renderer.render(2)
    assert frame.object_id.max() == renderer.labels().object_id.max() == old_id + 500
    assert before.object_id.max() == old_id and (frame.samples.direct == 4).all()
    assert pt.Plane().id > box.id
    with pytest.raises(ValueError, match="id must be from 0"):
        box.id = -1


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups exist only on Linux")
@pytest.mark.parametrize(
    ("membership", "directory", "contents"),
    [
        ("0::/", "", {"max": 2**28, "current": 2**27, "stat": f"inactive_file {2**26}"}),
        ("0::/pod/job", "pod", {"max": 2**28, "current": 2**27, "stat": f"active_file {2**26}"}),
        ("3:cpu:/\n4:memory:/docker/a", "memory", {"limit_in_bytes": 2**28, "usage_in_bytes": 2**26, "stat": "cache 0"}),
    ],
)  # fmt: skip
def test_container_memory_limit_raises_device_error(
    tmp_path, monkeypatch, membership, directory, contents
):
    (tmp_path / "pod/job").mkdir(parents=True)
    (tmp_path / "pod/job/memory.max").write_text("max\n")
    (tmp_path / directory).mkdir(exist_ok=True)
    for name, value in contents.items():
        (tmp_path / directory / f"memory.{name}").write_text(f"{value}\n")
    (tmp_path / "membership").write_text(membership)
    monkeypatch.setattr(memory, "_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    with pytest.raises(pt.DeviceError, match="and 192 MiB is free"):
        pt.render(pt.scenes.cornell(), size=(4000, 4000), samples=1)


def test_frame_keeps_its_fingerprint_when_a_callback_edits_the_scene():
    scene = make_box_scene()

    def edit_scene(_):
        scene.environment.strength = 5

    first = pt.render(scene, size=(8, 8), samples=2, progress=edit_scene)
    with pytest.raises(ValueError, match="differ in their scene"):
        pt.Frame.merge([first, pt.render(scene, size=(8, 8), samples=2, seed=1)])


def test_batched_views_follow_changes_between_frames():
    renderer = pt.Renderer(make_box_scene(), (8, 8))
    frames = renderer.views(pt.orbit_cameras(renderer.scene, 4), samples=2)
    assert next(frames).direct.any()
    renderer.scene.exposure = 2
    assert next(frames).exposure == 2
    renderer.reset(9)
    assert next(frames).seeds == (9,)
    renderer.max_bounces = 0
    assert not next(frames).direct.any()


def test_color_is_exactly_the_sum_of_the_radiance_passes():
    frame = pt.render(pt.scenes.cornell(), size=(32, 32), samples=(3, 7))
    assert np.array_equal(frame.color, frame.emission + frame.direct + frame.indirect)
