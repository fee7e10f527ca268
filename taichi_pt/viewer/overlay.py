"""Draws rows of text into a framebuffer, for both toolkits: the fast `ti.GUI` has no text."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from taichi_pt.kernels.film.display import OPAQUE
from taichi_pt.util.validation import Array
from taichi_pt.viewer.window import Framebuffer

ROW_HEIGHT, PANEL_WIDTH, MARGIN = 19, 272, 8
VALUE_COLUMN_X = 124
# Text is added to the image dimmed to a quarter, so a level above 192 would overflow.
_PRIMARY_TEXT_LEVEL, _SECONDARY_TEXT_LEVEL = 192, 140


class Row(NamedTuple):
    """A line of the panel. A click calls `action(1)`, or `action(-1)` on the left arrow."""

    label: str
    value: str = ""
    action: Callable[[int], None] | None = None
    has_arrows: bool = False


def draw_rows(framebuffer: Framebuffer, rows: Sequence[Row], left: int) -> None:
    if rows:
        row_images = [
            _rasterize_row(row.label, row.value, row.has_arrows, PANEL_WIDTH) for row in rows
        ]
        _blend_overlay(framebuffer, np.vstack(row_images), left, MARGIN)


def draw_message(framebuffer: Framebuffer, text: str) -> None:
    """Draw `text` in the bottom left corner."""
    if text:
        width = min(int(_load_font().getlength(text[:400])) + 2 * MARGIN + 1, framebuffer.size[0])
        _blend_overlay(
            framebuffer,
            _rasterize_row(text, "", False, width),
            MARGIN,
            framebuffer.size[1] - MARGIN - ROW_HEIGHT,
        )


def _blend_overlay(framebuffer: Framebuffer, overlay_pixels: Array, left: int, top: int) -> None:
    left, top = max(left, 0), max(top, 0)
    region = framebuffer.pixels[
        top : top + overlay_pixels.shape[0], left : left + overlay_pixels.shape[1]
    ]
    region[:] = (region >> 2 & 0x3F3F3F) + overlay_pixels[: region.shape[0], : region.shape[1]]


@cache
def _load_font() -> Any:
    return ImageFont.load_default(13)


def _truncate_text(text: str, width: int) -> str:
    text = " ".join(text[:400].splitlines())
    if _load_font().getlength(text) <= width:
        return text
    while text and _load_font().getlength(text + "...") > width:
        text = text[:-1]
    return text + "..."


@lru_cache(256)
def _rasterize_row(label: str, value: str, has_arrows: bool, width: int) -> Array:
    """Return packed gray pixels, which are valid for either channel order of a framebuffer."""
    image, right = Image.new("L", (width, ROW_HEIGHT)), width - MARGIN
    drawing = ImageDraw.Draw(image)

    def draw_text(text: str, x: float, max_width: int, level: int, align: str = "l") -> None:
        drawing.text(
            (x, ROW_HEIGHT - 5), _truncate_text(text, max_width), level, _load_font(), f"{align}s"
        )

    if not value:
        draw_text(label, MARGIN, right - MARGIN, _PRIMARY_TEXT_LEVEL)
    else:
        draw_text(label, MARGIN, VALUE_COLUMN_X - MARGIN - 4, _SECONDARY_TEXT_LEVEL)
        if has_arrows:
            draw_text(
                value,
                (VALUE_COLUMN_X + right) / 2,
                right - VALUE_COLUMN_X - 20,
                _PRIMARY_TEXT_LEVEL,
                "m",
            )
            for tip, base in ((VALUE_COLUMN_X, VALUE_COLUMN_X + 6), (right, right - 6)):
                drawing.polygon([(tip, 9), (base, 5), (base, 13)], _SECONDARY_TEXT_LEVEL)
        else:
            draw_text(value, VALUE_COLUMN_X, width - VALUE_COLUMN_X - 2, _PRIMARY_TEXT_LEVEL)
    return np.asarray(np.asarray(image).astype(np.int32) * 0x010101 | OPAQUE)
