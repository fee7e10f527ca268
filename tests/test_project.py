"""Tests the manual: its examples, commands, links and API index."""

import json
import re
import shlex

import imageio.v3 as iio
import numpy as np
import pytest
import trimesh
import typer
from helpers import ROOT

import taichi_pt as pt
from taichi_pt.benchmarks.scripted_window import ScriptedWindow
from taichi_pt.cli import app
from taichi_pt.image.io import read_image
from taichi_pt.viewer.window import Framebuffer

MANUAL = {
    page: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
PAGES_WITH_EXAMPLES = [page for page, text in MANUAL.items() if "```python" in text]


def open_scripted_window(*_):
    """Return a window that closes after three polls."""
    return ScriptedWindow(Framebuffer((32, 24)), iter([[]] * 3))


def iter_frames(name, value):
    """Yield (name, frame) for each `Frame` in `value`, including those in nested containers."""
    if isinstance(value, pt.Frame):
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iter_frames(f"{name}[{key!r}]", item)


def check_image(name, image):
    assert np.isfinite(image).all(), f"{name} has non-finite pixels"
    assert (image != image[0, 0]).any(), f"{name} is constant"


def check_frame(name, frame):
    check_image(name, frame.color)
    assert frame.color.max() > 0, f"{name} is black"
    assert frame.discarded == 0, f"{name} discarded {frame.discarded} contributions"
    for layer in ("emission", "direct", "indirect", "alpha", "albedo", "normal"):
        assert np.isfinite(getattr(frame, layer)).all(), f"{name}.{layer} has non-finite pixels"


def check_output_file(path):
    match path.suffix:
        case ".png" | ".jpg" | ".gif":
            for index, image in enumerate(iio.imiter(path, plugin="pillow", mode="RGBA")):
                check_image(f"{path}[{index}]", image)
        case ".exr":
            check_image(path, read_image(path)[..., :3])
        case ".ckpt":
            check_frame(path, pt.load_frame(path))
        case ".json":
            assert json.loads(path.read_text(encoding="utf-8")), f"{path} is empty"
        case ".npz":
            with np.load(path) as arrays:
                assert arrays, f"{path} is empty"
                for name, array in arrays.items():
                    assert not np.isnan(array).any(), f"{path}[{name!r}] has NaNs"
        case _:
            pytest.fail(f"check_output_file has no check for {path}")


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_manual_examples_produce_valid_frames_and_files(page, tmp_path, monkeypatch):
    """The examples run unchanged, but with a small default image size."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("taichi_pt.rendering.renderer.DEFAULT_SIZE", (16, 12))
    monkeypatch.setattr("taichi_pt.viewer.launch.check_display_available", lambda: None)
    monkeypatch.setattr("taichi_pt.viewer.launch.open_window", open_scripted_window)
    model_path, script_path = tmp_path / "model.ply", tmp_path / "example.py"
    trimesh.creation.icosphere().export(model_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", MANUAL[page], re.DOTALL))
    script_path.write_text(code, encoding="utf-8")  # Taichi reads a kernel's source from its file.
    variables = {}
    exec(compile(code, str(script_path), "exec"), variables)  # noqa: S102
    del variables["__builtins__"]

    frames = dict(iter_frames("variables", variables))
    assert frames
    for name, frame in frames.items():
        check_frame(name, frame)
    for path in sorted(set(tmp_path.rglob("*")) - {model_path, script_path}):
        if path.is_file():
            check_output_file(path)


def test_manual_commands_parse():
    lines = [
        line
        for text in MANUAL.values()
        for line in re.findall(r"^taichi-pt (.*)", text, re.MULTILINE)
    ]
    assert len(lines) > 8
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_manual_links_resolve():
    for page, text in MANUAL.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall(r"^#+ (.*)", MANUAL[target], re.MULTILINE) if anchor else [""]
            anchors = [heading.lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors, (page.name, anchor)


def test_api_page_lists_every_public_name():
    assert [name for name in pt.__all__ if f"`{name}`" not in MANUAL[ROOT / "docs/api.md"]] == []
