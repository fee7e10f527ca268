"""Compile kernels for a GPU backend without running them. Each function needs its own process."""

import json
import re
import tempfile
from functools import cache
from inspect import signature
from pathlib import Path

import taichi as ti
from kernel_catalog import find_kernels, list_variants
from taichi.aot.utils import template_types

from taichi_pt import device
from taichi_pt.benchmarks.cuda_mock import load_mock_driver
from taichi_pt.benchmarks.kernel_resources import (
    compile_ptx,
    measure_resources,
    start_cuda_compiler,
)

MAX_CUDA_THREADS = 1024
MAX_PORTABLE_THREADS = 256  # Vulkan 1.4 guarantees 256 in a workgroup, and Metal 512
MAX_PORTABLE_BUFFERS = 31  # Metal's buffer argument table


def check_cuda(kernel):
    for arguments in list_variants(kernel, "cuda"):
        ptx = compile_ptx(kernel, arguments)
        measure_resources(ptx)  # raises unless it assembles
        thread_count = max(map(int, re.findall(r"\.maxntid (\d+)", ptx)))
        assert thread_count <= MAX_CUDA_THREADS, f"{thread_count} threads in a block"


@cache
def get_aot_module():
    """Taichi allows one. With no capability but SPIR-V 1.3, only 32-bit types exist."""
    return ti.aot.Module(caps=["spirv_version=66304"])


def check_spirv(kernel):
    """Taichi compiles for Metal through SPIR-V too."""
    for index, arguments in enumerate(list_variants(kernel, "metal")):
        parameters, name = signature(kernel).parameters, f"{kernel.__name__}_{id(kernel)}_{index}"
        templates = {
            k: v
            for k, v in arguments.items()
            if isinstance(parameters[k].annotation, template_types)
        }
        with device.kernel_scope(), tempfile.TemporaryDirectory() as directory:
            get_aot_module().add_kernel(kernel, templates, name)
            get_aot_module().save(directory)
            metadata = json.loads(Path(directory, "metadata.json").read_text())
        for task in next(k for k in metadata["kernels"] if k["name"] == name)["tasks_attribs"]:
            thread_count = task["advisory_num_threads_per_group"]
            assert thread_count <= MAX_PORTABLE_THREADS, f"{thread_count} threads in a block"
            buffer_count = 1 + max(bind["binding"] for bind in task["buffer_binds"])
            assert buffer_count <= MAX_PORTABLE_BUFFERS, f"{buffer_count} buffers"


def report_failures(backend, kernels=None):
    """Print the number of kernels, and each one's error, as the last line."""
    if backend == "cuda":
        load_mock_driver()  # a real GPU would execute the kernels on dummy buffers
        start_cuda_compiler()
    else:
        ti.init(ti.vulkan, enable_fallback=False, offline_cache=False)
    kernels, failures = kernels or find_kernels(), {}
    for name, kernel in kernels.items():
        try:
            (check_cuda if backend == "cuda" else check_spirv)(kernel)
        except (AssertionError, RuntimeError, TypeError, ti.TaichiCompilationError) as error:
            failures[name] = str(error)
    print("\nREPORT", json.dumps([len(kernels), failures]), flush=True)
