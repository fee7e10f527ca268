"""Alpha compositing, and conversion from premultiplied to straight colour."""

import numpy as np

from taichi_pt.util.validation import Array

_NEIGHBOR_OFFSETS = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]


def unpremultiply(premultiplied: Array, alpha: Array) -> Array:
    return np.asarray(premultiplied / np.maximum(alpha, 1e-6)[..., None])


def composite_over_white(image: Array) -> Array:
    """Return RGB from a uint8 `image` that may have straight alpha."""
    if image.shape[2] == 3:
        return image
    opacity = image[..., 3:] / 255
    return np.asarray(image[..., :3] * opacity + 255 * (1 - opacity) + 0.5).astype(np.uint8)


def dilate_mask(mask: Array) -> Array:
    """Dilate `mask` by one pixel, with 8-connectivity."""
    padded = np.pad(mask, 1)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return np.asarray(rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:])


def bleed_colors(image: Array, alpha: Array, radius: int) -> Array:
    """Extend the colours of a straight-alpha `image` by `radius` pixels into zero `alpha`.

    This prevents dark fringes in viewers that filter colour and alpha separately.
    """
    result, weights = np.pad(image, ((1, 1), (1, 1), (0, 0))), np.pad(alpha.astype(np.float32), 1)
    for _ in range(radius):
        is_filled = weights[1:-1, 1:-1] > 0
        rows, columns = np.add(np.nonzero(dilate_mask(is_filled) & ~is_filled), 1)
        neighbor_weights = np.array([weights[rows + y, columns + x] for y, x in _NEIGHBOR_OFFSETS])
        neighbor_colors = np.array([result[rows + y, columns + x] for y, x in _NEIGHBOR_OFFSETS])
        mean = np.einsum(
            "sp,spc->pc", neighbor_weights / neighbor_weights.sum(axis=0), neighbor_colors
        )
        result[rows, columns] = mean.round() if image.dtype.kind == "u" else mean
        weights[rows, columns] = neighbor_weights.max(axis=0)
    return np.ascontiguousarray(result[1:-1, 1:-1])
