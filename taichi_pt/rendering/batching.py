"""Several small views share one film and its launches, so that they fill a GPU."""

from taichi_pt import device
from taichi_pt.rendering.guiding import get_training_start_spp
from taichi_pt.rendering.stop_criteria import StopCriteria


def get_batch_size(size: tuple[int, int], criteria: StopCriteria) -> int:
    """1 unless the samples are uniform and too few for guiding, so that batching changes no image."""
    pixel_count = size[0] * size[1]
    if criteria.samples is None or criteria.noise or criteria.seconds:
        return 1
    if criteria.samples[1] > get_training_start_spp(pixel_count):
        return 1
    return max((2**17 if device.get_adapter().backend == "cpu" else 2**20) // pixel_count, 1)
