"""Rendered images compared with closed-form solutions and physical invariants."""

import numpy as np
import pytest
import trimesh
from helpers import count_differing_pixels, make_square, make_top_camera, render_seeded_images
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import taichi_pt as pt
from taichi_pt.kernels.layout.params import KernelParams

pytestmark = pytest.mark.rendering
BLACK_ENVIRONMENT = pt.Environment(0)


def make_flat_mesh(source, material=None, **options):
    return pt.Mesh(source, material, smooth=False, **options)


def compute_polygon_irradiance(vertices, point=(0, 0, 0)):
    """Return the irradiance at `point`, facing +y, from unit radiance, by Lambert's formula."""
    directions = np.subtract(vertices, point, dtype=float)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    edge_normals = np.cross(directions, np.roll(directions, -1, axis=0))
    angles = np.arccos((directions * np.roll(directions, -1, axis=0)).sum(axis=1))
    return abs(angles @ (edge_normals[:, 1] / np.linalg.norm(edge_normals, axis=1))) / 2


def test_convex_diffuse_body_in_furnace_shows_its_albedo():
    sphere = make_flat_mesh(trimesh.creation.icosphere(2), pt.Diffuse((0.2, 0.5, 1)))
    frame = pt.render(pt.Scene(sphere, environment=pt.Environment(1, 2)), size=(24, 24), samples=8)
    is_covered = frame.albedo[..., 2] > 0.999
    assert is_covered.sum() > 100 and np.allclose(frame.color[is_covered], (0.4, 1, 2), rtol=1e-5)
    assert np.allclose(frame.color[0, 0], 2) and not frame.indirect.any()


@pytest.mark.parametrize("roulette", [False, True])
def test_white_concave_body_in_furnace_conserves_energy(roulette):
    tube = make_flat_mesh(trimesh.creation.annulus(0.7, 1, 1.5, sections=12), pt.Diffuse(1))
    scene = pt.Scene(tube, environment=pt.Environment(1))
    options = {} if roulette else {"roulette": False, "light_sampling": "area"}  # constant weights
    frame = pt.render(scene, size=(24, 24), samples=256, max_bounces=200, **options)
    assert frame.indirect.max() > 0.4
    assert frame.color.mean() == pytest.approx(1, abs=2e-3 if roulette else 1e-5)


@pytest.mark.parametrize("roughness", [0, 0.05, 0.3, 0.6, 1])
@pytest.mark.parametrize("elevation", [90, 30, 5])
def test_lossless_metal_in_furnace_conserves_energy(roughness, elevation):
    position = np.cos(np.radians(elevation)), np.sin(np.radians(elevation)), 0
    floor = make_flat_mesh(make_square(), pt.Metal(color=1, roughness=roughness))
    scene = pt.Scene(
        floor, camera=pt.Camera(position, (0, 0, 0), fov=0.1), environment=pt.Environment(1)
    )
    assert pt.render(scene, size=(8, 8), samples=256).color.mean() == pytest.approx(1, abs=0.006)


def test_single_scattering_metal_matches_closed_form_albedo():
    """At normal incidence and alpha = 1, D = 1 / pi and G1 = 2c / (1 + c), which integrate to 1 - ln 2."""
    floor = make_flat_mesh(make_square(), pt.Metal(color=1, roughness=1, multiscatter=False))
    scene = pt.Scene(floor, camera=make_top_camera(), environment=pt.Environment(1))
    color = pt.render(scene, size=(8, 8), samples=1024).color
    assert color.mean() == pytest.approx(1 - np.log(2), rel=3e-3)


def test_metal_color_equals_reflectance_at_normal_incidence():
    for metal, expected in (
        (pt.Metal(color=(0.9, 0.5, 0.1)), (0.9, 0.5, 0.1)),
        (pt.Metal("gold"), (0.967, 0.802, 0.324)),
    ):
        scene = pt.Scene(
            make_flat_mesh(make_square(), metal),
            camera=make_top_camera(),
            environment=pt.Environment(1),
        )
        assert np.allclose(pt.render(scene, size=(4, 4), samples=2).color, expected, atol=1e-3)


