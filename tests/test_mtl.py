"""MTL material libraries."""

import numpy as np
import pytest
from model_files import (
    TRIANGLE_VERTICES_OBJ,
    encode_image,
    get_first_pixel,
    import_single_part,
    write_file,
)

import taichi_pt as pt
from taichi_pt.importers.phong_conversion import convert_phong_material
from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")


def test_obj_with_several_libraries_splits_by_object_and_material(tmp_path):
    write_file(tmp_path, "my a.mtl", "\ufeffnewmtl Material #1\r\n\tKd 1 0 0 # red\r\n")
    write_file(
        tmp_path,
        "sub/b.mtl",
        "newmtl Material #2\nmap_Kd t #1.png\nnewmtl duplicate\nmap_Kd t #1.png",
    )
    write_file(tmp_path, "sub/t #1.png", encode_image())
    assignments = [
        ("a", "Material #1"),
        ("a", "Material #2"),
        ("b", "duplicate # same"),
        ("a", "Material #1"),
    ]
    text = "# mtllib old.mtl\nmtllib my a.mtl sub\\B.MTL\n" + TRIANGLE_VERTICES_OBJ
    text += "".join(f"o {name}\nusemtl {material}\nf 1 2 3\n" for name, material in assignments)
    red, first, second = import_source(write_file(tmp_path, "a.obj", text)).parts
    assert [(p.name, len(p.faces)) for p in (red, first, second)] == [("a", 2), ("a", 1), ("b", 1)]
    assert red.material == pt.Diffuse((1, 0, 0)) and first.material is second.material
    assert get_first_pixel(first.material.color) == [10, 20, 30]


@pytest.mark.parametrize(
    ("library", "message"),
    [(None, "a.mtl is missing"), (b"\0\1junk", "a.mtl cannot be read"), ("newmtl n", "material m")],
)
def test_mtl_missing_material_warns(tmp_path, library, message):
    if library:
        write_file(tmp_path, "a.mtl", library)
    path = write_file(tmp_path, "a.obj", f"mtllib a.mtl\nusemtl m\n{TRIANGLE_VERTICES_OBJ}f 1 2 3")
    with pytest.warns(pt.FileWarning, match=message):
        assert import_single_part(path).material is None


def import_material(directory, statements, header=""):
    unused = "newmtl unused\nmap_Kd missing.png\n"
    write_file(directory, "a.mtl", f"{header}\n{unused}newmtl m\n" + statements.replace("; ", "\n"))
    if not (directory / "t.png").exists():
        write_file(directory, "t.png", encode_image([(51, 102, 153)]))
    return import_single_part(
        write_file(directory, "a.obj", f"mtllib a.mtl\nusemtl m\n{TRIANGLE_VERTICES_OBJ}f 1 2 3")
    ).material


def assert_material(material, expected_class, **expected):
    assert type(material) is expected_class
    for name, value in expected.items():
        assert getattr(material, name) == pytest.approx(value, abs=1e-3), name


@pytest.mark.parametrize(
    ("statements", "expected_class", "expected"),
    [
        ("Kd 0.5", pt.Diffuse, {"color": (0.5, 0.5, 0.5)}),
        ("Kd 1.02 -0.01 0; Ni 1.5; d 1; illum 2", pt.Diffuse, {"color": (1, 0, 0)}),
        ("Kd xyz 0.4753 0.5 0.5445", pt.Diffuse, {"color": (0.5, 0.5, 0.5)}),
        ("Kd 1; Ks 1; illum 1", pt.Diffuse, {}),
        ("Kd 1; Ks 1; Ns 0; Tr 1; illum 2", pt.Diffuse, {}),  # MeshLab
        ("Kd 0.5; Tf 1 1 1; Ni 1; illum 4", pt.Diffuse, {}),  # Maya
        ("Kd 0.5; Tf .25 .25 .25; Ni 1; illum 4", pt.Principled, {"opacity": 0.25}),
        ("Kd 0; Ke 17 12 4", pt.Emissive, {"color": (17, 12, 4), "strength": 1}),
        ("Kd 0.5; Ke 2", pt.Principled, {"emission": (2, 2, 2), "specular": 0}),
        ("Kd 0.8; Ks 0.25; Ns 30", pt.Principled, {"specular": 0.5, "roughness": 0.5}),
        ("Kd 0.1; Ks 0.8; Ns 500", pt.Phong, {"specular": (0.8,) * 3, "exponent": 500}),
        ("Kd 0; Ks .9 .6 .3; illum 3", pt.Metal, {"color": (0.9, 0.6, 0.3), "roughness": 0}),
        ("Ni 1.33; illum 7", pt.Glass, {"ior": 1.33, "color": (1, 1, 1)}),
        ("Tf .2 .8 .4; illum 6", pt.Principled, {"base_color": (0.25, 1, 0.5), "transmission": 1}),
        ("d 0.25; illum 4", pt.Principled, {"transmission": 0.75, "thin": True, "opacity": 1}),
        ("d -halo 0.25; Tr 0.1", pt.Principled, {"opacity": 0.25}),
        ("Tr 0.25", pt.Principled, {"opacity": 0.75}),
        (
            "Pr .2; Pm .3; Ps .4; Pc .5; Pcr .6",
            pt.Principled,
            {"roughness": 0.2, "metallic": 0.3, "sheen_color": (0.4,) * 3, "clearcoat": 0.5}
            | {"clearcoat_roughness": 0.6, "specular": 1},
        ),
    ],
)
def test_mtl_parameters_map_to_expected_material(tmp_path, statements, expected_class, expected):
    assert_material(import_material(tmp_path, statements), expected_class, **expected)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("Ns 250; Ka 1; Ni 1.45; illum 2", {"roughness": 0.5, "metallic": 0, "ior": 1.45}),
        ("Ns 0; illum 2", {"roughness": 1, "specular": 1, "specular_color": (1, 1, 1)}),
        ("Ns 810; Ka 0.75; illum 3", {"roughness": 0.1, "metallic": 0.75}),
        ("d 0.5; Ni 1.45; illum 9", {"opacity": 0.5, "transmission": 0}),
        ("Pr 0.1; Pm 0; Tf 1 1 1; illum 2", {"transmission": 1, "roughness": 0.1}),
    ],
)
def test_mtl_from_blender_restores_principled_parameters(tmp_path, statements, expected):
    material = import_material(
        tmp_path, f"Kd 0.3; Ks 0.5; {statements}", "# Blender 4.2.0 MTL File: 'None'"
    )
    assert_material(material, pt.Principled, base_color=(0.3, 0.3, 0.3), **expected)


