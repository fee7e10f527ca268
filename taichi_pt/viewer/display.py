"""Converts a film into framebuffer pixels, on the device."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from taichi_pt import device
from taichi_pt.image.tonemap import TONEMAPS
from taichi_pt.kernels.film.display import (
    DisplayPass,
    ToneCurveLut,
    draw_film,
    upscale_across_lines,
    upscale_along_lines,
)
from taichi_pt.rendering.dispatch import WorkDispatcher
from taichi_pt.util.validation import Array
from taichi_pt.viewer.window import Framebuffer

_ALL_RADIANCE = DisplayPass.EMISSION | DisplayPass.DIRECT | DisplayPass.INDIRECT
LAYERS = {
    "color": _ALL_RADIANCE,
    "direct": DisplayPass.DIRECT,
    "indirect": DisplayPass.INDIRECT,
    "albedo": DisplayPass.ALBEDO,
    "normal": DisplayPass.NORMAL,
    "depth": DisplayPass.DEPTH,
    "working": _ALL_RADIANCE,
}
# Indexed by the estimators that are sampling a tile: neither, direct, indirect, both.
_SAMPLING_TINTS = np.array(
    [(0.6, 0.6, 0.6), (1, 0.55, 0.1), (0.2, 0.5, 1), (0.3, 1, 0.4)], np.float32
)
SAMPLING_LEGEND = "orange: direct   blue: indirect   green: both"


@dataclass(frozen=True)
class DisplaySettings:
    """Settings that change the displayed image without new samples. `exposure` is in stops."""

    layer: str = "color"
    exposure: float = 0
    tonemap: str = "neutral"
    transparent: bool = False


class Display:
    """Holds the last tone-mapped image at the film's resolution, so that it outlives the film."""

    def __init__(self) -> None:
        self._tone_curves: dict[str, device.Buffer] = {}
        self._line_shape = 1, 1
        with device.kernel_scope():
            self._pixels, self._upscaled_lines = device.allocate_zeros(1), device.allocate_zeros(1)
            self._dummy_tints = device.allocate_zeros(0, np.float32)

    def capture_film(
        self,
        dispatcher: WorkDispatcher,
        settings: DisplaySettings,
        framebuffer: Framebuffer,
        active_tiles: Array | None = None,
    ) -> None:
        """Tone-map the film into the pixel layout of `framebuffer`.

        `active_tiles[estimator, tile]` is True where samples are still being added.
        """
        film = dispatcher.film
        width, height, tonemap, gain, near = film.width, film.height, settings.tonemap, 1.0, 0.0
        if settings.layer == "albedo":
            tonemap = "srgb"
        elif settings.layer == "depth":
            near, gain = _compute_depth_scale(download_depth(dispatcher))
        else:
            gain = 2.0**settings.exposure
        strides = (height - 1, height, -1) if framebuffer.is_column_major else (0, 1, width)
        with device.kernel_scope():
            tints = self._dummy_tints
            if settings.layer == "working":
                direct, indirect = (
                    np.zeros((2, film.tile_count), bool) if active_tiles is None else active_tiles
                )
                tints = device.upload_array(_SAMPLING_TINTS[direct + 2 * indirect])
            if tonemap not in self._tone_curves:
                self._tone_curves[tonemap] = device.upload_array(_bake_tone_curve(tonemap))
            self._pixels = _ensure_capacity(self._pixels, width * height)
            draw_film(
                film.sums,
                film.catcher_sums,
                film.sample_counts,
                dispatcher.aovs
                if LAYERS[settings.layer] <= 0
                else device.get_dummy_buffer(np.float32),
                self._tone_curves[tonemap],
                tints,
                width,
                height,
                LAYERS[settings.layer],
                gain,
                near,
                film.format.fade,
                settings.transparent,
                settings.layer == "working",
                *strides,
                framebuffer.red_shift,
                self._pixels,
            )
        self._line_shape = (width, height) if framebuffer.is_column_major else (height, width)

    def draw_image(self, framebuffer: Framebuffer) -> None:
        """Upscale the last captured image into `framebuffer`."""
        line_count, line_length = (
            framebuffer.size if framebuffer.is_column_major else framebuffer.size[::-1]
        )
        (source_count, source_length), lines = self._line_shape, self._pixels
        with device.kernel_scope():
            if source_length != line_length:
                lines = self._upscaled_lines = _ensure_capacity(
                    self._upscaled_lines, source_count * line_length
                )
                upscale_along_lines(self._pixels, source_count, source_length, line_length, lines)
            upscale_across_lines(lines, source_count, line_count, line_length, framebuffer.data)
            device.synchronize_device()


def download_depth(dispatcher: WorkDispatcher) -> Array:
    """Return the depth pass, with shape (height, width). The background is infinite."""
    return dispatcher.snapshot_aovs()("depth", 0)


def _ensure_capacity(buffer: device.Buffer, length: int) -> device.Buffer:
    return buffer if buffer.shape[0] >= length else device.allocate_zeros(length)


def _compute_depth_scale(depth: Array) -> tuple[float, float]:
    """Return the depth that maps to white, and the inverse of the displayed depth range.

    The range is capped at 4 times the median, so that an infinite plane's horizon does not set it.
    """
    finite_depths = depth[np.isfinite(depth)]
    if not finite_depths.size:
        return 0, 1
    near, median, far = np.percentile(
        finite_depths[:: finite_depths.size // 4096 + 1], (0.5, 50, 99.5)
    )
    return float(near), float(1 / max(min(far, 4 * median) - near, 1e-3 * near, 1e-30))


@cache
def _bake_tone_curve(tonemap: str) -> Array:
    """Return a 3D lookup table of `tonemap`, with 10 bits per channel."""
    bits = ToneCurveLut.ONE + (np.arange(ToneCurveLut.SIDE, dtype=np.int32) << ToneCurveLut.SHIFT)
    nodes = (bits.view(np.float32) - 1) / np.float32(ToneCurveLut.SCALE)
    radiance = np.stack(np.meshgrid(nodes, nodes, nodes, indexing="ij")[::-1], axis=-1)
    levels = (TONEMAPS[tonemap](radiance.reshape(-1, 3)) * ToneCurveLut.LEVELS + 0.5).astype(
        np.int32
    )
    return np.asarray(levels[:, 0] | levels[:, 1] << 10 | levels[:, 2] << 20)
