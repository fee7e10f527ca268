"""Lazy decoding of a model's images.

A reader opens all images first, which reads only their headers. A model that exceeds the pixel
limit is therefore rejected before any image is decoded.
"""

import io
import threading
from collections.abc import Callable, Hashable
from contextlib import closing
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

from taichi_pt.image.io import check_pixel_count
from taichi_pt.importers.limits import check_compression_ratio, check_limit
from taichi_pt.scene.texture import Texture

_pillow_limit_lock = threading.Lock()


class LazyImage:
    """An image that is decoded on first use. If `source` is None, `error_message` says why."""

    def __init__(
        self,
        name: str,
        add_warning: Callable[[str], None],
        source: Any = None,
        error_message: str = "",
    ) -> None:
        self._name = name
        self._add_warning = add_warning
        self._source = source
        self._error_message = error_message

    @cached_property
    def texture(self) -> Texture | None:
        """The decoded image. If it is unavailable, a warning is recorded and this is None."""
        source, self._source = self._source, None  # Pillow would keep a second copy of the pixels
        if source is not None:
            try:
                return Texture(source)
            except Exception as error:  # noqa: BLE001  # each codec has its own exception types
                self._error_message = _format_decode_error(error)
        self._add_warning(f"texture {self._name} {self._error_message}")
        return None


class ImageCache:
    """Opens each image of a model once, and enforces the limit on their total pixel count."""

    def __init__(self, add_warning: Callable[[str], None]) -> None:
        self._add_warning = add_warning
        self._images: dict[Hashable, LazyImage] = {}
        self._pixel_count = 0

    def open_image(self, key: Hashable, name: str, get_source: Callable[[], Any]) -> LazyImage:
        """Read an image's header. `get_source` returns a path, encoded bytes or a PIL image."""
        if key not in self._images:
            try:
                source, resolution = _read_header(get_source())
                check_pixel_count("the image", *resolution)
            except Exception as error:  # noqa: BLE001  # each codec has its own exception types
                self._images[key] = self.create_unavailable_image(name, _format_decode_error(error))
            else:
                self._pixel_count += prod(resolution)
                check_limit("texture pixels", self._pixel_count)
                self._images[key] = LazyImage(name, self._add_warning, source)
        return self._images[key]

    def create_unavailable_image(self, name: str, error_message: str) -> LazyImage:
        """Return an image that reports `error_message` as a warning if a material uses it."""
        return LazyImage(name, self._add_warning, error_message=error_message)


def _format_decode_error(error: Exception) -> str:
    return f"cannot be decoded ({error})"


def _read_header(source: Any) -> tuple[Any, tuple[int, ...]]:
    """Return an argument for `Texture`, and the image's (width, height)."""
    if isinstance(source, Path):
        return source, _read_resolution(source)
    image = _open_embedded_image(source) if isinstance(source, bytes | memoryview) else source
    return image, image.shape[1::-1] if hasattr(image, "shape") else image.size


def _read_resolution(path: Path) -> tuple[int, ...]:
    import OpenImageIO as oiio

    image = oiio.ImageInput.open(str(path))
    if image is None:
        raise ValueError(oiio.geterror())
    with closing(image):
        return image.spec().width, image.spec().height


def _open_embedded_image(data: bytes | memoryview) -> Any:
    """Open `data` with Pillow, applying `check_pixel_count` instead of Pillow's lower limit."""
    import PIL.Image

    with _pillow_limit_lock:
        previous_limit, PIL.Image.MAX_IMAGE_PIXELS = PIL.Image.MAX_IMAGE_PIXELS, None
        try:
            image = PIL.Image.open(io.BytesIO(data))
        except PIL.UnidentifiedImageError:
            raise ValueError("the data is corrupt, or its format is not supported") from None
        finally:
            PIL.Image.MAX_IMAGE_PIXELS = previous_limit
    if image.format == "EPS":
        raise ValueError("PostScript is not supported, because decoding it executes code")
    check_pixel_count("the image", *image.size)
    check_compression_ratio("blocks of 8x8 pixels", image.width * image.height // 64, len(data))
    return image
