"""Plots two classic comparisons. Run `python -m taichi_pt.benchmarks.classics IMAGE`."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from taichi_pt import scenes
from taichi_pt.benchmarks.error import compute_relative_mse
from taichi_pt.benchmarks.plots import import_figure_class, save_figure
from taichi_pt.benchmarks.timing import time_call
from taichi_pt.image.frame import Frame
from taichi_pt.rendering.renderer import Renderer

_SEED_COUNT = 3


def _time_frames(renderer: Renderer, samples: int) -> tuple[float, list[Frame]]:
    timed_frames = []
    for seed in range(_SEED_COUNT):
        renderer.reset(seed)
        renderer.prepare()
        timed_frames.append(time_call(lambda: renderer.render(samples)))
    return float(np.median([seconds for seconds, _ in timed_frames])), [
        frame for _, frame in timed_frames
    ]


def _compute_layer_error(frames: list[Frame], layer: str, reference_image: Any) -> float:
    return compute_relative_mse(
        np.array([getattr(frame, layer) for frame in frames]), reference_image
    )


def plot_light_sampling(axes: Any, size: tuple[int, int], sample_counts: tuple[int, ...]) -> None:
    """Plot each estimator's error on `sword`, with and without light sampling."""
    scene, reference_image = scenes.sword(), None
    for mode, label in (("auto", "mesh-light sampling"), ("none", "none")):
        renderer = Renderer(scene, size, light_sampling=mode)
        renderer.render(2)
        runs = [_time_frames(renderer, count) for count in sample_counts]
        reference_image = (
            np.median([frame.color for frame in runs[-1][1]], axis=0)
            if reference_image is None
            else reference_image
        )
        for subplot, layer in zip(axes, ("direct", "indirect"), strict=True):
            errors = [_compute_layer_error(frames, layer, reference_image) for _, frames in runs]
            subplot.loglog([seconds for seconds, _ in runs], errors, "o-", label=label)
            subplot.set(title=f"sword, {layer} light", xlabel="seconds", ylabel="relMSE")
            subplot.legend(loc="lower left", fontsize="small")
            print(f"{label}, {layer}: relMSE {errors[-1]:.3g} in {runs[-1][0]:.2f} s")


def plot_russian_roulette(axes: Any, size: tuple[int, int], samples: int) -> None:
    """Show `cornell` at 6 bounces without Russian roulette, and at 10 bounces with it."""
    for subplot, (bounces, use_roulette) in zip(axes, ((6, False), (10, True)), strict=True):
        renderer = Renderer(scenes.cornell(), size, max_bounces=bounces, roulette=use_roulette)
        renderer.render(2)
        seconds, frames = _time_frames(renderer, samples)
        reference_image = np.median([frame.color for frame in frames], axis=0)
        title = f"{bounces} bounces, {'with' if use_roulette else 'no'} roulette"
        subplot.imshow(frames[0].to_srgb())
        subplot.set(title=title, xticks=[], yticks=[])
        reflected = np.mean([frame.direct + frame.indirect for frame in frames])
        error = _compute_layer_error(frames, "color", reference_image)
        print(
            f"{title}: relMSE {error:.3g} in {seconds:.2f} s, mean reflected light {reflected:.4f}"
        )


def save_plots(
    path: Path,
    size: tuple[int, int] = (128, 128),
    sample_counts: tuple[int, ...] = (4, 16, 64, 256),
    samples: int = 400,
) -> None:
    figure = import_figure_class()(figsize=(12, 3.2), layout="constrained")
    axes = figure.subplots(1, 4)
    plot_light_sampling(axes[:2], size, sample_counts)
    plot_russian_roulette(axes[2:], size, samples)
    save_figure(figure, path, dpi=80)


if __name__ == "__main__":
    save_plots(Path(sys.argv[1]))
