"""Writing and resuming data sets."""

import json
import sys

import imageio.v3 as iio
import numpy as np
import pytest
from helpers import run_python

import taichi_pt as pt
from taichi_pt.output.datasets import writing

CENTERS = np.array([(0, 0, 0), (1.5, 0.3, 0.4)])


def make_two_sphere_scene(color=0.5):
    spheres = [pt.Spheres(c, 0.7, pt.Diffuse(color), name=f"s{k}") for k, c in enumerate(CENTERS)]
    return pt.Scene(*spheres, environment=pt.Environment(1, visible=False), up="z")


def write_test_dataset(directory, scene=None, count=4, **options):
    scene = scene or make_two_sphere_scene()
    options = {
        "cameras": pt.orbit_cameras(scene, 8)[:count],
        "size": (24, 16),
        "samples": 2,
    } | options
    return json.loads(pt.write_dataset(directory, scene, **options).read_text())


def snapshot_files(directory):
    return {path: (path.read_bytes(), path.stat().st_ino) for path in directory.glob("*/*")}


def test_dataset_back_projected_labels_lie_on_surfaces(tmp_path):
    scene = make_two_sphere_scene()
    pose = pt.orbit_cameras(scene, 1, start=30)[0].world_to_camera()
    calibrated = pt.Camera.from_opencv([[25, 0, 9.2], [0, 20, 8.1], [0, 0, 1]], pose, (24, 16))
    data = write_test_dataset(
        tmp_path / "new" / "set", scene, cameras=[*pt.orbit_cameras(scene, 2), calibrated]
    )
    assert "fl_x" not in data and len(data["frames"]) == 3
    assert [(entry["id"], entry["name"]) for entry in data["objects"]] == [
        (shape.id, shape.name) for shape in scene.shapes
    ]
    for view in data["frames"]:
        labels = np.load(tmp_path / "new/set" / view["labels_path"])
        y, x = np.mgrid[: view["h"], : view["w"]] + 0.5
        local = np.dstack(
            [(x - view["cx"]) / view["fl_x"], (view["cy"] - y) / view["fl_y"], -x / x]
        )
        matrix = np.array(view["transform_matrix"])
        for entry, center in zip(data["objects"], CENTERS, strict=True):
            mask = labels["object_id"] == entry["id"]
            points = local[mask] * labels["depth"][mask, None] @ matrix[:3, :3].T + matrix[:3, 3]
            assert mask.sum() > 5
            assert np.allclose((points - center) / 0.7, labels["normal"][mask], atol=1e-3)
        assert np.isclose(labels["albedo"].max(), 0.5)
    frame = next(pt.Renderer(scene).views([calibrated], 2))
    assert (
        np.abs(iio.imread(tmp_path / "new/set" / view["file_path"]) - 1.0 * frame.to_srgb()).max()
        <= 1
    )
    assert np.allclose(view["world_to_camera"], pose) and view["K"][0] == [25, 0, 9.2]


def test_write_dataset_after_interrupt_renders_missing_views_and_keeps_ids(tmp_path):
    def raise_interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_test_dataset(tmp_path, count=7, progress=raise_interrupt)
    assert not (tmp_path / "transforms.json").exists()
    (tmp_path / "labels/00000.npz").rename(tmp_path / "labels/.partial-0.npz")
    existing_files = {
        path: file for path, file in snapshot_files(tmp_path).items() if path.stem[-1] != "0"
    }
    completed_count, calls = len(existing_files) // 2, []

    data = write_test_dataset(tmp_path, count=8, progress=lambda *counts: calls.append(counts))
    assert calls == [(done, 8) for done in range(completed_count + 1, 9)]
    assert (
        existing_files.items() <= snapshot_files(tmp_path).items()
        and len(snapshot_files(tmp_path)) == 16
    )
    ids = {
        i for path in tmp_path.glob("labels/*") for i in np.load(path)["object_id"].ravel().tolist()
    }
    assert ids == {-1, *(entry["id"] for entry in data["objects"])}
    assert data["camera_angle_y"] == pytest.approx(np.radians(40))


