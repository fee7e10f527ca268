"""Light probes: points on the scene's surfaces, with the emitters' unoccluded irradiance there.

They determine the light selection pmf, the number of RIS candidates and whether to use the light
tree. They affect only variance.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from taichi_pt.compiler.geometry.instances import InstanceSet
from taichi_pt.compiler.geometry.submesh import Submesh
from taichi_pt.compiler.lights.emitter_list import EmitterList, Proxies
from taichi_pt.kernels.lights.shape_sampling import SOLID_ANGLE_THRESHOLD
from taichi_pt.scene.bounds import compute_bounds, iter_bounding_spheres
from taichi_pt.util.validation import Array

_PROBE_COUNT = 128
_PROBES_PER_INSTANCE_SET = 16


class SurfaceSamples(NamedTuple):
    positions: Array
    normals: Array


class LightProbes(NamedTuple):
    """A deviation is the standard deviation of one light sample divided by its mean."""

    positions: Array
    irradiance: Array
    deviation: Array  # when emitters are selected by power and sampled by area
    residual_deviation: Array  # what ideal selection and solid-angle sampling would leave of that


def sample_receivers(
    submeshes: Sequence[Submesh], instance_sets: Iterable[InstanceSet]
) -> SurfaceSamples:
    """Choose the probes' locations. They need only be representative, so moves are ignored."""
    rng, blocks = np.random.default_rng(0), [Proxies(np.zeros((0, 3, 3)), np.zeros(0))]
    face_counts = np.array([submesh.face_count for submesh in submeshes])
    counts = rng.multinomial(_PROBE_COUNT, face_counts / face_counts.sum()) if submeshes else ()
    for submesh, count in zip(submeshes, counts, strict=True):
        if count:
            blocks.append(_get_proxies(submesh, rng.integers(submesh.face_count, size=count), rng))
    for instance_set in filter(len, instance_sets):
        boxes = instance_set.boxes[rng.integers(len(instance_set), size=_PROBES_PER_INSTANCE_SET)]
        blocks.append(Proxies(boxes[:, [0, 1, 1]], np.zeros(len(boxes))))
    return _sample_proxies(Proxies._make(map(np.concatenate, zip(*blocks, strict=True))), rng)


def compute_light_probes(receivers: SurfaceSamples, emitters: EmitterList) -> LightProbes:
    positions, normals = receivers
    if not len(positions):
        return LightProbes(np.zeros((1, 3)), np.full(1, emitters.power), *np.zeros((2, 1)))
    if not emitters.power:
        return LightProbes(positions, *np.zeros((3, len(positions))))

    # Two samples on each emitter estimate the variance within emitters.
    proxies = Proxies._make(array.repeat(2, axis=0) for array in emitters.probe_emitters)
    light_positions, light_normals = _sample_proxies(proxies, np.random.default_rng(0))
    # Both cosines are multiplied by the distance.
    cos_receiver = normals @ light_positions.T - (positions * normals).sum(axis=1)[:, None]
    cos_emitter = (light_positions * light_normals).sum(axis=1) - positions @ light_normals.T
    distances_squared = _compute_distances_squared(positions, light_positions)
    samples = cos_receiver * np.abs(cos_emitter) / (distances_squared * distances_squared + 1e-24)
    samples = np.maximum(samples * np.sign(samples.sum(axis=1, keepdims=True)), 0)  # brighter side
    means, first, second = samples.mean(axis=1) + 1e-30, samples[:, ::2], samples[:, 1::2]
    is_area_sampled = ~_use_solid_angle_sampling(positions, emitters)
    differences = (first - second) ** 2 / (first + second + 1e-30) * is_area_sampled
    # This equals the relative variance while that is small, but saturates at 2.
    saturated = differences.mean(axis=1) / means
    residual_deviation = np.sqrt(saturated / np.maximum(1 - saturated / 2, 0.01))
    deviation = samples.std(axis=1) / means
    return LightProbes(positions, means * emitters.power / 2, deviation, residual_deviation)


def _get_proxies(submesh: Submesh, faces: Array, rng: np.random.Generator) -> Proxies:
    radii = np.broadcast_to(submesh.proxy_radii, submesh.face_count)[faces]
    if submesh.device_points:  # to avoid a readback, use random points within its bounds
        low, high = compute_bounds(iter_bounding_spheres([submesh.shape], read_back=False))
        vertices = rng.uniform(low, high, (len(faces), 3))[:, None].repeat(3, axis=1)
    else:
        vertices = submesh.geometry.vertices[submesh.get_proxy_indices(faces)]
    return Proxies((vertices - submesh.frame.center) / submesh.frame.scale, radii)


def _use_solid_angle_sampling(positions: Array, emitters: EmitterList) -> Array:
    """Return whether each of `positions` samples each of the probe emitters by solid angle."""
    vertices, radii = emitters.probe_emitters
    a, b, c = vertices.transpose(1, 0, 2)
    areas, centroids = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2, (a + b + c) / 3
    is_large = areas > SOLID_ANGLE_THRESHOLD * _compute_distances_squared(positions, centroids)
    return np.asarray(emitters.is_whole_primitive & ((radii > 0) | is_large))


def _compute_distances_squared(a: Array, b: Array) -> Array:
    """Return the squared distance from each point of `a` to each point of `b`."""
    return np.asarray((a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T)


def _sample_proxies(proxies: Proxies, rng: np.random.Generator) -> SurfaceSamples:
    """Return a random point on each proxy. A degenerate triangle gets a random normal."""
    vertices = proxies.vertices.astype(np.float64)
    barycentrics = rng.dirichlet((1, 1, 1), len(vertices))
    normals = np.cross(vertices[:, 1] - vertices[:, 0], vertices[:, 2] - vertices[:, 0])
    is_triangle = (vertices[:, 1] != vertices[:, 2]).any(axis=1, keepdims=True)
    normals = np.where(is_triangle, normals, rng.normal(size=normals.shape))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    positions = np.einsum("fc,fcx->fx", barycentrics, vertices) + proxies.radii[:, None] * normals
    return SurfaceSamples(positions, normals)
