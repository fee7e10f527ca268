"""Every BSDF: chi-square tests of sampling, two-sided energy bounds, and closed forms."""

import numpy as np
import pytest
import taichi as ti
from helpers import compute_chi_square_p_value
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import taichi_pt as pt
from taichi_pt.benchmarks.geometry_readback import compile_geometry
from taichi_pt.kernels.bsdf.bsdf import (
    eval_ris_correction,
    eval_ris_target,
    sample_bsdf,
    setup_lobes,
)
from taichi_pt.kernels.bsdf.records import MultiLobeBsdf
from taichi_pt.kernels.geometry.records import SurfacePoint
from taichi_pt.kernels.layout.arguments import SceneView
from taichi_pt.kernels.layout.features import Features
from taichi_pt.kernels.layout.materials import MaterialRecord
from taichi_pt.kernels.math import Floats, Template, load3, store3, vec2, vec3
from taichi_pt.kernels.sampling.warps import sample_disk
from taichi_pt.kernels.textures.parameters import eval_material_params

pytestmark = [pytest.mark.rendering, pytest.mark.usefixtures("kernels")]
SAMPLE_COUNT = 200_000
UNIFORM = np.random.default_rng(0).random((SAMPLE_COUNT, 4), np.float32)
FEATURES = Features(
    conductor=True,
    oren_nayar_phong=True,
    principled=True,
    glass=True,
    coated=True,
    normal_maps=True,
)


@ti.kernel
def run_bsdf(
    is_sampling: Template,
    materials: Floats,
    albedos: Floats,
    front: int,
    wo: vec3,
    tilted_normal: vec3,
    count: int,
    inputs: Floats,
    outputs: Floats,
):
    scene = ti.static(SceneView(None, FEATURES, materials=materials, albedos=albedos))
    for i in range(count):
        bsdf = MultiLobeBsdf(
            material_type=int(materials[MaterialRecord.TYPE]),
            is_camera_vertex=front,
            unmapped=tilted_normal,
            coat_normal=tilted_normal,
        )
        setup_lobes(
            scene,
            0,
            eval_material_params(scene, SurfacePoint(), MaterialRecord.PARAMETER_COUNT),
            vec3(1),
            front,
            wo,
            bsdf,
        )
        if ti.static(is_sampling):
            disk = sample_disk(vec2(inputs[4 * i], inputs[4 * i + 1]))
            sample = sample_bsdf(
                FEATURES, bsdf, wo, disk, vec2(inputs[4 * i + 2], inputs[4 * i + 3])
            )
            store3(outputs, 7 * i, sample.wi)
            store3(outputs, 7 * i + 3, sample.weight)
            outputs[7 * i + 6] = sample.pdf
        else:
            wi = load3(inputs, 3 * i)
            target = eval_ris_target(FEATURES, bsdf, wo, wi)
            store3(outputs, 7 * i + 3, target.value * eval_ris_correction(FEATURES, bsdf, wo, wi))
            outputs[7 * i + 6] = target.pdf


def make_direction(cosine, azimuth=0.7):
    sine = np.sqrt(1 - np.square(cosine))
    return np.stack(np.broadcast_arrays(sine * np.cos(azimuth), sine * np.sin(azimuth), cosine), -1)


class BsdfHarness:
    """`tilt` is the cosine between the shading normal and both the coat's and the unmapped one."""

    def __init__(self, material, cosine, front=True, tilt=1.0, azimuth=0.7):
        buffers = compile_geometry([pt.Plane(material=material)]).buffers
        self.wo = make_direction(cosine, azimuth)
        self._arguments = (
            buffers.materials,
            buffers.albedos,
            front,
            vec3(self.wo),
            vec3(make_direction(tilt, 1)),
        )

    def _run_kernel(self, is_sampling, inputs):
        outputs = np.zeros((len(inputs), 7), np.float32)
        run_bsdf(
            is_sampling,
            *self._arguments,
            len(outputs),
            np.float32(inputs).ravel(),
            outputs.reshape(-1),
        )
        outputs = outputs.astype(float)
        return outputs[:, :3], outputs[:, 3:6], outputs[:, 6]

    def draw_samples(self, count=SAMPLE_COUNT):
        return self._run_kernel(True, UNIFORM[:count])

    def eval_directions(self, directions):
        return self._run_kernel(False, directions)[1:]

    def estimate_albedo(self, ior=1.0):
        """Return the directional albedo, undoing the scaling of refracted radiance by `ior`."""
        wi, weight, _ = self.draw_samples()
        return (weight * np.where(wi[:, 2:] < 0, ior**2, 1)).mean(axis=0)


