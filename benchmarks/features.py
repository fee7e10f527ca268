"""Times each feature through each interface, on a typical input and on one ten times as large."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

import taichi_pt as pt
from taichi_pt.benchmarks.timing import time_call
from taichi_pt.benchmarks.viewer import measure_drag_latency
from taichi_pt.image.tonemap import TONEMAPS

Operation = Callable[[], Any]
SCALES = (1, 10)
_TINY_IMAGE_SIZE = (8, 8)


def make_knot(triangle_count: int) -> trimesh.Trimesh:
    """Return a rippled trefoil tube, a mesh on which no heuristic was tuned."""
    side = round((triangle_count / 2) ** 0.5)
    u, v = np.mgrid[:side, :side].reshape(2, -1) * (2 * np.pi / side)
    ring = 2 + np.cos(3 * u) + (tube := 0.3 + 0.03 * np.sin(40 * u) * np.sin(7 * v)) * np.cos(v)
    points = [ring * np.cos(2 * u), np.sin(3 * u) + tube * np.sin(v), ring * np.sin(2 * u)]
    a = np.arange(side * side).reshape(side, side)
    b, c, d = np.roll(a, -1, 1), np.roll(a, -1, (0, 1)), np.roll(a, -1, 0)
    faces = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3)
    return trimesh.Trimesh(np.column_stack(points), faces, process=False)


def _generate_random_image(pixel_count: int, channel_count: int = 3) -> Any:
    row_count = round((pixel_count / 2) ** 0.5)
    return np.random.default_rng(0).random((row_count, 2 * row_count, channel_count), np.float32)


def _render_first_sample(scene: pt.Scene) -> Any:
    return pt.Renderer(scene, _TINY_IMAGE_SIZE).accumulate(1)


def _iter_model_operations(scale: int, directory: Path) -> Iterator[tuple[str, Operation]]:
    model = make_knot(100_000 * scale)
    for suffix in ("obj", "ply", "stl", "glb", "off"):
        model.export(path := directory / f"knot.{suffix}")
        yield f"load {suffix}", partial(pt.load, path)
    scene = pt.Scene(mesh := pt.Mesh(model))
    yield "frame a model", lambda: pt.Renderer(scene).camera
    scene.camera = pt.Renderer(scene).camera
    yield "build and trace a first sample", partial(_render_first_sample, scene)
    renderer, steps = pt.Renderer(scene, _TINY_IMAGE_SIZE), iter(range(1, 99))

    def create_edit(name: str, compute_value: Callable[[int], Any]) -> Operation:
        def apply_edit() -> None:
            setattr(mesh, name, compute_value(next(steps)))
            renderer.accumulate(1)

        return apply_edit

    yield "edit a material", create_edit("material", lambda step: pt.Diffuse(1 / step))
    yield (
        "edit a transform",
        create_edit("transform", lambda step: np.eye(4) + np.eye(4, k=3) / step),
    )
    yield (
        "edit vertices",
        create_edit("vertices", lambda step: model.vertices * (1, 1 + step / 99, 1)),
    )
    command = [
        "render",
        str(directory / "knot.ply"),
        "-o",
        str(directory / "knot.png"),
        "--samples",
        "1",
    ]
    yield "command line: render", partial(_run_python, "-m", "taichi_pt", *command)


def _iter_many_object_operations(scale: int, _: Path) -> Iterator[tuple[str, Operation]]:
    positions = np.random.default_rng(0).uniform(-9, 9, (50 * scale, 3))
    meshes = [
        pt.Mesh(make_knot(200), transform=trimesh.transformations.translation_matrix(position))
        for position in positions
    ]
    scene = pt.Scene(*meshes, camera=pt.Camera((0, 0, 40), (0, 0, 0)))
    yield "build many meshes", partial(_render_first_sample, scene)
    renderer = pt.Renderer(scene, _TINY_IMAGE_SIZE)

    def move_all_meshes() -> None:
        for mesh in meshes:
            mesh.transform = mesh.transform + 0.01 * np.eye(4, k=3)
        renderer.accumulate(1)

    yield "move many meshes", move_all_meshes
    emissive_scene = pt.Scene(
        pt.Mesh(make_knot(20_000 * scale), pt.Emissive()), camera=scene.camera
    )
    yield "build the emitter list", partial(_render_first_sample, emissive_scene)


def _iter_texture_operations(scale: int, _: Path) -> Iterator[tuple[str, Operation]]:
    image, camera = _generate_random_image(2**20 * scale), pt.Camera((0, 0, 3), (0, 0, 0))
    image_8_bit = (255 * image).astype(np.uint8)

    def render_textured_sphere(color: Any, environment_image: Any) -> Any:
        shape = pt.Spheres((0, 0, 0), 1, pt.Diffuse(pt.Texture(color)))
        return _render_first_sample(
            pt.Scene(shape, camera=camera, environment=pt.Environment(environment_image))
        )

    yield "a texture", partial(render_textured_sphere, image_8_bit, 1)
    yield (
        "an environment's sampling tables",
        partial(render_textured_sphere, image_8_bit[:2, :2], image**8),
    )


def _iter_frame_operations(scale: int, directory: Path) -> Iterator[tuple[str, Operation]]:
    size = round(400 * scale**0.5), round(300 * scale**0.5)
    renderer = pt.Renderer(pt.Scene(pt.Mesh(make_knot(20_000))), size)
    frame = renderer.render(2)
    yield "read a frame back", lambda: renderer.frame().color
    for name in TONEMAPS:
        yield f"tone-map by {name}", partial(frame.to_srgb, tonemap=name)
    for suffix in ("png", "jpg", "exr"):
        yield f"save {suffix}", partial(frame.save, directory / f"frame.{suffix}")
    if find_spec("pyoidn"):
        yield "denoise", frame.denoised
    yield "save a checkpoint", partial(renderer.save_checkpoint, directory / "checkpoint")
    yield "load a checkpoint", partial(renderer.load_checkpoint, directory / "checkpoint")


def _run_python(*arguments: str) -> None:
    environment = os.environ | {"TAICHI_PT_BACKEND": pt.init()}
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)


def _time_best_run(operation: Operation, repeat_count: int = 3) -> float:
    """Return the minimum seconds. An `operation` that takes over a second runs only twice."""
    times = [time_call(operation)[0]]
    while len(times) < repeat_count and (len(times) < 2 or times[-1] < 1):
        times.append(time_call(operation)[0])
    return min(times)


def time_features(backend: str) -> dict[str, list[float]]:
    """Return each feature's time in seconds at each of `SCALES`."""
    pt.init(backend)
    times: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as directory:
        for scale in SCALES:
            for iter_operations in (
                _iter_model_operations,
                _iter_many_object_operations,
                _iter_texture_operations,
                _iter_frame_operations,
            ):
                for name, operation in iter_operations(scale, Path(directory)):
                    times.setdefault(name, []).append(_time_best_run(operation))
            latency = measure_drag_latency(
                pt.Scene(pt.Mesh(make_knot(100_000 * scale))), move_count=10
            )
            times.setdefault("viewer: a camera move", []).append(latency.median_seconds)
    return times


def time_fixed_overheads(backend: str) -> dict[str, tuple[float, float]]:
    """Return (seconds, target seconds) for each cost that is independent of the input."""
    pt.init(backend)
    scene = pt.scenes.cornell()
    renderer = pt.Renderer(scene, _TINY_IMAGE_SIZE)

    def render_again() -> None:
        renderer.reset()
        renderer.render(1)

    return {
        "import taichi_pt": (_time_best_run(partial(_run_python, "-c", "import taichi_pt")), 0.5),
        "taichi-pt --help": (
            _time_best_run(partial(_run_python, "-m", "taichi_pt", "--help")),
            0.5,
        ),
        "a second small render": (
            _time_best_run(partial(pt.render, scene, size=_TINY_IMAGE_SIZE, samples=1), 9),
            0.02,
        ),
        "the same by one renderer": (_time_best_run(render_again, 9), 0.02),
    }
