"""Saving and resuming checkpoints."""

import json
from dataclasses import fields

import numpy as np
import pytest
from helpers import ROOT, make_square, run_python

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.compiler.options import Options
from taichi_pt.kernels.layout.passes import FILM_CHANNEL_COUNT, FILM_OFFSETS, SAMPLED_PASSES
from taichi_pt.rendering.checkpoint import OPTION_ATTRIBUTES
from taichi_pt.rendering.config import CONFIG

pytestmark = pytest.mark.rendering


def make_small_renderer():
    """Return a renderer of the scene in tests/data/version-1.ckpt."""
    floor, emitter = (
        pt.Mesh(make_square(2), pt.Diffuse(0.5)),
        pt.Mesh(make_square(0.5, 1), pt.Emissive(4)),
    )
    ceiling = pt.Mesh(make_square(2, 1.5), pt.Diffuse((0.8, 0.4, 0.2)))
    scene = pt.Scene(floor, emitter, ceiling, camera=pt.Camera((0, 0.7, 3), (0, 0.5, 0)))
    return pt.Renderer(scene, (8, 6), seed=3)


@pytest.mark.parametrize("guiding_start_paths", [2**20, 2**12], ids=["unguided", "training"])
def test_checkpoint_resumed_in_new_process_matches_uninterrupted_render(
    tmp_path, monkeypatch, guiding_start_paths
):
    monkeypatch.setattr(CONFIG, "guiding_start_paths", guiding_start_paths)
    renderer = pt.Renderer(pt.scenes.cornell(), (32, 32), seed=5)
    renderer.render(16)
    renderer.save_checkpoint(tmp_path / "partial.ckpt")
    code = f"""
import numpy as np, taichi_pt as pt
pt.init({device.get_adapter().backend!r})
renderer = pt.Renderer(pt.scenes.cornell(), (32, 32))
renderer.load_checkpoint("partial.ckpt")
frame = renderer.render(16)
np.savez("resumed.npz", color=frame.color, noise=frame.noise, rays=frame.rays, seeds=frame.seeds)
"""
    run_python(code, tmp_path)
    renderer.reset()
    expected, resumed = renderer.render(32), np.load(tmp_path / "resumed.npz")
    assert np.allclose(resumed["color"], expected.color, rtol=1e-4, atol=1e-6)
    assert np.allclose(resumed["noise"], expected.noise, rtol=1e-3)
    assert tuple(resumed["rays"]) == expected.rays and resumed["seeds"] == 5


def test_version_1_checkpoint_restores_every_pass():
    renderer = make_small_renderer()
    renderer.load_checkpoint(ROOT / "tests/data/version-1.ckpt")
    stored = renderer.frame()
    assert (stored.samples.indirect == 256).all() and stored.seeds == (3,)
    expected = make_small_renderer().render(1024)
    for name in ("emission", "direct", "indirect", "albedo"):
        assert getattr(stored, name).mean() == pytest.approx(
            getattr(expected, name).mean(), rel=0.08
        )
    assert renderer.render(256).noise.total < stored.noise.total


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda renderer: setattr(renderer, "size", (6, 8)),
            r"size=\[8, 6\], and this has \[6, 8\]",
        ),
        (lambda renderer: setattr(renderer, "max_bounces", 3), "max_bounces=32"),
        (
            lambda renderer: setattr(renderer.scene.objects[0], "material", pt.Diffuse(0.51)),
            "another scene",
        ),
        (
            lambda renderer: setattr(renderer.scene, "camera", pt.Camera((0, 1, 3), (0, 0, 0))),
            "another camera",
        ),
    ],
)
def test_load_checkpoint_with_other_scene_or_options_raises(tmp_path, edit, message):
    renderer = make_small_renderer()
    renderer.render(1)
    path = renderer.save_checkpoint(tmp_path / "a.ckpt")
    edit(renderer)
    with pytest.raises(ValueError, match=f"a.ckpt.*{message}"):
        renderer.load_checkpoint(path)


