"""Access to a glTF file's buffers, buffer views and accessors."""

from math import prod
from typing import Any

import numpy as np

from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.gltf import draco, meshopt
from taichi_pt.importers.gltf.container import (
    Json,
    check_version,
    decode_data_uri,
    get_extension,
    parse_container,
)
from taichi_pt.importers.gltf.materials import MATERIAL_EXTENSIONS
from taichi_pt.importers.limits import check_compression_ratio, check_limit
from taichi_pt.util.optional_imports import import_optional
from taichi_pt.util.validation import Array

_SUPPORTED_EXTENSIONS = {
    *MATERIAL_EXTENSIONS,
    *meshopt.EXTENSION_NAMES,
    draco.EXTENSION_NAME,
    "EXT_mesh_gpu_instancing",
    "EXT_texture_webp",
    "KHR_lights_punctual",
    "KHR_materials_variants",  # only the default variant is used
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
}
_COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_ELEMENT_SHAPES = {
    "SCALAR": (1,), "VEC2": (2,), "VEC3": (3,), "VEC4": (4,),
    "MAT2": (2, 2), "MAT3": (3, 3), "MAT4": (4, 4),
}  # fmt: skip


class Document:
    """A parsed glTF file. Buffers, views and accessors are read on first use, and cached."""

    def __init__(self, data: bytes, assets: AssetResolver) -> None:
        self.assets = assets
        self.json, self._binary_chunk = parse_container(data)
        check_version(str(self.json.get("asset", {}).get("version", "2.0")))
        _check_extensions(self.json, assets)
        self._buffers: dict[int, memoryview] = {}
        self._buffer_views: dict[int, memoryview] = {}
        self._accessors: list[Json] = self.json.get("accessors", [])
        self._accessor_arrays: dict[int, Array] = {}
        self._decompressed_size = self._draco_primitive_count = 0

    def read_buffer_view(self, index: int) -> memoryview:
        """Return the bytes of buffer view `index`, decompressed if necessary."""
        if index not in self._buffer_views:
            view = self.json["bufferViews"][index]
            compression = meshopt.get_compression(view)
            buffer = self.json["buffers"][view["buffer"]]
            if compression and (
                meshopt.get_compression(buffer).get("fallback") or "uri" not in buffer
            ):
                self._track_allocation(_get_count(compression) * int(compression["byteStride"]))
                data = meshopt.decode_buffer_view(self._slice_buffer(compression), compression)
            else:
                data = self._slice_buffer(view)
            self._buffer_views[index] = data
        return self._buffer_views[index]

    def get_accessor_count(self, index: int) -> int:
        return _get_count(self._accessors[index])

    def read_accessor(self, index: int) -> Array:
        """Return accessor `index` in its stored component type, with sparse values applied."""
        if index not in self._accessor_arrays:
            accessor = self._accessors[index]
            has_data = "bufferView" in accessor
            values = self._view_accessor(accessor) if has_data else self._create_zeros(index)
            if sparse := accessor.get("sparse"):
                count = {"count": sparse["count"]}
                element_type = {key: accessor[key] for key in ("componentType", "type")}
                rows = self._view_accessor(sparse["indices"] | count | {"type": "SCALAR"})
                self._track_allocation(values.nbytes)
                values = values.copy()
                values[rows.ravel()] = self._view_accessor(sparse["values"] | count | element_type)
            self._accessor_arrays[index] = values
        return self._accessor_arrays[index]

    def read_float_accessor(self, index: int) -> Array:
        """Return accessor `index` as floats of shape (count, ...), possibly viewing a buffer."""
        values, accessor = self.read_accessor(index), self._accessors[index]
        if values.dtype.kind == "f":
            return values
        floats = values.astype(np.float32)
        if accessor.get("normalized"):
            floats /= np.iinfo(_COMPONENT_DTYPES[accessor["componentType"]]).max
            np.maximum(floats, -1, out=floats)
        return floats

    def decode_draco_primitive(self, primitive: Json) -> None:
        """Fill the accessors of a Draco `primitive`, unless it has uncompressed fallback data."""
        compression = get_extension(primitive, draco.EXTENSION_NAME)
        if compression and "bufferView" not in self._accessors[primitive["attributes"]["POSITION"]]:
            from trimesh.exchange.gltf.extensions import draco_decode

            import_optional("DracoPy", "Draco compression")
            view_index = compression["bufferView"]
            data = self.read_buffer_view(view_index)
            self._draco_primitive_count += draco.read_primitive_count(data)
            check_limit("triangles and points", self._draco_primitive_count)
            context: Any = {
                "data": compression,
                "primitive": primitive,
                "accessors": self._accessor_arrays,
                "views": {view_index: bytes(data)},
            }
            draco_decode(context)

    def _view_accessor(self, accessor: Json) -> Array:
        """Return the rows of `accessor` as a strided view of its buffer view."""
        dtype = np.dtype(_COMPONENT_DTYPES[accessor["componentType"]])
        shape = _ELEMENT_SHAPES[accessor["type"]]
        count, component_count = _get_count(accessor), prod(shape)
        view_index, row_size = accessor["bufferView"], component_count * dtype.itemsize
        data, offset = self.read_buffer_view(view_index), accessor.get("byteOffset", 0)
        stride = self.json["bufferViews"][view_index].get("byteStride") or row_size
        if stride < row_size:
            raise ValueError(
                f"bufferView {view_index} has byteStride {stride}, "
                f"which is less than its accessor's element size of {row_size}"
            )
        if offset < 0 or offset + (count - 1) * stride + row_size > len(data):
            raise ValueError(
                f"an accessor with byteOffset {offset} and count {count} is out of bounds "
                f"of bufferView {view_index}, which has {len(data)} bytes"
            )
        rows = np.ndarray((count, component_count), dtype, data, offset, (stride, dtype.itemsize))
        return rows.reshape(count, *shape)

    def _create_zeros(self, index: int) -> Array:
        """Return the values of an accessor that has no buffer view.

        Its count is limited, unless an accessor with data is at least as long, as the positions
        of a morph target's mesh are.
        """
        accessor, count = self._accessors[index], self.get_accessor_count(index)
        is_backed_by_data = any(
            len(array) >= count for array in self._accessor_arrays.values()
        ) or any(
            "bufferView" in other and _get_count(other) >= count and len(self._view_accessor(other))
            for other in self._accessors
        )
        if not is_backed_by_data:
            check_compression_ratio(f"rows of accessor {index}", count, 0)
        zero = np.zeros((), _COMPONENT_DTYPES[accessor["componentType"]])
        return np.broadcast_to(zero, (count, *_ELEMENT_SHAPES[accessor["type"]]))

    def _track_allocation(self, size: int) -> None:
        """Count `size` bytes against the decompression limit, before they are allocated."""
        self._decompressed_size += size
        check_limit("decompressed bytes", self._decompressed_size)

    def _slice_buffer(self, view: Json) -> memoryview:
        offset, length = view.get("byteOffset", 0), view["byteLength"]
        data = self._read_buffer(view["buffer"])[offset : offset + length]
        if len(data) < length:
            uri = self.json["buffers"][view["buffer"]].get("uri", "data:")
            name = view["buffer"] if uri.startswith("data:") else uri
            raise ValueError(f"buffer {name} is truncated: expected {offset + length} bytes")
        return data

    def _read_buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            uri = self.json["buffers"][index].get("uri")
            if uri is None:
                self._buffers[index] = self._binary_chunk
            elif uri.startswith("data:"):
                self._buffers[index] = memoryview(decode_data_uri(uri))
            else:
                try:
                    path = self.assets.resolve_path(uri)
                except ValueError as error:
                    raise ValueError(f"buffer {uri} {error}") from None
                self._buffers[index] = memoryview(path.read_bytes())
        return self._buffers[index]


def _get_count(item: Json) -> int:
    count = item["count"]
    if not isinstance(count, int) or count < 0:
        raise ValueError(f"count must be a non-negative integer, got {count!r}")
    return count


def _check_extensions(root: Json, assets: AssetResolver) -> None:
    required = root.get("extensionsRequired", ())
    if unsupported := [name for name in required if name not in _SUPPORTED_EXTENSIONS]:
        names = ", ".join(unsupported).replace("KHR_texture_basisu", "KHR_texture_basisu (KTX2)")
        raise ValueError(f"extensionsRequired lists {names}, which taichi_pt does not support")
    for name in root.get("extensionsUsed", ()):
        if name not in _SUPPORTED_EXTENSIONS and name.startswith(("KHR_materials_", "EXT_lights_")):
            assets.add_warning(f"extension {name} is not supported, and is ignored")
