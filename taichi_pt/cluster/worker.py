"""The worker side of a cluster call: it caches the scene, and renders on its own device."""

import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from distributed import WorkerPlugin, get_worker

from taichi_pt import device
from taichi_pt.image.frame import Frame
from taichi_pt.rendering.render_loop import NoiseWarning
from taichi_pt.rendering.renderer import Renderer
from taichi_pt.scene.serialization import Plain, from_plain

RenderTask = Callable[[Renderer], list[Frame]]

# Taichi is bound to one thread, and a device runs one render at a time.
_render_thread = ThreadPoolExecutor(1, "taichi_pt")
_DEVICE_ENVIRONMENT_VARIABLES = ("TAICHI_PT_BACKEND", "CUDA_VISIBLE_DEVICES", "TI_VISIBLE_DEVICE")
_LIST_DEVICES_SCRIPT = """
import os
from taichi_pt import device
from taichi_pt.device import adapters
backend = os.environ.get("TAICHI_PT_BACKEND", "auto")
backend = backend if backend in adapters.BACKENDS else device.backends()[0]
available = adapters.list_adapters(backend)
types = [(adapter.software, adapter.discrete) for adapter in available]
print(backend, *(adapter.index for adapter, type_ in zip(available, types) if type_ == types[0]))
"""


class TaskResult(NamedTuple):
    frames: list[Frame]
    warnings: list[str]  # messages of the NoiseWarnings that were raised


class ScenePlugin(WorkerPlugin):  # type: ignore[misc]
    """Holds one call's scene. Dask sends a plugin once to each worker, including late joiners."""

    def __init__(self, scene: Plain, options: dict[str, Any], ranks: dict[str, int]) -> None:
        self._scene, self._options, self._ranks = scene, options, ranks
        self._renderer: Renderer | None = None
        self._object_cache: dict[str, Any] = {}

    def teardown(self, worker: Any) -> None:
        _render_thread.submit(self._release_scene)

    def _release_scene(self) -> None:
        self._renderer, self._object_cache = None, {}

    def run_task(self, worker: Any, task: RenderTask, delta: Plain | None) -> TaskResult:
        if device.get_runtime_token() is None:
            rank = self._ranks.get(get_worker_identity(worker)[0], 0)
            device.init_with_threads(*select_device(rank), thread_count=worker.state.nthreads)
        if self._renderer is None or delta:
            data = self._scene
            if delta:
                data = data | delta | {"table": data["table"] | delta["table"]}
            scene = from_plain(data, self._object_cache)
            self._renderer = self._renderer or Renderer(scene, **self._options)
            self._renderer.scene = scene
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", NoiseWarning)
            frames = task(self._renderer)
        return TaskResult(frames, [str(w.message) for w in caught if w.category is NoiseWarning])


def run_task(plugin_name: str, task: RenderTask, delta: Plain | None) -> TaskResult:
    """The Dask task. `delta` is a scene's root key and the table entries that the plugin lacks."""
    worker = get_worker()
    plugin: Any = worker.plugins[plugin_name]
    result: TaskResult = _render_thread.submit(plugin.run_task, worker, task, delta).result()
    return result


def get_worker_identity(dask_worker: Any) -> tuple[str, tuple[str | None, ...]]:
    """Return a name that survives restarts, and a key shared by workers that see the same GPUs."""
    name = dask_worker.nanny or dask_worker.address
    return name, (dask_worker.ip, *map(os.environ.get, _DEVICE_ENVIRONMENT_VARIABLES))


def assign_ranks(identities: list[tuple[str, tuple[str | None, ...]]]) -> dict[str, int]:
    """Number the workers of each group that shares GPUs, from 0."""
    return {
        name: sorted(other for other, other_key in identities if other_key == key).index(name)
        for name, key in identities
    }


def select_device(rank: int) -> tuple[str, int | None]:
    """Return the backend and device index for `rank`, wrapping around the available devices."""
    if rank == 0:
        return "auto", None
    # Use a subprocess: once CUDA has enumerated devices, this process cannot select one.
    output = subprocess.check_output([sys.executable, "-c", _LIST_DEVICES_SCRIPT], text=True)
    backend, *indices = output.split()
    return (backend, int(indices[rank % len(indices)])) if len(indices) > 1 else ("auto", None)
