"""Chooses each frame's resolution and sample count during motion, from timings passed to it."""

from collections import deque
from math import ceil, log2
from statistics import median

from taichi_pt.viewer.window import Size

_INITIAL_PATH_COUNT = 2**13
_STEPS_PER_OCTAVE = 4  # resolutions per doubling of the image's side
_MIN_IMAGE_SIDE = 24
_MAX_SAMPLES = 64
_FRAME_BUDGET_FRACTION = 0.9
# If a slow simulation dominates the frame time, a lower resolution does not raise the frame rate.
_MIN_TRACE_TO_OVERHEAD_RATIO = 0.5


class FramePacer:
    """Targets one frame per `frame_seconds`. It uses medians, to ignore compilation and stalls."""

    def __init__(self, frame_seconds: float) -> None:
        self.frame_seconds = frame_seconds
        self._path_rates: deque[float] = deque(maxlen=5)
        self._overheads: deque[float] = deque(maxlen=5)

    def record_frame(self, path_count: int, trace_seconds: float, overhead_seconds: float) -> None:
        """Record that a frame traced `path_count` paths, and the time spent on that and on the
        rest.
        """
        self._path_rates.append(path_count / trace_seconds)
        self._overheads.append(overhead_seconds)

    def plan_frame(self, full_size: Size) -> tuple[Size, int]:
        """Return the resolution to render at, and the samples per pixel."""
        path_count = float(_INITIAL_PATH_COUNT)
        if len(self._path_rates) >= 3:
            overhead_seconds = median(self._overheads)
            trace_seconds = max(
                _FRAME_BUDGET_FRACTION * self.frame_seconds - overhead_seconds,
                _MIN_TRACE_TO_OVERHEAD_RATIO * overhead_seconds,
            )
            path_count = trace_seconds * median(self._path_rates)
        samples_per_pixel = path_count / (full_size[0] * full_size[1])
        if samples_per_pixel >= 1:
            return full_size, min(int(samples_per_pixel), _MAX_SAMPLES)
        scale = 2 ** (-ceil(-log2(samples_per_pixel) / 2 * _STEPS_PER_OCTAVE) / _STEPS_PER_OCTAVE)
        return _scale_size(full_size, max(scale, min(_MIN_IMAGE_SIDE / min(full_size), 1))), 1


def compute_resolution_levels(size: Size, full_size: Size) -> list[Size]:
    """Return the resolutions for refining a static image: `size`, then doublings to `full_size`."""
    level_count = ceil(log2(full_size[1] / size[1]) - 0.5)
    larger_sizes = [
        _scale_size(full_size, 0.5**level) for level in reversed(range(max(level_count, 1)))
    ]
    return list(dict.fromkeys([size, *larger_sizes]))


def _scale_size(full_size: Size, scale: float) -> Size:
    return max(round(full_size[0] * scale), 1), max(round(full_size[1] * scale), 1)
