"""`save_animation`, and the example scripts that use it."""

import subprocess
import sys
from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import pytest
from helpers import ROOT
from PIL import Image

import taichi_pt as pt


@pytest.fixture(scope="module")
def make_flat_frame():
    """Return a function that creates frames of a uniform colour."""
    rendered = pt.render(pt.scenes.cornell(), size=(1, 1), samples=1)

    def make_frame(color, alpha=1.0, size=(15, 9)):
        ones = np.ones((size[1], size[0], 3), np.float32)
        layers = {"emission": ones * color * alpha, "direct": 0 * ones, "indirect": 0 * ones}
        return replace(rendered, alpha=ones[..., 0] * alpha, **layers)

    return make_frame


def test_save_animation_images_are_numbered_keep_alpha_and_are_streamed(
    make_flat_frame, tmp_path, capsys
):
    def generate_frames():
        for k in range(3):
            assert len(list(tmp_path.iterdir())) == k
            yield make_flat_frame(0.1 * k, alpha=0.5)

    paths = pt.save_animation(
        generate_frames(), tmp_path / "[a].b.png", exposure=1, tonemap="agx", total=3
    )
    assert [path.name for path in paths] == [f"[a].b-000{k}.png" for k in range(3)]
    assert (
        iio.imread(paths[2]) == make_flat_frame(0.2, 0.5).to_srgb(exposure=1, tonemap="agx")
    ).all()
    progress_output = capsys.readouterr().err
    assert "[a].b.png" in progress_output and "3/3" in progress_output


def test_save_animation_over_longer_sequence_warns_and_keeps_remainder(make_flat_frame, tmp_path):
    previous_paths = pt.save_animation([make_flat_frame(0)] * 3, tmp_path / "a.png")
    with pytest.warns(UserWarning, match="a-0002.png is left from a longer sequence"):
        assert pt.save_animation([make_flat_frame(1)] * 2, tmp_path / "a.png") == previous_paths[:2]
    assert [iio.imread(path).any() for path in previous_paths] == [True, True, False]


@pytest.mark.parametrize(("name", "size"), [("a.gif", (9, 15)), ("a.MP4", (10, 16))])
def test_save_animation_video_keeps_colors_pads_odd_sizes_and_is_over_white(
    make_flat_frame, tmp_path, name, size
):
    frames = [
        make_flat_frame((0.6, 0.1, 0.05)),
        make_flat_frame((0.05, 0.5, 0.1)),
        make_flat_frame(0, alpha=0.5),
        make_flat_frame(0, alpha=0),
    ]
    assert pt.save_animation(frames, tmp_path / name, progress=False) == [tmp_path / name]
    video = iio.imread(tmp_path / name, index=...)
    expected = [frames[0].to_srgb()[0, 0], frames[1].to_srgb()[0, 0], [127] * 3, [255] * 3]
    assert video.shape == (4, *size, 3) and [path.name for path in tmp_path.iterdir()] == [name]
    assert np.abs(video - np.array(expected)[:, None, None]).max() <= 4


def test_save_animation_duration_matches_fps(make_flat_frame, tmp_path):
    frames = [make_flat_frame(k / 24) for k in range(12)]
    for name in "a.gif", "a.mp4":
        pt.save_animation(frames, tmp_path / name, fps=24)
    with Image.open(tmp_path / "a.gif") as gif:
        assert sum(gif.seek(k) or gif.info["duration"] for k in range(12)) == 500
        assert gif.info["loop"] == 0
    assert iio.immeta(tmp_path / "a.mp4")["duration"] == 0.5
    pt.save_animation(frames[:1], tmp_path / "one.gif")
    assert len(iio.imread(tmp_path / "one.gif", index=...)) == 1


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
@pytest.mark.filterwarnings("ignore:.*was interrupted")
def test_save_animation_failure_leaves_existing_video_intact(make_flat_frame, tmp_path, name):
    (tmp_path / name).write_text("old")
    for frames, error, cause in [
        ([make_flat_frame(1), make_flat_frame(1, size=(4, 4))], ValueError, "1 is 4x4, not 15x9"),
        ([make_flat_frame(1), np.zeros((9, 15, 3))], TypeError, "item 1 is ndarray"),
        (make_flat_frame(1), TypeError, "iterable of Frames"),
        ([], ValueError, "empty"),
        ((make_flat_frame(1 / k) for k in (1, 0)), ZeroDivisionError, "zero"),
    ]:
        with pytest.raises(error, match=cause):
            pt.save_animation(frames, tmp_path / name)
        assert (tmp_path / name).read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 4  # and three incomplete videos


def test_save_animation_encoder_failure_raises(make_flat_frame, tmp_path):
    with pytest.raises(OSError, match="(?i)ffmpeg"):
        pt.save_animation([make_flat_frame(1, size=(20000, 2))], tmp_path / "wide.mp4")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.avi", {}, "must end in"),
        ("no/a.gif", {}, "does not exist"),
        ("a.gif", {"fps": 60}, "fps of a GIF"),
        ("a.png", {"fps": 0}, "fps"),
        ("a.gif", {"tonemap": "aces"}, "tonemap"),
        ("a.gif", {"total": 0}, "total"),
        ("a.mp4", {}, r"pip install '.\[video\]'"),
    ],
)
def test_save_animation_invalid_argument_raises_before_first_frame(
    tmp_path, monkeypatch, name, options, cause
):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises((ValueError, OSError, ImportError), match=cause):
        pt.save_animation((pytest.fail("rendered") for _ in "a"), tmp_path / name, **options)


@pytest.mark.parametrize("name", ["cloth", "fluid"])
def test_example_script_writes_animation_of_falling_object(name, tmp_path):
    arguments = ["a.gif", "--frames", "14", "--size", "32", "24", "--samples", "2"]
    example = ROOT / f"examples/{name}.py"
    subprocess.run([sys.executable, example, *arguments], cwd=tmp_path, check=True, timeout=300)
    video = iio.imread(tmp_path / "a.gif").astype(int)
    changes = np.abs(video - video[0]).mean(axis=(1, 2, 3))
    top = np.abs(video[:, :6] - np.median(video[-1, :6], axis=(0, 1))).mean(axis=(1, 2, 3))
    assert video.shape == (14, 24, 32, 3) and changes[-1] > 2 * changes[1] and top[0] > top[-1]
