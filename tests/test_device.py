"""Tests starting Taichi. That happens once per process, so most tests run in a subprocess."""

import ctypes

import numpy as np
import pytest
from helpers import run_python

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.device import adapters
from taichi_pt.device.adapters import Adapter

RENDER_EXPRESSION = "pt.render(pt.scenes.cornell(), size=(8, 8), samples=4).color"


def test_import_prints_nothing_and_defers_heavy_modules(tmp_path):
    code = "import sys, taichi_pt.cli; assert not {'taichi', 'trimesh'} & set(sys.modules)"
    assert run_python(code, tmp_path) == ""


def test_render_has_no_output_network_or_environment_side_effects(tmp_path):
    code = f"""
import os, sys, threading
events, before = [], dict(os.environ)
sys.addaudithook(lambda name, _: name.startswith(("socket.", "urllib.")) and events.append(name))
threading.Thread.start = lambda thread: events.append("Taichi's version check is a thread")
import taichi_pt as pt
assert {RENDER_EXPRESSION}.mean() > 0.1
if sys.platform == "win32":  # `platform` asks for the machine's name, and Taichi extends the PATH
    events = [name for name in events if name != "socket.gethostname"]
    before["PATH"] = os.environ["PATH"]
assert not events, events
assert os.environ == before and "trimesh" not in sys.modules
"""
    assert run_python(code, tmp_path, TI_ARCH="gpu") == ""


def test_device_memory_after_render_holds_only_scene_and_film(tmp_path):
    code = """
import gc, taichi as ti, taichi_pt as pt
gc.disable()
def count_device_bytes():
    arrays = [a for a in gc.get_objects() if isinstance(a, ti.Ndarray)]
    return sum(a.to_numpy().nbytes for a in arrays)
renderer = pt.Renderer(pt.scenes.sword(), (8, 8))
renderer.render(2)
before = count_device_bytes()
assert renderer.scene_bytes < before < renderer.scene_bytes + 8 * 8 * 140
renderer.render(200)
assert count_device_bytes() == before
del renderer
assert count_device_bytes() <= 16  # the dummy buffers
"""
    run_python(code, tmp_path)


def test_init_unavailable_backend_raises_device_error(tmp_path):
    missing = next(name for name in ("metal", "cuda") if name not in pt.backends())
    code = f"""
import pytest, taichi_pt as pt
with pytest.raises(pt.DeviceError, match="{missing} backend is not available"):
    {RENDER_EXPRESSION}
with pytest.raises(pt.DeviceError, match="cpu has no device 3"):
    pt.init("cpu", device=3)
assert pt.init("cpu") == pt.init("cpu") == "cpu"
with pytest.raises(pt.DeviceError, match="already running on cpu"):
    pt.init("{missing}")
"""
    run_python(code, tmp_path, TAICHI_PT_BACKEND=missing)


@pytest.mark.parametrize(
    ("is_software", "broken_backends", "expected"),
    [
        ({"cuda": False, "vulkan": False}, [], "cuda"),
        ({"cuda": False, "vulkan": False}, ["cuda"], "vulkan"),
        ({"metal": False, "vulkan": False}, [], "metal"),
        ({"vulkan": True}, [], "cpu"),
        ({"cuda": False, "vulkan": True}, ["cuda"], "cpu"),
    ],
)
def test_auto_backend_skips_software_and_broken_drivers(
    monkeypatch, is_software, broken_backends, expected
):
    """`is_software` has an entry for each GPU backend that has a device."""
    is_software = is_software | {"cpu": False}

    def list_adapters(name):
        return (Adapter(name, 0, name, software=is_software[name]),) if name in is_software else ()

    def start_taichi(adapter):
        if adapter.backend in broken_backends:
            raise RuntimeError("driver too old")

    monkeypatch.setattr(device.runtime, "list_adapters", list_adapters)
    monkeypatch.setattr(device.runtime, "_start_taichi", start_taichi)
    monkeypatch.setattr(device.import_taichi(), "reset", lambda: None)
    assert device.runtime._start_backend("auto", None).backend == expected
    assert broken_backends or pt.backends()[0] == expected
    for name in broken_backends:
        with pytest.raises(pt.DeviceError, match="driver too old"):
            device.runtime._start_backend(name, None)


