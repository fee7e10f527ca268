"""Read and write image files."""

import os
from contextlib import closing
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from taichi_pt.util.files import validate_output_path, write_atomically, write_bytes
from taichi_pt.util.validation import Array

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".exr")
MAX_TEXTURE_PIXELS = 2**29
"""Of a texture or an environment: 32,768 by 16,384."""


def check_pixel_count(name: str, *sides: int) -> None:
    if prod(sides) > MAX_TEXTURE_PIXELS:
        size = "x".join(map(str, sides))
        raise ValueError(f"{name} has {size} pixels, and the limit is {MAX_TEXTURE_PIXELS:,}")


def read_image(path: str | os.PathLike[str]) -> Array:
    """Return (height, width, 1 to 4) pixels of uint8, uint16 or float32, with straight alpha.

    Negative values, which lossy HDR formats produce, become 0. Infinity, from a sun that overflows
    float16, becomes the largest float16.
    """
    import OpenImageIO as oiio

    path = Path(path).expanduser()
    if not path.stat().st_size:
        raise ValueError(f"Cannot read {path}: the file is empty")
    config = oiio.ImageSpec()
    config.attribute("oiio:UnassociatedAlpha", 1)
    image = oiio.ImageInput.open(str(path), config)
    if image is None:
        raise ValueError(f"Cannot read {path}: {oiio.geterror()}")
    with closing(image):
        spec = image.spec()
        depth = [spec.depth] if spec.depth > 1 else []
        check_pixel_count(f"Cannot read {path}: it", spec.width, spec.height, *depth)
        pixel_type = str(spec.format) if str(spec.format) in ("uint8", "uint16") else "float"
        pixels = image.read_image(0, 0, 0, 4 if spec.alpha_channel == 3 else 3, pixel_type)
        error = image.geterror()
    if pixels is None or error:
        raise ValueError(f"Cannot read {path}: it is damaged or cut short ({error})")
    if pixels.dtype.kind == "f":
        pixels = np.maximum(np.nan_to_num(pixels, copy=False, posinf=65504), 0)
    return np.asarray(pixels)


def validate_image_path(path: str | os.PathLike[str]) -> Path:
    """Check that an image can be saved at `path`, before it is rendered."""
    result = Path(path).expanduser()
    if result.suffix.lower() not in IMAGE_SUFFIXES:
        raise ValueError(f"Cannot save {result}: the name must end in {', '.join(IMAGE_SUFFIXES)}")
    return validate_output_path(result)


def encode_png(pixels: Array) -> bytes:
    """Encode at the fastest compression level, so the result is larger than a saved PNG."""
    import imageio.v3 as iio

    return iio.imwrite("<bytes>", pixels, plugin="pillow", extension=".png", compress_level=1)


def write_ldr_image(path: Path, pixels: Array) -> None:
    import imageio.v3 as iio

    suffix = path.suffix.lower()
    options: Any = {} if suffix == ".png" else {"quality": 95, "subsampling": 0}
    write_bytes(path, iio.imwrite("<bytes>", pixels, plugin="pillow", extension=suffix, **options))


def write_exr(path: Path, channel_groups: dict[tuple[str, ...], Array]) -> None:
    """`channel_groups` maps channel names to an array with that many channels."""
    import OpenImageIO as oiio

    pixels = np.ascontiguousarray(np.dstack(list(channel_groups.values())), dtype=np.float32)
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], pixels.shape[2], "float")
    spec.channelnames = [name for names in channel_groups for name in names]
    spec.attribute("compression", "zip")
    with (
        write_atomically(path) as temporary_path,
        closing(oiio.ImageOutput.create("openexr")) as output,
    ):
        if not (
            output.open(str(temporary_path), spec) and output.write_image(pixels) and output.close()
        ):
            raise OSError(f"Cannot save {path}: {output.geterror()}")
        # OpenEXR ignores a failure of its final flush, which truncates the last scanlines.
        reader = oiio.ImageInput.open(str(temporary_path))
        is_complete = reader and reader.read_scanline(spec.height - 1, 0) is not None
        reason = reader.geterror() if reader else oiio.geterror()
        if reader:
            reader.close()
        if not is_complete:
            raise OSError(f"Cannot save {path}: it was truncated, as by a full disk ({reason})")
