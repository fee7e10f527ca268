"""The stage for a ray that leaves the scene."""

import taichi as ti

from taichi_pt.kernels.integrator.absorption import eval_transmittance
from taichi_pt.kernels.integrator.state import PathFlag
from taichi_pt.kernels.layout.params import Diagnostic, KernelParams
from taichi_pt.kernels.lights.sampler import eval_miss
from taichi_pt.kernels.math import FLOAT_LARGE, Template, vec3


@ti.func
def shade_miss(scene: Template, path: Template) -> vec3:
    """End `path`, and return its contribution from the environment and from distant lights."""
    radiance = eval_miss(scene, path.ray.direction, path.bsdf_pdf, path.depth == 0)
    if ti.static(scene.features.diagnostic):
        if path.depth > 0 and scene.params[KernelParams.DIAGNOSTIC] == Diagnostic.BRDF:
            radiance = vec3(1)
    if ti.static(scene.features.glass and scene.features.analytic):
        distance = ti.select(path.flags & PathFlag.UNBOUNDED_MEDIUM, FLOAT_LARGE, 0.0)
        radiance *= eval_transmittance(distance, path.sigma_a)
    path.flags &= ~PathFlag.ACTIVE
    return radiance * path.throughput
