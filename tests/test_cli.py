"""Tests the `taichi-pt` command in a subprocess, as a user runs it."""

import json
import os
import signal
import subprocess
import sys

import imageio.v3 as iio
import numpy as np
import OpenImageIO as oiio
import pytest
import trimesh

import taichi_pt as pt


def run_command(directory, *arguments):
    result = subprocess.run(
        [sys.executable, "-m", "taichi_pt", *arguments],
        cwd=directory,
        capture_output=True,
        text=True,
        env=os.environ | {"COLUMNS": "120"},
        timeout=500,
        check=False,
    )
    return result.returncode, result.stdout + result.stderr


@pytest.mark.rendering
def test_render_matches_library_and_reports_both_estimators(tmp_path):
    trimesh.creation.icosphere().export(tmp_path / "[ball].ply")
    arguments = "render", "[ball].ply", "-o", "a.png", "--size", "20x12", "--samples", "8,4"
    status, text = run_command(tmp_path, *arguments, "--backend", pt.init())
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert status == 0 and "stopped by samples" in text
    assert any(line.startswith("direct") and " 8 samples, noise" in line for line in lines)
    assert any(line.startswith("indirect") and " 4 samples, noise" in line for line in lines)
    expected = pt.render(tmp_path / "[ball].ply", size=(20, 12), samples=(8, 4)).to_srgb()
    assert np.abs(iio.imread(tmp_path / "a.png") - expected.astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("gone.obj -o a.png", "gone.obj"),
        ("cornell -o a.gif", "must end in"),
        ("cornell -o no/a.png", "does not exist"),
        ("cornell -o a.png --size 0x5", "--size's width"),
        ("cornell -o a.png --size 800", "800x600"),
        ("cornell -o a.png --samples many", "--samples"),
        ("cornell -o a.png --noise -1", "noise must be above 0"),
        ("cornell -o a.png --backend dx12", "backend must be"),
        ("cornell -o a.gif --turntable 0", "--turntable"),
        ("cornell -o a.gif --turntable 4 --fps 99", "fps of a GIF"),
    ],
)
def test_render_invalid_input_prints_one_line_with_cause(tmp_path, arguments, cause):
    status, text = run_command(tmp_path, "render", *arguments.split())
    assert status == 1 and cause in text and len(text.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_turntable_orbits_model_once(tmp_path):
    box = trimesh.creation.box((2, 1, 0.5))
    box.export(tmp_path / "box.ply")
    arguments = "render box.ply -o turn.exr --turntable 4 --size 24x16 --samples 1"
    status, text = run_command(tmp_path, *arguments.split())
    assert status == 0 and "4/4" in text and "turn-0000.exr to turn-0003.exr" in text
    normal_signs = []
    for path in sorted(tmp_path.glob("*.exr")):
        image = oiio.ImageBuf(str(path))
        normal_channel = image.spec().channelnames.index("normal.X")
        depth = image.get_pixels()[..., image.spec().channelnames.index("Z")]
        assert np.isinf(depth[:, [0, -1]]).all() and np.isinf(depth[[0, -1]]).all()
        normal_signs.append(
            np.sign(
                image.get_pixels()[..., [normal_channel, normal_channel + 2]].sum(axis=(0, 1))
            ).tolist()
        )
    assert normal_signs == [[1, 1], [1, -1], [-1, -1], [-1, 1]]


def test_denoise_flag_applies_to_images_and_turntables(tmp_path):
    pytest.importorskip("pyoidn")
    frame = pt.render(pt.scenes.cornell(), size=(32, 32), samples=2)
    denoised = frame.denoised().to_srgb().astype(int)
    for extra_arguments, name in ("", "a.png"), ("--turntable 2", "a-0000.png"):
        arguments = f"render cornell -o a.png --size 32x32 --samples 2 --denoise {extra_arguments}"
        assert run_command(tmp_path, *arguments.split())[0] == 0
        saved = iio.imread(tmp_path / name)
        assert np.abs(saved - denoised).mean() < 1 < np.abs(frame.to_srgb() - denoised).mean()


def test_denoise_flag_without_extra_fails_before_loading(tmp_path):
    (tmp_path / "pyoidn.py").write_text("raise ImportError('not installed')")
    status, text = run_command(tmp_path, "render", "gone.obj", "-o", "a.png", "--denoise")
    assert status == 1 and "pip install '.[denoise]'" in text


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_render_on_sigint_saves_complete_image(tmp_path):
    arguments = ["render", "cornell", "-o", "a.png", "--size", "64x64", "--samples", "1000000"]
    with subprocess.Popen(
        [sys.executable, "-m", "taichi_pt", *arguments],
        cwd=tmp_path,
        env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"},  # enables live progress bars
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),  # noqa: PLW1509
    ) as process:
        assert any(" samples" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        assert "stopped by Ctrl-C" in process.stdout.read() and process.wait() == 130
    tiles = iio.imread(tmp_path / "a.png").reshape(8, 8, 8, 8, 3)
    assert tiles.max(axis=(1, 3, 4)).all()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no DISPLAY")
def test_view_without_display_suggests_render(tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    status, text = run_command(tmp_path, "view", "cornell")
    assert status == 1 and "taichi-pt render" in text and len(text.splitlines()) == 1


def test_info_lists_every_backend(tmp_path):
    status, text = run_command(tmp_path, "info")
    assert status == 0 and all(
        name in text for name in ("cuda", "metal", "vulkan", "Rendering uses")
    )


def test_bench_writes_table_json_and_plots(tmp_path):
    arguments = "bench cornell --backend cpu --size 16x16 --samples 16 --seeds 2 --report plots"
    status, text = run_command(tmp_path, *arguments.split())
    row = json.loads((tmp_path / "bench.json").read_text())["results"][-1]
    assert status == 0 and "samples/s" in text
    assert all(
        iio.imread(tmp_path / f"plots/{name}.png").std() > 9
        for name in ("errors", "crops", "backends")
    )
    assert (row["scene"], row["renderer"], row["failure"]) == ("cornell", "cpu", None)
    assert (
        min(
            row[key]
            for key in (
                "compile_seconds",
                "build_seconds",
                "samples_per_second",
                "seconds_to_target",
            )
        )
        > 0
    )


def test_bench_report_with_topic_is_rejected(tmp_path):
    status, text = run_command(tmp_path, "bench", "--topic", "noise", "--report", "plots")
    assert status == 1 and "--report" in text and not list(tmp_path.iterdir())
