"""The light tree, which selects emitters by their estimated contribution to a shading point.

After Conty Estevez and Kulla 2018, "Importance Sampling of Many Lights with Adaptive Tree
Splitting". Our nodes have eight children, whose importances are evaluated together with vector
instructions, and store means and variances in place of bounding boxes and cones. Each child covers
an interval of the emitter list's CDF, so traversal only warps the sample that inverts that CDF.
"""

import taichi as ti

from taichi_pt.kernels.layout.lights import EmitterRecord, LightTreeNode
from taichi_pt.kernels.math import Template, fast_max, fast_min, load8, load_float, vec2, vec3
from taichi_pt.kernels.sampling.sobol import u32_to_unit_float

MIN_VARIANCE = 0.003
"""The minimum variance of a cosine. It keeps every importance positive, at any orientation."""
_MAX_COORDINATE = 1e6  # a point on an infinite plane could otherwise overflow distance^4


@ti.func
def _estimate_clamped_mean(mean: Template, variance: Template):
    """Return about 2 E[max(x, 0)] for a random x with this `mean` and `variance`."""
    return mean + ti.sqrt(mean * mean + variance)


@ti.func
def _eval_child_importances(lights: Template, node: int, position: vec3, normal: vec3):
    """Return power * cos(emitter) * cos(receiver) / distance^2 for the 8 children of `node`."""
    x = load8(lights, node + LightTreeNode.CENTROID) - position[0]
    y = load8(lights, node + LightTreeNode.CENTROID + 1) - position[1]
    z = load8(lights, node + LightTreeNode.CENTROID + 2) - position[2]
    position_variance = load8(lights, node + LightTreeNode.POSITION_VARIANCE)
    distance_squared = x * x + y * y + z * z + position_variance
    axis_variance = position_variance * (1 / 3)

    # Both cosines are left multiplied by the distance, which the last line divides out.
    emitter_mean = x * load8(lights, node + LightTreeNode.NEGATED_NORMAL)
    emitter_mean += y * load8(lights, node + LightTreeNode.NEGATED_NORMAL + 1)
    emitter_mean += z * load8(lights, node + LightTreeNode.NEGATED_NORMAL + 2)
    emitter_variance = distance_squared * load8(lights, node + LightTreeNode.NORMAL_VARIANCE)
    cos_emitter = _estimate_clamped_mean(emitter_mean, axis_variance + emitter_variance)
    receiver_mean = x * normal[0] + y * normal[1] + z * normal[2]
    receiver_variance = distance_squared * ti.select((normal == 0).all(), 1.0, MIN_VARIANCE)
    cos_receiver = _estimate_clamped_mean(receiver_mean, axis_variance + receiver_variance)
    power = load8(lights, node + LightTreeNode.POWER)
    return power * cos_emitter * cos_receiver / (distance_squared * distance_squared)


@ti.func
def traverse_light_tree(
    lights: Template, position: vec3, normal: vec3, u: Template, is_pmf_query: Template
) -> vec2:
    """Sample a leaf with `u`, and replace `u` by a uniform value in that leaf's CDF interval.

    If `is_pmf_query`, descend to the leaf whose interval contains `u`, and leave `u` unchanged.
    `normal` is zero for a receiver that is lit from both sides.

    Return two factors that convert an inverse pmf by power into the inverse pmf through the tree:
    one for the emitter list's quantised CDF, and one for the ideal distribution that MIS assumes.
    """
    node, u_node, pmf, child_offset = lights[EmitterRecord.TREE_ROOT], u32_to_unit_float(u), 1.0, 0
    position = fast_min(fast_max(position, -_MAX_COORDINATE), _MAX_COORDINATE)
    while node != 0:
        importances = _eval_child_importances(lights, node, position, normal)
        total, child, child_cdf, cdf = importances.sum(), 0, 0.0, 0.0
        u_node *= total
        for k in ti.static(range(1, 8)):
            cdf += importances[k - 1]
            is_selected = cdf <= u_node
            if ti.static(is_pmf_query):
                is_selected = ti.u32(lights[8 * (node + LightTreeNode.CDF_FIRST) + k]) <= u
            is_selected &= importances[k] > 0
            child = ti.select(is_selected, k, child)
            child_cdf = ti.select(is_selected, cdf, child_cdf)
        u_node = fast_min((u_node - child_cdf) / importances[child], 1 - 2.0**-24)
        pmf, child_offset = pmf * importances[child] / total, 8 * node + child
        node = lights[child_offset + 8 * LightTreeNode.CHILD_ROW]
    cdf_width = load_float(lights, child_offset + 8 * LightTreeNode.CDF_WIDTH)
    if ti.static(not is_pmf_query):
        u = ti.u32(lights[child_offset + 8 * LightTreeNode.CDF_FIRST]) + ti.u32(u_node * cdf_width)
    power = load_float(lights, child_offset + 8 * LightTreeNode.POWER)
    return vec2(cdf_width, power) * (2.0**-32 / (pmf + 1e-20))


@ti.func
def find_emitter_cdf_value(lights: Template, point: Template) -> ti.u32:
    """Return a CDF value in the leaf of the emitter at `point`, by searching the leaf table."""
    emitter_id = ti.select(point.instance != 0, -point.instance, point.face)
    offset, remaining = lights[EmitterRecord.LEAF_TABLE], lights[EmitterRecord.LEAF_TABLE_LENGTH]
    while remaining > 1:
        step = remaining & ~1  # half of the remaining pairs, in words
        offset += ti.select(lights[offset + step] <= emitter_id, step, 0)
        remaining -= remaining >> 1
    return ti.u32(lights[offset + 1])