@pytest.mark.parametrize("light_sampling", ["auto", "area", "none"])
def test_irradiance_under_polygonal_lights_matches_lambert_formula(light_sampling):
    pentagon = np.array(
        [(0.3, 1, -0.6), (1.2, 1.2, -0.4), (1.3, 1.2, 0.5), (0.6, 1, 0.8), (0.1, 1, 0.1)]
    )
    pentagon[:, 1] = 0.6 + 0.4 * pentagon[:, 0]
    triangle = np.array([(-0.3, 0.3, 0), (-2, 0.2, 1), (-2, 1.5, -1)])
    scene = pt.Scene(
        make_flat_mesh(make_square(5), pt.Diffuse(0.5)),
        make_flat_mesh((pentagon, [(0, 1, 2), (0, 2, 3), (0, 3, 4)]), pt.Emissive((1, 0.5, 0), 3)),
        make_flat_mesh((triangle, [(0, 1, 2)]), pt.Emissive((0, 0.5, 1), 7)),
        camera=make_top_camera(0.1, fov=0.01),
    )
    frame = pt.render(scene, size=(16, 16), samples=1024, light_sampling=light_sampling)
    red, blue = 3 * compute_polygon_irradiance(pentagon), 7 * compute_polygon_irradiance(triangle)
    expected = 0.5 / np.pi * np.array([red, (red + blue) / 2, blue])
    assert np.allclose(frame.direct.mean(axis=(0, 1), dtype=float), expected, rtol=5e-3)
    assert not frame.indirect.any() and not frame.emission.any()


def measure_floor_radiance(*lights, **options):
    scene = pt.Scene(
        make_flat_mesh(make_square(5), pt.Diffuse(1)),
        *lights,
        camera=make_top_camera(0.1, 0.01),
        **options,
    )
    return pt.render(scene, size=(8, 8), samples=512).color.mean(axis=(0, 1), dtype=float)


def test_one_sided_emitter_emits_from_front_even_when_mirrored():
    vertices, faces = make_square(0.5, y=1)
    expected = compute_polygon_irradiance(vertices) / np.pi
    material = pt.Emissive(two_sided=False)
    assert not measure_floor_radiance(make_flat_mesh((vertices, faces), material)).any()
    assert measure_floor_radiance(
        make_flat_mesh((vertices, faces[:, ::-1]), material)
    ) == pytest.approx(expected, rel=3e-3)
    mirrored = make_flat_mesh(make_square(0.5, y=-1), material, transform=np.diag([1, -1, 1, 1]))
    assert measure_floor_radiance(mirrored) == pytest.approx(expected, rel=3e-3)


@pytest.mark.parametrize("two_sided", [True, False])
def test_emitter_with_back_to_back_duplicate_faces_emits_once(two_sided):
    vertices, faces = make_square(0.1, y=1)
    emitter = make_flat_mesh(
        (vertices, np.vstack([faces, faces[:, ::-1]])), pt.Emissive(two_sided=two_sided)
    )
    assert measure_floor_radiance(emitter) == pytest.approx(
        compute_polygon_irradiance(vertices) / np.pi, rel=5e-3
    )


@pytest.mark.parametrize("light_sampling", ["auto", "none"])
def test_emitter_coplanar_with_ceiling_is_visible_and_emits(light_sampling):
    rotation = trimesh.transformations.euler_matrix(0.3, 0.5, 0.7)
    surfaces = (
        (make_square(5), pt.Diffuse(1)),
        (make_square(5, y=1), pt.Diffuse(0)),
        (make_square(y=1), pt.Emissive()),
    )
    scene = pt.Scene(*(make_flat_mesh(*surface, transform=rotation) for surface in surfaces))
    scene.camera = pt.Camera(rotation[:3, 1] / 2, (0, 0, 0), fov=0.01)
    color = pt.render(scene, size=(8, 8), samples=512, light_sampling=light_sampling).color
    assert color.mean() == pytest.approx(
        compute_polygon_irradiance(make_square(y=1)[0]) / np.pi, rel=5e-3
    )
    scene.camera = pt.Camera(rotation[:3, 1] / 2, rotation[:3, 1], fov=90)
    assert (
        pt.render(scene, size=(32, 32), samples=2, light_sampling=light_sampling).color == 1
    ).all()


