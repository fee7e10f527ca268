"""XYZ point cloud reader. Trimesh's parser treats any extra columns as 8-bit colours."""

import re
from typing import BinaryIO

import numpy as np

from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.builders import build_point_cloud_scene
from taichi_pt.importers.colors import decode_srgb_colors
from taichi_pt.importers.imported_scene import ImportedScene
from taichi_pt.importers.number_parsing import NumberTable
from taichi_pt.importers.text import normalize_text
from taichi_pt.util.validation import Array

_HEADER_PATTERN = re.compile(rb"(\s*((//|#|[\"']?[xX]\b).*|\d+ *)\n)*")
"""Matches leading lines of comments, column names or the point count."""
_DECIMAL_COMMA_PATTERN = re.compile(rb"\s*([^\s,;]+(,\d[^\s,;]*)?[ ;]+){2}[^\s,;]")
"""Matches if spaces or semicolons separate the first three numbers, so commas are decimal."""


def read_scene(file: BinaryIO, assets: AssetResolver) -> ImportedScene:
    data = _HEADER_PATTERN.sub(b"", normalize_text(file.read()), count=1)
    comma_replacement = b"." if _DECIMAL_COMMA_PATTERN.match(data) else b" "
    table = NumberTable(data.replace(b",", comma_replacement).replace(b";", b" "))
    if not len(table):
        return ImportedScene()
    column_count = int(table.row_sizes[0])
    if column_count < 3 or (table.row_sizes != column_count).any():
        raise ValueError(
            f"the file is truncated or malformed: lines have {table.row_sizes.min()} to "
            f"{table.row_sizes.max()} numbers; expected equal counts of at least 3"
        )
    rows = table.values.reshape(-1, column_count)
    return build_point_cloud_scene(rows[:, :3], _detect_colors(rows))


def _detect_colors(rows: Array) -> Array | None:
    """Return the first three columns in a colour range, skipping an intensity or a normal."""
    sample = rows[:: max(len(rows) // 1000, 1)]
    sample = sample[np.isfinite(sample).all(axis=1)]
    candidates = [column for column in (3, 6, 4) if column + 3 <= rows.shape[1] and len(sample)]
    for column in candidates:
        values = sample[:, column : column + 3]
        if values.min() >= 0 and 1 < values.max() <= 255 and (values % 1 == 0).all():
            return decode_srgb_colors(rows[:, column : column + 3])
    for column in candidates:
        values = sample[:, column : column + 3]
        are_normals = np.allclose(np.linalg.norm(values, axis=1), 1, atol=0.01)
        if values.min() >= 0 and 0 < values.max() <= 1 and not are_normals:
            return decode_srgb_colors(rows[:, column : column + 3])
        if are_normals and rows.shape[1] < 9:
            break
    return None
