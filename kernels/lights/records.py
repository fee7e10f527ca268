"""The result of sampling a light of any type."""

import taichi as ti

from taichi_pt.kernels.math import vec3

NO_FACE = 0x7FFFFFFF
"""The `face` of a light that has no geometry."""
UNSAMPLED_INVERSE_PDF = 1e20
"""The `inverse_pdf` of emission that light sampling never generates: a pdf of zero."""


@ti.dataclass
class LightSample:
    direction: vec3  # towards the light
    t_max: ti.f32  # of the shadow ray
    face: ti.i32  # the emitter's face and instance, which the shadow ray ignores
    instance: ti.i32
    radiance: vec3  # incident radiance divided by the exact pdf
    # 1 / pdf, used only in MIS weights. It may be approximate, provided that light samples and BSDF
    # samples compute the same value. The inverse stays finite for an emitter seen edge-on, and is 0
    # for a delta light.
    inverse_pdf: ti.f32