def make_conductor(roughness):
    return pt.Metal(
        eta=(0.16, 0.12, 1.4), k=(4.8, 3.1, 1.6), roughness=roughness, multiscatter=False
    )


ALL_LOBES_MATERIAL = pt.Principled(
    (0.9, 0.5, 0.2), 0.3, 0.5, specular=0.7, specular_color=(1, 2, 0.5), transmission=0.5,
    clearcoat=0.8, clearcoat_roughness=0.4, sheen_color=(0.2, 0.5, 0.9),
)  # fmt: skip
BSDF_CASES = {
    "Lambert": (pt.Diffuse(0.5), 0.5),
    "Oren-Nayar": (pt.Diffuse((0.9, 0.5, 0.1), 0.8), 0.3),
    "Phong": (pt.Phong(0.3, 0.6, 20), 0.4),
    "broad Phong": (pt.Phong(0, 1, 1), 0.9),
    **{f"metal {r}": (make_conductor(r), c)
       for r, c in [(0.39, 0.8), (0.55, 0.2), (0.7, 1), (1, 0.6), (0.84, 0.03)]},
    "glass entered": (pt.Glass(1.5, 0.6), 0.6),
    "glass left": (pt.Glass(1.5, 0.6), 0.8, False),
    "glass past the critical angle": (pt.Glass(1.5, 0.7), 0.3, False),
    "bubble": (pt.Glass(0.7, 0.8), 0.7),
    "plastic": (pt.Principled((0.8, 0.2, 0.1), 0, 0.4), 0.3),
    "principled metal": (pt.Principled((0.8, 0.2, 0.1), 1, 0.5), 0.7),
    "thin wall": (pt.Principled(0.8, 0, 0.5, transmission=1, thin=True), 0.5),
    "tilted coat": (pt.Principled(0.1, 0, 1, clearcoat=1, clearcoat_roughness=0.4), 0.6, True, 0.9),
    "mirror coat": (pt.Principled(0.5, 0, 0.6, clearcoat=1), 0.4),
    "sheen": (pt.Principled(0.2, 0, 1, sheen_color=1), 0.2),
    "everything": (ALL_LOBES_MATERIAL, 0.5),
    "everything from inside": (ALL_LOBES_MATERIAL, 0.8, False),
}  # fmt: skip


@pytest.mark.parametrize("name", BSDF_CASES)
def test_bsdf_samples_match_pdf_and_value(name):
    bsdf = BsdfHarness(*BSDF_CASES[name])
    wi, weight, pdf = bsdf.draw_samples()
    is_non_delta = pdf > 0
    value, density = bsdf.eval_directions(wi[is_non_delta])
    assert np.allclose(density, pdf[is_non_delta], rtol=5e-3, atol=1e-6)
    assert np.allclose(value, weight[is_non_delta] * pdf[is_non_delta, None], rtol=5e-3, atol=1e-6)
    assert name == "mirror coat" or not weight[~is_non_delta].any()

    bins, subdivisions = 24, 24
    steps = (np.arange(bins * subdivisions) + 0.5) / (bins * subdivisions)
    polar = np.pi * steps[:, None]
    grid = make_direction(np.cos(polar), 2 * np.pi * (steps - 0.5))
    mass = bsdf.eval_directions(grid.reshape(-1, 3))[1].reshape(len(steps), -1) * np.sin(polar)
    expected = (
        SAMPLE_COUNT
        * 2
        * np.pi**2
        / mass.size
        * mass.reshape(bins, subdivisions, bins, subdivisions).sum(axis=(1, 3))
    )
    x, y, z = wi[is_non_delta].T
    angles = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
    counts = np.histogram2d(*angles, bins, [(0, np.pi), (-np.pi, np.pi)])[0]
    unbinned = (~is_non_delta).sum(), max(SAMPLE_COUNT - expected.sum(), 0)
    assert (
        compute_chi_square_p_value(np.append(counts, unbinned[0]), np.append(expected, unbinned[1]))
        > 1e-3
    )
    assert (
        compute_chi_square_p_value(counts, expected * np.linspace(0.9, 1.1, bins)) < 1e-3
    )  # a wrong pdf must fail


