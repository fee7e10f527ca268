"""Tone mapping and saving."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import Image

import taichi_pt as pt
from taichi_pt.image.color import srgb_to_linear
from taichi_pt.image.frame import Frame, Noise, Rays, Samples
from taichi_pt.image.tonemap import TONEMAPS


def make_frame(color, alpha=1.0, exposure=0.0):
    color = np.float32(color)
    plane = np.ones(color.shape[:2], np.float32)
    layers = color * 0.5, color * 0.3, color * 0.2, plane * np.float32(alpha), color * 0.1, -color
    counts = Samples(plane, plane)
    return Frame(
        *layers,
        plane * np.inf,
        np.int32(plane * 70_001),
        Noise(0, 0, 0),
        counts,
        Rays(0, 0, 0),
        0,
        "samples",
        exposure,
        np.int32(-plane),
    )


def test_neutral_tonemap_subtracts_offset_and_compresses_only_highlights():
    colors = np.array([(0.54, 0.24, 0.14), (0.8, 0.8, 0.8), (1.04, 1.04, 1.04), (2.04, 0.54, 0.14)])
    expected = [(0.5, 0.2, 0.1), (0.76,) * 3, (0.88,) * 3, (0.96108, 0.33745, 0.17116)]
    assert np.allclose(srgb_to_linear(TONEMAPS["neutral"](colors)), expected, atol=1e-4)


def test_agx_tonemap_centers_middle_grey_and_desaturates_highlights():
    greys = 0.18 * 2.0 ** np.array([-10, 0, 6.5])[:, None] * np.ones(3)
    assert np.allclose(TONEMAPS["agx"](greys).T, [0, 0.5, 1], atol=1e-3)
    assert TONEMAPS["agx"](np.array([[50.0, 0, 0]])).min() > 0.7


@pytest.mark.parametrize("name", TONEMAPS)
def test_tonemap_is_monotonic_and_in_unit_range(name):
    ramp = TONEMAPS[name](
        np.float32(np.append(0, np.geomspace(1e-6, 1e15, 400))[:, None] * np.ones(3))
    )
    assert ramp.min() >= 0 and ramp[0].max() < 1e-3 and 0.999 < ramp.max() <= 1
    assert (np.diff(ramp[:, 0]) >= -1e-6).all()


def test_save_png_and_jpeg_store_tone_mapped_image(tmp_path):
    image = make_frame(np.full((6, 10, 3), 0.125), exposure=1)
    image.save(tmp_path / "a.PNG", exposure=1, tonemap="srgb")
    assert np.array_equal(iio.imread(tmp_path / "a.PNG"), np.full((6, 10, 3), 188))
    image.save(str(tmp_path / "a.jpg"))
    assert np.abs(iio.imread(tmp_path / "a.jpg") - 126.0).max() <= 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.PNG", "a.jpg"]


def test_save_png_has_straight_alpha_and_jpeg_is_over_white(tmp_path):
    image = make_frame(np.full((8, 8, 3), 0.125), alpha=0.25)
    assert (iio.imread(image.save(tmp_path / "a.png", tonemap="srgb")) == (188, 188, 188, 64)).all()
    assert np.abs(iio.imread(image.save(tmp_path / "a.jpg", tonemap="srgb")) - 238.0).max() <= 1


def test_save_exr_stores_every_layer_exactly(tmp_path):
    image = make_frame(np.random.default_rng(0).random((5, 7, 3)) * 1e6, alpha=0.5, exposure=3)
    file = oiio.ImageBuf(str(image.save(tmp_path / "a.exr")))
    channels = dict(
        zip(file.spec().channelnames, np.moveaxis(file.get_pixels("float"), 2, 0), strict=True)
    )

    def pop_layer(prefix, letters="RGB"):
        return np.dstack([channels.pop(prefix + letter) for letter in letters])

    assert np.array_equal(pop_layer(""), image.color) and np.array_equal(
        pop_layer("normal.", "XYZ"), image.normal
    )
    for name in ("emission", "direct", "indirect", "albedo"):
        assert np.array_equal(pop_layer(f"{name}."), getattr(image, name))
    assert {name: plane[0, 0] for name, plane in channels.items()} == {
        "A": 0.5,
        "Z": np.inf,
        "object_id": 70_001,
        "instance_id": -1,
    }


def test_save_failure_names_cause_and_keeps_existing_file(tmp_path, monkeypatch):
    image = make_frame(np.ones((2, 2, 3)))
    with pytest.raises(ValueError, match=r"\.png"):
        image.save(tmp_path / "a.bmp")
    with pytest.raises(FileNotFoundError, match="directory"):
        image.save(tmp_path / "no" / "a.png")
    with pytest.raises(ValueError, match="tonemap"):
        image.save(tmp_path / "a.png", tonemap="filmic")

    def raise_disk_full(path, data):
        path.write_text("half")
        raise OSError("No space left on device")

    (tmp_path / "a.png").write_bytes(b"old")
    monkeypatch.setattr(type(tmp_path), "write_bytes", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        image.save(tmp_path / "a.png")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes, nor such pipes")
def test_save_preserves_file_mode_and_rejects_pipe(tmp_path):
    image, path = make_frame(np.ones((2, 2, 3))), tmp_path / "a.png"
    path.touch(0o600)
    assert image.save(path).stat().st_mode & 0o777 == 0o600 and iio.imread(path).all()
    os.mkfifo(tmp_path / "b.png")
    with pytest.raises(PermissionError, match="not a regular file"):
        image.save(tmp_path / "b.png")


def test_save_over_read_only_file_raises(tmp_path, monkeypatch):
    path = tmp_path / "a.png"
    path.write_bytes(b"old")
    monkeypatch.setattr(
        os, "access", lambda checked_path, _: checked_path != path
    )  # root ignores modes
    with pytest.raises(PermissionError, match="a.png: it is read-only"):
        make_frame(np.ones((2, 2, 3))).save(path)
    assert path.read_bytes() == b"old"


KILLED_WHILE_SAVING = """
import os, pathlib, pickle, sys
frame = pickle.loads(pathlib.Path("frame").read_bytes())
def truncate_and_block(file):
    os.ftruncate(file, 40)
    print("writing", flush=True)
    sys.stdin.read()
