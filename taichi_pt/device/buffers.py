"""Allocation of device memory, and transfers to and from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taichi_pt.device.adapters import DeviceError, check_host_memory
from taichi_pt.device.importing import import_taichi
from taichi_pt.device.launching import free_compiled_arguments, kernel_scope, split_launch_range
from taichi_pt.device.runtime import get_adapter, get_runtime_cache, synchronize_device
from taichi_pt.device.taichi_patches import get_buffer_class

Buffer = Any
"""A flat `ti.ndarray` of scalars, the only kind that Taichi frees on garbage collection."""

# LLVM backends store SNode trees in an array of 512, and do not check the index.
_MAX_FIELD_TREES = 500
# Taichi clears a buffer in one uninterruptible call, so longer ones use several launches.
_MAX_ZERO_FILL_LENGTH = 2**24
_MEMORY_CHECK_THRESHOLD_BYTES = 2**23
_TRANSFER_COST = 1 / 8  # per element, for `split_launch_range`


def allocate_zeros(length: int, dtype: type[np.generic] = np.int32) -> Buffer:
    """Allocate a zeroed buffer. Taichi has no empty ndarrays, so its length is at least 1."""
    adapter, byte_count = get_adapter(), length * np.dtype(dtype).itemsize
    if byte_count > adapter.max_buffer_bytes:
        raise DeviceError(
            f"This render needs a buffer of {byte_count >> 20} MiB, and {adapter.name} allows "
            f"{adapter.max_buffer_bytes >> 20} MiB. Use a smaller image or scene, or another "
            "backend."
        )
    if byte_count > _MEMORY_CHECK_THRESHOLD_BYTES:
        free_compiled_arguments()
        check_host_memory(byte_count if adapter.backend == "cpu" or adapter.software else 0)
    with kernel_scope():
        try:
            return _allocate_buffer(max(int(length), 1), dtype)
        except RuntimeError as error:
            raise DeviceError(
                f"{adapter.name} is out of memory: cannot allocate {byte_count >> 20} MiB. "
                "Use a smaller image or scene, or another backend."
            ) from error


def _allocate_buffer(length: int, dtype: type[np.generic]) -> Buffer:
    zero_fill = length <= _MAX_ZERO_FILL_LENGTH
    taichi_dtype = import_taichi().lang.util.to_taichi_type(dtype)
    buffer = get_buffer_class()(taichi_dtype, (length,), zero_fill)
    if not zero_fill:
        from taichi_pt.kernels.transfer import clear_words

        for begin, end in split_launch_range(length, _TRANSFER_COST):
            clear_words(buffer, begin, end)
    return buffer


def get_dummy_buffer(dtype: type[np.generic] = np.int32) -> Buffer:
    """Return a shared buffer of one zero, for an argument that the kernel does not use."""
    runtime_cache = get_runtime_cache()
    if dtype not in runtime_cache:
        runtime_cache[dtype] = allocate_zeros(0, dtype)
    return runtime_cache[dtype]


def upload_array(array: NDArray[Any]) -> Buffer:
    """Return a flat copy of `array` on the device."""
    buffer = allocate_zeros(array.size, array.dtype.type)
    write_array(buffer, 0, array)
    return buffer


def write_array(buffer: Buffer, start: int, array: NDArray[Any]) -> None:
    """Copy the flattened `array` into `buffer`, beginning at index `start`."""
    if array.size:
        copy_elements(np.ascontiguousarray(array).reshape(-1), 0, buffer, start, array.size)


def download_array(buffer: Buffer, start: int = 0, stop: int | None = None) -> NDArray[Any]:
    """Return `buffer[start:stop]` as a NumPy array."""
    count = (buffer.shape[0] if stop is None else stop) - start
    array = np.empty(count, import_taichi().lang.util.to_numpy_type(buffer.dtype))
    copy_elements(buffer, start, array, 0, count)
    return array


def copy_elements(
    source: Any, source_offset: int, target: Any, target_offset: int, count: int
) -> None:
    """Copy `count` elements. `source` and `target` are buffers or flat arrays of the same dtype."""
    if count:
        with kernel_scope():
            from taichi_pt.kernels.transfer import copy_words

            block_size = 2**14 if get_adapter().backend == "cpu" else 128
            for begin, end in split_launch_range(count, _TRANSFER_COST):
                length = end - begin
                source_range = _slice_argument(source, source_offset + begin, length)
                target_range = _slice_argument(target, target_offset + begin, length)
                copy_words(*source_range, *target_range, length, block_size)
            synchronize_device()


def _slice_argument(data: Any, offset: int, count: int) -> tuple[Any, int]:
    """Return (array, offset). A NumPy argument is sliced, since Taichi sends all of it to a GPU."""
    return (data[offset : offset + count], 0) if isinstance(data, np.ndarray) else (data, offset)


def get_item_size(buffer: Buffer) -> int:
    """Return the size of one element of `buffer`, in bytes."""
    return int(np.dtype(import_taichi().lang.util.to_numpy_type(buffer.dtype)).itemsize)


def place_fields(fields: list[tuple[Any, int]]) -> Any:
    """Allocate each (field, length) in one new SNode tree. The tree's `destroy()` frees them."""
    ti = import_taichi()
    builder = ti.FieldsBuilder()
    for field, length in fields:
        builder.dense(ti.i, length).place(field)
    tree = builder.finalize()
    if tree.id >= _MAX_FIELD_TREES:
        tree.destroy()
        raise DeviceError(
            f"Taichi supports at most {_MAX_FIELD_TREES} SNode trees, and each mesh's fields use "
            "one: call release_fields() on meshes whose fields you no longer need."
        )
    return tree


def get_field_offset(field: Any) -> tuple[int, ...]:
    """Return the index of the first element of `field` along each axis."""
    return tuple(field.snode.ptr.offset) or (0,) * len(field.shape)