def test_checkpoint_with_numpy_scalar_options_round_trips(tmp_path):
    renderer = pt.Renderer(
        make_small_renderer().scene, (8, 6), max_bounces=np.int64(32), roulette=np.True_
    )
    saved, resumed = renderer.render(3), make_small_renderer()
    resumed.load_checkpoint(renderer.save_checkpoint(tmp_path / "a.ckpt"))
    assert np.array_equal(resumed.frame().color, saved.color)


def test_load_checkpoint_of_invalid_file_raises_and_keeps_samples(tmp_path):
    renderer, path = make_small_renderer(), tmp_path / "a.npz"
    renderer.render(3)
    contents = renderer.save_checkpoint(path).read_bytes()
    arrays = dict(np.load(path, allow_pickle=False))
    newer_header = json.dumps(json.loads(arrays["header"].item()) | {"version": 2})
    for corrupt_file, message in [
        (lambda: path.write_bytes(contents[: len(contents) // 2]), "damaged"),
        (lambda: path.write_bytes(b""), "damaged"),
        (lambda: path.write_bytes(contents[:2000] + b"x" + contents[2001:]), "damaged"),
        (lambda: np.savez(path, **arrays | {"header": newer_header}), "version 2"),
        (lambda: np.savez(path, **arrays | {"sums": arrays["sums"][1:]}), "'sums' has shape"),
        (lambda: np.savez(path, **arrays | {"sums": np.array([print])}), "allow_pickle"),
    ]:
        corrupt_file()
        with pytest.raises(ValueError, match=message):
            renderer.load_checkpoint(path)
    assert (renderer.frame().samples.direct == 3).all()


def test_process_exit_during_write_keeps_previous_checkpoint(tmp_path):
    original = b"an older checkpoint"
    (tmp_path / "a.ckpt").write_bytes(original)
    code = """
import os, numpy as np, taichi_pt as pt
def write_and_exit(file, **arrays):
    file.write(b"PK partial"); file.flush(); print("exited", flush=True); os._exit(0)
np.savez = write_and_exit
renderer = pt.Renderer(pt.scenes.cornell(), (8, 8))
renderer.render(1)
renderer.save_checkpoint("a.ckpt")
"""
    assert "exited" in run_python(code, tmp_path) and (tmp_path / "a.ckpt").read_bytes() == original


def test_every_option_has_checkpoint_header_key():
    assert sorted(OPTION_ATTRIBUTES.values()) == sorted(field.name for field in fields(Options))


@pytest.mark.parametrize(
    "stored_names",
    [
        ("alpha", "indirect", "albedo", "emission", "direct"),
        ("emission", "indirect", "direct", "albedo", "alpha"),
        ("unknown", "emission", "direct", "indirect", "albedo", "alpha"),
        ("emission", "direct", "indirect", "alpha"),
    ],
    ids=["reordered", "swapped", "unknown_pass", "missing_pass"],
)
def test_checkpoint_with_other_pass_layout_is_restored_by_name(tmp_path, stored_names):
    renderer, path = make_small_renderer(), tmp_path / "a.npz"
    renderer.scene.transparent = True  # otherwise `alpha` is 1, whatever is stored
    expected = renderer.render(8)
    arrays = dict(np.load(renderer.save_checkpoint(path)))
    sums = arrays["sums"].reshape(-1, FILM_CHANNEL_COUNT)
    columns = {"unknown": np.full((len(sums), 2), 7, np.float32)}
    for each in SAMPLED_PASSES:
        columns[each.name] = sums[:, FILM_OFFSETS[each.name] :][:, : each.channel_count]
    header = json.loads(arrays["header"].item())
    header["passes"] = {name: columns[name].shape[1] for name in stored_names}
    arrays["sums"] = np.hstack([columns[name] for name in stored_names]).ravel()
    np.savez(path, **arrays | {"header": json.dumps(header)})

    renderer.reset()
    renderer.load_checkpoint(path)
    for frame in (renderer.frame(), pt.load_frame(path)):
        for each in SAMPLED_PASSES:
            image = getattr(expected, each.name)
            assert image.any(), each.name
            assert np.array_equal(getattr(frame, each.name), image * (each.name in stored_names))
