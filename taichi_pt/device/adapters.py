"""Queries the GPU drivers for their devices without starting Taichi, whose probes can crash."""

import ctypes
import os
import platform
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from taichi_pt.device.memory import get_available_bytes

BACKENDS = ("cuda", "metal", "vulkan", "cpu")

# Kernels index buffers of 32-bit words with signed 32-bit integers.
_ADDRESSABLE_BYTES = 4 * (2**31 - 1)

_VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO = 1
_VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU = 2
_VK_PHYSICAL_DEVICE_TYPE_CPU = 4


class DeviceError(RuntimeError):
    """A backend or device cannot be used."""


@dataclass(frozen=True)
class Adapter:
    """One device that a backend could run on."""

    backend: str
    index: int
    name: str
    software: bool = False
    discrete: bool = True
    max_buffer_bytes: int = _ADDRESSABLE_BYTES


@cache
def list_adapters(backend: str) -> tuple[Adapter, ...]:
    """Return the devices of `backend`: discrete first, then integrated, then software."""
    list_devices = {
        "cuda": _list_cuda_adapters,
        "metal": _list_metal_adapters,
        "vulkan": _list_vulkan_adapters,
        "cpu": _list_cpu_adapters,
    }[backend]
    return tuple(
        sorted(list_devices(), key=lambda adapter: (adapter.software, not adapter.discrete))
    )


def check_host_memory(byte_count: int) -> None:
    """Raise `DeviceError` unless `byte_count` bytes of host memory are available.

    The operating system would overcommit the allocation, and later kill the process.
    """
    if byte_count > (available_bytes := get_available_bytes(byte_count)):
        raise DeviceError(
            f"This render needs a further {byte_count >> 20} MiB of memory, and "
            f"{available_bytes >> 20} MiB is free. Use a smaller image or scene."
        )


def check_memory_mappings() -> None:
    """Raise `DeviceError` if the process is near Linux's limit on memory mappings.

    Taichi frees descriptor sets only when their pool is full, which never happens on lavapipe. Each
    launch there leaks a mapping, and the process would crash at the limit.
    """
    if sys.platform == "linux":
        max_mapping_count = int(Path("/proc/sys/vm/max_map_count").read_text())
        if Path("/proc/self/maps").read_bytes().count(b"\n") > 0.8 * max_mapping_count:
            raise DeviceError(
                "Taichi leaks a memory mapping at each launch on software Vulkan, and this process "
                "is running out of them. Use the cpu backend, or raise vm.max_map_count."
            )


def _load_library(linux_name: str, windows_name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(windows_name if sys.platform == "win32" else linux_name)
    except OSError:
        return None


def _list_cpu_adapters() -> list[Adapter]:
    return [Adapter("cpu", 0, f"{platform.machine()}, {os.cpu_count()} cores")]


def _list_metal_adapters() -> list[Adapter]:
    return [Adapter("metal", 0, "Apple GPU")] if sys.platform == "darwin" else []


def _load_cuda_library() -> ctypes.CDLL | None:
    return _load_library("libcuda.so", "nvcuda.dll")  # the names that Taichi loads


def is_cuda_initialized() -> bool:
    """Return whether the CUDA driver has already read `CUDA_VISIBLE_DEVICES` in this process."""
    cuda = _load_cuda_library()
    return cuda is not None and cuda.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0


def _list_cuda_adapters() -> list[Adapter]:
    cuda, device_count = _load_cuda_library(), ctypes.c_int()
    if cuda is None or cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(device_count)):
        return []
    adapters = []
    for index in range(device_count.value):
        name = ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), index)
        adapters.append(Adapter("cuda", index, name.value.decode(errors="replace")))
    return adapters


class _VkInstanceCreateInfo(ctypes.Structure):
    _fields_ = (
        ("sType", ctypes.c_uint32),
        ("pNext", ctypes.c_void_p),
        ("flags", ctypes.c_uint32),
        ("pApplicationInfo", ctypes.c_void_p),
        ("enabledLayerCount", ctypes.c_uint32),
        ("ppEnabledLayerNames", ctypes.c_void_p),
        ("enabledExtensionCount", ctypes.c_uint32),
        ("ppEnabledExtensionNames", ctypes.c_void_p),
    )


class _VkPhysicalDeviceLimits(ctypes.Structure):
    _fields_ = (
        ("maxImageDimension1D", ctypes.c_uint32),
        ("maxImageDimension2D", ctypes.c_uint32),
        ("maxImageDimension3D", ctypes.c_uint32),
        ("maxImageDimensionCube", ctypes.c_uint32),
        ("maxImageArrayLayers", ctypes.c_uint32),
        ("maxTexelBufferElements", ctypes.c_uint32),
        ("maxUniformBufferRange", ctypes.c_uint32),
        ("maxStorageBufferRange", ctypes.c_uint32),
        # The rest of the 504 bytes. Some members are 64-bit, which sets the structure's alignment.
        ("unusedMembers", ctypes.c_uint64 * 59),
    )


class _VkPhysicalDeviceProperties(ctypes.Structure):
    _fields_ = (
        ("apiVersion", ctypes.c_uint32),
        ("driverVersion", ctypes.c_uint32),
        ("vendorID", ctypes.c_uint32),
        ("deviceID", ctypes.c_uint32),
        ("deviceType", ctypes.c_uint32),
        ("deviceName", ctypes.c_char * 256),
        ("pipelineCacheUUID", ctypes.c_uint8 * 16),
        ("limits", _VkPhysicalDeviceLimits),
        ("sparseProperties", ctypes.c_uint32 * 5),
    )


def _list_vulkan_adapters() -> list[Adapter]:
    vulkan = _load_library("libvulkan.so.1", "vulkan-1.dll")
    create_info = _VkInstanceCreateInfo(sType=_VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO)
    instance = ctypes.c_void_p()
    if vulkan is None or vulkan.vkCreateInstance(
        ctypes.byref(create_info), None, ctypes.byref(instance)
    ):
        return []
    handles = (ctypes.c_void_p * 64)()
    device_count = ctypes.c_uint32(len(handles))
    failed = vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(device_count), handles) < 0
    adapters = []
    for index in range(0 if failed else device_count.value):
        handle, properties = ctypes.c_void_p(handles[index]), _VkPhysicalDeviceProperties()
        vulkan.vkGetPhysicalDeviceProperties(handle, ctypes.byref(properties))
        adapters.append(
            Adapter(
                "vulkan",
                index,
                properties.deviceName.decode(errors="replace"),
                software=properties.deviceType == _VK_PHYSICAL_DEVICE_TYPE_CPU,
                discrete=properties.deviceType == _VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
                max_buffer_bytes=properties.limits.maxStorageBufferRange,
            )
        )
    vulkan.vkDestroyInstance(instance, None)
    return adapters
