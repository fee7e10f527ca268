"""Textures, observed on an emissive quad."""

import tracemalloc

import imageio.v3 as iio
import numpy as np
import pytest
import trimesh
from helpers import make_quad, make_transform, render_front_view
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import taichi_pt as pt
from taichi_pt.image.color import srgb_to_linear

pytestmark = [pytest.mark.rendering, pytest.mark.usefixtures("all_features_kernel")]
BYTES = np.random.default_rng(0).integers(256, size=(4, 4, 4), dtype=np.uint8)
LINEAR = srgb_to_linear(BYTES / 255)


def render_texture(source, size=(4, 4), uv="default", **options):
    texture = pt.Texture(source, **{"filter": "nearest"} | options)
    mesh = (
        make_quad(pt.Emissive(texture))
        if isinstance(uv, str)
        else make_quad(pt.Emissive(texture), uv=uv)
    )
    return render_front_view(mesh, size=size).color


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        (BYTES, {}, LINEAR[..., :3]),
        (BYTES[..., :3], {"srgb": False}, BYTES[..., :3] / 255),
        (BYTES[..., 0], {}, LINEAR[..., [0, 0, 0]]),
        (BYTES[..., :2], {"channel": "a"}, BYTES[..., [1, 1, 1]] / 255),
        (BYTES, {"channel": "b"}, LINEAR[..., [2, 2, 2]]),
        (BYTES[..., :3], {"channel": "a"}, 1),
        (BYTES.astype(np.uint16) * 257, {}, LINEAR[..., :3]),
        (BYTES / 10, {}, BYTES[..., :3] / 10),
        (BYTES / 255, {"srgb": True}, LINEAR[..., :3]),
        (BYTES, {"colors": (1, (0, 1, 3)), "strength": 2}, 2 + LINEAR[..., :3] * (-2, 0, 4)),
    ],
)
def test_image_is_upright_and_decoded(source, options, expected):
    assert np.allclose(render_texture(source, **options), expected, atol=1e-4)


def test_png_with_alpha_loads_unchanged(tmp_path):
    iio.imwrite(tmp_path / "A b.PNG", BYTES, extension=".png")
    assert np.array_equal(pt.Texture(tmp_path / "A b.PNG").pixels, BYTES)


def test_scalar_texture_is_linear_and_opacity_reads_alpha():
    texture = pt.Texture(BYTES, filter="nearest")
    assert np.allclose(
        render_front_view(make_quad(pt.Emissive(1, texture))).color, BYTES[..., :1] / 255, atol=1e-5
    )
    cutout = pt.Principled(emission=1, opacity=texture, alpha_cutoff=0.5)
    assert np.array_equal(
        render_front_view(make_quad(cutout)).color[..., 0] > 0, BYTES[..., 3] > 127
    )


WRAPS = {"repeat": "grid-wrap", "clamp": "nearest", "mirror": "reflect"}


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(list(WRAPS)), st.tuples(*[st.floats(-3, 3)] * 4), st.floats(0, 360))
def test_texture_transform_wrap_and_filter_match_scipy(wrap, numbers, rotation):
    image, uv = LINEAR[:3, :, 0], np.array([0.3, 0.9])
    options = {"scale": numbers[:2], "offset": numbers[2:], "rotation": rotation, "wrap": wrap}
    transformed = complex(*uv * numbers[:2]) * np.exp(1j * np.radians(rotation)) + complex(
        *numbers[2:]
    )
    coordinates = [[(1 - transformed.imag) * 3 - 0.5], [transformed.real * 4 - 0.5]]
    expected = ndimage.map_coordinates(image, coordinates, order=1, mode=WRAPS[wrap])
    assert np.allclose(
        render_texture(image, uv=[uv] * 4, filter="linear", **options), expected, atol=1e-4
    )


def test_texture_uses_per_axis_wrap_and_selected_uv_set():
    image = LINEAR[..., :3]
    tiled = render_texture(image, (8, 8), scale=2, wrap=("mirror", "clamp"))
    assert np.allclose(
        tiled, np.pad(np.hstack([image, image[:, ::-1]]), ((4, 0), (0, 0), (0, 0)), "edge")
    )
    first = make_quad(None).uv
    assert np.allclose(render_texture(image, uv=[first, 1 - first], uv_set=1), image[::-1, ::-1])
    assert np.allclose(render_texture(image, uv_set=1), image)


