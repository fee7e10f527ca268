"""The direct and indirect estimators: stop criteria, sample counts, error estimates and rays."""

import numpy as np
import pytest
from helpers import make_square, make_top_camera

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.image.color import LUMINANCE
from taichi_pt.kernels.layout.film import HALF_COUNT
from taichi_pt.kernels.layout.passes import FILM_CHANNEL_COUNT, FILM_OFFSETS
from taichi_pt.rendering.config import CONFIG

pytestmark = pytest.mark.rendering
SIZE = (32, 32)


def make_cornell_renderer(size=SIZE, **options):
    return pt.Renderer(pt.scenes.cornell(), size, **options)


def test_image_is_independent_of_division_into_calls():
    expected = make_cornell_renderer((21, 13)).render(32)
    renderer = make_cornell_renderer((21, 13))
    first = renderer.render(5)
    first_color = first.color.copy()
    frames = list(renderer.progressive(samples=27))
    assert [frame.stopped_by for frame in frames] == [None] * (len(frames) - 1) + ["samples"]
    assert len(frames) > 1 and np.array_equal(first.color, first_color)
    for frame in (expected, frames[-1]):
        assert (frame.samples.direct == 32).all() and (frame.samples.indirect == 32).all()
        assert frame.color.shape == (13, 21, 3) and frame.color.dtype == np.float32
    assert np.allclose(frames[-1].color, expected.color, rtol=1e-4)
    assert frames[-1].rays == expected.rays
    assert not np.allclose(
        make_cornell_renderer((21, 13), seed=1).render(32).color, expected.color, rtol=1e-2
    )


def test_estimator_without_samples_traces_no_rays():
    renderer = make_cornell_renderer()
    both = renderer.render(8)
    indirect = renderer.render((0, 24))
    assert indirect.rays.direct == both.rays.direct > 0
    assert indirect.rays.indirect > 3 * both.rays.indirect
    assert np.array_equal(indirect.direct, both.direct)
    assert np.array_equal(indirect.emission, both.emission)
    direct = renderer.render((40, 0))
    assert direct.rays.indirect == indirect.rays.indirect
    assert direct.rays.direct > 5 * both.rays.direct
    assert np.array_equal(direct.indirect, indirect.indirect)
    assert direct.rays.shared <= 2 * 72 * 32 * 32
    assert (direct.samples.direct == 48).all() and (direct.samples.indirect == 32).all()


def test_unequal_sample_counts_match_separate_estimators():
    mixed, low_count, high_count = (
        make_cornell_renderer().render((7, 30)),
        make_cornell_renderer().render(7),
        make_cornell_renderer().render(30),
    )
    assert np.allclose(mixed.direct, low_count.direct, atol=1e-5)
    assert mixed.rays.direct == low_count.rays.direct
    assert mixed.indirect.mean() == pytest.approx(high_count.indirect.mean(), rel=0.02)
    # Indirect-only samples share camera rays.
    assert high_count.rays.shared * 0.7 < mixed.rays.shared < high_count.rays.shared * 0.85


def compute_true_noise(frame, reference, get_image):
    shows_geometry = reference.albedo.any(axis=2)
    luminance = reference.color[shows_geometry] @ LUMINANCE
    floor = np.median(luminance[luminance > 0]) / 2
    errors = (get_image(frame) - get_image(reference)) ** 2 / (reference.color**2 + floor**2)
    return np.sqrt(errors[shows_geometry].mean())


def test_reported_noise_matches_true_error():
    scene = pt.scenes.cornell()
    # The emitter is out of view, since its few pixels would dominate the error.
    scene.camera = pt.Camera((0, 1, 3), (0, 0.6, 0))
    reference = pt.render(scene, size=SIZE, seed=99, samples=1024)
    image_getters = (
        lambda frame: frame.emission + frame.direct,
        lambda frame: frame.indirect,
        lambda frame: frame.color,
    )
    frames = [pt.render(scene, size=SIZE, seed=seed, noise=0.1) for seed in range(4)]
    assert all(frame.stopped_by == "noise" and 0.08 < frame.noise.total <= 0.1 for frame in frames)
    for index, get_image in enumerate(image_getters):
        true_noise = np.mean([compute_true_noise(frame, reference, get_image) for frame in frames])
        assert true_noise == pytest.approx(
            np.mean([frame.noise[index] for frame in frames]), rel=0.15
        )


def test_adaptive_sampling_on_cornell_stops_direct_first_per_tile():
    samples = make_cornell_renderer((64, 64)).render(noise=0.03).samples
    assert np.median(samples.direct) < 0.8 * np.median(samples.indirect)
    assert (samples.direct < samples.indirect).mean() > 0.6
    assert len(np.unique(samples.indirect)) > 10
    assert (samples.indirect[:8, :8] == samples.indirect[0, 0]).all()


def test_each_estimator_meets_its_own_noise_target():
    tight_direct = make_cornell_renderer().render(noise=(0.03, 0.5))
    assert tight_direct.noise.direct <= 0.03 and (tight_direct.samples.indirect == 16).all()
    tight_indirect = make_cornell_renderer().render(noise=(2, 0.06))
    assert 0.05 < tight_indirect.noise.indirect <= 0.06
    assert (tight_indirect.samples.direct == 16).all()


def test_estimator_with_zero_samples_stays_disabled_under_noise_target():
    frame = make_cornell_renderer().render(samples=(4096, 0), noise=0.05)
    assert frame.stopped_by == "noise" and frame.rays.indirect == 0 and not frame.indirect.any()