WHITE_MATERIALS = {
    "Oren-Nayar": lambda r: pt.Diffuse(1, r),
    "metal": lambda r: pt.Metal(color=1, roughness=r),
    "plastic": lambda r: pt.Principled(1, 0, r),
    "dense plastic": lambda r: pt.Principled(1, 0, r, ior=2.4, specular=0.6),
    "half metal": lambda r: pt.Principled(1, 0.5, r),
    "thin wall": lambda r: pt.Principled(1, 0, r, transmission=1, thin=True),
    "coat": lambda r: pt.Principled(1, 1, 0.3, clearcoat=1, clearcoat_roughness=r),
    "sheen": lambda r: pt.Principled(1, 0, 1, sheen_color=1, sheen_roughness=r),
}


@pytest.mark.parametrize("name", WHITE_MATERIALS)
def test_white_bsdf_has_unit_albedo(name):
    for roughness, cosine in [(0, 0.3), (0.25, 0.15), (0.5, 0.9), (0.7, 0.4), (1, 1), (1, 0.1)]:
        assert BsdfHarness(
            WHITE_MATERIALS[name](roughness), cosine
        ).estimate_albedo() == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize("ior", [1, 1.1, 1.5, 2.4])
@pytest.mark.parametrize("front", [True, False])
def test_rough_glass_has_unit_albedo_only_with_multiscatter(ior, front):
    ratio = ior if front else 1 / ior
    for roughness, cosine in [(0, 0.5), (0.3, 0.75), (0.6, 0.9), (0.8, 0.2), (1, 0.5)]:
        bsdf = BsdfHarness(pt.Glass(ior, roughness), cosine, front)
        assert bsdf.estimate_albedo(ratio) == pytest.approx(1, abs=0.012)
        translucent = pt.Principled(1, 0.2, roughness, ior=ior, transmission=0.5, clearcoat=1)
        assert BsdfHarness(translucent, cosine, front).estimate_albedo(ratio) == pytest.approx(
            1, abs=0.02
        )
    assert (
        0.3
        < BsdfHarness(pt.Glass(ior, 1, multiscatter=False), 0.5, front).estimate_albedo(ratio)[0]
        < 0.9
    )


@pytest.mark.parametrize("tilt", [0.98, 0.85, 0.5])
def test_bump_shadowing_conserves_energy(tilt):
    bsdf = BsdfHarness(pt.Diffuse(1, 1e-6), 0.8, tilt=tilt)
    wi, weight, _ = bsdf.draw_samples()
    assert bsdf.estimate_albedo() == pytest.approx(1, abs=0.005)
    assert not weight[wi @ make_direction(tilt, 1) < 0].any()


def test_phong_albedo_matches_colors_and_falls_at_grazing_angles():
    material = pt.Phong((0.1, 0.3, 0.5), (0.9, 0.4, 0), 30)
    assert BsdfHarness(material, 1).estimate_albedo() == pytest.approx((1, 0.7, 0.5), abs=0.005)
    # A narrow lobe's albedo scales with the cosine of the mirror direction.
    assert BsdfHarness(material, 0.6).estimate_albedo() == pytest.approx(
        (0.64, 0.54, 0.5), abs=0.005
    )


def test_oren_nayar_backscatter_matches_closed_form():
    back, forward = BsdfHarness(pt.Diffuse(0.01, 1), 0.5).eval_directions(
        make_direction(0.5, np.array([0.7, 3.84]))
    )[0]
    lambert = 0.01 * 0.5 / np.pi / (1.5 - 2 / (3 * np.pi))  # Fujii's A, at a roughness of 1
    assert back == pytest.approx(lambert * (1 + 0.75 / 0.5), rel=0.01)
    assert forward == pytest.approx(lambert * (1 - 0.75), rel=0.01)


@pytest.mark.parametrize(
    "material", [make_conductor(0.55), pt.Diffuse(0.8, 0.7), pt.Phong(0.2, 0.7, 3)]
)
def test_bsdf_is_reciprocal(material):
    a, b = BsdfHarness(material, 0.3, azimuth=0.2), BsdfHarness(material, 0.8, azimuth=3)
    forward, back = a.eval_directions([b.wo])[0] / b.wo[2], b.eval_directions([a.wo])[0] / a.wo[2]
    assert forward.min() > 0.01 and np.allclose(forward, back, rtol=1e-4)


