"""Warps, Sobol points and light samplers, tested against their pdfs."""

import numpy as np
import pytest
import taichi as ti
from compiler_helpers import compile_scene
from helpers import compute_chi_square_p_value, make_square
from scipy import stats

import taichi_pt as pt
from taichi_pt.kernels.layout.arguments import SceneView
from taichi_pt.kernels.layout.lights import LightRecord
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.kernels.lights.sampler import sample_light_candidate
from taichi_pt.kernels.math import Floats, Ints, Template, store3, uvec2, vec2, vec3
from taichi_pt.kernels.sampling import sobol, warps
from taichi_pt.kernels.sampling.angles import fast_atan2, fast_sincos

pytestmark = [pytest.mark.rendering, pytest.mark.usefixtures("kernels")]
SAMPLE_COUNT = 200_000
SIGNIFICANCE = 1e-3
UNIFORM = np.random.default_rng(0).random((SAMPLE_COUNT, 2), np.float32)
BITS = np.random.default_rng(1).integers(-(2**31), 2**31, 2 * SAMPLE_COUNT, np.int32)


@ti.kernel
def apply_warp(warp_name: Template, u: Floats, count: int, outputs: Floats):
    for i in range(count):
        point = vec2(u[2 * i], u[2 * i + 1])
        result = vec3(warps.sample_disk(point), 0)
        if ti.static(warp_name == "cap"):
            result = warps.disk_to_cap(result.xy, 0.3)
        if ti.static(warp_name == "gaussian"):
            result = vec3(warps.sample_gaussian(point), 0)
        if ti.static(warp_name == "triangle"):
            result = warps.sample_triangle(point)
        store3(outputs, 3 * i, result)


def draw_warped_samples(warp_name):
    outputs = np.zeros((SAMPLE_COUNT, 3), np.float32)
    apply_warp(warp_name, UNIFORM.ravel(), SAMPLE_COUNT, outputs.reshape(-1))
    return outputs.astype(float).T


def compute_uniformity_p_value(a, b):
    counts = np.histogram2d(a, b, 24, [(-1e-6, 1 + 1e-6)] * 2)[0]
    assert counts.sum() == len(a)
    return compute_chi_square_p_value(counts, np.full(counts.shape, len(a) / counts.size))


def compute_azimuth_fraction(x, y):
    return np.arctan2(y, x) / (2 * np.pi) + 0.5


def test_disk_warp_is_uniform():
    x, y, _ = draw_warped_samples("disk")
    assert compute_uniformity_p_value(x**2 + y**2, compute_azimuth_fraction(x, y)) > SIGNIFICANCE
    # a wrong pdf must fail
    assert (
        compute_uniformity_p_value((x**2 + y**2) ** 0.97, compute_azimuth_fraction(x, y))
        < SIGNIFICANCE
    )


def test_cap_warp_is_uniform():
    x, y, z = draw_warped_samples("cap")
    assert np.allclose(x**2 + y**2 + z**2, 1, atol=1e-5)
    assert compute_uniformity_p_value((1 - z) / 0.3, compute_azimuth_fraction(x, y)) > SIGNIFICANCE


def test_gaussian_warp_matches_truncated_normal():
    x, y, _ = draw_warped_samples("gaussian")
    assert (
        compute_uniformity_p_value(
            stats.chi2.cdf(x**2 + y**2, 2) / stats.chi2.cdf(16, 2), compute_azimuth_fraction(x, y)
        )
        > SIGNIFICANCE
    )


def test_triangle_warp_is_uniform():
    a, b, c = draw_warped_samples("triangle")
    assert np.allclose(a + b + c, 1, atol=1e-6)
    assert compute_uniformity_p_value((a + b) ** 2, a / (a + b)) > SIGNIFICANCE


@ti.kernel
def generate_sobol_points(seed: ti.u32, count: int, outputs: Floats):
    for i in range(count):
        u = sobol.u32_to_unit_float(sobol.sobol_2d(sobol.reverse_bits(ti.u32(i)), seed))
        outputs[2 * i], outputs[2 * i + 1] = u


