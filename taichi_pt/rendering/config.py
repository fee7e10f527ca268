"""Internal constants of rendering that tests and benchmarks override. They are not public API."""

from dataclasses import dataclass


@dataclass(slots=True)
class RenderConfig:
    guiding_start_paths: int = 2**20
    """Paths before guiding starts to train: a shorter render would not recover the cost."""
    sample_cap: int = 2**16
    """The most samples that one call gives a pixel when `noise` is its only limit."""
    launch_seconds: float = 0.08
    """The target duration of a launch, which bounds the response to Ctrl-C."""
    launch_samples: int | None = None
    """A fixed size of launches, in samples of whole tiles, in place of `launch_seconds`."""
    launches_per_sweep: float = 36
    """The most launches that are needed to even out an image after an interrupt."""
    max_resident_pixels: int = 2**22
    """Of all frames whose passes are still on the device. The newest frame always stays there."""


CONFIG = RenderConfig()
