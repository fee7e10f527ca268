"""STL reader, with the facet colours of binary files. Trimesh parses ASCII files."""

import io
import re
from typing import BinaryIO

import numpy as np

from taichi_pt.importers.arrays import pack_rows
from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.builders import build_geometry
from taichi_pt.importers.colors import DEFAULT_ALBEDO, decode_srgb_colors
from taichi_pt.importers.imported_scene import ImportedScene
from taichi_pt.importers.limits import check_coordinate_range, check_limit
from taichi_pt.importers.text import decode_text, normalize_text, strip_comments
from taichi_pt.scene.shapes.geometry import Geometry
from taichi_pt.util.validation import Array, make_read_only

_HEADER_SIZE = 84  # 80 bytes of text, then the facet count
_FACET_DTYPE = np.dtype([("normal", "<f4", 3), ("positions", "<f4", 9), ("attribute", "<u2")])
_BATCH_SIZE = 8192  # facets per batch, few enough to stay in the CPU cache
_COLOR_FLAG = 1 << 15


def read_scene(file: BinaryIO, assets: AssetResolver) -> ImportedScene:
    header = file.read(_HEADER_SIZE)
    facet_count = int.from_bytes(header[80:], "little")
    body_size = file.seek(0, io.SEEK_END) - _HEADER_SIZE
    if not facet_count and body_size > 0 and not body_size % _FACET_DTYPE.itemsize:
        facet_count = body_size // _FACET_DTYPE.itemsize  # a streaming writer leaves the count 0
    expected_size = _FACET_DTYPE.itemsize * facet_count
    if expected_size <= body_size and (expected_size == body_size or b"\0" in header):
        file.seek(_HEADER_SIZE)
        return ImportedScene([_read_binary(file, header[:80], facet_count)] if facet_count else [])
    file.seek(0)
    try:
        text = normalize_text(file.read())
    except ValueError as error:
        raise ValueError(f"as binary STL, the file is truncated; as ASCII STL, {error}") from None
    return _parse_ascii(text)


def _read_binary(file: BinaryIO, header: bytes, facet_count: int) -> Geometry:
    """Read the facets in batches. Allocating a buffer for the file would double the load time."""
    check_limit("triangles and points", facet_count)
    vertices, attributes = np.empty((3 * facet_count, 3)), np.empty(facet_count, np.uint16)
    for start in range(0, facet_count, _BATCH_SIZE):
        end = min(start + _BATCH_SIZE, facet_count)
        facets = np.frombuffer(file.read((end - start) * _FACET_DTYPE.itemsize), _FACET_DTYPE)
        positions = pack_rows(facets["positions"])
        check_coordinate_range("vertices", positions)
        vertices[3 * start : 3 * end] = positions.reshape(-1, 3)
        attributes[start:end] = facets["attribute"]
    faces = np.arange(3 * facet_count, dtype=np.int32).reshape(-1, 3)
    colors = _decode_facet_colors(header, attributes)
    return Geometry(
        make_read_only(vertices),
        make_read_only(faces),
        colors=None if colors is None else make_read_only(colors),
        colors_by_face=colors is not None,
    )


def _parse_ascii(text: bytes) -> ImportedScene:
    from trimesh.exchange.stl import load_stl_ascii

    tail = text[-1000:].lower()
    if b"endsolid" not in tail or b"endfacet" in tail.rpartition(b"endsolid")[2]:
        raise ValueError("the file is truncated, or is not an STL file")
    # Remove the normals: they are unused, and trimesh logs a traceback if it cannot parse them.
    text = re.sub(rb"facet +normal [^\n]*(?=\n *outer)", b"facet", strip_comments(text))
    # Remove a name after `endsolid`: trimesh would parse `Solid1` as the start of the next solid.
    for keyword in (b"endsolid", b"ENDSOLID"):  # several times faster than one combined search
        text = re.sub(keyword + b".*", keyword, text)
    parsed = load_stl_ascii(io.StringIO(decode_text(text)))
    solids = parsed["geometry"].values() if "geometry" in parsed else [parsed]
    return ImportedScene(
        [
            build_geometry(solid["vertices"], solid["faces"], name=solid["metadata"]["name"])
            for solid in solids
        ]
    )


def _decode_facet_colors(header: bytes, attributes: Array) -> Array | None:
    """Decode 5 bits each of red, green and blue from `attributes`, in one of two conventions.

    Magics stores a default colour in `header`, clears `_COLOR_FLAG` for a facet with its own
    colour, and has red in the low bits. VisCAM and SolidView set the flag, and have blue there.
    """
    default_color = np.frombuffer(header.partition(b"COLOR=")[2][:3], np.uint8)
    is_magics = len(default_color) == 3
    if not (is_magics or attributes.max() >= _COLOR_FLAG):
        return None
    shifts = [0, 5, 10] if is_magics else [10, 5, 0]
    codes = np.arange(2 * _COLOR_FLAG)
    palette = decode_srgb_colors((codes[:, None] >> shifts & 31) / 31)
    if not is_magics:
        palette[:_COLOR_FLAG] = DEFAULT_ALBEDO
    else:  # if every attribute is 0, the facets have the default colour and are not black
        palette[_COLOR_FLAG if attributes.any() else 0 :] = decode_srgb_colors(default_color)
    return palette.take(attributes, axis=0)
