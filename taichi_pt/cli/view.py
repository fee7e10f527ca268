"""The `taichi-pt view` command."""

from pathlib import Path
from typing import Annotated

import typer

import taichi_pt as pt
from taichi_pt.cli import options
from taichi_pt.rendering.stop_criteria import DEFAULT_NOISE
from taichi_pt.viewer.toolkits import TOOLKITS, check_display_available


def view_scene(
    source: options.Source = "cornell",
    size: options.Size = "1280x720",
    noise: Annotated[
        float, typer.Option(help="The relative error at which sampling stops.")
    ] = DEFAULT_NOISE,
    fps: Annotated[
        float | None,
        typer.Option(help="The target frame rate during motion. Default: 60, or 15 on a CPU."),
    ] = None,
    toolkit: Annotated[str, typer.Option(help=", ".join(TOOLKITS))] = "auto",
    screenshots: Annotated[Path, typer.Option(help="The directory for screenshots.")] = Path(),
    backend: options.Backend = "auto",
    device: options.Device = None,
    up: options.Up = None,
    asset_root: options.AssetRoot = None,
    environment: options.Environment = None,
    max_bounces: int = 32,
    exposure: options.Exposure = 0,
    tonemap: options.Tonemap = "neutral",
    bunny: options.Bunny = None,
) -> None:
    """Open the scene in an interactive window. Press H there to list the controls."""
    image_size = options.parse_size(size)
    options.validate_source(source)
    check_display_available()
    scene = options.load_scene(source, up, asset_root, bunny, environment)
    pt.init(backend, device)
    pt.view(
        scene,
        size=image_size,
        noise=noise,
        fps=fps,
        exposure=exposure,
        tonemap=tonemap,
        toolkit=toolkit,
        screenshots=screenshots,
        name=Path(source).name,
        max_bounces=max_bounces,
    )
