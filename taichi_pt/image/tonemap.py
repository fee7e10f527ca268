"""From linear radiance to sRGB-encoded values in [0, 1]."""

from collections.abc import Callable

import numpy as np

from taichi_pt.image.color import linear_to_srgb
from taichi_pt.util.validation import Array


def _tonemap_neutral(color: Array) -> Array:
    """Apply Khronos PBR Neutral, which preserves hue and compresses only values above 0.76."""
    knee, desaturation = 0.76, 0.15
    red, green, blue = np.split(color, 3, axis=-1)
    min_component = np.minimum(np.minimum(red, green), np.minimum(blue, 0.08))
    offset = min_component - 6.25 * min_component**2
    peak = np.maximum(np.maximum(np.maximum(red, green), blue) - offset, knee)
    new_peak = 1 - (1 - knee) ** 2 / (peak + 1 - 2 * knee)
    saturation = 1 / (desaturation * (peak - new_peak) + 1)
    return linear_to_srgb(
        (color - offset) * (saturation * new_peak / peak) + new_peak * (1 - saturation)
    )


_AGX_INSET = np.array(
    [
        [0.84247906, 0.07843360, 0.07922375],
        [0.04232824, 0.87846864, 0.07916613],
        [0.04237565, 0.07843360, 0.87914297],
    ],
    np.float32,
)


def _tonemap_agx(color: Array) -> Array:
    """Apply Sobotka's AgX: a sigmoid over 16.5 stops, between inset and outset primaries."""
    stops_below, stops_above, slope = 10.0, 6.5, 2.0
    stops = np.log2(np.maximum(color @ _AGX_INSET.T, 1e-10) / 0.18)
    x = np.clip(stops, -stops_below, stops_above) * (slope / (stops_below + stops_above))

    def eval_sigmoid_half(span: float, power: float) -> Array:
        """Evaluate the toe or shoulder: slope 1 at middle grey, and 0.5 after `span` stops."""
        scale = (0.5**-power - (span * slope / (stops_below + stops_above)) ** -power) ** (
            -1 / power
        )
        return np.asarray(x / (1 + np.abs(x / scale) ** power) ** (1 / power))

    encoded = 0.5 + np.where(
        x < 0, eval_sigmoid_half(stops_below, 3.0), eval_sigmoid_half(stops_above, 3.25)
    )
    return np.asarray(np.clip(encoded @ np.linalg.inv(_AGX_INSET).T, 0, 1))


TONEMAPS: dict[str, Callable[[Array], Array]] = {
    "neutral": _tonemap_neutral,
    "agx": _tonemap_agx,
    "srgb": linear_to_srgb,
}
