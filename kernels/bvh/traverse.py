"""One BVH traversal for closest hits and shadow rays, on every backend."""

import taichi as ti

from taichi_pt.kernels.bvh.children import (
    LEAF_BITS,
    MAX_LEAF_SIZE,
    NO_CHILD,
    encode_leaf,
    prepare_slabs,
)
from taichi_pt.kernels.bvh.collapse import NODE_FORMATS
from taichi_pt.kernels.bvh.stack import pop_node, push_node
from taichi_pt.kernels.geometry.instance import get_translation, vector_to_local
from taichi_pt.kernels.geometry.intersect import intersect_primitive
from taichi_pt.kernels.geometry.primitive import get_instance
from taichi_pt.kernels.geometry.records import CLOSEST_HIT, Intersection
from taichi_pt.kernels.geometry.triangle import shear_ray
from taichi_pt.kernels.layout.geometry import Instance, Primitive, SceneData
from taichi_pt.kernels.math import Template, fast_max, fast_min, load3, max_component, vec3


@ti.func
def _find_entered_instance(scene: Template, primitive: int, slabs: Template, t_max: float) -> int:
    """The primitive's instance, if it is one and the ray enters its box; else 0."""
    record = load3(scene.primitives, primitive * Primitive.SIZE)
    instance = get_instance(record)
    if instance != 0:
        low, high = load3(scene.vertices, 3 * record[0]), load3(scene.vertices, 3 * record[0] + 3)
        near = max_component(ti.select(slabs.negative, high, low) * slabs.inverse + slabs.enter)
        far = -max_component(-ti.select(slabs.negative, low, high) * slabs.inverse - slabs.leave)
        instance = ti.select(fast_max(near, 0.0) <= fast_min(far, t_max), instance, 0)
    return instance


@ti.func
def trace_ray(scene: Template, ray: Template, query: Template, stack: Template) -> Intersection:
    """The closest hit within `ray.t_max`, or any hit for a shadow ray.

    The caller owns `stack`, because Taichi initialises a vector wherever it is declared.
    """
    slabs, sheared_ray = (
        prepare_slabs(ray.origin, ray.direction),
        shear_ray(ray.origin, ray.direction),
    )
    hit = Intersection(ray.t_max, -1, vec3(0), 0, 0)
    top, last_root = 0, scene.scene_data[SceneData.ROOT_COUNT] - 1
    node = scene.scene_data[SceneData.ROOTS + last_root]
    for root in range(last_root):
        push_node(stack, top, scene.scene_data[SceneData.ROOTS + root], 0.0)
    instance, instance_top = 0, 0  # stack entries from `instance_top` up belong to its mesh
    while node != NO_CHILD:
        next_instance = instance
        if node >= 0:
            node = NODE_FORMATS[scene.tuning.width].intersect_children(
                scene, node, slabs, hit.distance, stack, top
            )
        else:
            primitive = ~node >> LEAF_BITS
            end, node = primitive + (~node & MAX_LEAF_SIZE), NO_CHILD
            while True:
                intersect_primitive(scene, primitive, instance, ray, sheared_ray, query, hit)
                primitive += 1
                if ti.static(scene.features.instances):
                    entered = _find_entered_instance(scene, primitive - 1, slabs, hit.distance)
                    if entered != 0:
                        remainder = encode_leaf(primitive, end - primitive)
                        push_node(stack, top, ti.select(primitive < end, remainder, NO_CHILD), 0.0)
                        node = scene.scene_data[entered + Instance.ROOT]
                        next_instance, instance_top, end = entered, top, primitive
                if primitive == end:
                    break
            if (query.face != CLOSEST_HIT) & (hit.primitive >= 0):
                node, top = NO_CHILD, 0
        while node == NO_CHILD and top > 0:
            node = pop_node(stack, top, hit.distance)
        if ti.static(scene.features.instances):
            next_instance = ti.select(top < instance_top, 0, next_instance)
            if next_instance != instance:
                instance, origin, direction = next_instance, ray.origin, ray.direction
                if instance != 0:
                    origin -= get_translation(scene.scene_data, instance)
                    origin = vector_to_local(scene.scene_data, instance, origin)
                    direction = vector_to_local(scene.scene_data, instance, direction)
                slabs, sheared_ray = prepare_slabs(origin, direction), shear_ray(origin, direction)
    return hit
