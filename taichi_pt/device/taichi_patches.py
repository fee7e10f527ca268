"""Every patch of Taichi 1.7.4's private compiler, runtime and ndarray.

Check each one before changing the pinned Taichi version.

- Compiler: `patch_compiler` overrides options and front-end functions while our kernels run.
- Runtime: `get_runtime_token` tags the runtime, and `register_restart_hook` wraps its `clear`.
- Ndarray: `get_buffer_class` replaces its constructor and its finalizer.
"""

import itertools
import linecache
import os
import sys
import textwrap
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from taichi_pt.device.importing import import_taichi

taichi_lock = threading.RLock()
"""Serializes calls into Taichi, whose compiler and runtime are not thread-safe."""

_COMPILER_OPTIONS = {
    # This pass miscompiles local arrays that have both constant and run-time indices.
    "cfg_optimization": False,
    # These passes take most of the compile time, and do not speed up our kernels.
    "advanced_optimization": False,
    # This would split a CPU loop into one fixed chunk per thread, with no load balancing.
    "make_cpu_multithreading_loop": False,
}


class Patch(NamedTuple):
    """A temporary `replacement` for the attribute `name` of `target`."""

    target: Any
    name: str
    replacement: Any


@contextmanager
def patch_compiler() -> Iterator[None]:
    """Apply our compiler options, 32-bit default types and the start-up patches inside the block.

    Everything is restored on exit, so the user's kernels compile with the user's settings.
    """
    ti = import_taichi()
    runtime, config = ti.lang.impl.get_runtime(), ti.lang.impl.current_cfg()
    options = _COMPILER_OPTIONS | {"default_fp": ti.f32, "default_ip": ti.i32}
    with ExitStack() as cleanup:

        def apply_patch(target: Any, name: str, replacement: Any) -> None:
            cleanup.callback(setattr, target, name, getattr(target, name))
            setattr(target, name, replacement)

        for name, value in options.items():
            apply_patch(config, name, value)
        cleanup.callback(runtime.set_default_fp, runtime.default_fp)
        cleanup.callback(runtime.set_default_ip, runtime.default_ip)
        runtime.set_default_fp(ti.f32)
        runtime.set_default_ip(ti.i32)
        apply_patch(runtime, "short_circuit_operators", True)
        for patch in get_startup_patches():
            apply_patch(*patch)
        yield


@cache
def get_startup_patches() -> list[Patch]:
    """Return the patches that speed up Taichi's Python front end without changing its output.

    The front end runs even for a kernel in the offline cache. Unpatched, it spends most of its time
    formatting an error excerpt for every AST node, locating and re-wrapping a function's source at
    every call site, looking up the range of each integer literal's type, and searching all modules
    to determine whether a function is a method.
    """
    lang = import_taichi().lang
    kernel_impl = lang.kernel_impl
    fast_textwrap = SimpleNamespace(
        fill=lambda line, **_: line.rstrip(), dedent=cache(textwrap.dedent)
    )
    cached_numpy = SimpleNamespace(**vars(np) | {"iinfo": cache(np.iinfo)})
    context_class = lang.ast.ast_transformer_utils.ASTTransformerContext
    return [
        Patch(lang.expr, "np", cached_numpy),
        Patch(context_class, "get_pos_info", _format_source_position),
        Patch(kernel_impl, "getsourcefile", cache(kernel_impl.getsourcefile)),
        Patch(kernel_impl, "getsourcelines", cache(_get_source_lines)),
        Patch(kernel_impl, "textwrap", fast_textwrap),
        Patch(kernel_impl, "_inside_class", _is_inside_class),
    ]


def _format_source_position(context: Any, node: Any) -> str:
    return f'File "{context.file}", line {node.lineno + context.lineno_offset}:\n'


def _is_inside_class(level_of_class_stackframe: int) -> bool:
    return "__qualname__" in sys._getframe(level_of_class_stackframe - 1).f_locals


def _get_source_lines(function: Any) -> tuple[list[str], int]:
    """Return what `inspect.getsourcelines` does, without tokenizing `function` to find its end."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    first_line, last_line = code.co_firstlineno, max(line or 0 for *_, line in code.co_lines())
    header = lines[first_line - 1]
    body_indent = header.removesuffix(header.lstrip()) + " "
    trailing_lines = itertools.takewhile(
        lambda line: line.startswith((body_indent, "\n")), lines[last_line:]
    )
    return [*lines[first_line - 1 : last_line], *trailing_lines], first_line


def get_runtime_token() -> object | None:
    """Return an object whose identity changes when Taichi restarts, or None if it is not running.

    Taichi's program object cannot be the token: freeing an old one late crashes the new one.
    """
    runtime = import_taichi().lang.impl.get_runtime()
    return None if runtime.prog is None else vars(runtime).setdefault("_taichi_pt", object())


def register_restart_hook(listener: Any) -> None:
    """Call `listener.save_to_host()` just before Taichi is reset. `listener` is held by weak reference."""
    runtime = import_taichi().lang.impl.get_runtime()
    if not hasattr(runtime, "_taichi_pt_listeners"):
        listeners, process_id = WeakSet[Any](), os.getpid()

        def save_and_clear() -> None:
            del runtime.clear
            for registered in list(listeners) if process_id == os.getpid() else ():
                registered.save_to_host()
            runtime.clear()

        runtime._taichi_pt_listeners, runtime.clear = listeners, save_and_clear
    runtime._taichi_pt_listeners.add(listener)


@cache
def get_buffer_class() -> Any:
    """Return a subclass of `ti.ScalarNdarray` that allocates faster and is always safe to free."""
    ti = import_taichi()

    class OwnedBuffer(ti.ScalarNdarray):  # type: ignore[misc, name-defined]
        def __init__(self, dtype: Any, shape: tuple[int], zero_fill: bool) -> None:
            """Unlike Taichi's constructor, format no traceback, and clear only if `zero_fill`."""
            self._owner = None
            ti.Ndarray.__init__(self)
            self.dtype, self.element_type, self.shape = dtype, dtype, shape
            program = ti.lang.impl.get_runtime().prog
            self.arr = program.create_ndarray(dtype, shape, zero_fill=zero_fill)
            self._owner = get_runtime_token(), os.getpid()

        def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
            # After a restart the handle is stale, and may refer to an unrelated array.
            if not is_finalizing() and self._owner == (get_runtime_token(), os.getpid()):
                with taichi_lock:
                    ti.sync()  # Vulkan never frees a buffer that a pending launch uses.
                    super().__del__()

    return OwnedBuffer
