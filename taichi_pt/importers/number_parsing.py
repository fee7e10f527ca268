"""Vectorised parsing of whitespace-separated numbers in text from `normalize_text`."""

import re
from typing import Any

import numpy as np

from taichi_pt.importers.text import decode_text, strip_comments
from taichi_pt.util.validation import Array

NEWLINE, SPACE = b"\n "
NUMBER_PATTERN = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"


def find_token_offsets(text: bytes) -> Array:
    is_whitespace = np.frombuffer(b" " + text, np.uint8) <= SPACE
    return np.flatnonzero(is_whitespace[:-1] > is_whitespace[1:])


def count_tokens_per_line(text: bytes, token_offsets: Array) -> Array:
    line_ends = np.flatnonzero(np.frombuffer(text, np.uint8) == NEWLINE)
    return np.diff(np.searchsorted(token_offsets, line_ends), prepend=0)


def parse_numbers(text: bytes, token_count: int, dtype: Any = np.float64) -> Array:
    """Parse the `token_count` tokens of `text`. Raise ValueError at the first invalid one."""
    try:
        values = np.fromstring(text, dtype, sep=" ") if token_count else np.zeros(0, dtype)
        if len(values) == token_count:
            return values
    except ValueError:
        pass
    tokens = (match[0] for match in re.finditer(rb"\S+", text))
    pattern = rf"(?i){NUMBER_PATTERN}|[-+]?(nan|inf)" if dtype is np.float64 else r"[-+]?\d+"
    invalid = next((token for token in tokens if not re.fullmatch(pattern.encode(), token)), b"")
    raise ValueError(f"expected a number, got {decode_text(invalid[:40])!r}")


class NumberTable:
    """The numbers on each line of `text`. Row i is `values[row_offsets[i]:][:row_sizes[i]]`."""

    def __init__(self, text: bytes, keep_blank_lines: bool = False) -> None:
        text = strip_comments(text)
        token_offsets = find_token_offsets(text)
        token_counts = count_tokens_per_line(text, token_offsets)
        self.values = parse_numbers(text, len(token_offsets))
        self.row_sizes = token_counts if keep_blank_lines else token_counts[token_counts > 0]
        self.row_offsets = np.cumsum(self.row_sizes) - self.row_sizes

    def __len__(self) -> int:
        return len(self.row_sizes)

    def get_columns(
        self, first_column: int | Array, column_count: int, rows: slice | Array = slice(None)
    ) -> Array:
        """Return `column_count` columns of `rows`, with NaN past the end of a row."""
        columns = np.reshape(first_column, (-1, 1)) + np.arange(column_count)
        values = self.values.take(self.row_offsets[rows, None] + columns, mode="clip")
        values[columns >= self.row_sizes[rows, None]] = np.nan
        return np.asarray(values)
