"""Split views, animations and single frames into Dask tasks."""

import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from math import ceil, sqrt
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from taichi_pt.image.frame import Frame
from taichi_pt.rendering.render_loop import NoiseWarning
from taichi_pt.rendering.renderer import Renderer
from taichi_pt.rendering.stop_criteria import (
    NoiseLimit,
    SamplesLimit,
    StopCriteria,
    validate_stop_criteria,
)
from taichi_pt.scene.camera import Camera
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.serialization import Plain, to_plain
from taichi_pt.scene.views import list_cameras
from taichi_pt.util.optional_imports import import_optional
from taichi_pt.util.validation import validate_integer

if TYPE_CHECKING:
    from taichi_pt.cluster.worker import RenderTask, TaskResult

_WORKER_TIMEOUT_SECONDS = 120
_PENDING_TASKS_PER_WORKER = 4  # submitted tasks whose results have not been fetched
_MAX_BATCH_PIXELS = 2**20  # the total over the views of one task
_MIN_BATCHES_PER_WORKER = 8  # so that the workers finish at about the same time


def views(
    client: Any,
    scene: Scene,
    cameras: Iterable[Camera],
    *,
    samples: SamplesLimit = None,
    noise: NoiseLimit = None,
    seconds: float | None = None,
    **options: Any,
) -> Generator[Frame, None, None]:
    """Yield the frames of `Renderer(scene, **options).views(...)` in order, from Dask workers."""
    criteria = validate_stop_criteria(samples, noise, seconds)
    cameras = list_cameras(scene, cameras)
    width, height = Renderer(scene, **options).size
    worker_count = count_workers(client)
    batch_size = max(
        min(
            _MAX_BATCH_PIXELS // (width * height),
            len(cameras) // (_MIN_BATCHES_PER_WORKER * worker_count),
        ),
        1,
    )
    tasks = (
        (partial(_render_views, cameras[start : start + batch_size], criteria), None)
        for start in range(0, len(cameras), batch_size)
    )
    return _iter_frames(
        _run_tasks(
            client, to_plain(scene), options, tasks, _PENDING_TASKS_PER_WORKER * worker_count
        )
    )


def animation(
    client: Any,
    scenes: Iterable[Scene],
    *,
    samples: SamplesLimit = None,
    noise: NoiseLimit = None,
    seconds: float | None = None,
    **options: Any,
) -> Generator[Frame, None, None]:
    """Yield a frame for each of `scenes`, in order. It may yield one scene again after each edit.

    The first scene is sent to each worker once. For the others, only the differences are sent.
    """
    criteria, remaining_scenes = validate_stop_criteria(samples, noise, seconds), iter(scenes)
    first = next(remaining_scenes, None)
    if not isinstance(first, Scene):
        raise TypeError(f"scenes must yield Scenes, got {'nothing' if first is None else first!r}")
    Renderer(first, **options)
    base, max_pending = to_plain(first), _PENDING_TASKS_PER_WORKER * count_workers(client)

    def compute_delta(data: Plain) -> Plain:
        table = {key: entry for key, entry in data["table"].items() if key not in base["table"]}
        return {"root": data["root"], "table": table}

    tasks = (
        (partial(_render_frame, None, criteria), compute_delta(data))
        for data in chain([base], map(to_plain, remaining_scenes))
    )
    return _iter_frames(_run_tasks(client, base, options, tasks, max_pending))


def render(
    client: Any,
    scene: Scene,
    *,
    samples: SamplesLimit = None,
    noise: NoiseLimit = None,
    seconds: float | None = None,
    parts: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Frame:
    """Render one frame by merging `parts` renders with different seeds, by default one per worker.

    `samples`, `noise` and `seconds` apply to the merged frame. With workers of unequal speed, use
    more parts than workers.
    """
    criteria = validate_stop_criteria(samples, noise, seconds)
    Renderer(scene, seed=seed, **options)
    worker_count = count_workers(client)
    parts = worker_count if parts is None else validate_integer("parts", parts, 1)
    parts = min(parts, max(criteria.samples or [parts]))
    first_seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
    tasks = (
        (
            partial(
                _render_frame,
                (first_seed + index) % 2**32,
                _split_stop_criteria(criteria, index, parts, worker_count),
            ),
            None,
        )
        for index in range(parts)
    )
    results = list(_run_tasks(client, to_plain(scene), options, tasks, parts))
    frame = Frame.merge(result.frames[0] for result in results)
    achieved_noise = np.array(
        frame.noise[:2] if isinstance(criteria.noise, tuple) else frame.noise.total
    )
    if (
        any(result.warnings for result in results)
        and criteria.noise
        and (achieved_noise > criteria.noise).any()
    ):
        warnings.warn(
            f"The render stopped by {frame.stopped_by} at a noise of "
            f"{achieved_noise.round(4).tolist()}, short of {criteria.noise}.",
            NoiseWarning,
            stacklevel=2,
        )
    return frame


def _split_stop_criteria(
    criteria: StopCriteria, part_index: int, part_count: int, worker_count: int
) -> StopCriteria:
    samples, noise, seconds = criteria.samples, criteria.noise, criteria.seconds
    if samples is not None:
        samples = (
            (samples[0] + part_count - 1 - part_index) // part_count,
            (samples[1] + part_count - 1 - part_index) // part_count,
        )
    if isinstance(noise, tuple):
        noise = noise[0] * sqrt(part_count), noise[1] * sqrt(part_count)
    elif noise is not None:
        noise *= sqrt(part_count)
    return StopCriteria(samples, noise, seconds and seconds / ceil(part_count / worker_count))


def _render_views(cameras: list[Camera], criteria: StopCriteria, renderer: Renderer) -> list[Frame]:
    return list(renderer.views(cameras, criteria.samples, criteria.noise, criteria.seconds))


def _render_frame(seed: int | None, criteria: StopCriteria, renderer: Renderer) -> list[Frame]:
    renderer.reset(seed)
    return [renderer.render(criteria.samples, criteria.noise, criteria.seconds)]


def count_workers(client: Any) -> int:
    if not isinstance(client, import_optional("distributed", "A cluster", "cluster").Client):
        raise TypeError(f"client must be a dask.distributed.Client, got {type(client).__name__}")
    client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
    return max(len(client.nthreads()), 1)


def _run_tasks(
    client: Any,
    scene: Plain,
    options: dict[str, Any],
    tasks: Iterator[tuple["RenderTask", Plain | None]],
    max_pending: int,
) -> Generator["TaskResult", None, None]:
    """Yield results in the order of `tasks`. Dask schedules them, and retries a lost worker's."""
    from taichi_pt.cluster import worker  # Deferred, because it imports Dask.

    plugin_name, pending = f"taichi_pt-{uuid4().hex}", deque[Any]()
    identities = list(client.run(worker.get_worker_identity, on_error="ignore").values())
    try:
        client.register_plugin(
            worker.ScenePlugin(scene, options, worker.assign_ranks(identities)), name=plugin_name
        )
        for index, task in enumerate(tasks):
            call = partial(worker.run_task, plugin_name, *task)
            pending.append(client.submit(call, key=f"{plugin_name}-{index}", priority=-index))
            if len(pending) >= max_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if client.status == "running":
            client.cancel(list(pending))
            with suppress(OSError, ValueError):  # A worker died, or never got the plugin.
                client.unregister_worker_plugin(plugin_name)


def _iter_frames(results: Generator["TaskResult", None, None]) -> Generator[Frame, None, None]:
    with closing(results):
        for result in results:
            for message in result.warnings:
                warnings.warn(message, NoiseWarning, stacklevel=2)
            yield from result.frames
