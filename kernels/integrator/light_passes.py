"""The stage that adds a path's contributions to the thread's local sums."""

import taichi as ti

from taichi_pt.kernels.guiding.training import record_radiance
from taichi_pt.kernels.integrator.shadow_catcher import accumulate_catcher_light
from taichi_pt.kernels.integrator.state import PathFlag
from taichi_pt.kernels.layout.film import RayCounters
from taichi_pt.kernels.math import FLOAT_LARGE, Template, is_finite, vec3


@ti.func
def accumulate_contribution(
    scene: Template,
    thread: Template,
    path: Template,
    shadow: Template,
    hit: Template,
    contribution: vec3,
    depth: int,
    is_shadow_ray: int,
):
    """Add light that has scattered `depth` times, and was found by the ray that gave `hit`."""
    if ti.static(scene.features.catchers):
        if depth > 0 and path.flags & PathFlag.SHADOW_CATCHER:
            solid_angle = ti.select(is_shadow_ray, shadow.solid_angle, FLOAT_LARGE)
            accumulate_catcher_light(
                scene, thread.catcher_sums, contribution.sum(), hit, solid_angle
            )
            contribution = vec3(0)
    total = contribution.sum()
    if ti.bit_cast(total, ti.i32) != 0:
        if depth > 1 or path.flags & PathFlag.FEEDS_DIRECT:
            if is_finite(total):
                offset = 3 * ti.min(depth, 2)  # of emission, direct or indirect
                for channel in ti.static(range(3)):
                    thread.sums[offset + channel] += contribution[channel]
            else:
                thread.ray_counters[RayCounters.DISCARDED] += 1
        if thread.guiding.scale > 0:
            bounce_count = depth - ti.select(is_shadow_ray, 1, 0)
            record_radiance(thread.guiding, bounce_count, total * thread.guiding.scale)