def test_vertex_colors_tint_emission():
    vertices, faces = make_square(0.5, y=1)
    emitter = make_flat_mesh(
        (vertices, faces),
        pt.Emissive(),
        colors=[(1, 0, 0.5), (1, 0, 0.5), (0, 1, 0.5), (0, 1, 0.5)],
    )
    assert measure_floor_radiance(emitter) == pytest.approx(
        compute_polygon_irradiance(vertices) / np.pi / 2, rel=5e-3
    )


@pytest.mark.parametrize("max_bounces", [1, 2, 5, 60])
def test_integrating_sphere_matches_geometric_series(max_bounces):
    """The emitter's form factor is `emitting_fraction` everywhere, so each bounce is uniform."""
    sphere = trimesh.creation.icosphere(4)
    is_emitting = sphere.triangles_center[:, 1] > 0.8
    emitting_fraction, albedo = sphere.area_faces[is_emitting].sum() / sphere.area, 0.8
    scene = pt.Scene(
        make_flat_mesh((sphere.vertices, sphere.faces[is_emitting]), pt.Emissive()),
        make_flat_mesh((sphere.vertices, sphere.faces[~is_emitting]), pt.Diffuse(albedo)),
        camera=pt.Camera((0, 0, 0), (1, -1, 0), fov=60),
    )
    frame = pt.render(scene, size=(16, 16), samples=128, max_bounces=max_bounces)
    series = (
        albedo * emitting_fraction * (albedo * (1 - emitting_fraction)) ** np.arange(max_bounces)
    )
    assert frame.direct.mean() == pytest.approx(series[0], rel=5e-3)
    assert frame.indirect.mean() == pytest.approx(series[1:].sum(), rel=1e-2)


def make_glossy_cornell_box():
    scene = pt.scenes.cornell()
    scene.objects[-1].material = pt.Metal("copper", roughness=0.5)
    scene.objects[-2].material = pt.Metal("silver")
    scene.add(
        make_flat_mesh(
            make_square(0.3, y=0.02),
            pt.Emissive((0.2, 0.4, 1), 3),
            transform=trimesh.transformations.translation_matrix((-0.6, 0, 0.6)),
        )
    )
    scene.objects[3].vertices = scene.objects[3].vertices * (2.5, 1, 2.5)
    scene.objects[3].material = pt.Emissive(1, 4)
    return scene


@pytest.mark.parametrize(
    "options",
    [{"light_sampling": "area"}, {"light_sampling": "none"}, {"roulette": False}],
    ids=str,
)
def test_sampling_options_do_not_change_expected_image(options):
    default_renderer = pt.Renderer(make_glossy_cornell_box(), (12, 12), max_bounces=8)
    other_renderer = pt.Renderer(make_glossy_cornell_box(), (12, 12), max_bounces=8, **options)
    default_images, other_images = (
        render_seeded_images(default_renderer, 128, 12),
        render_seeded_images(other_renderer, 128, 12, first_seed=50),
    )
    assert default_renderer.dispatcher.view.params[KernelParams.LIGHT_TREE]
    assert count_differing_pixels(default_images, other_images) == 0
    assert default_images.mean() == pytest.approx(other_images.mean(), rel=0.01)
    assert count_differing_pixels(default_images, 1.1 * other_images) > 0


def test_light_tree_reduces_variance_under_long_thin_emitter():
    variances = []
    for light_sampling in ("auto", "area", "none"):
        renderer = pt.Renderer(
            pt.scenes.sword(), (24, 24), max_bounces=1, light_sampling=light_sampling
        )
        images = render_seeded_images(renderer, 64, 6)
        variances.append(np.median(images.var(axis=0)[images.any(axis=0)]))
    assert variances[0] < 0.8 * variances[1] < variances[2]


