"""Area lights: select an emissive primitive from the emitter list, and sample a point on it."""

import taichi as ti

from taichi_pt.kernels.geometry.intersect import is_emitting_side
from taichi_pt.kernels.geometry.primitive import get_instance
from taichi_pt.kernels.layout.arguments import SceneView
from taichi_pt.kernels.layout.lights import EmitterRecord
from taichi_pt.kernels.layout.materials import MaterialRecord, SubmeshRecord
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.kernels.lights.light_tree import traverse_light_tree
from taichi_pt.kernels.lights.records import UNSAMPLED_INVERSE_PDF, LightSample
from taichi_pt.kernels.lights.shape_sampling import (
    load_emitter_point,
    sample_shape,
    sample_shape_by_area,
)
from taichi_pt.kernels.math import (
    EPSILON,
    Floats,
    Ints,
    Template,
    fast_max,
    load3,
    luminance,
    max_component,
    uvec2,
    vec2,
    vec3,
)
from taichi_pt.kernels.sampling.sobol import GOLDEN_RATIO_U32, u32_to_unit_float
from taichi_pt.kernels.textures.parameters import (
    eval_emission,
    eval_material_params,
    eval_opacity,
    eval_vertex_color,
)


@ti.dataclass
class SampledEmitter:
    offset: ti.i32  # of its `EmitterRecord`
    inverse_pmf: ti.f32
    u_remapped: ti.f32  # the sample's position within the emitter's CDF interval, in [0, 1)


@ti.dataclass
class Emission:
    radiance: vec3
    opacity: ti.f32


@ti.func
def _select_emitter(
    lights: Template, header_offset: int, u: ti.u32, extra_bits: ti.u32
) -> SampledEmitter:
    """Invert a list's CDF at `u` by the cutpoint method: a table lookup, then a linear search.

    `header_offset` locates the record that refers to the list. An interval may be only one unit
    wide, so the low byte of `extra_bits` extends `u` when it is remapped.
    """
    length = lights[header_offset + EmitterRecord.LIST_LENGTH]
    cutpoint = int(u32_to_unit_float(u) * length * (1 - 4 * EPSILON))  # must not round up past u
    offset = lights[lights[header_offset + EmitterRecord.CUTPOINT_TABLE] + cutpoint]
    while ti.u32(lights[offset + EmitterRecord.CDF_LAST]) < u:
        offset += EmitterRecord.SIZE
    cdf_first = ti.u32(lights[offset + EmitterRecord.CDF_FIRST])
    inverse_width = 1 / (float(ti.u32(lights[offset + EmitterRecord.CDF_LAST]) - cdf_first) + 1)
    fraction = (float(extra_bits & ti.u32(255)) + 0.5) / 256
    u_remapped = (float(u - cdf_first) + fraction) * inverse_width
    return SampledEmitter(offset, inverse_width * 2.0**32, u_remapped)


@ti.func
def eval_emitter_inverse_pdf(
    scene: Template, submesh_index: int, radiance: vec3, solid_angle_per_area: float
) -> float:
    """Return the inverse solid-angle pdf that MIS uses for a point that emits `radiance`.

    It assumes that points are sampled exactly in proportion to their luminance, so that a ray that
    hits an emitter need not search the emitter list.
    """
    row = submesh_index * MaterialRecord.SIZE
    pdf_area = scene.materials[row + SubmeshRecord.LIGHT_PDF_AREA] * luminance(radiance)
    is_sampled = pdf_area * UNSAMPLED_INVERSE_PDF > solid_angle_per_area
    return ti.select(is_sampled, solid_angle_per_area / pdf_area, UNSAMPLED_INVERSE_PDF)


@ti.func
def _eval_point_emission(scene: Template, point: Template) -> Emission:
    material_params = eval_material_params(scene, point, MaterialRecord.COLOR)
    vertex_color = eval_vertex_color(scene, point)
    emission = Emission(eval_emission(scene, point, material_params, vertex_color), 1.0)
    if ti.static(scene.features.cutouts):
        emission.opacity = eval_opacity(scene, point, material_params)
    return emission


@ti.func
def sample_emitter(scene: Template, origin: vec3, normal: vec3, u: uvec2) -> LightSample:
    """Select an emitter, and sample a point on it as seen from `origin`.

    `u` is remapped after each discrete choice and reused for the point, so both stay stratified.
    """
    u_emitter, inverse_pmf_scales = u[0], vec2(1)
    if ti.static(scene.features.light_tree):
        if scene.params[KernelParams.LIGHT_TREE] != 0:
            inverse_pmf_scales = traverse_light_tree(scene.lights, origin, normal, u_emitter, False)
    emitter, instance = _select_emitter(scene.lights, 0, u_emitter, u[1]), 0
    u_point = vec2(emitter.u_remapped, u32_to_unit_float(u[1]))
    if ti.static(scene.features.instances):
        instance = get_instance(load3(scene.lights, emitter.offset))
        if instance != 0:
            primitive = _select_emitter(scene.lights, emitter.offset, u[1], u[0])
            emitter.offset, u_point[1] = primitive.offset, primitive.u_remapped
            emitter.inverse_pmf *= primitive.inverse_pmf
    point = load_emitter_point(scene, emitter.offset, u_point, instance)
    shape_sample = sample_shape(scene, emitter.offset, point, origin, u_point)

    # The first factor gives the exact pdf for the estimator, and the second the pdf for MIS.
    exact_factor, mis_factor = shape_sample.solid_angle_per_area * inverse_pmf_scales
    emission = _eval_point_emission(scene, point)
    is_emitting = is_emitting_side(scene, point.submesh_index, shape_sample.front)
    opacity = ti.select(is_emitting, emission.opacity, 0.0)
    # The shadow ray is shortened, so that adjacent triangles do not occlude the emitter's edges.
    t_max = shape_sample.distance * (1 - 1e-4) - 16 * EPSILON * max_component(ti.abs(origin))
    return LightSample(
        shape_sample.direction,
        fast_max(t_max, 0.0),
        point.face,
        instance,
        emission.radiance * (opacity * exact_factor * shape_sample.area * emitter.inverse_pmf),
        eval_emitter_inverse_pdf(scene, point.submesh_index, emission.radiance, mis_factor),
    )


@ti.kernel
def estimate_emitter_luminance(
    features: Template,
    vertices: Floats,
    materials: Floats,
    scene_data: Ints,
    texels: Ints,
    emitters: Ints,
    sample_counts: Ints,
    mean_luminances: Floats,
):
    """Average luminance times opacity over `sample_counts[i]` points of each `EmitterRecord` i."""
    scene = ti.static(
        SceneView(
            None,
            features,
            vertices=vertices,
            materials=materials,
            scene_data=scene_data,
            texels=texels,
            lights=emitters,
        )
    )
    ti.loop_config(block_dim=64)
    for emitter in mean_luminances:
        total, sample_count = 0.0, sample_counts[emitter]
        for i in range(sample_count):
            golden_fraction = u32_to_unit_float(ti.u32(i + 1) * ti.u32(GOLDEN_RATIO_U32))
            u = vec2((i + 0.5) / sample_count, golden_fraction)
            point = sample_shape_by_area(scene, emitter * EmitterRecord.SIZE, u)
            emission = _eval_point_emission(scene, point)
            total += luminance(emission.radiance) * emission.opacity
        mean_luminances[emitter] = total / sample_count
