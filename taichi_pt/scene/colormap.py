"""Colour maps, which convert scalar values to colours."""

from typing import Any

import numpy as np

from taichi_pt.image.color import linear_to_srgb, srgb_to_linear
from taichi_pt.scene.color import Color, validate_reflectance
from taichi_pt.util.optional_imports import import_optional
from taichi_pt.util.validation import Array, validate_finite_array, validate_float_array

_VIRIDIS = bytes.fromhex(
    "44015444025645045745055946075a46085c460a5d460b5e470d60470e61471063471164471365481467481668"
    "48176948186a481a6c481b6d481c6e481d6f481f70482071482173482374482475482576482677482878482979"
    "472a7a472c7a472d7b472e7c472f7d46307e46327e46337f463480453581453781453882443983443a83443b84"
    "433d84433e85423f854240864241864142874144874045884046883f47883f48893e49893e4a893e4c8a3d4d8a"
    "3d4e8a3c4f8a3c508b3b518b3b528b3a538b3a548c39558c39568c38588c38598c375a8c375b8d365c8d365d8d"
    "355e8d355f8d34608d34618d33628d33638d32648e32658e31668e31678e31688e30698e306a8e2f6b8e2f6c8e"
    "2e6d8e2e6e8e2e6f8e2d708e2d718e2c718e2c728e2c738e2b748e2b758e2a768e2a778e2a788e29798e297a8e"
    "297b8e287c8e287d8e277e8e277f8e27808e26818e26828e26828e25838e25848e25858e24868e24878e23888e"
    "23898e238a8d228b8d228c8d228d8d218e8d218f8d21908d21918c20928c20928c20938c1f948c1f958b1f968b"
    "1f978b1f988b1f998a1f9a8a1e9b8a1e9c891e9d891f9e891f9f881fa0881fa1881fa1871fa28720a38620a486"
    "21a58521a68522a78522a88423a98324aa8325ab8225ac8226ad8127ad8128ae8029af7f2ab07f2cb17e2db27d"
    "2eb37c2fb47c31b57b32b67a34b67935b77937b87838b9773aba763bbb753dbc743fbc7340bd7242be7144bf70"
    "46c06f48c16e4ac16d4cc26c4ec36b50c46a52c56954c56856c66758c7655ac8645cc8635ec96260ca6063cb5f"
    "65cb5e67cc5c69cd5b6ccd5a6ece5870cf5773d05675d05477d1537ad1517cd2507fd34e81d34d84d44b86d549"
    "89d5488bd6468ed64590d74393d74195d84098d83e9bd93c9dd93ba0da39a2da37a5db36a8db34aadc32addc30"
    "b0dd2fb2dd2db5de2bb8de29bade28bddf26c0df25c2df23c5e021c8e020cae11fcde11dd0e11cd2e21bd5e21a"
    "d8e219dae319dde318dfe318e2e418e5e419e7e419eae51aece51befe51cf1e51df4e61ef6e620f8e621fbe723"
    "fde725"
)
"""By Nathaniel Smith, Stefan van der Walt and Eric Firing, who released it under CC0."""


def colormap(
    values: Any,
    cmap: Any = "viridis",
    *,
    limits: tuple[float, float] | None = None,
    missing: Color = "#808080",
) -> Array:
    """Map each of `values` to linear RGB, for the `colors=` of a shape or for a `Texture`.

    `cmap` is "viridis", a list of colours, or a Matplotlib colour map or its name. `limits` are the
    values at its two ends, by default the finite minimum and maximum; other values are clamped.
    Equal limits give the middle colour. NaN and masked values get the colour `missing`.
    """
    scalars = validate_float_array("values", values)
    masked_values = np.ma.asarray(values) if isinstance(values, list | tuple) else values
    scalars[np.ma.getmask(masked_values)] = np.nan
    if scalars.shape[1:] == (1,):
        scalars = scalars[:, 0]
    low, high = _resolve_limits(limits, scalars)
    positions = (scalars - low) / (high - low) if high != low else (np.sign(scalars - low) + 1) / 2
    table = _get_color_table(cmap)
    stops = np.linspace(0, 1, len(table))
    colors = srgb_to_linear(
        np.stack([np.interp(positions, stops, row) for row in table.T], axis=-1)
    )
    return np.where(
        np.isnan(scalars)[..., None], validate_reflectance("missing", missing), colors.clip(0, 1)
    )


def _resolve_limits(limits: Any, scalars: Array) -> tuple[float, float]:
    if limits is None:
        finite = scalars[np.isfinite(scalars)]
        return (finite.min(), finite.max()) if finite.size else (0, 0)
    pair = validate_finite_array("limits", limits)
    if pair.shape != (2,):
        raise ValueError(f"limits must be (low, high), got {limits!r}")
    return pair[0], pair[1]


def _get_color_table(cmap: Any) -> Array:
    """Return the evenly spaced sRGB colours of `cmap`, with components from 0 to 1."""
    if isinstance(cmap, str):
        if cmap == "viridis":
            return np.frombuffer(_VIRIDIS, np.uint8).reshape(-1, 3) / 255
        registry = import_optional("matplotlib", f"The colour map {cmap!r}", "plots").colormaps
        if cmap not in registry:
            raise ValueError(f"cmap must name one of matplotlib.colormaps, got {cmap!r}")
        cmap = registry[cmap]
    if callable(cmap):  # Dense sampling preserves the steps of a categorical map.
        return np.asarray(cmap(np.linspace(0, 1, 2**14)))[:, :3]
    if not isinstance(cmap, list | tuple | np.ndarray) or len(cmap) < 2:
        raise ValueError(f"cmap must be a name, a colour map, or two or more colours; got {cmap!r}")
    return linear_to_srgb(np.array([validate_reflectance("cmap", color) for color in cmap]))