def test_dim_scene_or_empty_background_does_not_stop_render_early():
    bright, scene = make_cornell_renderer().render(noise=0.1), pt.scenes.cornell()
    material = scene.objects[3].material
    scene.objects[3].material = pt.Emissive(
        material.color, material.strength / 2**20, two_sided=False
    )
    dim = pt.render(scene, size=SIZE, noise=0.1)
    assert dim.samples.indirect.mean() == pytest.approx(bright.samples.indirect.mean(), rel=0.02)
    wide = make_cornell_renderer((256, 32)).render(noise=0.1)
    assert wide.samples.indirect[:, 112:144].mean() == pytest.approx(
        bright.samples.indirect.mean(), rel=0.3
    )
    assert (wide.samples.indirect[:, :96] == 16).all()


def test_sparse_bright_pixels_report_high_noise():
    emitter = pt.Mesh(make_square(0.01, y=1), pt.Emissive(1, 1e4), smooth=False)
    scene = pt.Scene(pt.Mesh(make_square(), smooth=False), emitter, camera=make_top_camera(0.5, 30))
    frame = pt.render(scene, size=(128, 128), samples=16, light_sampling="none")
    assert 0 < frame.color.any(axis=2).mean() < 0.01 and frame.noise.total > 1


def test_first_stop_criterion_ends_render_and_missed_noise_target_warns(monkeypatch):
    with pytest.warns(pt.NoiseWarning, match="stopped by samples .* short of 0.001"):
        frame = make_cornell_renderer().render(samples=40, noise=0.001)
    assert frame.stopped_by == "samples" and (frame.samples.direct == 40).all()
    assert (
        make_cornell_renderer().render(samples=10_000, noise=0.2, seconds=1e4).stopped_by == "noise"
    )
    monkeypatch.setattr(CONFIG, "sample_cap", 64)
    with pytest.warns(pt.NoiseWarning, match="sample_cap"):
        assert make_cornell_renderer().render(noise=0.001).samples.indirect.max() == 64


def test_time_limit_is_used_and_favors_noisier_estimator(monkeypatch):
    """The mock clock is proportional to the ray count, so the machine's speed has no effect."""
    renderer = make_cornell_renderer()
    renderer.prepare()
    ray_counters = renderer.dispatcher.film.ray_counters
    monkeypatch.setattr(
        "taichi_pt.rendering.render_loop.perf_counter", lambda: ray_counters.sum() / 1e5
    )
    frame = renderer.render(seconds=8)
    assert frame.stopped_by == "seconds" and 8e5 <= sum(frame.rays) < 8.8e5
    assert np.median(frame.samples.direct) < np.median(frame.samples.indirect)


def test_tiny_time_limit_gives_every_pixel_one_sample():
    frame = make_cornell_renderer().render(seconds=1e-9)
    assert (frame.samples.direct == 1).all() and frame.noise.total == np.inf


def test_interrupted_render_completes_its_sweep_and_resumes(monkeypatch):
    """The image has 64 tiles, so a sweep of 4 launches adds 16 samples to each pixel."""
    monkeypatch.setattr(CONFIG, "launch_samples", 256)
    monkeypatch.setattr(CONFIG, "launches_per_sweep", 4)
    renderer = make_cornell_renderer((64, 64))

    def raise_interrupt(progress):
        if progress.samples[0] > 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        renderer.render(64, progress=raise_interrupt)
    frame = renderer.render(32)
    assert (frame.samples.direct == 16 + 32).all()
    assert frame.color.mean() == pytest.approx(
        make_cornell_renderer((64, 64)).render(32).color.mean(), rel=0.02
    )


def test_converged_estimator_stays_stopped_when_other_misses_target():
    with pytest.warns(pt.NoiseWarning, match="stopped by samples"):
        frame = make_cornell_renderer().render(samples=(4000, 32), noise=(0.05, 0.001))
    assert 0.03 < frame.noise.direct <= 0.05 and np.median(frame.samples.direct) < 200


def test_emitter_edge_does_not_inflate_noise():
    reference = make_cornell_renderer(seed=99, max_bounces=1).render(4096)
    frames = [make_cornell_renderer(seed=seed, max_bounces=1).render(16) for seed in range(16)]
    true_noise = (
        np.mean(
            [
                compute_true_noise(frame, reference, lambda frame: frame.color) ** 2
                for frame in frames
            ]
        )
        ** 0.5
    )
    assert (
        true_noise / 2 < np.mean([frame.noise.total**2 for frame in frames]) ** 0.5 < 2 * true_noise
    )


def test_black_initial_samples_do_not_count_as_converged():
    emitter = pt.Mesh(make_square(0.003, y=1), pt.Emissive(1, 1e5), smooth=False)
    scene = pt.Scene(pt.Mesh(make_square(), smooth=False), emitter, camera=make_top_camera(0.5, 30))
    renderer = pt.Renderer(scene, (16, 16), light_sampling="none")
    assert not renderer.render(16).color.any()
    with pytest.warns(pt.NoiseWarning):
        assert renderer.render(samples=4096, noise=0.02).color.any()
    scene.remove(emitter)
    scene.studio = False
    assert renderer.render(noise=0.02).stopped_by == "noise"


def test_firefly_contributes_fully_to_noise():
    """One half buffer of one pixel gets an outlier that makes the pixel 100 times as bright."""
    scene = pt.Scene(
        pt.Mesh(make_square(9), pt.Diffuse(0.5)),
        camera=make_top_camera(),
        environment=pt.Environment(1),
    )
    renderer = pt.Renderer(scene, (8, 8))
    renderer.render(16)
    device.write_array(
        renderer.film.sums,
        27 * HALF_COUNT * FILM_CHANNEL_COUNT + FILM_OFFSETS["indirect"],
        np.full(3, 16 * 50, np.float32),
    )
    true_noise = np.sqrt(50**2 / (0.5**2 + 0.25**2) / 64)
    assert renderer.frame().noise.total == pytest.approx(true_noise, rel=0.1)
