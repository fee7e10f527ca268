"""Frames whose passes stay on the device until they are read."""

import gc
import os
import pickle
import weakref
from contextlib import closing
from dataclasses import fields

import numpy as np
import OpenImageIO as oiio
import pytest
from helpers import run_python

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.kernels.layout.passes import PASSES
from taichi_pt.rendering.config import CONFIG
from taichi_pt.rendering.film import Film

pytestmark = [pytest.mark.rendering, pytest.mark.usefixtures("all_features_kernel")]
WIDTH, HEIGHT = 12, 10
IMAGE_NAMES = ("color", "samples", *(each.name for each in PASSES))


def make_renderer():
    scene = pt.scenes.cornell()
    scene.add(pt.Spheres([(-0.4, 1.4, 0.5), (0.4, 1.4, 0.5)], 0.25))
    scene.transparent = True
    return pt.Renderer(scene, (WIDTH, HEIGHT))


def copy_images(frame):
    return {name: np.array(getattr(frame, name)) for name in IMAGE_NAMES}


def render_unread_frame(renderer):
    """Return a frame with no pass downloaded, and the images that it must have."""
    expected = copy_images(renderer.render(4))
    renderer.reset()  # frames of one accumulation would share the downloaded AOVs
    return renderer.render(4), expected


def assert_images_equal(frame, expected):
    for name, image in expected.items():
        assert np.allclose(getattr(frame, name), image, rtol=1e-5, atol=1e-7), name


def test_reading_color_downloads_only_color_and_only_once(monkeypatch):
    frame, sizes, download = make_renderer().render(2), [], device.download_array

    def record_download(*arguments):
        array = download(*arguments)
        sizes.append(array.size)
        return array

    monkeypatch.setattr(device, "download_array", record_download)
    assert frame.color is frame.color and sizes == [3 * WIDTH * HEIGHT]
    assert frame.direct is frame.direct and sizes == [3 * WIDTH * HEIGHT] * 2


def render_more_samples(renderer):
    renderer.render(8)


def edit_and_render(renderer):
    scene = renderer.scene
    scene.shapes[0].id += 1000
    scene.shapes[1].material = pt.Diffuse(0.1)
    scene.shapes[2].vertices = scene.shapes[2].vertices / 2
    renderer.render(1)
    scene.remove(scene.shapes[-1])
    renderer.render(1)


@pytest.mark.parametrize("use_renderer", [render_more_samples, edit_and_render])
def test_unread_frame_keeps_values_after_renderer_continues(use_renderer):
    renderer = make_renderer()
    frame, expected = render_unread_frame(renderer)
    use_renderer(renderer)
    assert_images_equal(frame, expected)


def test_unread_frame_outlives_renderer_and_does_not_retain_film():
    renderer = make_renderer()
    frame, expected = render_unread_frame(renderer)
    film_reference = weakref.ref(renderer.film)
    del renderer
    gc.collect()
    assert film_reference() is None
    make_renderer().render(1)  # may reuse the freed device memory
    assert_images_equal(frame, expected)


def test_unread_frame_pickles_with_read_only_values():
    frame, expected = render_unread_frame(make_renderer())
    restored = pickle.loads(pickle.dumps(frame))
    assert_images_equal(restored, expected)
    assert not any(getattr(restored, each.name).flags.writeable for each in PASSES)


SUBPROCESS_SETUP = f"""
import os, numpy as np, taichi_pt as pt
names = {IMAGE_NAMES!r}
scene = pt.scenes.cornell()
expected, frame = (pt.render(scene, size=(12, 10), samples=4) for _ in range(2))
expected = {{name: np.array(getattr(expected, name)) for name in names}}
def check_frame():
    assert all(np.allclose(getattr(frame, name), expected[name], atol=1e-6) for name in names)
    print("frame matches", flush=True)
"""


def test_unread_frame_keeps_values_after_taichi_reset(tmp_path):
    code = "import taichi as ti\nti.reset()\ncheck_frame()"
    assert "frame matches" in run_python(SUBPROCESS_SETUP + code, tmp_path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
def test_unread_frame_keeps_values_in_forked_child_and_parent(tmp_path):
    code = """
process_id = os.fork()
if process_id == 0:
    try:
        check_frame()
    finally:
        os._exit(0)
os.waitpid(process_id, 0)
check_frame()
"""
    assert run_python(SUBPROCESS_SETUP + code, tmp_path).count("frame matches") == 2


def test_retained_frames_keep_bounded_pixel_count_on_device(monkeypatch):
    max_frame_count, buffers, resolve_passes = 3, weakref.WeakSet(), Film.resolve_passes
    monkeypatch.setattr(CONFIG, "max_resident_pixels", max_frame_count * WIDTH * HEIGHT)

    def record_buffer(film):
        buffers.add(buffer := resolve_passes(film))
        return buffer

    renderer, frames = make_renderer(), []
    expected = [copy_images(renderer.render(1)) for _ in range(20)]
    monkeypatch.setattr(Film, "resolve_passes", record_buffer)
    renderer.reset()
    for _ in expected:
        frames.append(renderer.render(1))
        # The limit allows two buffers for each frame, and these frames share their AOV buffer.
        assert 1 <= len(buffers) <= 2 * max_frame_count
    for frame, images in zip(frames, expected, strict=True):
        assert_images_equal(frame, images)


def test_every_pass_is_frame_attribute_and_exr_channel(tmp_path):
    frame = make_renderer().render(2)
    with closing(oiio.ImageInput.open(str(frame.save(tmp_path / "a.exr")))) as file:
        channel_names, pixels = list(file.spec().channelnames), file.read_image("float")
    for each in PASSES:
        assert each.name in {field.name for field in fields(pt.Frame)}
        image = getattr(frame, each.name).reshape(HEIGHT, WIDTH, each.channel_count)
        indices = [channel_names.index(name) for name in each.exr_channels]
        assert np.array_equal(pixels[..., indices], image), each.name
