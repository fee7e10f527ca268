"""Every kernel of the package, with arguments for each variant that the product compiles."""

import importlib
import pkgutil

import numpy as np
import taichi as ti

import taichi_pt
from taichi_pt import device
from taichi_pt.benchmarks.kernel_resources import ALL_FEATURES, create_dummy_arguments
from taichi_pt.compiler.geometry.bvh import TUNINGS


def find_kernels():
    """By importing every module, so that a new kernel cannot be left out."""
    kernels = {}
    for package in ("", ".kernels", ".benchmarks"):
        root = importlib.import_module(taichi_pt.__name__ + package)
        for module in pkgutil.walk_packages(root.__path__, root.__name__ + "."):
            if not module.name.endswith(("__main__", "cycles_worker")):
                for value in vars(importlib.import_module(module.name)).values():
                    if getattr(value, "_is_wrapped_kernel", False) is True:
                        kernels[f"{value.__module__}.{value.__name__}"] = value
    return kernels


def create_field(dtype, shape):
    """In a tree of its own, since an AOT module finalizes the root."""
    field, builder = ti.field(dtype), ti.FieldsBuilder()
    builder.dense(ti.ij if np.ndim(shape) else ti.i, shape).place(field)
    builder.finalize()
    return field


def list_variants(kernel, backend):
    """A template parameter that this does not know raises `TypeError`."""
    tuning = TUNINGS[backend]
    floats, integers = device.allocate_zeros(8, np.float32), device.allocate_zeros(8)
    shared = {
        "tuning": tuning,
        "features": ALL_FEATURES,
        "nodes": device.allocate_zeros(8, np.float64) if tuning.paired_loads else integers,
    }

    def list_flatten_variants(container):
        rows = {"has_vectors": True, "offset": (0,)}
        return [
            rows | {"source": container(ti.types.vector(3, ti.f32), 4), "is_integer": False, "flat": floats},
            rows | {"source": container(ti.types.vector(3, ti.i32), 4), "is_integer": True, "flat": integers},
            {"source": container(ti.f32, (4, 3)), "has_vectors": False, "offset": (0, 0), "is_integer": False, "flat": floats},
        ]  # fmt: skip

    variants = {
        "tabulate_albedo": lambda: [{"is_ior_slice": flag} for flag in (False, True)[: 1 + ("bsdf" in kernel.__module__)]],
        "flatten_field": lambda: list_flatten_variants(create_field),
        "flatten_array": lambda: list_flatten_variants(ti.ndarray),
        "fill_field": lambda: [{"flat": floats, "field": create_field(ti.types.vector(3, ti.f32), 4)}],
        "compare_elements": lambda: [{"a": buffer, "b": buffer} for buffer in (floats, integers)],
        "copy_words": lambda: [{"source": b, "target": b, "block_size": 128} for b in (floats, integers)],
        "clear_words": lambda: [{"target": buffer} for buffer in (floats, integers)],
    }.get(kernel.__name__, lambda: [{}])()  # fmt: skip
    return [create_dummy_arguments(kernel, **shared | variant) for variant in variants]
