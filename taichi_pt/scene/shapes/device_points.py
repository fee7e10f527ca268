"""Positions that stay on the device."""

from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from taichi_pt import device
from taichi_pt.device import Buffer
from taichi_pt.device.adapters import DeviceError
from taichi_pt.util.validation import Array, make_read_only

_FLOAT_LARGE = 3e38


def is_on_device(value: Any) -> bool:
    """Return whether kernels can read `value` without an upload."""
    library = type(value).__module__.partition(".")[0]
    if library == "torch":
        return bool(getattr(value, "is_cuda", False)) and device.get_adapter().backend == "cuda"
    ti = device.import_taichi() if library == "taichi" else None
    return ti is not None and isinstance(value, ti.Field | ti.Ndarray)


def flatten_to_buffer(name: str, source: Any, is_integer: bool = False) -> Buffer:
    """Copy `source`, a grid of 3-vectors or of scalars with a last axis of 3, to a flat buffer."""
    with device.kernel_scope():
        from taichi_pt.kernels.geometry.points import flatten_array, flatten_field

        ti, shape = device.import_taichi(), tuple(source.shape)
        element_shape = (source.n, getattr(source, "m", 1)) if hasattr(source, "n") else None
        if not shape or not prod(shape) or (element_shape or (shape[-1], 1)) != (3, 1):
            element_description = (
                f" of {element_shape[0]}x{element_shape[1]}" if element_shape else ""
            )
            raise ValueError(
                f"{name} must hold 3-vectors or have shape (n, 3), got {shape}{element_description}"
            )
        buffer = device.allocate_zeros(
            prod(shape) * (3 if element_shape else 1), np.int32 if is_integer else np.float32
        )
        if isinstance(source, ti.Field):
            flatten_field(
                source, bool(element_shape), is_integer, device.get_field_offset(source), buffer
            )
        else:
            array = source if isinstance(source, ti.Ndarray) else source.detach().contiguous()
            flatten_array(array, bool(element_shape), is_integer, (0,) * len(shape), buffer)
        return buffer


class DevicePoints:
    """Finite 32-bit positions, in a `buffer` that is never modified."""

    def __init__(self, name: str, buffer: Buffer, source: Any = None) -> None:
        self._name, self._buffer, self._source = name, buffer, source
        self._runtime_token = self._source_runtime_token = device.get_runtime_token()
        self.bounds = self.compute_bounds(None)
        device.register_restart_hook(self)

    def compute_bounds(self, rows: Buffer | None) -> Array:
        """Return the bounds of `rows`, or of all points if it is None. Raise on NaN or infinity."""
        with device.kernel_scope():
            from taichi_pt.kernels.geometry.points import reduce_bounds

            reduction, count = (
                np.full(7, _FLOAT_LARGE, np.float32),
                rows.shape[0] if rows else len(self),
            )
            reduce_bounds(
                self.buffer, count, rows is not None, rows or device.get_dummy_buffer(), reduction
            )
        if reduction[6] <= len(self):
            raise ValueError(
                f"{self._name} must be finite, but NaN or infinity occurs, "
                f"first in row {reduction[6]:.0f}"
            )
        return np.array([reduction[:3], -reduction[3:6]], float)

    @staticmethod
    def from_source(name: str, source: Any) -> "DevicePoints":
        """Copy the current contents of a Taichi field or ndarray, or of a tensor."""
        dummy = device.get_dummy_buffer(np.float32)
        # Compile the comparison kernel now, so that the first update does not stall.
        device.run_once(detect_buffer_change, lambda: detect_buffer_change(dummy, dummy))
        return DevicePoints(name, flatten_to_buffer(name, source), source)

    def __len__(self) -> int:
        return int(self._buffer.shape[0]) // 3

    @property
    def buffer(self) -> Buffer:
        if self._runtime_token is not device.get_runtime_token():
            self._buffer = device.upload_array(self.array.astype(np.float32))
            self._runtime_token = device.get_runtime_token()
        return self._buffer

    @cached_property
    def array(self) -> Array:
        """The positions on the host, read back on first use."""
        return make_read_only(device.download_array(self._buffer).reshape(-1, 3).astype(np.float64))

    def save_to_host(self) -> None:
        """Read the positions back. This restart hook runs before Taichi frees its buffers."""
        _ = self.array

    def reload_source(self) -> "DevicePoints":
        """Copy the source again. Return `self` if its contents are unchanged."""
        if self._source is None:
            return self
        if self._source_runtime_token is not device.get_runtime_token():
            raise DeviceError(f"Taichi was restarted, so assign {self._name} again")
        previous, current = self.buffer, flatten_to_buffer(self._name, self._source)
        return (
            DevicePoints(self._name, current, self._source)
            if detect_buffer_change(previous, current)
            else self
        )


def detect_buffer_change(a: Buffer, b: Buffer) -> bool:
    with device.kernel_scope():
        from taichi_pt.kernels.geometry.points import compare_elements

        return a.shape != b.shape or bool(compare_elements(a, b))


def create_placeholder(count: int) -> Array:
    """Return a zero-stride (count, 3) array that represents positions on the device."""
    return np.broadcast_to(0.0, (count, 3))