def test_checker_has_scale_squares_per_side():
    squares = np.indices((4, 4)).sum(axis=0)[..., None] % 2
    assert np.allclose(
        render_texture("checker", colors=("#ff0000", 0.5), scale=4),
        np.where(squares, (1, 0, 0), 0.5),
    )


def test_box_projection_without_uvs_is_upright_on_each_side():
    box = pt.Mesh(trimesh.creation.box((2, 2, 2)), pt.Emissive(pt.Texture(BYTES, filter="nearest")))
    for quarter_turns in range(4):
        box.transform = trimesh.transformations.rotation_matrix(
            quarter_turns * np.pi / 2, (0, 1, 0)
        )
        assert np.allclose(render_front_view(box).color, LINEAR[..., :3], atol=1e-4)


def test_noise_spans_range_and_moves_with_mesh():
    mesh = make_quad(pt.Emissive(pt.Texture("noise", colors=(0, 1))), uv=None)
    before = render_front_view(mesh, size=(64, 64)).color[..., 0]
    assert before.mean() == pytest.approx(0.5, abs=0.05) and 0.1 < before.std() < 0.3
    assert np.corrcoef(before[1:].ravel(), before[:-1].ravel())[0, 1] > 0.7
    mesh.transform = make_transform(z=-7, scale=3)
    assert np.allclose(
        render_front_view(mesh, size=(64, 64), height=6).color[..., 0], before, atol=1e-3
    )


@pytest.mark.parametrize(
    "material",
    [
        lambda v: pt.Diffuse(v, v),
        lambda v: pt.Phong(0, v, v),
        lambda v: pt.Metal(color=v, roughness=v),
        lambda v: pt.Metal(eta=v, k=v, roughness=0.5),
        lambda v: pt.Glass(v, v, v, v),
        lambda v: pt.Principled(v, v, v),
        lambda v: pt.Principled(
            v, v, v, specular=v, specular_color=v, ior=v, transmission=v, attenuation_color=v,
            attenuation_distance=v, clearcoat=v, clearcoat_roughness=v, sheen_color=v,
            sheen_roughness=v, opacity=v,
        ),
    ],
)  # fmt: skip
@pytest.mark.parametrize("number", [0.4, 1])
def test_constant_texture_matches_scalar_in_every_parameter(material, number):
    constant = pt.Texture(np.ones((3, 3)), colors=(0.1, number))
    untextured, textured = (
        render_front_view(
            pt.Spheres((0, 0, 0), 1, material(v)),
            pt.PointLight((2, 2, 2), 1, 9),
            environment=0.2,
            samples=64,
        ).color
        for v in (number, constant)
    )
    assert np.allclose(untextured, textured, rtol=0.02) and untextured.std() > 1e-3


def test_shared_image_is_stored_once():
    first = pt.Texture(np.zeros((512, 512, 4), np.uint8))
    scene = pt.Scene(
        make_quad(pt.Principled(first, roughness=pt.Texture(first, channel="g"))),
        make_quad(pt.Diffuse(first)),
    )
    # 1 MiB is the albedo tables
    assert 1 < pt.Renderer(scene, (4, 4)).scene_bytes / 2**20 - 1 < 1.1


def test_webp_texture_has_straight_alpha(tmp_path):
    Image.new("RGBA", (2, 2), (200, 100, 50, 128)).save(tmp_path / "a.webp", lossless=True)
    assert pt.Texture(tmp_path / "a.webp").pixels[0, 0].tolist() == [200, 100, 50, 128]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_texture_upload_holds_no_host_copy_of_all_images(dtype):
    textures = [pt.Texture(np.ones((1024, 1024), dtype), srgb=True) for _ in range(24)]
    scene = pt.Scene(*(make_quad(pt.Diffuse(texture)) for texture in textures))
    pt.Renderer(scene, (4, 4)).prepare()  # compiles the kernels
    tracemalloc.start()
    try:
        scene_bytes = pt.Renderer(scene, (4, 4)).scene_bytes
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert scene_bytes > 24 * 2**20 and peak_bytes < scene_bytes / 3


def test_image_larger_than_upload_chunk_is_intact():
    image = np.random.default_rng(0).integers(256, size=(1301, 1301, 3), dtype=np.uint8)
    for row, column in [(0, 0), (1100, 7), (1300, 1300)]:
        uv = (column + 0.5) / 1301, 1 - (row + 0.5) / 1301
        color = render_texture(image, uv=[uv] * 4, srgb=False)
        assert np.allclose(color, image[row, column] / 255, atol=1e-4)
