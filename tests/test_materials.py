"""Materials in full renders: furnace tests, absorption, opacity and shading normals."""

import numpy as np
import pytest
import trimesh
from helpers import make_quad, make_transform, render_front_view

import taichi_pt as pt

pytestmark = [pytest.mark.rendering, pytest.mark.usefixtures("all_features_kernel")]
COARSE_SPHERE = trimesh.creation.icosphere(1)


def create_normal_map(x, y):
    return pt.Texture(np.array([[(x, y, np.sqrt(1 - x * x - y * y))]]) / 2 + 0.5)


RIPPLE_NORMAL_MAP = pt.Texture(
    np.array([[(0.8, 0.5, 0.9), (0.5, 0.2, 0.9)], [(0.5, 0.8, 0.9), (0.2, 0.5, 0.9)]]), scale=6
)
WHITE_MATERIALS = {
    "Lambert": pt.Diffuse(1),
    "Oren-Nayar": pt.Diffuse(1, 1),
    "mirror": pt.Metal(color=1),
    "rough metal": pt.Metal(color=1, roughness=0.7),
    "glass": pt.Glass(),
    "rough glass": pt.Glass(roughness=0.6),
    "plastic": pt.Principled(1, roughness=0.3),
    "every layer": pt.Principled(
        1, 0.3, 0.5, transmission=0.5, thin=True, clearcoat=1, sheen_color=1
    ),
    "translucent": pt.Principled(1, transmission=0.5, thin=True, opacity=0.7),
    "mapped Lambert": pt.Diffuse(1, normal=RIPPLE_NORMAL_MAP),
    "mapped metal": pt.Metal(color=1, roughness=0.3, normal=RIPPLE_NORMAL_MAP),
    "mapped plastic": pt.Principled(1, roughness=0.3, normal=RIPPLE_NORMAL_MAP),
}


@pytest.mark.parametrize("shape", ["sphere", "coarse mesh"])
@pytest.mark.parametrize("name", WHITE_MATERIALS)
def test_white_sphere_in_furnace_conserves_energy_at_silhouette(name, shape):
    sphere = pt.Spheres((0, 0, 0), 1, WHITE_MATERIALS[name])
    if shape == "coarse mesh":
        # With 80 faces, smooth normals trap 4% of silhouette paths in total internal reflection.
        mesh = trimesh.creation.icosphere(2) if name == "glass" else COARSE_SPHERE
        sphere = pt.Mesh(mesh, WHITE_MATERIALS[name], smooth=True)
    frame = render_front_view(sphere, size=(24, 24), samples=128, environment=1, max_bounces=200)
    radius = np.hypot(*np.mgrid[-11.5:12, -11.5:12]) / 12
    assert frame.color[radius < 0.7].mean() == pytest.approx(1, abs=0.02)
    assert frame.color[(radius > 0.85) & (radius < 0.97)].mean() == pytest.approx(1, abs=0.025)


def test_smooth_coarse_sphere_has_no_terminator_artifact():
    sun = pt.SunLight((-1, -0.2, -0.1), irradiance=np.pi, angle=0)
    frame = render_front_view(
        pt.Mesh(COARSE_SPHERE, pt.Diffuse(1), smooth=True), sun, size=(64, 64), max_bounces=1
    )
    cosines = np.maximum(-frame.normal @ sun.direction, 0)
    is_interior = np.hypot(*np.mgrid[-31.5:32, -31.5:32]) < 26
    assert np.abs(frame.color[..., 0] - cosines)[is_interior].max() < 0.02


@pytest.mark.parametrize("scale", [1e-3, 1, 50])
@pytest.mark.parametrize("principled", [False, True])
def test_glass_absorption_follows_beer_lambert_law(scale, principled):
    color = np.array([0.9, 0.5, 0.1])
    material = pt.Glass(color=color, distance=0.25 * scale)
    if principled:
        material = pt.Principled(
            1, 0, 0, transmission=1, attenuation_color=color, attenuation_distance=0.25 * scale
        )
    slab = pt.Mesh(trimesh.creation.box(np.array([9, 9, 0.5]) * scale), material)
    wall = make_quad(pt.Emissive(), transform=make_transform(z=-scale, scale=4 * scale))
    scene = pt.Scene(slab, wall, camera=pt.Camera.orthographic((0, 0, scale), (0, 0, 0), scale))
    transmittance = 0.96**2 * color**2 / (1 - 0.04**2 * color**4)
    assert pt.render(scene, size=(4, 4), samples=512).color.mean(axis=(0, 1)) == pytest.approx(
        transmittance, 0.01
    )


def test_emitter_inside_tinted_glass_is_attenuated():
    glass = pt.Mesh(trimesh.creation.box((8, 8, 4)), pt.Glass(1, color=0.5))
    assert render_front_view(glass, make_quad(pt.Emissive())).color == pytest.approx(0.25, rel=0.01)


@pytest.mark.parametrize(
    ("opacity", "cutoff", "transmittance"),
    [(0.3, None, 0.7), (0.3, 0.5, 1), (0.5, 0.5, 0), (1, 2, 1)],
)
def test_opacity_transmits_camera_and_shadow_rays_per_layer(opacity, cutoff, transmittance):
    translucent = pt.Principled(0, specular=0, opacity=opacity, alpha_cutoff=cutoff)
    layers = [make_quad(translucent, transform=make_transform(z=z, scale=3)) for z in (1, 2)]
    frame = render_front_view(
        *layers, make_quad(pt.Diffuse(1)), pt.SunLight((0, 0, -1), 1, np.pi, 0), samples=1024
    )
    assert frame.color.mean() == pytest.approx(transmittance**4, abs=0.01)
    assert frame.depth == pytest.approx(5 if transmittance == 1 else 3)