def test_direct_pass_equals_one_bounce_minus_zero_bounces():
    full, one_bounce, zero_bounces = (
        pt.render(make_glossy_cornell_box(), size=(16, 16), samples=16, max_bounces=max_bounces)
        for max_bounces in (32, 1, 0)
    )
    assert full.direct.mean() > 0.01 and full.indirect.mean() > 0.01
    assert np.allclose(full.direct, one_bounce.color - zero_bounces.color, atol=1e-5)
    assert np.allclose(full.emission, zero_bounces.color, atol=1e-5)
    assert not one_bounce.indirect.any() and not zero_bounces.direct.any()


@pytest.mark.parametrize(
    ("scale", "translation"), [(1e-4, 0), (1e5, 0), (1, 2e3), (1e-4, 0.2), (1e5, 2e8)]
)
def test_image_is_invariant_to_scene_scale_and_translation(scale, translation):
    scene = make_glossy_cornell_box()
    expected = pt.render(scene, size=(16, 16), samples=32)
    matrix = trimesh.transformations.scale_and_translate(
        scale, np.multiply(translation, (1, -0.7, 0.9))
    )
    for obj in scene.objects:
        obj.transform = matrix @ obj.transform
    position, target = trimesh.transform_points(
        [scene.camera.position, scene.camera.target], matrix
    )
    scene.camera = pt.Camera(position, target, fov=scene.camera.fov)
    actual = pt.render(scene, size=(16, 16), samples=32)
    assert np.isclose(actual.color, expected.color, rtol=1e-3, atol=1e-5).mean() > 0.99
    assert np.allclose(actual.depth / scale, expected.depth, rtol=1e-4)


def test_very_large_floor_does_not_change_shading_near_model():
    def render_floor(half_width):
        block = make_flat_mesh(
            trimesh.creation.box((1, 1, 1)),
            transform=trimesh.transformations.translation_matrix((0, 0.5, 0)),
        )
        emitter = make_flat_mesh(make_square(0.5, y=3), pt.Emissive(1, 20))
        camera = pt.Camera((2, 4, 3), (0, 0, 0), fov=30)
        scene = pt.Scene(make_flat_mesh(make_square(half_width)), block, emitter, camera=camera)
        return render_seeded_images(pt.Renderer(scene, (16, 16), max_bounces=1), 64, 8)

    assert count_differing_pixels(render_floor(1e6), render_floor(10), relative_tolerance=2e-3) == 0


def test_shadow_edge_on_thin_triangles_matches_single_quad():
    """The floor has oblique strips with an aspect ratio of 10,000, as CAD models do."""
    rotation = trimesh.transformations.euler_matrix(0.3, 0.5, 0.7)

    def render_floor(strip_count):
        x = np.linspace(-1, 1, strip_count + 1).repeat(2)
        points = np.column_stack([x, 0 * x, np.tile([-1, 1], strip_count + 1)])
        faces = 2 * np.arange(strip_count)[:, None, None] + [(0, 1, 2), (2, 1, 3)]
        position, up = rotation[:3, :3] @ (0, 0.4, 0), rotation[:3, 2]
        scene = pt.Scene(
            make_flat_mesh((points, faces.reshape(-1, 3)), transform=rotation),
            make_flat_mesh(make_square(0.1, y=0.5), transform=rotation),
            make_flat_mesh(make_square(0.002, y=2), pt.Emissive(1, 1e6), transform=rotation),
            camera=pt.Camera(position, (0, 0, 0), up=up, fov=60),
        )
        return pt.render(scene, size=(24, 24), samples=(16, 0)).color

    expected = render_floor(1)
    assert expected[12, 12, 0] == 0 and expected[0, 0, 0] > 0.5
    assert (np.abs(render_floor(10_000) - expected) > 0.01).mean() < 0.01


