"""The passes that describe a camera ray's first hit."""

import taichi as ti

from taichi_pt.kernels.integrator.state import PathFlag
from taichi_pt.kernels.layout.geometry import Instance
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.kernels.layout.passes import (
    AOV_CHANNEL_COUNT,
    AOV_OFFSETS,
    FILM_OFFSETS,
    INSTANCE_ID_BIAS,
)
from taichi_pt.kernels.math import Template, dot, fast_min, load3, store3, vec3


@ti.func
def write_first_hit_passes(
    scene: Template,
    thread: Template,
    path: Template,
    vertex: Template,
    distance: float,
    albedo: vec3,
):
    for channel in ti.static(range(3)):
        thread.sums[FILM_OFFSETS["albedo"] + channel] += fast_min(albedo[channel], 1.0)
    thread.sums[FILM_OFFSETS["alpha"]] += 1
    if path.flags & PathFlag.AOV_PASS:
        aovs = ti.static(thread.film.aovs)
        pixel, pixel_count = thread.pixel.index, aovs.shape[0] // AOV_CHANNEL_COUNT
        axis, instance_id = (
            load3(scene.params, scene.params_offset + KernelParams.CAMERA_AXIS),
            vertex.point.face,
        )
        if ti.static(scene.features.instances):
            if vertex.point.instance != 0:
                instance_id = scene.scene_data[vertex.point.instance + Instance.INDEX]
        aovs[AOV_OFFSETS["depth"] * pixel_count + pixel] = dot(path.ray.direction * distance, axis)
        store3(aovs, AOV_OFFSETS["normal"] * pixel_count + 3 * pixel, vertex.normals.base)
        aovs[AOV_OFFSETS["object_id"] * pixel_count + pixel] = vertex.point.submesh_index + 1
        bits = ti.bit_cast(instance_id + INSTANCE_ID_BIAS, ti.f32)
        aovs[AOV_OFFSETS["instance_id"] * pixel_count + pixel] = bits
