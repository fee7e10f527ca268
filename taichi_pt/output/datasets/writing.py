"""Render the missing views of a data set, and write them on background threads."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from taichi_pt import cluster
from taichi_pt.cluster.calls import count_workers
from taichi_pt.image.frame import Frame
from taichi_pt.image.io import encode_png
from taichi_pt.image.tonemap import TONEMAPS
from taichi_pt.output.datasets.directory import (
    IMAGE_DIRECTORY,
    LABEL_DIRECTORY,
    TRANSFORMS_FILENAME,
    is_view_complete,
    open_dataset_directory,
    write_arrays,
)
from taichi_pt.output.datasets.schema import serialize_labels, serialize_objects, serialize_settings
from taichi_pt.output.datasets.transforms import View, serialize_transforms
from taichi_pt.rendering.renderer import Renderer
from taichi_pt.rendering.stop_criteria import NoiseLimit, SamplesLimit, validate_stop_criteria
from taichi_pt.scene.camera import Camera
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.views import get_edit_state, list_cameras
from taichi_pt.util.files import write_bytes, write_json
from taichi_pt.util.optional_imports import import_optional
from taichi_pt.util.validation import Array, validate_choice, validate_flag

_MAX_WRITER_THREADS = 16


def write_dataset(
    folder: str | os.PathLike[str],
    scene: Scene,
    cameras: Iterable[Camera],
    *,
    size: tuple[int, int] | None = None,
    samples: SamplesLimit = None,
    noise: NoiseLimit = None,
    seconds: float | None = None,
    format: str = "png",
    tonemap: str = "neutral",
    denoise: bool = False,
    client: Any = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Path:
    """Write an image and labels for each camera, then `transforms.json`, and return its path.

    A repeated call renders only the missing views. It raises FileExistsError if `folder` contains a
    different data set. `samples`, `noise` and `seconds` apply to each view, `format` is "png" or
    "exr", and `options` are passed to `Renderer`. With a Dask `client`, its workers render.
    `progress` is called with the number of completed views and the total.
    """
    directory, cameras = Path(folder).expanduser(), list_cameras(scene, cameras)
    renderer = Renderer(scene, size, **options)
    criteria = validate_stop_criteria(samples, noise, seconds)
    validate_choice("tonemap", tonemap, TONEMAPS)
    views = _create_views(cameras, size, validate_choice("format", format, ("png", "exr")))
    transforms = serialize_transforms(views, scene.up)
    if validate_flag("denoise", denoise):
        import_optional("pyoidn", "Denoising", "denoise")
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function of (completed, total), got {progress!r}")
    if client is not None:
        count_workers(client)
    if scene.has_studio:
        warnings.warn(
            "The studio's lights rotate with the camera, so each view is lit differently. For "
            "consistent lighting, give the scene an environment or lights.",
            stacklevel=2,
        )

    settings = serialize_settings(scene, options, criteria, format, tonemap, denoise)
    current_objects = serialize_objects(scene)
    objects = open_dataset_directory(directory, settings, views, current_objects)
    current_ids, recorded_ids = (
        np.array([entry["id"] for entry in entries], np.int32)
        for entries in (current_objects, objects)
    )

    def write_view(view: View, frame: Frame) -> None:
        frame = replace(frame, object_id=_remap_ids(frame.object_id, current_ids, recorded_ids))
        write_arrays(directory / view.labels_path, serialize_labels(frame))
        _write_image(directory / view.image_path, frame.denoised() if denoise else frame, tonemap)

    missing_views = [view for view in views if not is_view_complete(directory, view)]
    if missing_views:
        missing_cameras, stop_arguments = [view.camera for view in missing_views], asdict(criteria)
        frames = (
            renderer.views(missing_cameras, **stop_arguments)
            if client is None
            else cluster.views(
                client, scene, missing_cameras, size=size, **stop_arguments, **options
            )
        )
        completed_counter = count(len(views) - len(missing_views) + 1)
        initial_state = get_edit_state(scene)

        def report_progress() -> None:
            if progress:
                progress(next(completed_counter), len(views))
            if get_edit_state(scene) != initial_state:
                raise RuntimeError("The scene was edited while write_dataset was rendering it")

        _write_in_parallel(write_view, zip(missing_views, frames, strict=True), report_progress)
    write_json(directory / TRANSFORMS_FILENAME, transforms | {"objects": objects})
    return directory / TRANSFORMS_FILENAME


def _create_views(cameras: list[Camera], size: tuple[int, int] | None, suffix: str) -> list[View]:
    if not cameras:
        raise ValueError("cameras is empty")
    return [
        View(
            camera,
            Renderer(Scene(camera=camera), size).size,
            f"{IMAGE_DIRECTORY}/{index:05}.{suffix}",
            f"{LABEL_DIRECTORY}/{index:05}.npz",
        )
        for index, camera in enumerate(cameras)
    ]


def _remap_ids(object_id: Array, current_ids: Array, recorded_ids: Array) -> Array:
    """Replace `current_ids` with `recorded_ids`, since a rebuilt scene has new object ids."""
    if np.array_equal(current_ids, recorded_ids):
        return object_id
    order = np.argsort(current_ids)
    # The background's id, -1, gets the index -1, which selects the appended offset of 0.
    id_offsets = np.append((recorded_ids - current_ids)[order], np.int32(0))
    indices = np.searchsorted(current_ids[order], object_id, "right") - 1
    return np.asarray(object_id + id_offsets[indices])


def _write_image(path: Path, frame: Frame, tonemap: str) -> None:
    if path.suffix == ".exr":
        frame.save(path)
        return
    pixels = frame.to_srgb(tonemap=tonemap)
    if pixels.shape[2] == 3:  # Every view has alpha, since some may need it.
        pixels = np.dstack([pixels, np.full_like(pixels[..., 0], 255)])
    write_bytes(path, encode_png(pixels))


def _write_in_parallel(
    write_view: Callable[[View, Frame], None],
    jobs: Iterable[tuple[View, Frame]],
    on_view_written: Callable[[], None],
) -> None:
    """Call `write_view` for each job. Rendered frames are written even after an exception."""
    thread_count, pending = min(os.cpu_count() or 1, _MAX_WRITER_THREADS), deque[Future[None]]()
    with ThreadPoolExecutor(thread_count) as pool:
        for job in jobs:
            pending.append(pool.submit(write_view, *job))
            while pending and (pending[0].done() or len(pending) > 2 * thread_count):
                pending.popleft().result()
                on_view_written()
        for future in pending:
            future.result()
            on_view_written()