@pytest.mark.parametrize("shape", ["box", "wedge", "sliver"])
def test_closed_mesh_leaks_no_light(shape):
    points = {
        "box": trimesh.creation.box((1, 1, 1)).vertices,
        "wedge": [(-1, -0.2, -1), (1, -0.2, -1), (0, -0.2, 2), (0, 0.4, 0)],
        "sliver": trimesh.creation.cylinder(0.01, 2, sections=40).vertices,
    }[shape]
    rotation = trimesh.transformations.euler_matrix(0.3, 0.5, 0.7)
    shell = make_flat_mesh(trimesh.convex.convex_hull(points), pt.Diffuse(1), transform=rotation)
    emitter = make_flat_mesh(make_square(3, y=2.5), pt.Emissive(1, 1e6))
    camera = pt.Camera((0, 0, 0), (rotation @ [*points[0], 1])[:3], fov=20)
    scene = pt.Scene(shell, emitter, camera=camera, environment=pt.Environment(1e6))
    frame = pt.render(scene, size=(32, 32), samples=8, max_bounces=64, roulette=False)
    assert frame.rays.indirect > 500_000 and frame.color.max() == 0


def test_smooth_normals_match_sphere_and_keep_cube_edges():
    sphere = trimesh.creation.icosphere(2)
    unwelded = sphere.triangles.reshape(-1, 3), np.arange(3 * len(sphere.faces)).reshape(-1, 3)
    camera = pt.Camera((0, 0, 20), (0, 0, 0), fov=3)

    def render_normals(source, smooth=None):
        scene = pt.Scene(
            pt.Mesh(source, smooth=smooth), camera=camera, environment=BLACK_ENVIRONMENT
        )
        return pt.render(scene, size=(16, 16), samples=1).normal

    offsets = (np.arange(16) - 7.5) / 8 * np.tan(np.radians(1.5)) * 19.1
    expected = np.stack(np.meshgrid(offsets, -offsets), axis=-1)
    assert np.abs(render_normals(unwelded)[..., :2] - expected).max() < 0.02
    assert np.abs(render_normals(unwelded, smooth=False)[..., :2] - expected).max() > 0.08
    cube = trimesh.creation.box((2, 2, 2))
    assert cube.vertex_normals.any()  # caches smoothed normals, which Mesh must ignore
    cube.apply_translation((0.01, 0, 0))
    assert np.allclose(render_normals(cube), (0, 0, 1), atol=1e-4)
    assert render_normals(cube, smooth=True)[0, -1, 0] > 0.3
    authored = trimesh.Trimesh(cube.vertices, cube.faces, vertex_normals=[(0, 0.6, 0.8)] * 8)
    assert np.allclose(render_normals(authored), (0, 0.6, 0.8), atol=1e-4)


def test_smooth_shaded_mirror_has_no_black_silhouette():
    sphere = pt.Mesh(trimesh.creation.icosphere(1), pt.Metal(color=1))
    frame = pt.render(pt.Scene(sphere, environment=pt.Environment(1)), size=(48, 48), samples=4)
    assert frame.color.min() > 0.99


@pytest.mark.usefixtures("all_features_kernel")
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 2**32))
def test_random_scene_gives_finite_nonnegative_radiance(seed):
    rng = np.random.default_rng(seed)
    scene = pt.Scene(environment=pt.Environment(0.5))
    roughness = rng.choice([0, 1e-3, 0.011, 0.5, 1])
    for material in (
        pt.Diffuse(1),
        pt.Emissive(1, 10 ** rng.uniform(-6, 6)),
        pt.Metal(color=rng.choice([0, 1]), roughness=roughness),
        pt.Glass(rng.choice([0.5, 1, 1.0001, 1.5, 10]), roughness),
        pt.Principled(
            rng.choice([0, 0.5, 1]),
            rng.choice([0, 0.5, 1]),
            roughness,
            ior=rng.choice([1, 1.5, 10]),
            transmission=rng.choice([0, 0.5, 1]),
            clearcoat=rng.choice([0, 1]),
            sheen_color=rng.choice([0, 1]),
        ),
    ):
        points = rng.integers(-2, 3, (8, 3)) * 10 ** rng.uniform(-3, 0, (8, 1))
        faces = np.vstack([rng.integers(8, size=(12, 3)), (0, 1, 2)])
        scene.add(pt.Mesh((points, faces), material))
    frame = pt.render(scene, size=(12, 12), samples=8)
    assert frame.discarded == 0 and np.isfinite(frame.color).all() and frame.color.min() >= 0
