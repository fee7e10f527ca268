"""Registers, stack and spills of the CUDA path kernels, as `ptxas` reports them for sm_90.

Run `python -m taichi_pt.benchmarks.kernel_resources`. It needs no GPU.
"""

import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from contextlib import chdir
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from taichi_pt import device, scenes
from taichi_pt.benchmarks.cuda_mock import load_mock_driver
from taichi_pt.device.adapters import list_adapters
from taichi_pt.kernels.layout.features import Features
from taichi_pt.rendering.renderer import Renderer

ALL_FEATURES = Features._make([True] * len(Features._fields))


class Resources(NamedTuple):
    register_count: int
    stack_bytes: int
    spill_bytes: int  # stored


def create_dummy_arguments(kernel: Callable[..., Any], **explicit_arguments: Any) -> dict[str, Any]:
    """Zero for each number, and a small buffer for each array of a declared type.

    Any other parameter must be in `explicit_arguments`.
    """
    ti, arguments = device.import_taichi(), {}
    for name, parameter in signature(kernel).parameters.items():
        annotation = parameter.annotation
        is_array = isinstance(annotation, ti.types.ndarray_type.NdarrayType)
        if isinstance(annotation, ti.template) or (is_array and annotation.dtype is None):
            if name not in explicit_arguments:
                raise TypeError(f"{kernel.__name__} needs a value for its parameter {name!r}")
            arguments[name] = explicit_arguments[name]
        else:
            arguments[name] = ti.ndarray(annotation.dtype, 8) if is_array else 0
    return arguments


def start_cuda_compiler() -> None:
    """Start Taichi on CUDA with no kernel cache, against a mock driver if there is no real one."""
    if not list_adapters("cuda"):
        load_mock_driver()
        list_adapters.cache_clear()
    ti = device.import_taichi()
    ti.init(ti.cuda, enable_fallback=False, offline_cache=False, log_level="error")


def compile_ptx(kernel: Callable[..., Any], arguments: dict[str, Any]) -> str:
    """Launch `kernel`, which must not have been compiled for these arguments yet."""
    config = device.import_taichi().lang.impl.current_cfg()
    with tempfile.TemporaryDirectory() as directory, chdir(directory), device.kernel_scope():
        config.print_kernel_asm = True  # writes to the working directory
        kernel(*arguments.values())
        config.print_kernel_asm = False
        return max(Path().glob("*.ptx")).read_text().rstrip("\0")


def measure_resources(ptx: str) -> Resources:
    """The maximum over the module's entry points."""
    packaged = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/ptxas")
    ptxas = shutil.which("ptxas") or next(packaged, None)
    if ptxas is None:
        raise FileNotFoundError("ptxas is not on the PATH: run `pip install nvidia-cuda-nvcc`")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "kernel.ptx").write_text(ptx)
        command = [ptxas, "-v", "-arch=sm_90", "kernel.ptx"]
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"ptxas rejected the kernel: {result.stderr}")
    return Resources._make(
        max(map(int, re.findall(rf"(\d+) {unit}", result.stderr)))
        for unit in ("registers", "bytes stack frame", "bytes spill stores")
    )


def main() -> None:
    device.init("cpu")
    feature_sets = {
        name: Renderer(scenes.BY_NAME[name](), (8, 8)).dispatcher.view.features
        for name in ("cornell", "sword")
    }
    start_cuda_compiler()
    from taichi_pt.compiler.geometry.bvh import TUNINGS
    from taichi_pt.kernels.integrator.megakernel import trace_paths

    print(f"{'features':10}{'registers':>10}{'stack, bytes':>14}{'spills, bytes':>15}")
    for name, features in (feature_sets | {"all": ALL_FEATURES}).items():
        nodes = device.allocate_zeros(8, np.float64)
        explicit_arguments = {"tuning": TUNINGS["cuda"], "features": features, "nodes": nodes}
        ptx = compile_ptx(trace_paths, create_dummy_arguments(trace_paths, **explicit_arguments))
        print("{:10}{:10}{:14}{:15}".format(name, *measure_resources(ptx)), flush=True)


if __name__ == "__main__":
    main()