os.fsync = truncate_and_block
frame.save(sys.argv[1])
"""


@pytest.mark.parametrize("name", ["a.png", "a.exr"])
def test_save_when_killed_leaves_existing_file_intact(name, tmp_path):
    original_bytes = make_frame(np.zeros((8, 8, 3))).save(tmp_path / name).read_bytes()
    (tmp_path / "frame").write_bytes(pickle.dumps(make_frame(np.ones((8, 8, 3)))))
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, name]
    with subprocess.Popen(command, cwd=tmp_path, stdin=-1, stdout=-1, text=True) as child:
        assert child.stdout.readline() == "writing\n"
        child.kill()
        child.wait()  # Closing stdin first could let it finish.
    assert (tmp_path / name).read_bytes() == original_bytes
    assert [path.stat().st_size for path in tmp_path.glob(".partial-*")] == [40]


def render_emissive_sphere(**limits):
    environment = pt.Environment(3, visible=False)
    scene = pt.Scene(
        pt.Spheres((0, 0, 0), 1, pt.Emissive((0.5, 0.2, 0.8))), environment=environment
    )
    return pt.render(scene, size=(40, 40), **limits)


@pytest.mark.rendering
@pytest.mark.parametrize("limits", [{"samples": 16}, {"noise": 0.05}])
def test_save_transparent_image_has_no_fringe(limits, tmp_path):
    image = render_emissive_sphere(**limits)
    exr = oiio.ImageBuf(str(image.save(tmp_path / "a.exr")))
    rgba = exr.get_pixels("float")[..., :4]
    assert exr.spec().channelnames[:4] == ("R", "G", "B", "A") and exr.spec().alpha_channel == 3
    assert np.allclose(rgba[..., :3], rgba[..., 3:] * (0.5, 0.2, 0.8), atol=1e-5)

    png = iio.imread(image.save(tmp_path / "a.png", tonemap="srgb"))
    assert (png[0, 0, 3], png[20, 20, 3]) == (0, 255) and len(np.unique(png[..., 3])) > 8
    # Enlarge it like a viewer that filters colour and alpha separately.
    bands = Image.fromarray(png).split()
    enlarged = np.dstack([band.resize((160, 160), Image.Resampling.BICUBIC) for band in bands])
    assert np.abs(enlarged[enlarged[..., 3] > 0][:, :3] - np.array([188, 124, 231])).max() <= 1


def test_denoised_reduces_error_of_every_layer():
    renderer = pt.Renderer(pt.scenes.cornell(), (48, 48))
    noisy = renderer.render(4)
    renderer.reset(1)
    reference, denoised = renderer.render(256), noisy.denoised()
    for layer, min_improvement in [("color", 2), ("direct", 1), ("indirect", 2)]:
        before, after = (
            np.mean(
                np.abs(getattr(frame, layer) - getattr(reference, layer)) / (reference.color + 0.05)
            )
            for frame in (noisy, denoised)
        )
        assert after < before / min_improvement, layer
    assert (
        denoised.depth is noisy.depth and (denoised.alpha == 1).all() and denoised.direct.min() >= 0
    )


def test_denoised_has_no_fringe_and_smooths_shadow_alpha():
    rng, radius = np.random.default_rng(0), np.hypot(*np.mgrid[-32:32, -32:32])
    coverage, shadow_alpha = np.clip(12.5 - radius, 0, 1), np.clip(1 - radius / 26, 0, 0.5)
    color = 0.5 * coverage[..., None] * rng.gamma(8, 1 / 8, (64, 64, 1)) * np.ones(3)
    albedo = np.float32(np.dstack([coverage] * 3))

    denoised = replace(make_frame(color, coverage), albedo=albedo, normal=0 * albedo).denoised()
    edge = (denoised.alpha > 0.1) & (denoised.alpha < 0.9)
    straight = denoised.color[edge] / denoised.alpha[edge, None]
    assert straight.mean() == pytest.approx(0.5, rel=0.06) and straight.std() < 0.08
    assert (denoised.alpha[radius > 15] == 0).all() and (denoised.color[radius > 15] == 0).all()
    assert (denoised.alpha[radius < 10] == 1).all()

    alpha = coverage + (1 - coverage) * rng.binomial(16, shadow_alpha) / 16
    denoised = replace(make_frame(color, alpha), albedo=albedo, normal=0 * albedo).denoised()
    floor = (radius > 15) & (radius < 24)
    assert (denoised.alpha - shadow_alpha)[floor].std() < (alpha - shadow_alpha)[floor].std() / 2
    assert denoised.color[floor].max() < 0.01 and (denoised.alpha[radius > 28] == 0).all()


def test_denoised_without_oidn_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyoidn", None)
    with pytest.raises(ImportError, match=r"pip install '.\[denoise\]'"):
        make_frame(np.ones((2, 2, 3))).denoised()
