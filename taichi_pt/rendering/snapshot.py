"""Frames whose passes stay on the device until they are read."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from taichi_pt import device
from taichi_pt.image.frame import Frame
from taichi_pt.image.statistics import Fingerprint, Rays, Samples
from taichi_pt.kernels.film.resolve import COLOR_OFFSET
from taichi_pt.kernels.layout.film import TILE_SIZE, RayCounters
from taichi_pt.kernels.layout.passes import AOV_OFFSETS, FILM_OFFSETS, INSTANCE_ID_BIAS, PASSES
from taichi_pt.rendering.config import CONFIG
from taichi_pt.rendering.film import Film
from taichi_pt.rendering.scheduler import TileErrors
from taichi_pt.util.validation import Array, make_read_only

_CHANNEL_COUNTS = {each.name: each.channel_count for each in PASSES} | {"color": 3}
_RESOLVED_OFFSETS = FILM_OFFSETS | {"color": COLOR_OFFSET}
_resident: "WeakKeyDictionary[DeviceImages, int]" = WeakKeyDictionary()
"""The pixel count of each one that holds device memory, oldest first."""


class DeviceImages:
    """Whole images in sequence, in a buffer that is never written again. Each is downloaded once."""

    def __init__(self, buffer: device.Buffer, offsets: dict[str, int], film: Film) -> None:
        self._buffer, self._offsets, self._pixel_count = buffer, offsets, film.pixel_count
        self._shape = film.format.view_count, film.height, film.width
        self._images: dict[str, Array] = {}
        with device.kernel_scope():
            device.register_restart_hook(self)
            _resident[self] = film.pixel_count
            older = list(_resident.items())[:-2]  # a snapshot has two of these
            total = sum(_resident.values())
            for images, pixel_count in older:
                if total > 2 * CONFIG.max_resident_pixels:
                    images.save_to_host()
                    total -= pixel_count

    def read_image(self, name: str) -> Array:
        """Indexed [view, row, column], and then by channel if it has several."""
        if name not in self._images:
            with device.kernel_scope():
                if name not in self._images:  # another thread may have read it meanwhile
                    channel_count, start = (
                        _CHANNEL_COUNTS[name],
                        self._offsets[name] * self._pixel_count,
                    )
                    image = device.download_array(
                        self._buffer, start, start + channel_count * self._pixel_count
                    )
                    self._images[name] = make_read_only(image).reshape(
                        self._shape + (channel_count,) * (channel_count > 1)
                    )
        return self._images[name]

    def save_to_host(self) -> None:
        """Download the remaining images, and release the buffer."""
        for name in self._offsets:
            self.read_image(name)
        self._buffer = None
        _resident.pop(self, None)


def _save_all() -> None:
    for images in list(_resident):
        images.save_to_host()


if hasattr(os, "register_at_fork"):  # a forked child cannot use the device
    os.register_at_fork(before=_save_all)

AovReader = Callable[[str, int], Array]
"""Gives an AOV by its name and its view."""


def create_aov_reader(
    aovs: DeviceImages, object_ids: Array, first_instance_ids: Array
) -> AovReader:
    """The two tables have a row for the background, and then one for each submesh."""

    def read_aov(name: str, view: int) -> Array:
        image = aovs.read_image(name)[view]
        if name not in ("depth", "object_id", "instance_id"):
            return np.asarray(image)
        rows = aovs.read_image("object_id")[view].astype(np.intp)
        if name == "depth":
            return np.where(rows == 0, np.float32(np.inf), image)
        if name == "object_id":
            return np.asarray(object_ids.take(rows))
        first_ids = first_instance_ids.take(rows)
        indices = image.view(np.int32) - INSTANCE_ID_BIAS - first_ids
        return np.asarray(np.where(first_ids < 0, first_ids, indices))

    return read_aov


def create_frames(
    film: Film,
    read_aov: AovReader,
    errors: Sequence[TileErrors],
    fingerprints: Sequence[Fingerprint | None],
    **attributes: Any,
) -> list[Frame]:
    """One for each view. `attributes` are further fields of `Frame`."""
    images, film_format = DeviceImages(film.resolve_passes(), _RESOLVED_OFFSETS, film), film.format
    width, height = film_format.size
    tile_counts = (
        film.get_half_counts()[:2].sum(axis=1, dtype=np.int32).reshape(2, -1, *film.tile_grid)
    )

    def read_field(view: int, name: str) -> Array | Samples:
        if name == "samples":
            counts = tile_counts[:, view].repeat(TILE_SIZE, 2).repeat(TILE_SIZE, 1)
            return Samples(*make_read_only(counts)[:, :height, :width])
        if name == "alpha" and not film_format.transparent:
            return make_read_only(np.ones((height, width), np.float32))
        if name == "alpha":
            return make_read_only(np.minimum(images.read_image(name)[view], 1))
        return make_read_only(
            read_aov(name, view) if name in AOV_OFFSETS else images.read_image(name)[view]
        )

    totals = (
        film.ray_counters.reshape(film_format.view_count, -1, RayCounters.SIZE).sum(axis=1).tolist()
    )
    return [
        Frame.create_lazily(
            partial(read_field, view),
            noise=errors[view].compute_noise(),
            rays=Rays(*counters[: RayCounters.DISCARDED]),
            discarded=counters[RayCounters.DISCARDED],
            shadowed=make_read_only(images.read_image("alpha")[view] > 0)
            if film_format.has_catcher
            else None,
            fingerprint=fingerprints[view],
            **attributes,
        )
        for view, counters in enumerate(totals)
    ]
