"""The training schedule of path guiding."""

from collections.abc import Callable, Mapping
from math import log2

import numpy as np

from taichi_pt import device
from taichi_pt.kernels.layout.guiding import CELL_COUNT, GuidingSums, GuidingTable
from taichi_pt.rendering.config import CONFIG
from taichi_pt.util.validation import Array

_LONG_RENDER_PATHS = 2**21  # training starts early if the render is expected to take so many
_CALIBRATION_PATHS = 2**14  # before training: their mean radiance sets the fixed-point scale
_MIN_TRAINING_PATHS = 2**20
_MEAN_RADIANCE_UNITS = 4  # the image's mean radiance, in fixed point
_SUMS_LENGTH, _TABLES_LENGTH = CELL_COUNT * GuidingSums.SIZE, CELL_COUNT * GuidingTable.SIZE


def _round_up_spp(path_count: int, pixel_count: int) -> int:
    """The power of two, from 2 up, of samples per pixel that gives at least `path_count` paths."""
    return 2 << max(((path_count - 1) // pixel_count).bit_length() - 1, 0)


def get_training_start_spp(pixel_count: int) -> int:
    """The indirect samples per pixel before training starts, unless a long render is expected."""
    return _round_up_spp(CONFIG.guiding_start_paths, pixel_count)


class GuidingTrainer:
    """Updates the distributions when the indirect samples reach `next_update_spp`, which doubles.

    Unless `expect_paths` is called, those counts depend only on the image's size, so that equal
    `samples` give an equal image.
    """

    def __init__(self, pixel_count: int, enabled: bool) -> None:
        self._pixel_count = pixel_count
        self.tables, self.sums = device.get_dummy_buffer(np.float32), device.get_dummy_buffer()
        self.scale = 0.0
        """From radiance to fixed point; 0 while paths do not train."""
        self.next_update_spp = get_training_start_spp(pixel_count) if enabled else None
        self._update_count = 0

    def expect_paths(self, path_count: float, current_spp: int) -> None:
        """Start training early if the render will take `path_count` paths, and that is many."""
        if self.next_update_spp is not None and not self.scale and path_count >= _LONG_RENDER_PATHS:
            earliest = max(_round_up_spp(_CALIBRATION_PATHS, self._pixel_count), current_spp)
            self.next_update_spp = min(self.next_update_spp, earliest)

    def update_distributions(self, measure_mean_radiance: Callable[[], float]) -> None:
        """The first call only calibrates `scale`."""
        from taichi_pt.kernels.guiding.tables import build_guiding_tables

        assert self.next_update_spp is not None
        self._update_count += bool(self.scale)
        # The second update trains on guided paths, which find much that the first ones missed.
        is_last = (
            self._update_count >= 2
            and self.next_update_spp * self._pixel_count >= _MIN_TRAINING_PATHS
        )
        with device.kernel_scope():
            if self.scale:
                build_guiding_tables(self.sums, CELL_COUNT, self.tables)
            elif (mean := measure_mean_radiance()) > 1e-20:
                # A power of two, so that rounding errors in the image do not change it.
                self.scale = 2.0 ** round(log2(_MEAN_RADIANCE_UNITS / mean))
                self.sums, self.tables = (
                    device.allocate_zeros(_SUMS_LENGTH),
                    device.allocate_zeros(_TABLES_LENGTH, np.float32),
                )
            self.next_update_spp *= 2
            if is_last:
                self.next_update_spp, self.scale, self.sums = None, 0.0, device.get_dummy_buffer()

    def export_arrays(self) -> dict[str, Array]:
        """Under their names in a checkpoint."""
        return {
            "guide_sums": device.download_array(self.sums),
            "guide_tables": device.download_array(self.tables),
            "guide_progress": np.array([self.scale, self.next_update_spp or 0, self._update_count]),
        }

    def import_arrays(self, arrays: Mapping[str, Array]) -> None:
        sums, tables = arrays["guide_sums"], arrays["guide_tables"]
        scale, next_update_spp, update_count = arrays["guide_progress"].tolist()
        expected = [(_SUMS_LENGTH, _TABLES_LENGTH)] if scale else [(1, _TABLES_LENGTH), (1, 1)]
        if (sums.size, tables.size) not in expected:
            raise ValueError(
                f"checkpoint arrays 'guide_sums' and 'guide_tables' have {sums.size} and "
                f"{tables.size} elements; expected {expected[0]}"
            )
        self.sums, self.tables = device.upload_array(sums), device.upload_array(tables)
        self.scale, self._update_count = scale, int(update_count)
        self.next_update_spp = int(next_update_spp) or None
