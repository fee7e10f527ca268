"""Shadow catchers, which measure the occluded fraction of their incident light."""

from math import pi

import taichi as ti

from taichi_pt.kernels.geometry.records import get_surface_point
from taichi_pt.kernels.layout.film import ShadowCatcherChannels
from taichi_pt.kernels.layout.materials import MaterialRecord
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.kernels.math import Template, fast_min, smoothstep

_MIN_COVERAGE = (
    0.45  # the fraction of a light that the shapes must be able to hide to cast a shadow
)


@ti.func
def is_shadow_catcher(scene: Template, submesh_index: int):
    return (
        scene.materials[submesh_index * MaterialRecord.SIZE + MaterialRecord.IS_SHADOW_CATCHER] != 0
    )


@ti.func
def accumulate_catcher_light(
    scene: Template, sums: Template, radiance: float, hit: Template, solid_angle: float
):
    """Add `radiance` from a light that subtends `solid_angle`, along the ray that gave `hit`.

    An occluder's weight falls with distance, and faster under a wider light. So the faint shadow
    of an environment has finite extent, while the shadow of a low sun stays long.
    """
    sums[ShadowCatcherChannels.UNOCCLUDED] += radiance
    if hit.primitive >= 0 and not is_shadow_catcher(
        scene, get_surface_point(scene, hit).submesh_index
    ):
        falloff = ti.sqrt(_MIN_COVERAGE / pi * fast_min(solid_angle, pi))
        proximity = 1 - hit.distance / scene.params[KernelParams.SUBJECT_RADIUS] * falloff
        sums[ShadowCatcherChannels.OCCLUDED] += radiance * smoothstep(1.4 * proximity)