def eval_fresnel(cosine, ior):
    cos_transmitted = np.sqrt(1 - (1 - cosine**2) / ior**2 + 0j)
    s = (cosine - ior * cos_transmitted) / (cosine + ior * cos_transmitted)
    p = (ior * cosine - cos_transmitted) / (ior * cosine + cos_transmitted)
    return (abs(s) ** 2 + abs(p) ** 2) / 2


@pytest.mark.parametrize("cosine", [1.0, 0.7, 0.2, 0.01])
def test_smooth_conductor_matches_complex_fresnel(cosine):
    wi, weight, pdf = BsdfHarness(make_conductor(0), cosine).draw_samples(64)
    assert np.allclose(wi, make_direction(cosine) * (-1, -1, 1), atol=1e-5) and not pdf.any()
    assert np.allclose(
        weight, eval_fresnel(cosine, np.array([0.16 + 4.8j, 0.12 + 3.1j, 1.4 + 1.6j])), 1e-4
    )


@pytest.mark.parametrize(
    ("cosine", "ratio"), [(1, 1.5), (0.3, 1.5), (0.8, 1 / 1.5), (0.7, 1 / 1.5)]
)
def test_smooth_glass_follows_snell_and_fresnel(cosine, ratio):
    wi, weight, pdf = BsdfHarness(pt.Glass(1.5), cosine, ratio > 1).draw_samples()
    is_transmitted = wi[:, 2] < 0
    assert (
        is_transmitted.mean() == pytest.approx(1 - eval_fresnel(cosine, ratio), abs=0.003)
        and not pdf.any()
    )
    assert np.allclose(wi[is_transmitted, :2], -make_direction(cosine)[:2] / ratio, atol=1e-5)
    assert np.allclose(weight, np.where(is_transmitted, ratio**-2, 1)[:, None], rtol=1e-4)


def test_principled_metal_matches_cook_torrance():
    bsdf, wi = (
        BsdfHarness(pt.Principled((0.9, 0.4, 0.1), 1, 0.5, multiscatter=False), 0.4),
        make_direction(0.7, 3),
    )
    h, a2 = (bsdf.wo + wi) / np.linalg.norm(bsdf.wo + wi), 0.5**4
    distribution = a2 / (np.pi * (h[2] ** 2 * (a2 - 1) + 1) ** 2)
    masking = np.prod([2 * c / (c + np.sqrt(a2 + (1 - a2) * c * c)) for c in (0.4, 0.7)])
    schlick = (0.9, 0.4, 0.1) + np.array([0.1, 0.6, 0.9]) * (1 - wi @ h) ** 5
    assert np.allclose(
        bsdf.eval_directions([wi])[0], distribution * masking * schlick / (4 * 0.4), rtol=1e-4
    )


def test_specular_parameters_scale_f0():
    material = pt.Principled(0, 0, 0, ior=2, specular=0.5, specular_color=(1, 0.5, 20))
    assert BsdfHarness(material, 1).estimate_albedo() == pytest.approx(
        (0.5 / 9, 0.25 / 9, 0.5), rel=1e-3
    )
    assert BsdfHarness(
        pt.Principled(0, specular=0, clearcoat=0.5), 1
    ).estimate_albedo() == pytest.approx(0.02, 1e-3)


UNIT_INTERVAL = st.sampled_from([0, 1]) | st.floats(0, 1)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.tuples(*[UNIT_INTERVAL] * 10),
    st.sampled_from([0.1, 1, 1.0005, 1.5, 100]),
    st.booleans(),
    st.booleans(),
)
def test_principled_bsdf_conserves_energy(parameters, ior, thin, front):
    (
        color,
        metallic,
        roughness,
        specular,
        transmission,
        coat,
        coat_roughness,
        sheen,
        sheen_roughness,
        cosine,
    ) = parameters
    material = pt.Principled(
        color, metallic, roughness, specular=specular, ior=ior, transmission=transmission,
        thin=thin, clearcoat=coat, clearcoat_roughness=coat_roughness,
        sheen_color=sheen, sheen_roughness=sheen_roughness,
    )  # fmt: skip
    wi, weight, pdf = BsdfHarness(material, max(cosine, 1e-6), front).draw_samples(20_000)
    assert np.isfinite([wi, weight]).all() and (weight >= 0).all() and (pdf >= 0).all()
    energy = weight[:, 0] * np.where(thin | (wi[:, 2] > 0), 1, ior ** (2 if front else -2))
    assert energy.mean() < 1.03 + 4 * energy.std() / len(energy) ** 0.5