def test_write_dataset_mismatched_settings_raise_and_modify_nothing(tmp_path):
    write_test_dataset(tmp_path, count=2)
    before, exposed_scene = snapshot_files(tmp_path), make_two_sphere_scene()
    exposed_scene.exposure = 1
    for reason, options in [
        ("another scene", {"scene": make_two_sphere_scene(0.6)}),
        (r"samples is \[2, 2\], and not \[3, 3\]", {"samples": 3}),
        ("seed is its default, and not 1", {"seed": 1}),
        ("exposure", {"scene": exposed_scene}),
        ("format", {"format": "exr"}),
        ("size", {"size": (48, 32)}),
        ("cameras", {"count": 1}),
        ("cameras", {"cameras": pt.orbit_cameras(exposed_scene, 2)}),
    ]:
        with pytest.raises(FileExistsError, match=reason):
            write_test_dataset(tmp_path, **{"count": 2} | options)
    write_test_dataset(tmp_path, count=2, seed=0)
    (tmp_path / "manifest.json").write_text("[]")
    with pytest.raises(FileExistsError, match="manifest.json is not"):
        write_test_dataset(tmp_path)
    (tmp_path / "manifest.json").unlink()
    with pytest.raises(FileExistsError, match="no manifest.json"):
        write_test_dataset(tmp_path)
    assert snapshot_files(tmp_path) == before


def test_write_dataset_invalid_argument_creates_no_directory(tmp_path, monkeypatch):
    square = pt.Camera.from_opencv(np.eye(3), np.eye(4), (8, 8))
    monkeypatch.setitem(sys.modules, "pyoidn", None)
    for name, value in [
        ("cameras", []),
        ("cameras", square),
        ("format", "jpg"),
        ("tonemap", "x"),
        ("samples", 0),
        ("client", "tcp://"),
        ("denoise", True),
        ("progress", True),
        ("bounces", 3),
    ]:
        with pytest.raises((ValueError, TypeError, ImportError), match=name):
            write_test_dataset(tmp_path / "set", **{name: value})
    with pytest.raises(ValueError, match="aspect"):
        write_test_dataset(tmp_path / "set", cameras=[square])
    assert not list(tmp_path.iterdir())


def test_write_dataset_write_error_propagates(tmp_path, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(writing, "write_arrays", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_test_dataset(tmp_path)
    assert not (tmp_path / "transforms.json").exists()


def test_write_dataset_directory_without_views_accepts_another_scene(tmp_path):
    write_test_dataset(tmp_path, count=1)
    for path in [*snapshot_files(tmp_path), tmp_path / "transforms.json"]:
        path.unlink()
    assert (
        len(write_test_dataset(tmp_path, make_two_sphere_scene(0.6))["frames"])
        == 4
        == len(snapshot_files(tmp_path)) / 2
    )


def test_write_dataset_supports_denoised_exr_and_orthographic_camera(tmp_path):
    scene, camera = make_two_sphere_scene(), pt.Camera.orthographic((0, -5, 0), (0, 0, 0))
    data = write_test_dataset(tmp_path, scene, cameras=[camera], format="exr", denoise=True)
    assert data["camera_model"] == "ORTHOGRAPHIC" and "fl_x" not in data["frames"][0]
    expected = next(pt.Renderer(scene, (24, 16)).views([camera], 2)).denoised().color
    pixels = pt.Texture(tmp_path / data["frames"][0]["file_path"]).pixels
    assert np.allclose(pixels[..., :3], expected, atol=1e-3)


def test_write_dataset_with_studio_warns_and_writes_opaque_alpha(tmp_path):
    scene = make_two_sphere_scene()
    scene.environment = None
    with pytest.warns(UserWarning, match="rotate with the camera"):
        write_test_dataset(tmp_path, scene, count=1)
    assert (iio.imread(tmp_path / "images/00000.png")[..., 3] == 255).all()


def test_import_loads_no_optional_dependency(tmp_path):
    loaded = run_python("import sys, taichi_pt; print(*sys.modules)", tmp_path).split()
    assert not {"dask", "distributed", "pyoidn", "IPython", "matplotlib", "taichi"} & set(loaded)
