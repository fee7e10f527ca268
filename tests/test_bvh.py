"""BVH traversal compared with brute force, in every node format that the backend supports."""

import numpy as np
import pytest
import trimesh
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taichi_pt import device
from taichi_pt.benchmarks.bvh import build_standalone_bvh, cast_rays
from taichi_pt.compiler.geometry.bvh import TUNINGS
from taichi_pt.compiler.geometry.sorting import sort_by_keys
from taichi_pt.kernels.bvh.children import NO_CHILD
from taichi_pt.kernels.layout.geometry import Primitive

pytestmark = [pytest.mark.rendering, pytest.mark.usefixtures("kernels")]


@pytest.fixture(params=["cpu", "vulkan", "cuda"])
def tuning(request):
    if device.get_adapter().backend not in ("cpu", request.param):
        pytest.skip("only the CPU is known to run every backend's node format")
    return TUNINGS[request.param]


def upload_mesh(vertices, faces):
    return device.upload_array(np.float32(vertices)), device.upload_array(np.int32(faces))


def make_triangle_soup(triangles):
    return triangles.reshape(-1, 3), np.arange(triangles.size // 3).reshape(-1, 3)


def trace_hit_distances(bvh, origins, directions):
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    rays = np.hstack(np.broadcast_arrays(origins, directions), dtype=np.float32)
    distances = np.zeros(len(rays), np.float32)
    cast_rays(*bvh, len(rays), rays.ravel(), distances)
    return np.where(distances > 1e29, np.inf, distances)


def intersect_brute_force(triangles, origins, directions):
    """Return Möller-Trumbore distances in float64, and a mask of rays too close to an edge."""
    triangles = np.float32(triangles).astype(float)
    d = (directions / np.linalg.norm(directions, axis=1, keepdims=True))[:, None]
    edge1, edge2 = triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]
    s, p = origins[:, None] - triangles[:, 0], np.cross(d, edge2)
    q = np.cross(s, edge1)
    with np.errstate(all="ignore"):
        u, v, t = ((a * b).sum(2) / (p * edge1).sum(2) for a, b in ((s, p), (d, q), (edge2, q)))
        min_barycentric = np.minimum(np.minimum(u, v), 1 - u - v)
        rounding_error = 2e-6 * np.linalg.norm(edge1 + edge2, axis=1) / np.abs((p * edge1).sum(2))
        is_ambiguous = (
            (np.abs(min_barycentric) < 1e-4 + rounding_error) & (t > 0) & np.isfinite(t)
        ).any(axis=1)
        return np.where((min_barycentric >= 0) & (t > 0), t, np.inf).min(axis=1), is_ambiguous


def assert_matches_brute_force(triangles, tuning, rng, only_sah=False):
    vertices, indices = upload_mesh(*make_triangle_soup(triangles))
    bvh = build_standalone_bvh(vertices, indices, tuning, only_sah)
    face_indices = bvh.primitives.to_numpy()[Primitive.FACE :: Primitive.SIZE]
    assert np.array_equal(np.sort(face_indices), np.arange(len(triangles)))
    origins = rng.uniform(-1.5, 1.5, (400, 3))
    directions = triangles[rng.integers(len(triangles), size=400)].mean(axis=1) - origins
    directions[:100] = rng.normal(size=(100, 3))
    origins[100:160] += directions[100:160] * (1 - np.tile(np.eye(3), (20, 1)))  # axis-aligned
    directions[100:160] *= np.tile(np.eye(3), (20, 1))
    expected, is_ambiguous = intersect_brute_force(triangles, origins, directions)
    actual = trace_hit_distances(bvh, origins, directions)
    assert np.isfinite(expected[~is_ambiguous]).sum() > 50
    assert np.allclose(actual[~is_ambiguous], expected[~is_ambiguous], rtol=1e-3, atol=1e-5)
    return bvh


def make_random_triangles(rng, count):
    sizes = 10 ** rng.uniform(-2, -0.5, (count, 1, 1))
    return rng.uniform(-0.6, 0.6, (count, 1, 3)) + sizes * rng.uniform(-1, 1, (count, 3, 3))


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 2**32), triangle_count=st.sampled_from([1, 2, 3, 5, 9, 70, 1500, 6000]))
def test_traversal_matches_brute_force(tuning, seed, triangle_count):
    rng = np.random.default_rng(seed)
    assert_matches_brute_force(make_random_triangles(rng, triangle_count), tuning, rng)


