"""Frames in a real IPython shell."""

import sys
from base64 import b64decode

import imageio.v3 as iio
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import taichi_pt as pt


@pytest.fixture
def shell(monkeypatch, tmp_path):
    """Yield a shell with the notebook's current `outputs`, and a `message_count`."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.outputs, shell.message_count = {}, 0

    def record_output(data, metadata=None, *, transient=None, update=False, **_):
        display_id = (transient or {}).get("display_id", "result")
        assert update == (display_id in shell.outputs)
        shell.outputs[display_id], shell.message_count = data, shell.message_count + 1

    shell.display_pub.publish = shell.displayhook.write_format_data = record_output
    shell.user_ns |= {"pt": pt, "renderer": pt.Renderer(pt.scenes.cornell(), (16, 12))}
    yield shell
    shell.cleanup()
    InteractiveShell.clear_instance()


def get_displayed_images(shell):
    encoded_images = [data["image/png"] for data in shell.outputs.values() if "image/png" in data]
    return [iio.imread(b64decode(png) if isinstance(png, str) else png) for png in encoded_images]


def test_frame_as_cell_result_displays_png(shell):
    frame = shell.run_cell("renderer.render(2)").result
    assert np.array_equal(get_displayed_images(shell), [frame.to_srgb()])


@pytest.mark.parametrize("ending", ["", "\nframe"], ids=["assigned", "as the cell's result"])
def test_show_progressive_render_leaves_one_image(shell, ending):
    shell.run_cell("frame = pt.show(renderer.progressive(samples=8))" + ending).raise_error()
    frame = shell.user_ns["frame"]
    assert frame.stopped_by == "samples" and shell.message_count >= 2
    assert np.array_equal(get_displayed_images(shell), [frame.to_srgb()])


def test_show_when_interrupted_leaves_latest_image(shell):
    def generate_frames():
        yield from (early, late)
        raise KeyboardInterrupt

    early, late = (shell.user_ns["renderer"].render(1) for _ in range(2))
    with pytest.raises(KeyboardInterrupt):
        pt.show(generate_frames(), exposure=1)
    assert np.array_equal(get_displayed_images(shell), [late.to_srgb(exposure=1)])
    for frames, error in [([], ValueError), (3, TypeError), ([3], TypeError)]:
        with pytest.raises(error, match="frames"):
            pt.show(frames)


def test_show_outside_notebook_raises_with_alternatives():
    with pytest.raises(RuntimeError, match="save"):
        pt.show([])
