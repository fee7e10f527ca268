"""Selects a backend, starts Taichi on it, and detects when Taichi has been restarted."""

import io
import os
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from taichi_pt.device.adapters import (
    BACKENDS,
    Adapter,
    DeviceError,
    is_cuda_initialized,
    list_adapters,
)
from taichi_pt.device.importing import import_taichi, override_environment
from taichi_pt.device.taichi_patches import get_runtime_token, taichi_lock

_runtime: "_RuntimeState | None" = None


@dataclass(frozen=True)
class _RuntimeState:
    """The state that is valid until Taichi restarts, which changes `token`."""

    adapter: Adapter
    token: object
    process_id: int
    cache: dict[object, Any] = field(default_factory=dict)


def backends() -> list[str]:
    """Return the backends that have a driver and a device on this machine, best first."""
    available = [name for name in BACKENDS if list_adapters(name)]
    return sorted(available, key=lambda name: list_adapters(name)[0].software)


def init(backend: str = "auto", device: int | None = None) -> str:
    """Select the backend and device to render on, and return the backend's name.

    Calling this is optional. `"auto"` uses `TAICHI_PT_BACKEND` if it is set, and otherwise the
    first of CUDA, Metal, hardware Vulkan and the CPU that starts. `device` is an index from
    `taichi-pt info`. If Taichi is already running, its runtime is reused, and requesting another
    `backend` or `device` raises `DeviceError`.
    """
    global _runtime
    argument_name = "backend"
    if backend == "auto" and os.environ.get("TAICHI_PT_BACKEND"):
        argument_name, backend = "TAICHI_PT_BACKEND", os.environ["TAICHI_PT_BACKEND"]
    if backend not in ("auto", *BACKENDS):
        raise ValueError(f"{argument_name} must be auto, {', '.join(BACKENDS)}; got {backend!r}")
    if device is not None and (not isinstance(device, int) or device < 0):
        raise ValueError(f"device must be a non-negative integer or None; got {device!r}")
    with taichi_lock:
        if get_runtime_token() is None:
            _runtime = _RuntimeState(
                _start_backend(backend, device), get_runtime_token(), os.getpid()
            )
        elif _runtime is None or _runtime.token is not get_runtime_token():
            _runtime = _RuntimeState(_get_running_adapter(), get_runtime_token(), os.getpid())
        adapter = _runtime.adapter
        is_other_backend = argument_name == "backend" and backend not in ("auto", adapter.backend)
        if is_other_backend or device not in (None, adapter.index):
            raise DeviceError(
                f"Taichi is already running on {adapter.backend} device {adapter.index}, and "
                "restarting it would destroy its fields. Call taichi_pt.init() first."
            )
        return adapter.backend


def init_with_threads(backend: str, device: int | None, thread_count: int) -> str:
    """Call `init` with at most `thread_count` CPU threads, unless the environment sets a limit."""
    max_threads = os.environ.get("TI_CPU_MAX_NUM_THREADS", str(thread_count))
    with override_environment(TI_CPU_MAX_NUM_THREADS=max_threads):
        return init(backend, device)


def get_adapter() -> Adapter:
    """Return the device in use, and start Taichi if it is not running."""
    with taichi_lock:
        if _runtime is None or _runtime.token is not get_runtime_token():
            init()
        assert _runtime is not None
        if _runtime.process_id != os.getpid():
            raise DeviceError("Taichi cannot run in a forked child: use the 'spawn' start method.")
        return _runtime.adapter


def synchronize_device() -> None:
    """Wait for the device to finish."""
    import_taichi().sync()


def get_runtime_cache() -> dict[object, Any]:
    """Return a dictionary that is discarded when Taichi restarts."""
    get_adapter()
    assert _runtime is not None
    return _runtime.cache


def _get_running_adapter() -> Adapter:
    arch = import_taichi().lang.impl.current_cfg().arch.name
    backend = "cpu" if arch in ("x64", "arm64") else arch
    if backend not in BACKENDS:
        raise DeviceError(f"Taichi is running on {arch}; taichi_pt needs {', '.join(BACKENDS)}.")
    return next(iter(list_adapters(backend)), Adapter(backend, 0, backend))


def _start_backend(backend: str, device: int | None) -> Adapter:
    failure_reason = "no driver or no device was found"
    for name in BACKENDS if backend == "auto" else (backend,):
        adapters = _select_cuda_device(device) if name == "cuda" and device else list_adapters(name)
        candidates = [adapter for adapter in adapters if backend != "auto" or not adapter.software]
        selected = next(
            (adapter for adapter in candidates if device in (None, adapter.index)), None
        )
        if selected is None:
            if candidates:
                raise DeviceError(f"{name} has no device {device}: see `taichi-pt info`.")
            continue
        try:
            _start_taichi(selected)
            return selected
        except RuntimeError as error:
            import_taichi().reset()
            failure_reason = str(error)
    raise DeviceError(f"The {backend} backend is not available: {failure_reason}.")


def _select_cuda_device(index: int) -> tuple[Adapter, ...]:
    """Hide every CUDA device but `index`, because Taichi always uses the first visible one."""
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    device_id = (
        str(index)
        if visible_devices is None
        else "".join(visible_devices.split(",")[index : index + 1])
    )
    if is_cuda_initialized():
        raise DeviceError(
            f"Cannot select device {index}: CUDA is already initialized in this process. "
            "Call taichi_pt.init() first, or set CUDA_VISIBLE_DEVICES."
        )
    with override_environment(CUDA_VISIBLE_DEVICES=device_id):
        return tuple(replace(adapter, index=index) for adapter in list_adapters("cuda"))


def _start_taichi(adapter: Adapter) -> None:
    ti = import_taichi()
    variables: dict[str, str | None] = {"TI_SKIP_VERSION_CHECK": "ON", "TI_ARCH": None}
    if adapter.backend == "vulkan":
        ti._lib.core.set_vulkan_visible_device(str(adapter.index))
    with override_environment(**variables), redirect_stdout(io.StringIO()):
        ti.init(getattr(ti, adapter.backend), enable_fallback=False, log_level="error")
    # Taichi binds itself to the thread of its first launch, which must be this one.
    ti.ndarray(ti.i32, 1).from_numpy(np.zeros(1, np.int32))