def test_reference_sah_bvh_matches_brute_force():
    tuning, rng = TUNINGS[device.get_adapter().backend], np.random.default_rng(0)
    assert_matches_brute_force(make_random_triangles(rng, 700), tuning, rng, only_sah=True)


def test_traversal_with_coincident_and_degenerate_triangles_matches_brute_force(tuning):
    rng = np.random.default_rng(1)
    regular = make_random_triangles(rng, 20)
    points, lines = regular[:, [0, 0, 0]], regular[:, [0, 1, 1]]
    assert_matches_brute_force(np.vstack([points, *[regular] * 100, lines]), tuning, rng)


def compute_max_stack_depth(nodes, tuning):
    """Return the maximum number of stack entries that any traversal of `nodes` can need."""
    node_data = nodes.to_numpy().view(np.int32)
    children = (
        node_data.reshape(-1, 56)[:, 48:]
        if tuning.width == 8
        else node_data.reshape(-1, 16)[:, 12:]
    )

    def compute_subtree_depth(node):
        valid_children = children[node][children[node] != NO_CHILD]
        return (
            len(valid_children)
            - 1
            + max(
                (compute_subtree_depth(child) for child in valid_children if child >= 0), default=0
            )
        )

    return compute_subtree_depth(0)


@pytest.mark.parametrize("top_cluster_count", [1, 4096], ids=["clustered", "split"])
def test_bvh_of_nested_triangles_fits_traversal_stack(tuning, top_cluster_count, monkeypatch):
    """Each triangle is 4% smaller than the previous one, so an unconstrained BVH is very deep."""
    monkeypatch.setattr("taichi_pt.compiler.geometry.bvh._MAX_TOP_CLUSTERS", top_cluster_count)
    rng, triangles = np.random.default_rng(2), np.eye(3) * 0.96 ** np.arange(300)[:, None, None]
    vertices, indices = upload_mesh(*make_triangle_soup(triangles))
    default_tuning, tuning = tuning, tuning._replace(stack=16)
    assert (
        compute_max_stack_depth(
            build_standalone_bvh(vertices, indices, default_tuning).nodes, default_tuning
        )
        > tuning.stack
    )
    bvh = build_standalone_bvh(vertices, indices, tuning)
    assert compute_max_stack_depth(bvh.nodes, tuning) <= tuning.stack
    directions = rng.uniform(0.2, 1, (200, 3))
    expected = 0.96**299 * np.linalg.norm(directions, axis=1) / directions.sum(axis=1)
    actual = trace_hit_distances(bvh, np.zeros(3), directions)
    assert np.allclose(actual, expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("scale", [(1, 1, 1), (1, 0.002, 0.3)])
def test_traversal_is_watertight_at_vertices_and_edges(tuning, scale):
    rng, sphere = np.random.default_rng(3), trimesh.creation.icosphere(3)
    rotation = trimesh.transformations.random_rotation_matrix(rng.random(3))[:3, :3]
    points = np.float32(0.6 * sphere.vertices * scale @ rotation + 0.3).astype(float)
    faces = np.array([np.roll(face, rng.integers(3)) for face in sphere.faces])
    vertices, indices = upload_mesh(points, faces)
    bvh = build_standalone_bvh(vertices, indices, tuning)
    endpoints = points[sphere.edges_unique[rng.integers(len(sphere.edges_unique), size=60_000)]]
    edge_fractions = rng.random((len(endpoints), 1)) * (rng.random((len(endpoints), 1)) < 0.7)
    origins = np.float32(rng.uniform(-0.2, 0.2, (len(endpoints), 3)) * scale @ rotation + 0.3)
    directions = endpoints[:, 0] + edge_fractions * (endpoints[:, 1] - endpoints[:, 0]) - origins
    assert np.isfinite(trace_hit_distances(bvh, origins, directions)).all()


@pytest.mark.parametrize("key_count", [1, 1023, 5000])
def test_sort_by_two_keys_is_stable(key_count):
    rng = np.random.default_rng(key_count)
    low_keys, high_keys = (
        np.int32(rng.integers(50, size=key_count) * 20_000_003) for _ in range(2)
    )
    order = sort_by_keys(
        *map(device.upload_array, (np.arange(key_count, dtype=np.int32), low_keys, high_keys))
    )
    assert np.array_equal(order.to_numpy(), np.lexsort((low_keys, high_keys)))
