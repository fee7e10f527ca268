"""The statistics and provenance of a frame."""

from typing import NamedTuple

from taichi_pt.util.validation import Array


class Noise(NamedTuple):
    """Estimated relative RMS errors; infinite until an estimator has two samples."""

    direct: float
    indirect: float
    total: float


class Samples(NamedTuple):
    """How many samples each pixel has, as (height, width) arrays."""

    direct: Array
    indirect: Array


class Rays(NamedTuple):
    """Rays traced so far. Camera rays and first bounces serve both estimators, so are `shared`."""

    shared: int
    direct: int
    indirect: int


class Fingerprint(NamedTuple):
    """Equal for two renders that converge to the same image."""

    scene: str  # a digest of everything but `positions`
    positions: str | None  # a digest of vertices and centres; None if any are on the device
    camera: str
    max_bounces: int
    filter: str
    diagnostic: str
