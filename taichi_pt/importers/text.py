"""Normalisation, decoding and escaping of the text in model files."""

import re
from codecs import BOM_UTF8


def check_no_nul_bytes(data: bytes) -> None:
    if b"\0" in data:
        raise ValueError("the file contains NUL bytes, so it is binary or UTF-16; expected UTF-8")


def normalize_text(data: bytes) -> bytes:
    """Remove a byte-order mark and trailing padding, replace tabs, and end each line with LF."""
    data = data.removeprefix(BOM_UTF8).rstrip(b"\0\x1a")
    check_no_nul_bytes(data)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.replace(b"\t", b" ")
    return data if data.endswith(b"\n") else data + b"\n"


def decode_text(data: bytes) -> str:
    """Decode UTF-8. Each invalid byte becomes a lone surrogate, so distinct names stay distinct."""
    return data.decode("utf-8-sig", "surrogateescape")


def strip_comments(data: bytes) -> bytes:
    return re.sub(rb"#.*", b"", data) if b"#" in data else data


def escape_control_characters(value: object) -> str:
    """Return `str(value)` with non-printable characters escaped, so it is safe for a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))
