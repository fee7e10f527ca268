"""The `texels` buffer: two tables that decode bytes, followed by every image."""

from collections.abc import Iterable, Iterator

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.buffer_builder import get_float_bits
from taichi_pt.device import Buffer
from taichi_pt.image.color import srgb_to_linear
from taichi_pt.kernels.layout.materials import Encoding
from taichi_pt.util.validation import Array

_TABLES_SIZE = Encoding.SRGB_BYTES + 256
_CHUNK_SIZE = 2**22  # elements converted at a time, which bounds temporary memory; a multiple of 4


class TexelImage:
    """An image as it is stored: bytes unchanged, and other types as linear floats.

    Textures that share `pixels` and need the same conversion have equal images.
    """

    def __init__(self, pixels: Array, is_srgb: bool) -> None:
        self._pixels, self._is_bytes = pixels, pixels.dtype == np.uint8
        self._needs_srgb_decoding = is_srgb and not self._is_bytes
        self._key = id(pixels), self._needs_srgb_decoding

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TexelImage) and self._key == other._key

    @property
    def word_count(self) -> int:
        return -(-self._pixels.size // 4) if self._is_bytes else self._pixels.size

    def iter_chunks(self) -> Iterator[Array]:
        """Yield consecutive runs of its int32 words."""
        elements, table = self._pixels.reshape(-1), None
        if elements.dtype == np.uint16:
            table = self._decode_floats(np.linspace(0, 1, 2**16, dtype=np.float32))
        for begin in range(0, len(elements), _CHUNK_SIZE):
            chunk = elements[begin : begin + _CHUNK_SIZE]
            if self._is_bytes:
                yield np.pad(chunk, (0, -len(chunk) % 4)).view(np.int32)
            else:
                yield get_float_bits(self._decode_floats(chunk) if table is None else table[chunk])

    def _decode_floats(self, values: Array) -> Array:
        return srgb_to_linear(values) if self._needs_srgb_decoding else values


class TexelBuffer:
    """Stores each image once, however many textures read it, with no unused space."""

    def __init__(self) -> None:
        self.buffer: Buffer = None
        self.offsets: dict[TexelImage, int] = {}

    def update(self, images: Iterable[TexelImage]) -> set[TexelImage]:
        """Store exactly `images`, and return those that were stored before at another offset.

        Retained images keep their order and precede new ones, so only a removal relocates any.
        """
        required, old_offsets = dict.fromkeys(images), self.offsets
        if self.buffer is not None and required.keys() == old_offsets.keys():
            return set()
        retained = [image for image in old_offsets if image in required]
        offsets, size = {}, _TABLES_SIZE
        for image in dict.fromkeys([*retained, *required]):
            offsets[image], size = size, size + image.word_count

        buffer, levels = device.allocate_zeros(size), np.arange(256) / 255
        device.write_array(buffer, Encoding.LINEAR_BYTES, get_float_bits(levels))
        device.write_array(buffer, Encoding.SRGB_BYTES, get_float_bits(srgb_to_linear(levels)))
        for image, offset in offsets.items():
            if image in old_offsets:
                device.copy_elements(
                    self.buffer, old_offsets[image], buffer, offset, image.word_count
                )
                continue
            for chunk in image.iter_chunks():
                device.write_array(buffer, offset, chunk)
                offset += len(chunk)
        self.buffer, self.offsets = buffer, offsets
        return {image for image in retained if offsets[image] != old_offsets[image]}
