"""Parser of a PLY file's header and elements.

Trimesh's parser is not used: it rejects a binary file whose polygons differ in size, and it
returns partial data for a truncated ASCII file.
"""

import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from taichi_pt.importers.arrays import concatenate_ranges, pack_rows
from taichi_pt.importers.number_parsing import NumberTable
from taichi_pt.importers.text import check_no_nul_bytes, decode_text, normalize_text
from taichi_pt.util.validation import Array

_DTYPE_NAMES = {
    "char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16",
    "int": "int32", "uint": "uint32", "float": "float32", "double": "float64",
}  # fmt: skip
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class _Property(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    size_dtype: np.dtype[Any] | None  # type of a list's length; None for a scalar

    @property
    def is_list(self) -> bool:
        return self.size_dtype is not None


class _ElementDeclaration(NamedTuple):
    name: str
    row_count: int
    properties: list[_Property]


class Element(NamedTuple):
    columns: dict[str, Array]  # by property name; the rows of a list property are concatenated
    list_sizes: dict[str, Array]  # for each list property, its length in each row


def parse_elements(data: bytes) -> tuple[dict[str, Element], list[str]]:
    """Return the non-empty elements by name, and the header's comments."""
    if not re.match(rb"(\xef\xbb\xbf)?\s*ply\s", data, re.IGNORECASE):
        check_no_nul_bytes(data)
        raise ValueError("the file does not start with the PLY signature 'ply'")
    # Binary data may start with CR or LF, so `end_header` must end as the first line does.
    line_end = rb"\r\n" if b"\r\n" in data[:12] else rb"[\r\n]"
    header_end = re.search(rb"[\r\n][ \t]*end_header[^\r\n]*?(" + line_end + rb"|\r?\n)", data)
    if header_end is None:
        raise ValueError("the file is truncated in its header")
    byte_order, declarations, comments = _parse_header(decode_text(data[: header_end.start()]))
    elements, offset, first_row = {}, header_end.end(), 0
    is_ascii = byte_order == _BYTE_ORDERS["ascii"]
    if is_ascii:
        table = NumberTable(re.sub(rb"comment.*", b"", normalize_text(data[offset:])))
    for name, row_count, properties in declarations:
        if not row_count or not properties:
            continue
        try:
            if is_ascii:
                elements[name] = _parse_ascii_element(table, first_row, row_count, properties)
                first_row += row_count
            else:
                elements[name], offset = _parse_binary_element(data, offset, row_count, properties)
        except (IndexError, struct.error):
            raise ValueError(
                f"the file is truncated: its length is too small for {row_count} {name} rows"
            ) from None
    return elements, comments


def _parse_header(header: str) -> tuple[str, list[_ElementDeclaration], list[str]]:
    """Return the byte order, the element declarations and the comments."""
    byte_order: Any = _BYTE_ORDERS["ascii"]
    comments = []
    declarations: list[_ElementDeclaration] = []
    for line in header.splitlines():
        keyword, *tokens = line.partition("#")[0].split() or [""]
        if keyword == "format":
            byte_order = _BYTE_ORDERS[tokens[0].lower()]
        elif keyword == "comment":
            comments.append(line.strip()[len(keyword) :].strip())
        elif keyword == "element":
            if int(tokens[1]) < 0:
                raise ValueError(f"element {tokens[0]!r} has a negative row count, {tokens[1]}")
            declarations.append(_ElementDeclaration(tokens[0], int(tokens[1]), []))
        elif keyword == "property":
            is_list = tokens[0] == "list"
            *type_names, name = tokens[1:4] if is_list else tokens[:2]
            dtypes = [
                np.dtype(_DTYPE_NAMES.get(type_name, type_name)).newbyteorder(byte_order)
                for type_name in type_names
            ]
            size_dtype = dtypes[0] if is_list else None
            declarations[-1].properties.append(_Property(name, dtypes[-1], size_dtype))
    return byte_order, declarations, comments


def _parse_ascii_element(
    table: NumberTable, first_row: int, row_count: int, properties: list[_Property]
) -> Element:
    """Parse `row_count` rows of `table`. Raise IndexError if the data is truncated."""
    offsets = table.row_offsets[first_row : first_row + row_count]
    row_ends = offsets + table.row_sizes[first_row : first_row + row_count]
    if len(offsets) < row_count:
        raise IndexError
    element = Element({}, {})
    for name, dtype, size_dtype in properties:
        values, offsets = table.values[offsets], offsets + 1
        if size_dtype is not None:
            sizes = element.list_sizes[name] = values.astype(np.intp)
            if ((sizes < 0) | (sizes > row_ends - offsets)).any():
                raise IndexError
            values, offsets = table.values[concatenate_ranges(offsets, sizes)], offsets + sizes
        element.columns[name] = values if dtype.kind == "f" else values.astype(dtype)
    if (offsets > row_ends).any():
        raise IndexError
    return element


def _parse_binary_element(
    data: bytes, offset: int, row_count: int, properties: list[_Property]
) -> tuple[Element, int]:
    """Return the element at `offset`, and its end offset. Raise IndexError if it is truncated.

    In most files all rows have the layout of the first, and are viewed as a structured array.
    """
    row_dtype = _get_row_dtype(data, offset, properties)
    list_names = [item.name for item in properties if item.is_list]
    end = offset + row_count * row_dtype.itemsize
    if end <= len(data):
        rows = np.frombuffer(data, row_dtype, row_count, offset)
        list_sizes = {name: rows[f"{name} size"].copy() for name in list_names}
        if all((sizes == sizes[0]).all() for sizes in list_sizes.values()):
            columns = {
                name: pack_rows(rows[name]) if name in list_sizes else rows[name]
                for name, _, _ in properties
            }
            return Element(columns, list_sizes), end
    if row_count > len(data) or not list_names:
        raise IndexError
    offsets, end = _scan_row_offsets(data, offset, row_count, properties)
    element = Element({}, {})
    for name, dtype, size_dtype in properties:
        sizes = np.ones(row_count, np.intp)
        if size_dtype is not None:
            sizes = _view_unaligned(data, size_dtype)[offsets].astype(np.intp)
            element.list_sizes[name] = sizes
            offsets = offsets + size_dtype.itemsize
        value_offsets = concatenate_ranges(offsets, sizes, dtype.itemsize)
        element.columns[name] = _view_unaligned(data, dtype)[value_offsets]
        offsets = offsets + sizes * dtype.itemsize
    return element, end


def _get_row_dtype(data: bytes, offset: int, properties: list[_Property]) -> np.dtype[Any]:
    """Return the structured type of the row at `offset`."""
    fields: list[Any] = []
    end = offset
    for name, dtype, size_dtype in properties:
        if size_dtype is not None:
            size = int(_view_unaligned(data, size_dtype)[end])
            fields += [(f"{name} size", size_dtype), (name, dtype, (size,))]
            end += size_dtype.itemsize + size * dtype.itemsize
        else:
            fields.append((name, dtype))
            end += dtype.itemsize
    if not offset < end <= len(data):
        raise IndexError
    return np.dtype(fields)


def _scan_row_offsets(
    data: bytes, offset: int, row_count: int, properties: list[_Property]
) -> tuple[Array, int]:
    """Return the offset of each variable-length row, and the end offset of the last."""
    layouts = [
        (dtype.itemsize, 0, None)
        if size_dtype is None
        else (dtype.itemsize, size_dtype.itemsize, _make_size_reader(size_dtype))
        for _, dtype, size_dtype in properties
    ]
    row_offsets = []
    for _ in range(row_count):
        row_offsets.append(offset)
        for width, size_width, read_size in layouts:
            offset += size_width + width * read_size(data, offset)[0] if read_size else width
    if offset > len(data):
        raise IndexError
    return np.array(row_offsets), offset


def _make_size_reader(dtype: np.dtype[Any]) -> Callable[[bytes, int], tuple[int, ...]]:
    format_code = {1: "B", 2: "H", 4: "I", 8: "Q"}[dtype.itemsize]
    return struct.Struct((">" if dtype.str[0] == ">" else "<") + format_code).unpack_from


def _view_unaligned(data: bytes, dtype: np.dtype[Any]) -> Array:
    """Return a view whose item i is the value of type `dtype` at byte offset i."""
    return np.ndarray((len(data) - dtype.itemsize + 1,), dtype, data, strides=(1,))
