"""Tests that both renderers do the same work in the benchmark of many views."""

import numpy as np

from taichi_pt.benchmarks.cases import MAX_BOUNCES, BenchmarkCase
from taichi_pt.benchmarks.peers.mitsuba import MitsubaRenderer
from taichi_pt.benchmarks.views import create_arc_cameras


def test_mitsuba_views_match_our_color_and_albedo():
    case = BenchmarkCase("cornell", (32, 32))
    scene = case.build_scene()
    cameras = create_arc_cameras(scene, 2)
    mitsuba_images = list(MitsubaRenderer(scene, case.size, MAX_BOUNCES).render_views(cameras, 16))
    for frame, mitsuba_image in zip(
        case.create_renderer(scene).views(cameras, 16), mitsuba_images, strict=True
    ):
        assert np.isclose(mitsuba_image[..., :3].mean(), frame.color.mean(), rtol=0.05)
        assert np.abs(mitsuba_image[..., 7:10] - frame.albedo).mean() < 0.02
    assert np.abs(mitsuba_images[0][..., 7:10] - frame.albedo).mean() > 0.04