@ti.kernel
def generate_sobol_over_seeds(index: ti.u32, count: int, outputs: Floats):
    for i in range(count):
        reversed_index = sobol.reverse_bits(index)
        outputs[4 * i], outputs[4 * i + 1] = sobol.u32_to_unit_float(
            sobol.sobol_2d(reversed_index, ti.u32(i))
        )
        outputs[4 * i + 2], outputs[4 * i + 3] = sobol.u32_to_unit_float(
            sobol.sobol_2d(reversed_index, ti.u32(i + 1))
        )


@pytest.mark.parametrize("seed", [0, 1, 0xDEADBEEF])
def test_sobol_has_one_point_per_elementary_interval(seed):
    points = np.zeros((512, 2), np.float32)
    generate_sobol_points(seed, 512, points.reshape(-1))
    for block in (points[:256], points[256:]):
        for bits in range(9):
            cells = (block * [2**bits, 2 ** (8 - bits)]).astype(int)
            assert len(np.unique(cells, axis=0)) == 256


@pytest.mark.parametrize("index", [0, 5])
def test_sobol_point_is_uniform_and_independent_across_seeds(index):
    points = np.zeros((SAMPLE_COUNT, 4), np.float32)
    generate_sobol_over_seeds(index, SAMPLE_COUNT, points.reshape(-1))
    for a, b in ((0, 1), (0, 2), (1, 3), (1, 2)):
        assert compute_uniformity_p_value(points[:, a], points[:, b]) > SIGNIFICANCE


@ti.kernel
def draw_lights(
    features: Template,
    vertices: Floats,
    materials: Floats,
    scene_data: Ints,
    texels: Ints,
    lights: Ints,
    params: Floats,
    environment: Floats,
    bits: Ints,
    count: int,
    outputs: Floats,
):
    scene = ti.static(
        SceneView(
            None,
            features,
            vertices=vertices,
            materials=materials,
            scene_data=scene_data,
            texels=texels,
            lights=lights,
            params=params,
            environment=environment,
        )
    )
    for i in range(count):
        u = uvec2(ti.u32(bits[2 * i]), ti.u32(bits[2 * i + 1]))
        light = sample_light_candidate(scene, vec3(0.1, 0.2, 0.3), vec3(0, 0, 1), u)
        store3(outputs, 7 * i, light.direction)
        outputs[7 * i + 3], outputs[7 * i + 4] = light.face, light.inverse_pdf
        outputs[7 * i + 5], outputs[7 * i + 6] = light.t_max, light.radiance[1]


def draw_light_samples(scene, light_sampling="auto"):
    """Return rows of (direction, face, inverse pdf, t_max, green), the geometry and the view."""
    geometry, view = compile_scene(scene, light_sampling)
    buffers, outputs = geometry.buffers, np.zeros((SAMPLE_COUNT, 7), np.float32)
    shading = (
        buffers.vertices,
        buffers.materials,
        buffers.scene_data,
        buffers.texels,
        buffers.lights,
    )
    draw_lights(
        view.features,
        *shading,
        view.params,
        view.environment_map,
        BITS,
        SAMPLE_COUNT,
        outputs.reshape(-1),
    )
    return outputs, geometry, view


def test_emitter_sampling_selects_by_power_then_by_area():
    rng = np.random.default_rng(2)
    vertices = rng.normal(size=(60, 3, 3)) * np.geomspace(0.03, 1, 60)[:, None, None]
    vertices += rng.normal(size=(60, 1, 3)) + (0, 0, 1)
    faces = np.arange(90).reshape(30, 3)
    dim = pt.Mesh((vertices[::2].reshape(-1, 3), faces), pt.Emissive(1, 2), smooth=False)
    bright = pt.Mesh((vertices[1::2].reshape(-1, 3), faces), pt.Emissive(1, 5), smooth=False)
    outputs, geometry, _ = draw_light_samples(pt.Scene(dim, bright), "area")

    vertices = (np.vstack([vertices[::2], vertices[1::2]]) - geometry.center) / geometry.scale
    edges = vertices[:, 1:] - vertices[:, :1]
    area_normals = np.cross(edges[:, 0], edges[:, 1]) / 2
    areas = np.linalg.norm(area_normals, axis=1)
    pmf = areas * np.repeat([2, 5], 30) / (areas @ np.repeat([2, 5], 30))
    face = outputs[:, 3].astype(int)
    assert (
        compute_chi_square_p_value(np.bincount(face, minlength=60), SAMPLE_COUNT * pmf)
        > SIGNIFICANCE
    )

    # undo the shortening of the shadow ray
    to_light = outputs[:, :3] * outputs[:, 5:6] / (1 - 1e-4)
    a, b = np.einsum(
        "nx,nxe->en", to_light + (0.1, 0.2, 0.3) - vertices[face, 0], np.linalg.pinv(edges)[face]
    )
    assert (
        compute_uniformity_p_value(np.clip((a + b) ** 2, 0, 1), np.clip(a / (a + b), 0, 1))
        > SIGNIFICANCE
    )
    solid_angle = (
        np.abs((to_light * area_normals[face]).sum(axis=1)) / np.linalg.norm(to_light, axis=1) ** 3
    )
    assert np.allclose(outputs[:, 4], solid_angle / pmf[face], rtol=1e-2, atol=1e-4)


