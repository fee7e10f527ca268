"""Denoising with Open Image Denoise."""

from dataclasses import replace

import numpy as np

from taichi_pt.image.alpha import bleed_colors, dilate_mask, unpremultiply
from taichi_pt.image.frame_data import FrameData
from taichi_pt.util.optional_imports import import_optional
from taichi_pt.util.validation import Array, make_read_only

_BLEED_PIXELS = (
    3  # pixels of colour beyond a transparent edge, which the filter would otherwise darken
)


def denoise_frame[F: FrameData](frame: F) -> F:
    oidn = import_optional("pyoidn", "Denoising", "denoise")
    coverage = frame.alpha

    def extend_colors(layer: Array) -> Array:
        return bleed_colors(unpremultiply(layer, coverage), coverage, _BLEED_PIXELS)

    albedo = np.minimum(extend_colors(frame.albedo), 1)
    normal = bleed_colors(
        frame.normal, np.where(coverage < 1, np.isfinite(frame.depth), 1), _BLEED_PIXELS
    )
    alpha = coverage
    if coverage.min() < 1:  # shadows on a catcher are noise in alpha alone
        filtered_alpha = oidn.denoise(np.dstack([coverage] * 3), hdr=False).mean(axis=2)
        alpha = np.where(
            dilate_mask(coverage > 0) & dilate_mask(coverage < 1),
            np.clip(filtered_alpha, 0, 1),
            coverage,
        )

    # Where only an emitter or the background shows there is no noise, and no auxiliary image has the detail.
    shows_surface = dilate_mask((frame.direct + frame.indirect + frame.albedo).any(axis=2))[
        ..., None
    ]
    is_noisy = (
        shows_surface
        if frame.shadowed is None
        else shows_surface | dilate_mask(frame.shadowed)[..., None]
    )

    def filter_layer(layer: Array) -> Array:
        filtered = oidn.denoise(extend_colors(layer), albedo, normal, hdr=True)
        return np.where(is_noisy, np.maximum(filtered, 0) * alpha[..., None], layer)

    # The sum is filtered, which gives the best result, and then divided among the passes.
    color = filter_layer(frame.color)
    emission = np.where(shows_surface, np.minimum(frame.emission, color), color)
    direct = color - emission
    if frame.indirect.any():
        direct = np.minimum(filter_layer(frame.direct), direct)
    indirect = color - emission - direct
    return replace(
        frame,
        emission=make_read_only(emission),
        direct=make_read_only(direct),
        indirect=make_read_only(indirect),
        alpha=make_read_only(alpha),
    )
