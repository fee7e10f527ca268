"""Renders of real models. The Khronos test models contain their own pass and fail markers."""

import numpy as np
import pytest
from helpers import get_asset_path

import taichi_pt as pt

pytestmark = [
    pytest.mark.rendering,
    pytest.mark.usefixtures("all_features_kernel", "hardware_device"),
    pytest.mark.filterwarnings("ignore::taichi_pt.FileWarning"),
]


def test_all_assets_render_with_default_settings():
    suffixes = {".glb", ".gltf", ".obj", ".ply", ".stl", ".off", ".3mf", ".xyz"}
    paths = [path for path in get_asset_path("").rglob("*") if path.suffix in suffixes]
    assert paths
    for path in paths:
        frame = pt.render(path, size=(48, 36), samples=4)
        levels = frame.to_srgb()[frame.object_id >= 0][:, :3].max(axis=1)
        assert frame.discarded == 0 and len(levels) > 3, path
        assert np.quantile(levels, 0.9) > 35 and np.quantile(levels, 0.1) < 245, path


def render_region(scene, x, y, height, resolution=1, samples=4, **options):
    """Render a square orthographic view along -z, centred on (`x`, `y`)."""
    scene.camera = pt.Camera.orthographic((x, y, 30), (x, y, 0), height)
    return pt.render(scene, size=(resolution, resolution), samples=samples, filter="box", **options)


def render_point(scene, x, y, pass_name="albedo", **options):
    return getattr(render_region(scene, x, y, 0.01, **options), pass_name)[0, 0]


def load_gltf_asset(name):
    return pt.load(get_asset_path(f"gltf/{name}"))


def find_red_pixels(image):
    return (image[..., 0] > 0.3) & (image[..., 1:].max(axis=-1) < 0.1)


@pytest.mark.parametrize(
    ("name", "one_sided"),
    [
        ("TextureSettingsTest.glb", {"SingleSidedMesh"}),
        ("NegativeScaleTest.glb", {"PositiveScaleTest", "NegativeScaleFront"}),
    ],
)
def test_backface_culling_hides_all_failure_markers(name, one_sided):
    scene = load_gltf_asset(name)
    frame, names = (
        render_region(scene, 0, -0.5, 10, 128),
        {obj.id: obj.name for obj in scene.objects},
    )
    assert {
        names[object_id] for object_id in frame.object_id[find_red_pixels(frame.albedo)]
    } == one_sided
    for mesh in scene.objects:
        mesh.cull = "back" if mesh.name in one_sided else None
    assert not find_red_pixels(render_region(scene, 0, -0.5, 10, 128).albedo).any()


def test_texture_transform_arrows_point_at_pass_markers():
    scene = load_gltf_asset("TextureTransformTest/TextureTransformTest.gltf")
    centers = {mesh.name: mesh.vertices.mean(axis=0)[:2] for mesh in scene.objects}
    for name in ("Rotation", "Scale", "All"):
        image = render_region(scene, *centers[name], 0.98, 64).albedo
        rows, columns = np.nonzero(image.max(axis=2) < 0.05)
        arrow = centers[name] + np.column_stack([columns - 31.5, 31.5 - rows]) * 0.98 / 64
        arrow_direction = np.linalg.svd(arrow - arrow.mean(axis=0))[2][0]
        to_marker = centers[f"{name} - Correct"] - arrow.mean(axis=0)
        assert abs(arrow_direction @ to_marker) / np.linalg.norm(to_marker) > np.cos(np.radians(4))


def test_texture_encodings_match_constant_factor():
    scene, columns = load_gltf_asset("TextureEncodingTest.glb"), (-2.75, 0.25, 3.25, 6.25)
    for y, pass_name in ((2, "albedo"), (-1, "emission")):
        assert np.allclose(
            [render_point(scene, x, y, pass_name) for x in columns], (0, 0.246, 0), atol=0.003
        )
    scene = pt.Scene(*scene.objects[8:12], pt.SunLight((0, 0, -1), angle=0))
    highlights = [render_point(scene, x, -4, "direct", samples=64) for x in columns]
    assert np.allclose(highlights, highlights[0], rtol=0.03)


def test_emissive_strength_doubles_between_cubes():
    scene = load_gltf_asset("EmissiveStrengthTest.glb")
    emissions = [render_point(scene, x, 0, "emission") for x in (-6, -3, 0, 3, 6)]
    assert np.allclose(emissions, np.outer([1, 2, 4, 8, 16], (0.1, 0.5, 0.9)), rtol=1e-4)


def test_attenuation_follows_thickness_scale_and_distance():
    blocks = [
        mesh for mesh in load_gltf_asset("AttenuationTest.glb").objects if "Block" in mesh.name
    ]
    emitter = pt.Plane((0, 0, -1), (0, 0, 1), pt.Emissive())
    scene, sizes = pt.Scene(*blocks, emitter), np.array([0.25, 0.5, 1, 1.5, 2])
    for y in (3, 0, -3, -6):
        transmittances = [
            render_point(scene, x, y, "color", samples=256) for x in (-3.5, -2, 0, 2.5, 6)
        ]
        assert np.allclose(
            transmittances, 0.9216 * np.power((0.1, 0.5, 0.9), sizes[:, None]), rtol=0.03
        )


def test_alpha_mask_coverage_follows_cutoff():
    scene = load_gltf_asset("AlphaBlendModeTest.glb")
    scene = pt.Scene(*(mesh for mesh in scene.objects if mesh.name.startswith("Test")))
    scene.environment = pt.Environment(1, visible=False)
    coverages = [
        render_region(scene, x, 1.03, 1.87, 32, 16).alpha[:, 16].mean()
        for x in (-3, -1.5, 0, 1.5, 3)
    ]
    opaque, blend, *masks = coverages  # alpha is a linear ramp over most of each quad
    assert opaque > 0.99 and blend == pytest.approx(masks[1], abs=0.02)
    assert np.diff(masks) == pytest.approx(-0.21, abs=0.02)


def test_vertex_colors_multiply_texture():
    image = render_region(load_gltf_asset("VertexColorTest.glb"), 0, 0, 2, 96).albedo
    actual, expected = (
        half.reshape(-1, 3, 32, 3).max(axis=(0, 2)) for half in (image[30:45], image[62:76])
    )
    assert np.allclose(actual, expected, atol=0.1) and (actual[:2].argmax(axis=1) < 3).all()
    assert actual[0, 1] < 0.05 and actual[1, 0] < 0.05 and actual[2, :2].max() < 0.05


def test_mirrored_normal_maps_match_geometric_normals():
    scene = load_gltf_asset("NormalTangentMirrorTest.glb")
    for y in (0.8, 0, -0.8):
        domes = [render_region(scene, x, y, 0.12, 8).normal for x in (-1.275, -0.95, -0.625, -0.3)]
        for dome in domes:
            assert (np.diff(dome[..., 0], axis=1) > 0.05).all() and (
                np.diff(dome[..., 1], axis=0) < -0.05
            ).all()


def test_cornell_box_has_expected_albedo_and_emission():
    scene = pt.load(get_asset_path("obj/cornell/CornellBox-Original.obj"))
    scene.camera = pt.Camera((0, 1, 3.5), (0, 1, 0), fov=40)
    frame = pt.render(scene, size=(32, 32), samples=4, filter="box")
    assert np.allclose(frame.albedo[16, [1, 30]], [(0.63, 0.065, 0.05), (0.14, 0.45, 0.091)])
    assert frame.emission.max(axis=(0, 1)) == pytest.approx((17, 12, 4))
