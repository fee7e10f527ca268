"""The `taichi-pt render` command, for a single image or a turntable animation."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import isfinite
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

import taichi_pt as pt
from taichi_pt.cli import options
from taichi_pt.cli.options import parse_numbers, stderr_console, stdout_console
from taichi_pt.image.io import validate_image_path
from taichi_pt.image.tonemap import TONEMAPS
from taichi_pt.importers.text import escape_control_characters
from taichi_pt.output.video import validate_animation_path
from taichi_pt.rendering.stop_criteria import validate_stop_criteria
from taichi_pt.util.optional_imports import import_optional
from taichi_pt.util.validation import validate_choice, validate_integer, validate_stops
from taichi_pt.viewer.navigation import orbit_camera


def render_scene(
    source: options.Source,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="A .png, .jpg or .exr; a turntable's .gif or .mp4."),
    ],
    size: options.Size = "800x600",
    samples: Annotated[
        str | None, typer.Option(metavar="N", help="Samples per pixel; or DIRECT,INDIRECT.")
    ] = None,
    noise: Annotated[
        str | None, typer.Option(metavar="X", help="Relative RMS error; or DIRECT,INDIRECT.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="Time to spend on sampling.")] = None,
    turntable: Annotated[
        int | None,
        typer.Option(metavar="N", help="Orbit the scene in N frames. Limits apply per frame."),
    ] = None,
    fps: Annotated[float, typer.Option(help="The frame rate of a turntable video.")] = 24,
    denoise: Annotated[
        bool, typer.Option("--denoise", help="Denoise with Open Image Denoise.")
    ] = False,
    transparent: Annotated[
        bool, typer.Option("--transparent", help="Make the background transparent.")
    ] = False,
    floor: Annotated[
        bool, typer.Option("--floor", help="Add an invisible floor that catches shadows.")
    ] = False,
    backend: options.Backend = "auto",
    device: options.Device = None,
    up: options.Up = None,
    asset_root: options.AssetRoot = None,
    environment: options.Environment = None,
    max_bounces: int = 32,
    seed: int = 0,
    exposure: options.Exposure = 0,
    tonemap: options.Tonemap = "neutral",
    bunny: options.Bunny = None,
) -> None:
    """Render until the first stop criterion is met. Default: --noise 0.02 --seconds 60."""
    # Validate the output options first, so that saving cannot reject them after the render.
    if turntable is None:
        validate_image_path(output)
    else:
        validate_integer("--turntable", turntable, 1)
        validate_animation_path(output, fps)
    if denoise:
        import_optional("pyoidn", "--denoise", "denoise")
    validate_choice("--tonemap", tonemap, TONEMAPS)
    validate_stops("--exposure", exposure)
    stop_criteria = (
        parse_numbers("--samples", samples, int),
        parse_numbers("--noise", noise, float),
        seconds,
    )
    validate_stop_criteria(*stop_criteria)
    image_size = options.parse_size(size)
    scene = options.load_scene(source, up, asset_root, bunny, environment)
    scene.transparent = transparent
    if floor:
        scene.add_floor()
    renderer = pt.Renderer(scene, image_size, max_bounces=max_bounces, seed=seed)
    backend = pt.init(backend, device)

    if turntable is not None:
        views = renderer.views(
            _create_turntable_cameras(scene, turntable, image_size), *stop_criteria
        )
        frames = (frame.denoised() if denoise else frame for frame in views)
        paths = pt.save_animation(
            frames, output, fps=fps, exposure=exposure, tonemap=tonemap, total=turntable
        )
        saved_paths = f"{paths[0]} to {paths[-1].name}" if len(paths) > 1 else paths[0]
        stdout_console.print(
            escape_control_characters(f"Saved {saved_paths}: {turntable} frames, on {backend}"),
            soft_wrap=True,
        )
        return

    has_started = False

    def handle_progress(progress: pt.Progress) -> None:
        nonlocal has_started
        has_started = True
        update_bars(progress)

    try:
        with _show_progress_bars() as update_bars:
            frame = renderer.render(*stop_criteria, progress=handle_progress)
    except KeyboardInterrupt:
        if not has_started:
            raise
        stderr_console.print(
            "Finishing the current pass. Press Ctrl-C again to exit without saving."
        )
        frame = renderer.frame()
    (frame.denoised() if denoise else frame).save(output, exposure=exposure, tonemap=tonemap)
    # One estimator may have been skipped.
    noise_level = frame.noise.total if isfinite(frame.noise.total) else min(frame.noise)
    summary = f"noise {noise_level:.3g}, stopped by {frame.stopped_by or 'Ctrl-C'}, on {backend}"
    stdout_console.print(escape_control_characters(f"Saved {output}: {summary}"), soft_wrap=True)
    if frame.stopped_by is None:
        raise typer.Exit(128 + signal.SIGINT)


def _create_turntable_cameras(
    scene: pt.Scene, frame_count: int, size: tuple[int, int]
) -> list[pt.Camera]:
    """Orbit the target of the scene's camera. Without one, frame the model from every angle."""
    if scene.camera is None:
        return pt.orbit_cameras(scene, frame_count, start=30, fov=30, aspect=size[0] / size[1])
    return [
        orbit_camera(scene.camera, scene.up, 360 * index / frame_count, 0)
        for index in range(frame_count)
    ]


@contextmanager
def _show_progress_bars() -> Iterator[Callable[[pt.Progress], None]]:
    """Show one progress bar per estimator, and yield the function that updates them."""
    columns = TextColumn("{task.description:8}"), BarColumn(), TextColumn("{task.fields[state]}")
    with Progress(*columns, TimeElapsedColumn(), console=stderr_console) as bars:
        tasks = [
            bars.add_task(name, total=None, state="preparing") for name in ("direct", "indirect")
        ]

        def update_bars(progress: pt.Progress) -> None:
            for estimator, task in enumerate(tasks):
                state = f"{progress.samples[estimator]:6.0f} samples"
                if progress.noise and isfinite(progress.noise[estimator]):
                    state += f", noise {progress.noise[estimator]:.4f}"
                bars.update(
                    task,
                    completed=progress.samples[estimator],
                    total=progress.expected[estimator],
                    state=state,
                )

        yield update_bars
