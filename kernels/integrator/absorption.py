"""Beer-Lambert absorption inside solid dielectrics."""

import taichi as ti

from taichi_pt.kernels.bsdf.principled import has_interior_medium
from taichi_pt.kernels.layout.materials import MaterialRecord
from taichi_pt.kernels.math import Template, fast_max, fast_min, vec3
from taichi_pt.kernels.textures.parameters import get_vec3


@ti.func
def eval_sigma_a(material_params: Template) -> vec3:
    """The absorption coefficient of a material's interior."""
    transmittance = fast_max(get_vec3(material_params, MaterialRecord.ATTENUATION), 1e-20)
    distance = fast_max(material_params[MaterialRecord.DISTANCE], 1e-20)
    return ti.select(transmittance < 1, -ti.log(transmittance) / distance, 0.0)


@ti.func
def eval_transmittance(distance: float, sigma_a: vec3) -> vec3:
    transmittance = vec3(1)
    if sigma_a.sum() > 0:
        transmittance = ti.exp(-fast_min(fast_min(distance, 1e12) * sigma_a, 80.0))
    return transmittance


@ti.func
def apply_absorption(scene: Template, path: Template, vertex: Template, distance: float):
    """Attenuate `path` over the segment that ends at `vertex`.

    A back-face hit on a solid implies that the segment was inside it, even if the path began there
    or has left a nested solid.
    """
    submesh_index = vertex.point.submesh_index
    if not vertex.front and has_interior_medium(scene, submesh_index, vertex.material_params):
        path.sigma_a = eval_sigma_a(vertex.material_params)
    path.throughput *= eval_transmittance(distance, path.sigma_a)
