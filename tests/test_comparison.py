"""Tests the renderer comparison: the scenes that peers receive, and the metrics."""

import os
from pathlib import Path

import numpy as np
import pytest
import trimesh

import taichi_pt as pt
from taichi_pt.benchmarks.cases import MAX_BOUNCES, BenchmarkCase
from taichi_pt.benchmarks.comparison import build_results
from taichi_pt.benchmarks.error import (
    compute_relative_mse,
    interpolate_error,
    interpolate_time_to_error,
)
from taichi_pt.benchmarks.peers.cycles import CyclesRenderer
from taichi_pt.benchmarks.timing import (
    RendererMeasurement,
    RenderSeries,
    list_mitsuba_options,
    minimize_cost,
)


def create_measurement(seconds, deviation, bias=0.0, has_baseline=False):
    rng = np.random.default_rng(int(100 * seconds))
    images = [0.5 + bias + deviation * rng.normal(size=(4, 64, 64, 3)) * scale for scale in (2, 1)]
    series = RenderSeries([seconds / 4, seconds], images, [25, 100])
    baseline = (
        RenderSeries([seconds], [0.5 + 0.1 * rng.normal(size=(4, 64, 64, 3))], [100])
        if has_baseline
        else None
    )
    return RendererMeasurement(0, 0, 1, series, images[-1][0], baseline)


def test_time_ratio_uses_fastest_peer_and_includes_bias():
    runs = {
        "mitsuba": create_measurement(8, 0.05),
        "cycles": create_measurement(1, 0.1),
        "cycles guided": "it failed",
    }
    runs |= {
        "cpu": create_measurement(2, 0.05, has_baseline=True),
        "vulkan": create_measurement(2.1, 0.05, bias=0.05, has_baseline=True),
    }
    rows = {row.renderer: row for row in build_results(BenchmarkCase("cornell"), runs)}
    assert [
        rows[name].time_ratio for name in ("mitsuba", "cycles", "cpu", "vulkan")
    ] == pytest.approx([0.5, 1, 2, 0.95], rel=0.1)
    assert rows["cpu"].ray_ratio == pytest.approx(4, rel=0.1) and rows["cycles guided"].failure


def test_mitsuba_settings_search_finds_lowest_cost():
    def measure_cost(settings):
        return (
            abs(settings.roulette_depth - 5)
            + (settings.sampler != "ldsampler")
            + settings.emitter_tree
        )

    options = list_mitsuba_options(BenchmarkCase("cornell"))
    assert minimize_cost(measure_cost, options) == ("ldsampler", 5, False)
    assert "ldsampler" not in list_mitsuba_options(BenchmarkCase("cornell", samples=100))["sampler"]


def test_benchmark_case_from_file_gets_camera_and_environment(tmp_path):
    trimesh.creation.box().export(tmp_path / "box.ply")
    scene = BenchmarkCase(str(tmp_path / "box.ply")).build_scene()
    assert scene.camera and scene.environment and not scene.has_studio


@pytest.mark.skipif(
    "TAICHI_PT_BPY" not in os.environ, reason="needs a Python with bpy in TAICHI_PT_BPY"
)
@pytest.mark.parametrize("name", ["cornell", "outdoor"])
def test_cycles_export_matches_our_render(name):
    case = BenchmarkCase(name, (16, 12))
    scene = case.build_scene()
    with CyclesRenderer(
        Path(os.environ["TAICHI_PT_BPY"]), scene, case.size, MAX_BOUNCES, False
    ) as peer:
        first_image, second_image = (peer.render(1024, seed)[1] for seed in (0, 1))
    expected = (
        pt.Renderer(scene, case.size, max_bounces=MAX_BOUNCES, filter="box").render(1024).color
    )
    assert not np.array_equal(first_image, second_image)
    assert np.median(np.abs(first_image / (expected + 1e-6) - 1)) < 0.03


@pytest.mark.usefixtures("hardware_device")
def test_noise_accuracy_on_cornell_meets_targets():
    from taichi_pt.benchmarks.noise_accuracy import measure_noise_accuracy

    accuracy = measure_noise_accuracy(BenchmarkCase("cornell", (48, 48), 128))
    assert 1 / 1.2 < accuracy.true_to_reported < 1.2 and accuracy.true_to_requested < 1.2
    assert all(
        abs(bias) < 0.3 + 3 * standard_error for bias, standard_error in accuracy.biases.values()
    )


@pytest.mark.usefixtures("hardware_device")
def test_measure_gains_reports_every_method():
    from taichi_pt.benchmarks.methods import measure_gains

    gains = measure_gains(BenchmarkCase("cornell", (16, 16), 16, 2), "auto")
    assert list(gains) == [
        "MIS compensation",
        "solid-angle sampling and RIS",
        "the light tree",
        "path guiding",
        "adaptive sampling",
    ]


def test_relative_mse_includes_variance_and_bias():
    rng, true_image = np.random.default_rng(0), np.full((100, 100, 3), 0.3)
    biased_images, unbiased_images = (
        true_image + rng.normal(bias, deviation, (4, *true_image.shape))
        for bias, deviation in ((0.03, 0.04), (0, 0.08))
    )
    assert compute_relative_mse(biased_images, true_image) == pytest.approx(0.04**2 / 0.1, rel=0.03)
    assert compute_relative_mse(biased_images, true_image, unbiased_images) == pytest.approx(
        0.05**2 / 0.1, rel=0.03
    )


def test_error_curve_interpolates_and_extrapolates_in_log_space():
    curve = [1, 4, 16], [8, 1, 0.125]
    assert [
        interpolate_time_to_error(*curve, error) for error in (16, 8**0.5, 0.0625)
    ] == pytest.approx([0.5, 2, 32])
    assert [interpolate_error(*curve, cost) for cost in (0.5, 2, 32)] == pytest.approx(
        [16, 8**0.5, 0.0625]
    )
