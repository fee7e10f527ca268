"""The film's passes. Buffer layouts, frames, EXR files, merging and checkpoints follow this table."""

from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple


class Estimator(IntEnum):
    """The samples that feed a pass. Each has its own count in every tile."""

    DIRECT = 0
    INDIRECT = 1
    CAMERA = 2  # every sample, whichever of the other two it feeds


class Pass(NamedTuple):
    name: str  # of the `Frame` attribute, and in checkpoints
    exr_channels: tuple[str, ...]
    estimator: Estimator | None = None
    """None for an AOV, which comes from one ray through the pixel's centre and is never averaged."""
    is_radiance: bool = False  # it is part of `color`, and exposure scales it

    @property
    def channel_count(self) -> int:
        return len(self.exr_channels)


def _name_channels(layer: str, channels: str = "RGB") -> tuple[str, ...]:
    return tuple(f"{layer}.{channel}" for channel in channels)


# The radiance passes come first, in order of path depth: the integrator indexes them by it.
PASSES = (
    Pass("emission", _name_channels("emission"), Estimator.DIRECT, is_radiance=True),
    Pass("direct", _name_channels("direct"), Estimator.DIRECT, is_radiance=True),
    Pass("indirect", _name_channels("indirect"), Estimator.INDIRECT, is_radiance=True),
    Pass("albedo", _name_channels("albedo"), Estimator.CAMERA),
    Pass("alpha", ("A",), Estimator.CAMERA),
    Pass("depth", ("Z",)),
    Pass("normal", _name_channels("normal", "XYZ")),
    Pass("object_id", ("object_id",)),  # on the device: the submesh index plus 1, or 0
    Pass("instance_id", ("instance_id",)),  # on the device: see `INSTANCE_ID_BIAS`
)
SAMPLED_PASSES = tuple(each for each in PASSES if each.estimator is not None)
AOV_PASSES = tuple(each for each in PASSES if each.estimator is None)


def _compute_offsets(passes: tuple[Pass, ...]) -> dict[str, int]:
    offsets = accumulate((each.channel_count for each in passes), initial=0)
    return {each.name: offset for each, offset in zip(passes, offsets, strict=False)}


FILM_OFFSETS = _compute_offsets(SAMPLED_PASSES)
"""Within the floats that each half buffer has for one pixel."""
FILM_CHANNEL_COUNT = sum(each.channel_count for each in SAMPLED_PASSES)
AOV_OFFSETS = _compute_offsets(AOV_PASSES)
"""AOVs are whole images in sequence: each starts at its offset times the pixel count."""
AOV_CHANNEL_COUNT = sum(each.channel_count for each in AOV_PASSES)

INSTANCE_ID_BIAS = 1 << 30
"""Added to an instance's `INDEX`, or else a face index, whose bits are then stored as a float.

It makes that float normal, so that no device flushes it to zero.
"""
