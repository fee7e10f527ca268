"""An index of an OBJ file's lines by keyword, so that each statement type is parsed in bulk."""

import re

import numpy as np

from taichi_pt.importers.number_parsing import NEWLINE, SPACE, NumberTable
from taichi_pt.importers.text import decode_text, normalize_text
from taichi_pt.util.validation import Array

_KEYWORDS = ("v", "vt", "vn", "f", "s", "o", "l", "usemtl", "mtllib")


class StatementIndex:
    def __init__(self, data: bytes) -> None:
        data = normalize_text(data)
        if b"1.#" in data:  # older Windows programs print NaN as `1.#IND` and infinity as `1.#INF`
            data = re.sub(rb"-?1\.#(IND|INF|QNAN|QO|IO|J)\w*", b"nan", data)
        if b"\\" in data:
            data = re.sub(rb"\\\n", _replace_line_continuation, data)
        self._index_lines(data)
        if (self._bytes[self._line_offsets[:-1]] == SPACE).any():
            self._index_lines(re.sub(rb"\n +", b"\n", data.lstrip()))
        offsets = self._line_offsets[:-1]
        first_bytes = self._bytes[offsets]
        self._line_indices: dict[str, Array] = {}
        for keyword in _KEYWORDS:
            lines = np.flatnonzero(first_bytes == ord(keyword[0]))
            for column, character in enumerate(keyword[1:], 1):
                lines = lines[self._bytes[offsets[lines] + column] == ord(character)]
            self._line_indices[keyword] = lines[self._bytes[offsets[lines] + len(keyword)] <= SPACE]

    def _index_lines(self, data: bytes) -> None:
        self._data, self._bytes = data, np.frombuffer(data, np.uint8)
        self._line_offsets = np.append(0, np.flatnonzero(self._bytes == NEWLINE) + 1)

    def count_statements(self, keyword: str) -> int:
        return len(self._line_indices[keyword])

    def count_before_each_face(self, keyword: str) -> Array:
        """Return, for each `f` statement, the number of preceding `keyword` statements."""
        return np.asarray(np.searchsorted(self._line_indices[keyword], self._line_indices["f"]))

    def join_arguments(self, keyword: str) -> bytes:
        """Concatenate the `keyword` lines, with the keyword replaced by spaces."""
        lines, offsets = self._line_indices[keyword], self._line_offsets
        # Each run of consecutive lines is copied as one slice.
        run_starts = offsets[lines[np.diff(lines, prepend=-2) > 1]].tolist()
        run_ends = offsets[lines[np.diff(lines, append=len(offsets) + 1) > 1] + 1].tolist()
        view = memoryview(self._data)
        runs = [view[start:end] for start, end in zip(run_starts, run_ends, strict=True)]
        buffer = bytearray().join(runs)
        lengths = offsets[lines + 1] - offsets[lines]
        buffer_offsets = np.cumsum(lengths) - lengths
        for column in range(len(keyword) if len(lines) else 0):
            np.frombuffer(buffer, np.uint8)[buffer_offsets + column] = SPACE
        return bytes(buffer)

    def parse_strings(self, keyword: str) -> list[str]:
        return [line.strip() for line in decode_text(self.join_arguments(keyword)).split("\n")[:-1]]

    def parse_table(self, keyword: str, min_argument_count: int) -> NumberTable:
        table = NumberTable(self.join_arguments(keyword), keep_blank_lines=True)
        self.check_argument_counts(keyword, table.row_sizes, min_argument_count)
        return table

    def check_argument_counts(self, keyword: str, counts: Array, minimum: int | Array) -> None:
        for index in self._line_indices[keyword][counts < minimum][:1]:
            line = self._data[self._line_offsets[index] : self._line_offsets[index + 1]]
            raise ValueError(f"line {decode_text(line).strip()!r} is incomplete")


def _replace_line_continuation(match: re.Match[bytes]) -> bytes:
    """Join the lines around a trailing backslash, unless the backslash ends a comment."""
    line = match.string[match.string.rfind(b"\n", 0, match.start()) + 1 : match.start()]
    return b"\n" if b"#" in line else b" "
