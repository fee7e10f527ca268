"""Merging frames."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

import taichi_pt as pt
from taichi_pt.image.frame import Noise, Rays, Samples

SHAPE = 96, 96
IS_LEFT = np.arange(96) < 48


def simulate_frame(seed, direct, indirect, sample_deviation=0.5):
    """Return a frame whose estimators have mean 1, with `direct` and `indirect` samples."""
    rng, counts = np.random.default_rng(seed), []
    passes, errors = [], []
    for count in (direct, indirect):
        counts.append(np.broadcast_to(np.int32(count), SHAPE))
        deviation = np.broadcast_to(sample_deviation / np.sqrt(np.maximum(count, 1)), SHAPE)[
            ..., None
        ]
        passes.append(np.float32(rng.normal(1, deviation, (*SHAPE, 3)) * (np.min(count) > 0)))
        errors.append(np.sqrt(np.mean(deviation**2) / 5) if np.min(count) > 1 else np.inf)
    ones = np.ones(SHAPE, np.float32)
    noise = Noise(*errors, np.hypot(*errors))
    labels = ones, np.ones_like(passes[0]), passes[0], ones, np.int32(ones)
    statistics = noise, Samples(*counts), Rays(1, 2, 3), 1, "samples", 0
    return pt.Frame(0 * passes[0], *passes, *labels, *statistics, -np.int32(ones), seeds=(seed,))


def test_merge_weights_each_estimator_by_its_per_pixel_sample_count():
    first, second = (
        simulate_frame(0, np.where(IS_LEFT, 3, 1), 0),
        simulate_frame(1, np.where(IS_LEFT, 1, 7), 5),
    )
    first = replace(first, emission=first.direct + 1)
    merged = pt.Frame.merge(iter([first, second]))
    weight = np.where(IS_LEFT, 3 / 4, 1 / 8)[:, None]
    assert np.allclose(
        merged.direct, weight * first.direct + (1 - weight) * second.direct, atol=1e-6
    )
    assert np.allclose(merged.emission, weight * first.emission, atol=1e-6)
    assert np.array_equal(merged.indirect, second.indirect) and (merged.alpha == 1).all()
    assert (merged.samples.direct == np.where(IS_LEFT, 4, 8)).all()
    assert (merged.rays, merged.discarded, merged.seeds) == ((2, 4, 6), 2, (0, 1))
    assert merged.color.dtype == np.float32 and not merged.direct.flags.writeable


@pytest.mark.parametrize(
    "counts",
    [
        [(16, 16), (16, 16)],
        [(4, 64), (64, 16), (8, 8)],
        [(np.where(IS_LEFT, 256, 4),) * 2, (32, 32)],
        [(1, 1)] * 16,
        [(1, 0), (32, 32)],
    ],
    ids=["equal", "unequal", "adaptive and uniform", "single samples", "one unmeasured"],
)
def test_merged_noise_matches_true_error(counts):
    sample_deviation = np.where(IS_LEFT, 0.8, 0.1)
    merged = pt.Frame.merge(
        simulate_frame(seed, *pair, sample_deviation) for seed, pair in enumerate(counts)
    )
    errors = merged.direct - 1, merged.indirect - 1, merged.color - 2
    assert merged.noise == pytest.approx(
        [np.sqrt(np.mean(error**2) / 5) for error in errors], rel=0.05
    )


def test_merged_noise_with_too_few_samples_is_infinite():
    merged = pt.Frame.merge([simulate_frame(0, 4, 0), simulate_frame(1, 4, 0)])
    assert np.isfinite(merged.noise.direct) and merged.noise[1:] == (np.inf, np.inf)
    assert (
        pt.Frame.merge([simulate_frame(0, 4, 1), simulate_frame(1, 4, 0)]).noise.indirect == np.inf
    )


def test_merged_noise_of_rendered_frames_matches_true_error():
    renderer, frames = pt.Renderer(pt.scenes.cornell(), (32, 32)), []
    for seed, stop_criteria in enumerate([{"samples": 32}, {"samples": (16, 64)}, {"noise": 0.12}]):
        renderer.reset(seed)
        frames.append(renderer.render(**stop_criteria))
    renderer.reset(9)
    merged, reference = pt.Frame.merge(frames), renderer.render(1024).color
    floor = np.median(reference @ (0.2126, 0.7152, 0.0722)) / 2
    error = np.sqrt(np.mean((merged.color - reference) ** 2 / (reference**2 + floor**2)))
    assert merged.noise.total == pytest.approx(error, rel=0.25)
    assert merged.noise.total < 0.75 * min(frame.noise.total for frame in frames)


def test_merge_with_indirect_only_frame_keeps_catcher_alpha():
    scene = pt.Scene(pt.Mesh(trimesh.creation.box()), transparent=True)
    scene.add_floor()
    direct, indirect = (
        pt.render(scene, size=(16, 16), samples=pair, seed=seed)
        for seed, pair in enumerate([(16, 0), (0, 16)])
    )
    is_shadow = (direct.alpha > 0.1) & (indirect.alpha == 0)
    assert is_shadow.sum() > 5
    assert np.allclose(pt.Frame.merge([indirect, direct]).alpha[is_shadow], direct.alpha[is_shadow])


def test_merge_of_invalid_frames_raises():
    first, second = simulate_frame(0, 4, 4), simulate_frame(1, 4, 4)
    with pytest.raises(ValueError, match="seed 1"):
        pt.Frame.merge([pt.Frame.merge([first, second]), second])
    with pytest.raises(ValueError, match="96x96 and 96x2"):
        pt.Frame.merge([first, replace(second, alpha=second.alpha[:2])])
    with pytest.raises(ValueError, match="frames is empty"):
        pt.Frame.merge([])
    with pytest.raises(TypeError, match="frames must"):
        pt.Frame.merge([first, first.color])