@pytest.mark.parametrize(
    ("kd", "factor"),
    [("", 1), ("Kd 0 0 0", 1), ("Kd 0.588", 1), ("Kd .2 .4 .6", 1), ("Kd 1 0 0", (1, 0, 0))],
)
def test_mtl_kd_tints_texture_unless_placeholder(tmp_path, kd, factor):
    assert np.allclose(import_material(tmp_path, f"{kd}; map_Kd t.png").color.colors[1], factor)


def test_mtl_texture_options_are_applied(tmp_path):
    texture = import_material(
        tmp_path, "map_Kd -s 2 3 1 -o .5 -clamp on -blendu off t.png -mm .1 .5"
    ).color
    assert (texture.scale, texture.offset, texture.wrap) == ((2, 3), (0.5, 0), ("clamp", "clamp"))
    assert texture.compute_value_range() == pytest.approx((0.1, 0.6))


def test_mtl_textures_of_one_file_share_pixels(tmp_path):
    keys = ("map_Kd", "map_Ks", "map_Ke", "map_d", "map_Pm -imfchan b", "map_Ps", "norm -bm 2")
    material = import_material(
        tmp_path, "Ke 3; Ns 30; map_Ns t.png; " + "; ".join(f"{k} t.png" for k in keys)
    )
    textures = (
        material.specular_color,
        material.emission,
        material.opacity,
        material.metallic,
        material.sheen_color,
        material.normal,
        material.roughness,
    )
    assert all(texture.pixels is material.base_color.pixels for texture in textures)
    assert (material.opacity.channel, material.metallic.channel, material.normal.strength) == (
        "a",
        "b",
        2,
    )
    assert material.emission.compute_value_range() == (0, 3) and material.roughness.colors == (
        (1, 1, 1),
        (0.5, 0.5, 0.5),
    )


def test_mtl_opacity_map_with_varying_alpha_uses_alpha(tmp_path):
    write_file(tmp_path, "t.png", encode_image([(9, 9, 9, 0), (9, 9, 9, 255)]))
    assert import_material(tmp_path, "map_d t.png").opacity.channel == "a"


def test_mtl_opacity_map_uses_alpha_if_colored_and_red_if_gray(tmp_path):
    write_file(tmp_path, "blue.png", encode_image([(20, 60, 200, 255)] * 2))
    write_file(tmp_path, "grey.png", encode_image([(20, 20, 20, 255)] * 2))
    channels = [
        import_material(tmp_path, f"map_d {name}.png").opacity.channel for name in ("blue", "grey")
    ]
    assert channels == ["a", "r"]


def test_mtl_height_map_converts_to_expected_normals(tmp_path):
    rows, columns = np.indices((100, 100))
    write_file(
        tmp_path,
        "t.png",
        encode_image(np.clip(128 + 40 * (columns - 50) - 20 * (rows - 50), 0, 255)),
    )
    normal = import_material(tmp_path, "bump t.png -bm 0.5").normal  # height increases with u and v
    x, y, z = normal.pixels[50, 50] / 127.5 - 1
    assert (x / z, y / z) == pytest.approx((-40 / 255, -20 / 255), abs=0.005)
    assert normal.strength == 0.5


def test_mtl_bump_map_of_normals_is_unchanged(tmp_path):
    write_file(tmp_path, "t.png", encode_image([(150, 110, 250)]))
    assert get_first_pixel(import_material(tmp_path, "map_Bump -bm 1.0 t.png").normal) == [
        150,
        110,
        250,
    ]


@pytest.mark.parametrize("color", ["0,5 0,25 1", "0.5, 0.25, 1"])
def test_mtl_accepts_decimal_and_separator_commas(tmp_path, color):
    write_file(tmp_path, "a.mtl", f"newmtl m\nKd {color}\n")
    path = write_file(
        tmp_path, "a.obj", "mtllib a.mtl\nusemtl m\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3"
    )
    assert import_single_part(path).material == pt.Diffuse((0.5, 0.25, 1))


@pytest.mark.parametrize(("blue", "channel"), [(0.501, "r"), (0.9, "a")])
def test_mtl_opacity_channel_is_independent_of_bit_depth(blue, channel):
    pixel = np.array([[(0.5, 0.5, blue, 1)]])
    for pixels in (pixel, np.uint8(255 * pixel), np.uint16(65535 * pixel)):
        assert convert_phong_material({}, {"map_d": pt.Texture(pixels)}).opacity.channel == channel