def test_light_tree_matches_reported_pmf_and_approximates_contribution():
    rng = np.random.default_rng(4)
    vertices = rng.normal(size=(300, 3, 3)) * 1e-3 + rng.uniform(-1, 1, (300, 1, 3))
    emitters = vertices.reshape(-1, 3), np.arange(900).reshape(-1, 3)
    scene = pt.Scene(
        pt.Mesh(emitters, pt.Emissive(), smooth=False), pt.Mesh(make_square(), smooth=False)
    )
    outputs, geometry, view = draw_light_samples(scene)
    assert view.params.to_numpy()[KernelParams.LIGHT_TREE]

    vertices = (vertices - geometry.center) / geometry.scale
    to_lights = vertices.mean(axis=1) - (0.1, 0.2, 0.3)
    area_normals = np.cross(vertices[:, 1] - vertices[:, 0], vertices[:, 2] - vertices[:, 0]) / 2
    face = outputs[:, 3].astype(int)
    solid_angle = np.abs((outputs[:, :3] * area_normals[face]).sum(axis=1)) / outputs[:, 5] ** 2
    pmf, counts = solid_angle / outputs[:, 4], np.bincount(face, minlength=300)
    expected = np.array(
        [SAMPLE_COUNT * np.median(pmf[face == k]) if counts[k] else 0 for k in range(300)]
    )
    assert expected.sum() == pytest.approx(SAMPLE_COUNT, rel=2e-3)
    assert compute_chi_square_p_value(counts, expected) > SIGNIFICANCE
    ideal = (
        np.linalg.norm(area_normals, axis=1)
        * np.maximum(to_lights[:, 2], 0)
        / (to_lights**2).sum(1) ** 1.5
    )
    assert np.abs(counts / SAMPLE_COUNT - ideal / ideal.sum()).sum() / 2 < 0.25


def test_near_triangle_sampling_is_uniform_in_solid_angle():
    vertices = np.array([(-1, -1, -1), (1, -0.5, 0), (-0.3, 1, 1.0)])
    outputs, geometry, _ = draw_light_samples(
        pt.Scene(pt.Mesh((vertices, [(0, 1, 2)]), pt.Emissive(), smooth=False))
    )
    directions = np.random.default_rng(5).normal(size=(8 * SAMPLE_COUNT, 3))
    to_barycentrics = np.linalg.inv((vertices - geometry.center) / geometry.scale - (0.1, 0.2, 0.3))
    inside = directions[(directions @ to_barycentrics > 0).all(axis=1)]
    assert np.allclose(outputs[:, 4], 4 * np.pi * len(inside) / len(directions), rtol=0.02)
    actual, reference = (
        w / w.sum(axis=1)[:, None]
        for w in (outputs[:, :3] @ to_barycentrics, inside @ to_barycentrics)
    )
    for corner in range(3):
        assert stats.ks_2samp(actual[:, corner], reference[:, corner]).pvalue > SIGNIFICANCE


