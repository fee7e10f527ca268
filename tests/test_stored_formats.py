"""Files that version 0.4.0 wrote load without loss."""

import gzip
import json
import shutil

import numpy as np
import pytest
import stored_scenes
from helpers import ROOT

import taichi_pt as pt
from taichi_pt.scene.serialization import compute_scene_digest

DATA_DIRECTORY = ROOT / "tests/data"


@pytest.fixture
def checkpoint_path(tmp_path):
    path = tmp_path / "catcher.ckpt"
    path.write_bytes(gzip.decompress((DATA_DIRECTORY / "catcher-1.ckpt.gz").read_bytes()))
    return path


def assert_matches_stored_frame(frame):
    with np.load(DATA_DIRECTORY / "catcher-1-frame.npz") as expected:
        for name in stored_scenes.FRAME_LAYERS:
            assert np.allclose(getattr(frame, name), expected[name], atol=1e-5), name
        assert np.allclose(frame.noise, expected["noise"], rtol=1e-2)
    assert (frame.samples.indirect == 2**15 + 64).all() and frame.seeds == (7,)


def test_plain_scene_round_trips_with_every_entry_unchanged():
    stored = stored_scenes.load_plain_scene(DATA_DIRECTORY / "plain-scene-1.npz")
    data = pt.to_plain(pt.from_plain(stored))
    assert data["root"] == stored["root"] and data["table"].keys() == stored["table"].keys()


def test_scene_digest_matches_stored_digest():
    expected = (DATA_DIRECTORY / "plain-scene-1.sha256").read_text().strip()
    assert compute_scene_digest(stored_scenes.make_scene_with_every_type()) == expected


def test_checkpoint_without_camera_resumes_with_guiding_tables_and_framing(checkpoint_path):
    renderer = pt.Renderer(stored_scenes.make_catcher_scene(), (16, 12))
    renderer.load_checkpoint(checkpoint_path)
    frame = renderer.frame()
    assert_matches_stored_frame(frame)
    with np.load(DATA_DIRECTORY / "catcher-1-frame.npz") as expected:
        assert np.allclose(frame.depth, expected["depth"], rtol=1e-3)
    with (
        np.load(checkpoint_path) as old,
        np.load(renderer.save_checkpoint(checkpoint_path.with_name("new"))) as new,
    ):
        assert old["guide_tables"].any()
        assert np.array_equal(old["guide_tables"], new["guide_tables"])
    assert np.allclose(renderer.render(64).color, frame.color, atol=0.01)


def test_load_frame_reads_checkpoint_without_aovs(checkpoint_path):
    frame = pt.load_frame(checkpoint_path, transparent=True)
    assert_matches_stored_frame(frame)
    assert np.isnan(frame.depth).all() and (frame.object_id == -1).all()
    assert (pt.load_frame(checkpoint_path).alpha == 1).all()


@pytest.mark.usefixtures("all_features_kernel")
def test_incomplete_dataset_resumes_with_its_object_ids(tmp_path):
    directory = shutil.copytree(DATA_DIRECTORY / "dataset-1", tmp_path / "dataset")
    scene, progress_calls = stored_scenes.make_scene_with_every_type(), []
    cameras, options = stored_scenes.make_dataset_cameras(), stored_scenes.DATASET_OPTIONS
    path = pt.write_dataset(
        directory,
        scene,
        cameras,
        progress=lambda *arguments: progress_calls.append(arguments),
        **options,
    )
    assert progress_calls == [(2, 3), (3, 3)]
    objects = json.loads((DATA_DIRECTORY / "dataset-1/manifest.json").read_text())["objects"]
    assert json.loads(path.read_text())["objects"] == objects
    with (
        np.load(directory / "labels/00000.npz") as old,
        np.load(directory / "labels/00001.npz") as new,
    ):
        assert old.files == new.files
        assert {-1} < set(new["object_id"].flat) <= {-1, *(entry["id"] for entry in objects)}
