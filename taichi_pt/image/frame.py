"""A snapshot of a render."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from taichi_pt.image.alpha import bleed_colors, composite_over_white, unpremultiply
from taichi_pt.image.denoise import denoise_frame
from taichi_pt.image.frame_data import FrameData
from taichi_pt.image.io import encode_png, validate_image_path, write_exr, write_ldr_image
from taichi_pt.image.merge import merge_frames
from taichi_pt.image.statistics import Noise, Rays, Samples
from taichi_pt.image.tonemap import TONEMAPS
from taichi_pt.kernels.layout.passes import PASSES
from taichi_pt.util.validation import Array, validate_choice, validate_instance, validate_stops

__all__ = ["Frame", "Labels", "Noise", "Rays", "Samples"]

_BLEED_PIXELS = 4
_CHUNK_PIXELS = 2**14  # tone-mapped at a time, which keeps the intermediate arrays in the cache


class Labels(NamedTuple):
    """The attributes of a `Frame` that need no light."""

    depth: Array
    normal: Array
    albedo: Array
    object_id: Array
    instance_id: Array


@dataclass(frozen=True, eq=False, repr=False)
class Frame(FrameData):
    """Linear float32 arrays with row 0 on top, which later rendering does not change."""

    @staticmethod
    def merge(frames: Iterable["Frame"]) -> "Frame":
        """One frame with the samples of all `frames`: renders of one image from different seeds.

        Each estimator is weighted by its own samples in each pixel. The labels are the first's.
        """
        return merge_frames([validate_instance("frames", frame, Frame) for frame in frames])

    def denoised(self) -> "Frame":
        """A copy with radiance and alpha filtered by Open Image Denoise, using albedo and normal.

        The labels, `samples` and `noise` are unchanged. It needs the extra `denoise`.
        """
        return denoise_frame(self)

    def to_srgb(self, *, exposure: float = 0, tonemap: str = "neutral") -> Array:
        """A uint8 image: RGB, or RGBA with straight alpha if any pixel is transparent.

        `exposure` is in stops, added to the scene's. `tonemap` is "neutral", "agx" or "srgb".
        """
        apply_curve = TONEMAPS[validate_choice("tonemap", tonemap, TONEMAPS)]
        gain = 2 ** (self.exposure + validate_stops("exposure", exposure))
        image = np.empty(self.color.shape, np.uint8)
        step = max(_CHUNK_PIXELS // self.alpha.shape[1], 1)
        for rows in (slice(top, top + step) for top in range(0, len(image), step)):
            image[rows] = _quantize(
                apply_curve(unpremultiply(self.color[rows] * gain, self.alpha[rows]))
            )
        if self.alpha.min() >= 1:
            return image
        return np.dstack([bleed_colors(image, self.alpha, _BLEED_PIXELS), _quantize(self.alpha)])

    def save(
        self, path: str | os.PathLike[str], *, exposure: float = 0, tonemap: str = "neutral"
    ) -> Path:
        """Write a PNG, a JPEG (over white), or an EXR of every pass, and return the path.

        An EXR is linear: it is not tone-mapped, and only this call's `exposure` scales its radiance.
        """
        target = validate_image_path(path)
        validate_choice("tonemap", tonemap, TONEMAPS)
        if target.suffix.lower() == ".exr":
            gain = 2 ** validate_stops("exposure", exposure)
            layers: dict[tuple[str, ...], Array] = {("R", "G", "B"): self.color * gain}
            for each in PASSES:
                image = getattr(self, each.name)
                layers[each.exr_channels] = image * gain if each.is_radiance else image
            write_exr(target, layers)
        else:
            image = self.to_srgb(exposure=exposure, tonemap=tonemap)
            write_ldr_image(
                target, image if target.suffix.lower() == ".png" else composite_over_white(image)
            )
        return target

    def _repr_png_(self) -> bytes:
        return encode_png(self.to_srgb())

    def __repr__(self) -> str:
        height, width = self.alpha.shape
        return (
            f"<Frame {width}x{height}, {self.samples.direct.mean():.0f} direct and "
            f"{self.samples.indirect.mean():.0f} indirect samples, noise {self.noise.total:.3g}>"
        )


def _quantize(values: Array) -> Array:
    return np.asarray(values * 255 + 0.5).astype(np.uint8)
