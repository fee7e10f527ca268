"""The stage for a shadow ray that has been traced."""

import taichi as ti

from taichi_pt.kernels.guiding.training import accumulate_guiding_sum
from taichi_pt.kernels.integrator.state import PathFlag
from taichi_pt.kernels.layout.guiding import GuidingSums
from taichi_pt.kernels.math import Template, vec3


@ti.func
def shade_shadow(thread: Template, path: Template, shadow: Template, is_visible: int) -> vec3:
    """Return the light sample's contribution, and train the guiding cell on it."""
    contribution = shadow.contribution * ti.select(is_visible, 1.0, 0.0)
    path.flags &= ~PathFlag.SHADOW_RAY_PENDING
    if (
        thread.guiding.scale > 0
        and shadow.guiding_cell >= 0
        and not path.flags & PathFlag.SHADOW_CATCHER
    ):
        value = (contribution.sum() * thread.guiding.scale) ** 2 * shadow.nee_probability
        word = GuidingSums.LIGHT_CONTRIBUTION_SQUARED
        accumulate_guiding_sum(
            thread.guiding.sums, shadow.guiding_cell, word, value, thread.pixel.dither
        )
    return contribution