def test_studio_light_sampling_is_uniform_in_cones():
    outputs, _, view = draw_light_samples(pt.Scene(pt.Mesh(make_square(), smooth=False)))
    records = view.params.to_numpy()[KernelParams.LIGHTS :].reshape(-1, LightRecord.SIZE)
    axes = records[:, LightRecord.DIRECTION : LightRecord.DIRECTION + 3]
    light_indices = (outputs[:, :3] @ axes.T).argmax(axis=1)
    assert (
        compute_chi_square_p_value(
            np.bincount(light_indices), SAMPLE_COUNT * records[:, LightRecord.PMF]
        )
        > SIGNIFICANCE
    )
    for k, record in enumerate(records):
        axis, one_minus_cos_max = axes[k], record[LightRecord.ONE_MINUS_COS_ANGLE]
        tangent = np.cross(axis, (0, 1, 0))
        x, y, z = (
            outputs[light_indices == k, :3] @ np.array([tangent, np.cross(axis, tangent), axis]).T
        ).T
        assert (
            compute_uniformity_p_value(
                np.clip((1 - z) / one_minus_cos_max, 0, 1), compute_azimuth_fraction(x, y)
            )
            > SIGNIFICANCE
        )
        assert np.allclose(
            outputs[light_indices == k, 4],
            2 * np.pi * one_minus_cos_max * SAMPLE_COUNT / len(z),
            rtol=0.02,
        )


def test_sphere_light_sampling_is_uniform_in_cone():
    outputs, _, _ = draw_light_samples(
        pt.Scene(pt.Spheres([(0, 0, -9), (0, 0, 9)], [1, 0], pt.Emissive()))
    )
    to_light = np.array([0, 0, -0.9]) - (0.1, 0.2, 0.3)  # in render space, where the radius is 0.1
    axis, one_minus_cos_max = (
        to_light / np.linalg.norm(to_light),
        1 - np.sqrt(1 - 0.01 / (to_light @ to_light)),
    )
    tangent = np.cross(axis, (0, 1, 0))
    x, y, z = (outputs[:, :3] @ np.array([tangent, np.cross(axis, tangent), axis]).T).T
    assert (
        compute_uniformity_p_value(
            np.clip((1 - z) / one_minus_cos_max, 0, 1), compute_azimuth_fraction(x, y)
        )
        > SIGNIFICANCE
    )
    assert np.allclose(outputs[:, [4, 6]], 2 * np.pi * one_minus_cos_max, rtol=1e-4)


def test_environment_sampling_matches_reported_pdf():
    image = np.random.default_rng(3).random((8, 16, 1)) ** 6
    outputs, _, _ = draw_light_samples(
        pt.Scene(pt.Mesh(make_square(), smooth=False), environment=pt.Environment(image))
    )
    polar = np.arccos(outputs[:, 1])
    cells = (polar / np.pi * 8).astype(int) * 16 + (
        compute_azimuth_fraction(-outputs[:, 2], outputs[:, 0]) * 16
    ).astype(int)
    pmf = 2 * np.pi**2 * np.sin(polar) / (outputs[:, 4] * 128)
    counts = np.bincount(cells, minlength=128)[:128]
    expected = np.array(
        [SAMPLE_COUNT * np.median(pmf[cells == k]) if counts[k] else 0 for k in range(128)]
    )
    assert expected.sum() == pytest.approx(SAMPLE_COUNT, rel=1e-3)
    assert compute_chi_square_p_value(counts, expected) > SIGNIFICANCE
    assert np.corrcoef(counts, image.ravel())[0, 1] > 0.8
    assert (
        compute_uniformity_p_value(
            polar / np.pi * 8 % 1, compute_azimuth_fraction(-outputs[:, 2], outputs[:, 0]) * 16 % 1
        )
        > SIGNIFICANCE
    )


@ti.kernel
def eval_trigonometry(angles: Floats, outputs: Floats):
    for i in angles:
        p = fast_sincos(angles[i])
        store3(outputs, 3 * i, vec3(p, fast_atan2(1e-9 * p[1], 1e-9 * p[0])))


def test_fast_trigonometry_matches_numpy():
    angles = np.linspace(-np.pi, np.pi, 8001, dtype=np.float32)
    outputs = np.zeros((len(angles), 3), np.float32)
    eval_trigonometry(angles, outputs.reshape(-1))
    assert np.abs(outputs[:, 0] + 1j * outputs[:, 1] - np.exp(1j * angles)).max() < 1e-6
    assert np.abs(outputs[:, 2] - angles)[1:-1].max() < 1e-6
