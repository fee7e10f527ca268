"""Parsing of a glTF or GLB file into its JSON and its binary chunk."""

import base64
import json
import struct
from typing import Any

from taichi_pt.importers.text import check_no_nul_bytes, decode_text

Json = dict[str, Any]


def get_extension(item: Json, name: str) -> Json:
    """Return the object of extension `name` in `item`, or an empty one."""
    return item["extensions"].get(name, {}) if "extensions" in item else {}


def decode_data_uri(uri: str) -> bytes:
    return base64.b64decode(uri.partition(",")[2])


def check_version(version: str) -> None:
    if version.partition(".")[0] != "2":
        raise ValueError(f"the glTF version is {version}; only glTF 2 is supported")


def parse_container(data: bytes) -> tuple[Json, memoryview]:
    """Return the JSON and the binary chunk, which is empty unless `data` is a GLB."""
    json_data, binary_chunk = data, memoryview(b"")
    if data.startswith(b"glTF"):
        declared_size, offset = int.from_bytes(data[8:12], "little"), 12
        if len(data) < (expected_size := max(declared_size, 20)):
            raise ValueError(
                f"the file is truncated: it has {len(data):,} bytes; expected {expected_size:,}"
            )
        check_version(str(data[4]))
        while offset + 8 <= declared_size:
            length, chunk_type = struct.unpack_from("<I4s", data, offset)
            chunk = memoryview(data)[offset + 8 : offset + 8 + length]
            if chunk_type == b"JSON":
                json_data = bytes(chunk)
            elif chunk_type == b"BIN\0":
                binary_chunk = chunk
            offset += 8 + length
    json_data = json_data.rstrip(b"\0")
    try:
        return json.loads(decode_text(json_data)), binary_chunk
    except json.JSONDecodeError as error:
        if not data.startswith(b"glTF"):
            check_no_nul_bytes(json_data)
        raise ValueError(f"the JSON is invalid or truncated ({error})") from None
