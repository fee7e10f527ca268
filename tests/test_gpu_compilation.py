"""Every kernel compiles for CUDA, and within the limits of Vulkan and Metal, with no GPU."""

import json
import re
import shutil
import sys

import pytest
from helpers import ROOT, run_python

import taichi_pt as pt

INVALID_KERNELS = """
import taichi as ti
from taichi_pt.kernels.math import Floats, Template

@ti.kernel
def valid(values: Floats):
    for i in values:
        values[i] = 1

@ti.kernel
def large_block(values: Floats):
    ti.loop_config(block_dim=2048)
    for i in values:
        values[i] = 1

@ti.kernel
def double_precision(values: Floats):
    for i in values:
        values[i] = ti.f32(ti.sqrt(ti.f64(values[i])))

@ti.kernel
def unknown_template(values: Floats, scale: Template):
    values[0] = scale

@ti.kernel
def many_buffers({parameters}):
    for i in a0:
        a0[i] = {total}

kernels = {{k.__name__: k for k in (valid, large_block, double_precision, unknown_template, many_buffers)}}
""".format(
    parameters=", ".join(f"a{k}: Floats" for k in range(31)),
    total=" + ".join(f"a{k}[i]" for k in range(31)),
)


@pytest.fixture(params=["cuda", "vulkan"])
def backend(request):
    if request.param == "cuda" and not (sys.platform == "linux" and shutil.which("cc")):
        pytest.skip("the mock CUDA driver needs Linux and a C compiler")
    if request.param == "vulkan" and "vulkan" not in pt.backends():
        pytest.skip("Taichi generates SPIR-V only with a Vulkan device, such as lavapipe")
    return request.param


def compile_kernels(backend, directory, definitions="kernels = None"):
    code = f"{definitions}\nimport gpu_compilation\ngpu_compilation.report_failures({backend!r}, kernels)"
    output = run_python(code, directory, PYTHONPATH=str(ROOT / "tests"))
    return json.loads(re.search(r"^REPORT (.*)", output, re.MULTILINE)[1])


def test_every_kernel_compiles_within_the_backend_limits(backend, tmp_path):
    kernel_count, failures = compile_kernels(backend, tmp_path)
    assert not failures, json.dumps(failures, indent=1)
    packages = ("taichi_pt", "kernels", "benchmarks", "scenes")
    sources = [
        path.read_text("utf-8") for name in packages for path in ROOT.glob(f"{name}/**/*.py")
    ]
    assert kernel_count == sum(source.count("@ti.kernel") for source in sources)


def test_compilation_check_rejects_invalid_kernels(backend, tmp_path):
    _, failures = compile_kernels(backend, tmp_path, INVALID_KERNELS)
    expected = {"large_block", "unknown_template"}
    assert set(failures) == expected | (
        {"double_precision", "many_buffers"} if backend == "vulkan" else set()
    )