@pytest.mark.rendering
def test_render_in_64_bit_runtime_preserves_settings_and_image(tmp_path):
    code = f"""
import numpy as np, taichi as ti
ti.init(ti.{pt.init()}, default_fp=ti.f64, default_ip=ti.i64, offline_cache=False)
field = ti.field(float, 1)
field[0] = 1 + 1e-12
import taichi_pt as pt
np.save("color.npy", {RENDER_EXPRESSION})

@ti.kernel
def compute_excess() -> float:
    return field[0] - 1.0 + 0.1

assert abs(compute_excess() - (0.1 + 1e-12)) < 1e-14
assert ti.lang.impl.current_cfg().cfg_optimization
"""
    run_python(code, tmp_path, TI_SKIP_VERSION_CHECK="ON")
    expected = pt.render(pt.scenes.cornell(), size=(8, 8), samples=4).color
    assert np.allclose(np.load(tmp_path / "color.npy"), expected, atol=1e-5)


def test_render_across_threads_and_taichi_restart_gives_same_image(tmp_path):
    code = f"""
from concurrent.futures import ThreadPoolExecutor
import numpy as np, taichi as ti, taichi_pt as pt
pt.init("cpu")
with ThreadPoolExecutor(2) as pool:
    a, b = pool.map(lambda _: {RENDER_EXPRESSION}, range(2))
renderer = pt.Renderer(pt.scenes.cornell(), (8, 8))
renderer.render(1)
ti.init(ti.cpu)
assert np.allclose(a, b) and np.allclose(renderer.render(4).color, a)
"""
    run_python(code, tmp_path, TI_SKIP_VERSION_CHECK="ON")


def test_prepare_compiles_the_kernel_that_render_uses(tmp_path):
    code = """
import taichi_pt as pt
renderer = pt.Renderer(pt.scenes.cornell(), (8, 8))
renderer.prepare()
from taichi_pt.kernels.integrator.megakernel import trace_paths
assert len(trace_paths._primal.compiled_kernels) == 1
renderer.render(2)
assert len(trace_paths._primal.compiled_kernels) == 1
"""
    run_python(code, tmp_path)


@pytest.mark.rendering
def test_render_without_startup_patches_is_identical(tmp_path):
    """The offline cache is off, so that each process compiles its own front end's output."""
    code = f"""
import os, numpy as np, taichi_pt as pt
from taichi_pt import device
from taichi_pt.device import taichi_patches
pt.init({pt.init()!r})
patches, is_patched = taichi_patches.get_startup_patches(), os.environ["VARIANT"] == "patched"
if not is_patched:
    taichi_patches.get_startup_patches = list
with device.kernel_scope():
    assert {{getattr(p.target, p.name) is p.replacement for p in patches}} == {{is_patched}}
assert not any(getattr(p.target, p.name) is p.replacement for p in patches)
frame = pt.render(pt.scenes.materials(), size=(16, 12), samples=4)
np.save(os.environ["VARIANT"], np.dstack([frame.color, frame.albedo, frame.normal, frame.depth]))
"""
    for variant in ("patched", "unpatched"):
        run_python(code, tmp_path, VARIANT=variant, TI_OFFLINE_CACHE="0")
    patched, unpatched = np.load(tmp_path / "patched.npy"), np.load(tmp_path / "unpatched.npy")
    assert patched[..., :3].std() > 0 and np.array_equal(patched, unpatched)


def test_vulkan_structures_match_the_64_bit_abi():
    properties = adapters._VkPhysicalDeviceProperties
    assert ctypes.sizeof(adapters._VkInstanceCreateInfo) == 64
    assert ctypes.sizeof(properties) == 824
    assert (properties.deviceType.offset, properties.deviceName.offset) == (16, 20)
    assert properties.limits.offset == 296
    assert adapters._VkPhysicalDeviceLimits.maxStorageBufferRange.offset == 28
