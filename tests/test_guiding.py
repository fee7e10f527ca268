"""Path guiding: its tables, its sample warp, its schedule, and its effect on variance and mean."""

import numpy as np
import pytest
import taichi as ti
from helpers import compute_chi_square_p_value, render_seeded_images

import taichi_pt as pt
from taichi_pt.kernels.guiding.guide import warp_sample
from taichi_pt.kernels.guiding.tables import build_guiding_tables
from taichi_pt.kernels.layout.guiding import GuidingSums, GuidingTable
from taichi_pt.kernels.math import Floats, store3, vec2, vec3
from taichi_pt.rendering.config import CONFIG
from taichi_pt.rendering.guiding import GuidingTrainer


@pytest.fixture
def early_guiding(monkeypatch):
    monkeypatch.setattr(CONFIG, "guiding_start_paths", 2**14)


def build_cell_table(first_half, second_half):
    """Return the `GuidingTable` of one cell, given the histogram of each half buffer."""
    sums, table = (
        np.zeros(GuidingSums.SIZE, np.int32),
        np.zeros(GuidingTable.SIZE, np.float32),
    )
    sums[:] = [*np.dstack([first_half, second_half]).ravel(), 1000, 8999, 10_000, 39_999]
    build_guiding_tables(sums, 1, table)
    return table


PEAKED_HISTOGRAM = np.full((8, 8), 10)
PEAKED_HISTOGRAM[2, 5] = 5_000_000


@pytest.mark.rendering
@pytest.mark.usefixtures("kernels")
def test_cell_with_uniform_or_inconsistent_histograms_stays_unguided():
    for first_half, second_half in (
        (np.full((8, 8), 100),) * 2,
        (PEAKED_HISTOGRAM, PEAKED_HISTOGRAM.T),
    ):
        table = build_cell_table(first_half, second_half)
        assert not table[: GuidingTable.BOUNCE_RMS].any()
        assert table[[GuidingTable.BOUNCE_RMS, GuidingTable.LIGHT_RMS]] == pytest.approx([3, 2])


@ti.kernel
def warp_samples(tables: Floats, count: int, points: Floats, output: Floats):
    for i in range(count):
        u = vec2(points[2 * i], points[2 * i + 1])
        weight = warp_sample(tables, 0, u)
        store3(output, 3 * i, vec3(u, weight))


@pytest.mark.rendering
@pytest.mark.usefixtures("kernels")
def test_warp_sample_matches_its_density_and_bounds_weights():
    points, output = (
        np.random.default_rng(0).random(400_000, np.float32),
        np.zeros((200_000, 3), np.float32),
    )
    warp_samples(
        build_cell_table(PEAKED_HISTOGRAM, PEAKED_HISTOGRAM).ravel(),
        len(output),
        points,
        output.reshape(-1),
    )
    counts, weights = (
        np.histogram2d(*output.T[:2], 16, [(0, 1)] * 2, weights=sample_weights)[0]
        for sample_weights in (None, output[:, 2])
    )
    assert compute_chi_square_p_value(counts, len(output) / 256 * counts / weights) > 1e-3
    assert counts[4:6, 10:12].sum() > 0.15 * len(output) and output[:, 2].max() <= 7


@pytest.mark.rendering
@pytest.mark.usefixtures("early_guiding")
def test_guided_image_is_independent_of_division_into_calls():
    renderer = pt.Renderer(pt.scenes.cornell(), (64, 64))
    expected = renderer.render(32).color
    assert renderer.dispatcher.guiding.tables.to_numpy().any()
    renderer.reset()
    *_, actual = (renderer.render(count).color for count in (3, 13, 16))
    assert np.allclose(actual, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.rendering
@pytest.mark.usefixtures("early_guiding")
def test_guiding_in_doorway_scene_reduces_variance_and_keeps_mean():
    guided, unguided = (
        render_seeded_images(
            pt.Renderer(
                pt.scenes.doorway(), (48, 48), max_bounces=5, light_sampling=light_sampling
            ),
            192,
            3,
        )
        for light_sampling in ("auto", "area")
    )
    weight = 1 / (np.mean([guided, unguided], axis=(0, 1)) ** 2 + 0.01)
    assert (guided.var(axis=0) * weight).mean() < 0.6 * (unguided.var(axis=0) * weight).mean()
    assert guided.mean() == pytest.approx(unguided.mean(), rel=0.015)
    dark_half = np.s_[:, :, :24]
    assert guided[dark_half].mean() == pytest.approx(unguided[dark_half].mean(), rel=0.04)


@pytest.mark.usefixtures("kernels")
def test_training_starts_early_only_for_long_render():
    trainer = GuidingTrainer(128 * 128, enabled=True)
    trainer.expect_paths(2**20, current_spp=1)
    assert trainer.next_update_spp == 64
    trainer.expect_paths(2**22, current_spp=5)
    assert trainer.next_update_spp == 5
    assert GuidingTrainer(128 * 128, enabled=False).next_update_spp is None
