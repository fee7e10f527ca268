"""Decompression of buffer views that meshoptimizer has encoded."""

import numpy as np

from taichi_pt.importers.gltf.container import Json, get_extension
from taichi_pt.importers.limits import check_compression_ratio
from taichi_pt.util.optional_imports import import_optional

EXTENSION_NAMES = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_FILTER_SUFFIXES = {"OCTAHEDRAL": "oct", "QUATERNION": "quat", "EXPONENTIAL": "exp"}
_FILTER_STRIDES = {"OCTAHEDRAL": (4, 8), "QUATERNION": (8,)}


def get_compression(item: Json) -> Json:
    """Return the meshopt extension object of a buffer or buffer view, or an empty one."""
    return get_extension(item, EXTENSION_NAMES[0]) or get_extension(item, EXTENSION_NAMES[1])


def decode_buffer_view(data: memoryview, compression: Json) -> memoryview:
    library = import_optional("meshoptimizer", "Meshopt compression")
    count, stride, mode = compression["count"], compression["byteStride"], compression["mode"]
    if stride not in (range(4, 257, 4) if mode == "ATTRIBUTES" else (2, 4)):
        raise ValueError(f"meshopt byteStride {stride!r} is invalid for mode {mode}")
    check_compression_ratio("bytes of a meshopt buffer view", count * stride, len(data))
    if mode != "ATTRIBUTES":
        if mode == "TRIANGLES" and count % 3:
            raise ValueError(f"meshopt count must be a multiple of 3 in mode {mode}, got {count}")
        decode_indices = (
            library.decode_index_buffer if mode == "TRIANGLES" else library.decode_index_sequence
        )
        # The Python binding returns 32-bit indices, whichever index size is requested.
        return memoryview(decode_indices(count, 4, data).astype(f"<u{stride}").tobytes())
    values = library.decode_vertex_buffer(count, stride, data).view(np.uint8).ravel()
    if (name := compression.get("filter", "NONE")) != "NONE":
        if name not in _FILTER_SUFFIXES or stride not in _FILTER_STRIDES.get(name, [stride]):
            raise ValueError(f"meshopt filter {name} with byteStride {stride} is not supported")
        values = getattr(library, f"decode_filter_{_FILTER_SUFFIXES[name]}")(values, count, stride)
    return memoryview(values.tobytes())