def test_half_opaque_emitter_gives_half_irradiance_in_any_sampling_mode():
    def measure_radiance(opacity, light_sampling):
        emitter = make_quad(
            pt.Principled(0, specular=0, emission=1, opacity=opacity),
            transform=make_transform(z=6, scale=5),
        )
        return render_front_view(
            emitter, make_quad(pt.Diffuse(1)), samples=1024, light_sampling=light_sampling
        ).color.mean()

    for light_sampling in ("auto", "none"):
        assert measure_radiance(0.5, light_sampling) == pytest.approx(
            measure_radiance(1, "auto") / 2, rel=0.02
        )


def test_principled_with_emission_also_reflects():
    material = pt.Principled(0.5, specular=0, emission=(1, 0, 0.5), emission_strength=4)
    frame = render_front_view(make_quad(material), environment=1, samples=64)
    assert np.allclose(frame.emission, (4, 0, 2)) and np.allclose(frame.direct, 0.5, rtol=0.01)


@pytest.mark.parametrize(
    ("options", "side", "expected"),
    [
        ({}, 1, (0.6, 0.3)),
        ({}, -1, (-0.6, -0.3)),
        ({"uv": None}, 1, (0.6, 0.3)),
        ({"uv": [(1, 0), (0, 0), (0, 1), (1, 1)]}, 1, (-0.6, 0.3)),
        ({"uv": [(0, 1), (0, 0), (1, 0), (1, 1)]}, 1, (-0.3, 0.6)),
        ({"transform": make_transform(scale=(-1, 1, 1))}, 1, (-0.6, 0.3)),
    ],
)
def test_normal_map_axes_follow_uv_directions(options, side, expected):
    mesh = make_quad(pt.Diffuse(normal=create_normal_map(0.6, 0.3)), **options)
    normal = (*expected, side * np.sqrt(1 - 0.45))
    assert np.allclose(render_front_view(mesh, side=side).normal, normal, atol=1e-3)
    mirrored = render_front_view(
        pt.Instances(mesh, [make_transform(scale=(1, -1, 1))]), side=side
    ).normal
    assert np.allclose(mirrored, np.multiply(normal, (1, -1, 1)), atol=1e-3)


def test_normal_map_applies_rotation_and_strength():
    rotated = pt.Texture(create_normal_map(0.6, 0), rotation=90, strength=0.5)
    normal = render_front_view(make_quad(pt.Diffuse(normal=rotated))).normal
    assert np.allclose(normal, np.array([0, -0.3, 0.8]) / np.hypot(0.3, 0.8), atol=1e-3)


def test_clearcoat_uses_separate_normal_map():
    sun = pt.SunLight((-0.96, 0, -0.28), angle=10)  # mirrored into the camera by (0.6, 0, 0.8)

    def measure_highlight(**maps):
        coated = pt.Principled(0, specular=0, clearcoat=1, **maps)
        return render_front_view(make_quad(coated), sun, samples=16).color.mean()

    assert measure_highlight(normal=create_normal_map(0.6, 0)) == 0
    assert measure_highlight(clearcoat_normal=create_normal_map(0.6, 0)) == pytest.approx(
        0.0439 / np.pi / np.sin(np.radians(5)) ** 2, 0.01
    )


@pytest.mark.parametrize(
    "floor", [pt.Plane(normal=(0, 0, 1)), make_quad(None, transform=make_transform(scale=9))]
)
def test_glass_coincident_with_floor_matches_overlapping_glass(floor):
    floor.material = pt.Diffuse((0.7, 0.05, 0.05))

    def measure_color(bottom):
        glass = pt.Mesh(
            trimesh.creation.cylinder(2, segment=[(0, 0, bottom), (0, 0, 0.7)]), pt.Glass()
        )
        return render_front_view(floor, glass, environment=1, samples=512).color.mean(axis=(0, 1))

    assert measure_color(0) == pytest.approx(measure_color(-1e-3), rel=0.02)


def test_decal_coincident_with_wall_is_in_front():
    decal = make_quad(pt.Principled(1, opacity=0.5), transform=make_transform(scale=(1.3, 1.7, 1)))
    frame = render_front_view(decal, make_quad(pt.Diffuse(0)), size=(16, 16), samples=64)
    assert frame.albedo == pytest.approx(0.5, abs=0.1)


def test_tinted_glass_plane_absorbs_over_infinite_depth():
    glass_plane = pt.Plane(normal=(0, 0, 1), material=pt.Glass(color=(1, 0.9, 0.5)))
    color = render_front_view(glass_plane, environment=1, samples=1024).color.mean(axis=(0, 1))
    assert color == pytest.approx((0.04 + 0.96 / 1.5**2, 0.04, 0.04), rel=0.03)


def test_vertex_colors_tint_emission_of_black_material():
    unlit = pt.Principled(0, specular=0, emission=1, alpha_cutoff=0.5)
    assert np.allclose(render_front_view(make_quad(unlit, colors=["#ff0000"] * 4)).color, (1, 0, 0))
