"""The context in which our kernels compile and run, and the size of their launches."""

import gc
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from taichi_pt.device.adapters import check_memory_mappings
from taichi_pt.device.importing import import_taichi
from taichi_pt.device.runtime import get_adapter, get_runtime_cache, synchronize_device
from taichi_pt.device.taichi_patches import patch_compiler, taichi_lock

_LAUNCH_ITEMS = 2**21
_MAPPING_CHECK_INTERVAL = 256  # in outermost scopes

_compiled_kernel_count = 0
_is_in_scope = False
_scope_counter = itertools.count()


@contextmanager
def kernel_scope() -> Iterator[None]:
    """Hold the Taichi lock and apply `patch_compiler`. Wrap every use of our kernels in this.

    Scopes may be nested.
    """
    global _is_in_scope
    is_software = get_adapter().software
    with taichi_lock:
        if _is_in_scope:
            yield
            return
        if is_software and next(_scope_counter) % _MAPPING_CHECK_INTERVAL == 0:
            check_memory_mappings()
        try:
            _is_in_scope = True
            with patch_compiler(), _pause_garbage_collector():
                yield
                free_compiled_arguments()
        finally:
            _is_in_scope = False


def run_once(key: object, launch: Callable[[], object]) -> None:
    """Call `launch`, unless it was called with the same `key` since Taichi last started."""
    if key not in (runtime_cache := get_runtime_cache()):
        with kernel_scope():
            launch()
        runtime_cache[key] = None


def split_launch_range(count: int, cost: float = 1) -> Iterator[tuple[int, int]]:
    """Yield (begin, end) ranges that cover `count` items, each of relative `cost`.

    Each launch is short enough for Ctrl-C to respond and for a display driver's watchdog timeout.
    """
    step = max(int(_LAUNCH_ITEMS / cost), 1)
    for begin in range(0, count, step):
        if begin:
            synchronize_device()
        yield begin, min(begin + step, count)


def free_compiled_arguments() -> None:
    """Collect the reference cycles in which compilation leaves a kernel's argument buffers."""
    global _compiled_kernel_count
    kernel_count = import_taichi().lang.impl.get_runtime().get_num_compiled_functions()
    if kernel_count != _compiled_kernel_count:
        _compiled_kernel_count = kernel_count
        gc.collect(1)


@contextmanager
def _pause_garbage_collector() -> Iterator[None]:
    """Keep the compiler's garbage in the young generations, which are fast to collect."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
