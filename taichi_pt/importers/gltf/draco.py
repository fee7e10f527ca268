"""Validation of a Draco header, whose counts the decoder allocates before it reads any data."""

import io
import struct

from taichi_pt.importers.limits import check_compression_ratio

EXTENSION_NAME = "KHR_draco_mesh_compression"
_METADATA_FLAG = 1 << 15


def read_primitive_count(data: memoryview) -> int:
    """Return the declared number of triangles of a mesh, or of points of a point cloud."""
    stream = io.BytesIO(data)
    magic, *version, is_mesh, is_edgebreaker, flags = struct.unpack("<5s4BH", stream.read(11))
    if magic != b"DRACO":
        raise ValueError(f"Draco data starts with {magic!r}; expected b'DRACO'")
    if flags & _METADATA_FLAG:
        for _ in range(_read_varint(stream)):
            _read_varint(stream)  # attribute id
            _skip_metadata(stream)
        _skip_metadata(stream)
    if not is_mesh:
        primitive_count = point_count = _read_uint32(stream)
    elif is_edgebreaker:
        stream.read(1)  # traversal type
        read_count = _read_varint if version >= [2, 0] else _read_uint32
        if version < [2, 2]:
            read_count(stream)  # number of new vertices
        point_count, primitive_count = read_count(stream), read_count(stream)
    else:
        read_count = _read_varint if version >= [2, 2] else _read_uint32
        primitive_count, point_count = read_count(stream), read_count(stream)
    check_compression_ratio("Draco faces or points", max(primitive_count, point_count), len(data))
    return primitive_count


def _skip_metadata(stream: io.BytesIO) -> None:
    for _ in range(_read_varint(stream)):
        stream.read(_read_uint8(stream))  # key
        stream.read(_read_varint(stream))  # value
    for _ in range(_read_varint(stream)):
        stream.read(_read_uint8(stream))  # key of a nested metadata block
        _skip_metadata(stream)


def _read_uint8(stream: io.BytesIO) -> int:
    if not (data := stream.read(1)):
        raise ValueError("Draco data is truncated in its header")
    return data[0]


def _read_uint32(stream: io.BytesIO) -> int:
    return int.from_bytes(stream.read(4), "little")


def _read_varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 35, 7):
        value |= ((byte := _read_uint8(stream)) & 127) << shift
        if byte < 128:
            break
    return value
