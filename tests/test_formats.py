"""PLY, STL, OFF and XYZ files."""

import struct
import tracemalloc

import numpy as np
import pytest
import trimesh
from helpers import get_asset_path
from model_files import (
    CONCAVE_PENTAGON,
    PLY_POSITION,
    SRGB_128_LINEAR,
    compute_area,
    compute_face_normals,
    encode_image,
    get_first_pixel,
    import_single_part,
    write_file,
)

from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")
ENCODINGS = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}
PLY_COLOR = "property uchar red\nproperty uchar green\nproperty uchar blue\n"
PLY_INDICES = "property list uchar int vertex_indices\n"


def encode_ply(encoding, header, rows):
    """Return a PLY file. Each of `rows` is a `struct` format followed by its values."""
    byte_order, data = (
        ENCODINGS[encoding],
        f"ply\nformat {encoding} 1.0\n{header}end_header\n".encode(),
    )
    for struct_format, *values in rows:
        text = " ".join(map(str, values)) + "\n"
        data += struct.pack(byte_order + struct_format, *values) if byte_order else text.encode()
    return data


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_mixed_and_concave_polygons_keep_face_colors(tmp_path, encoding):
    rows = [("3f", *point) for point in CONCAVE_PENTAGON]
    rows += [("B4i3B", 4, 0, 1, 2, 3, 255, 0, 0), ("B3i3B", 3, 0, 3, 4, 0, 128, 0)]
    rows += [("B5i3B", 5, 0, 1, 2, 3, 4, 0, 0, 255)]
    header = f"element vertex 5\n{PLY_POSITION}element face 3\n{PLY_INDICES}{PLY_COLOR}"
    part = import_single_part(write_file(tmp_path, "a.PLY", encode_ply(encoding, header, rows)))
    assert compute_area(part) == pytest.approx(5) and (compute_face_normals(part)[:, 2] == 1).all()
    expected = [(1, 0, 0)] * 2 + [(0, SRGB_128_LINEAR, 0)] + [(0, 0, 1)] * 3
    assert part.colors_by_face and np.allclose(part.colors, expected, atol=1e-4)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_corner_uvs_and_two_textures_split_into_parts(tmp_path, encoding):
    write_file(tmp_path, "a b.png", encode_image())
    write_file(tmp_path, "c.png", encode_image([(1, 2, 3)]))
    header = "comment TextureFile a b.png\ncomment TextureFile c.png\n"
    header += f"element vertex 5\n{PLY_POSITION}element face 3\n{PLY_INDICES}"
    header += "property list uchar float texcoord\nproperty int texnumber\n"
    uvs = np.arange(18).reshape(3, 6) / 32
    rows = [("3f", *point) for point in CONCAVE_PENTAGON]
    rows += [("B3iB6fi", 3, 0, 1, n + 2, 6, *uvs[n], n // 2) for n in range(3)]
    parts = import_source(write_file(tmp_path, "a.ply", encode_ply(encoding, header, rows))).parts
    assert [get_first_pixel(part.material.color) for part in parts] == [[10, 20, 30], [1, 2, 3]]
    assert np.array_equal(np.concatenate([p.uvs[0][p.faces] for p in parts]).ravel(), uvs.ravel())


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_point_cloud_decodes_float_colors_and_drops_nan(tmp_path, encoding):
    header = f"element vertex 2\n{PLY_POSITION}{PLY_COLOR.replace('uchar', 'float')}"
    rows = [("6f", 1, 2, 3, 1, 128 / 255, 0), ("6f", np.nan, 0, 0, 0, 0, 0)]
    (cloud,) = import_source(
        write_file(tmp_path, "a.ply", encode_ply(encoding, header, rows))
    ).point_clouds
    assert cloud.points.tolist() == [[1, 2, 3]] and np.allclose(
        cloud.colors, (1, SRGB_128_LINEAR, 0), atol=1e-4
    )


@pytest.mark.parametrize(
    "name", ["suzanne.ply", "test_pos_color.ply", "ballA.off", "multibody.stl"]
)
def test_real_file_area_matches_trimesh(name):
    path = get_asset_path(f"obj/other/{name}")
    assert compute_area(*import_source(path).parts) == pytest.approx(
        trimesh.load_scene(path).area, rel=0.005
    )


def test_ply_from_blender_keeps_normals_and_uvs():
    part = import_single_part(get_asset_path("obj/other/cube_blender_uv.ply"))
    assert np.allclose(part.normals[part.faces[:, 0]], compute_face_normals(part), atol=1e-5)
    assert part.material is None and np.ptp(part.uvs[0], axis=0).tolist() == [0.75, 1]


TEXT_VARIANTS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "comments": lambda text: text.replace("\n", " # café\n\n"),
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
@pytest.mark.parametrize("file_type", ["ply", "off", "stl", "xyz"])
def test_text_variants_equal_canonical_file(tmp_path, file_type, variant):
    box = trimesh.creation.box()
    text = {
        "ply": box.export(file_type="ply", encoding="ascii").decode(),
        "off": box.export(file_type="off"),
        "stl": box.export(file_type="stl_ascii"),
        "xyz": "".join(f"{x} {y} {z}\n" for x, y, z in box.vertices),
    }[file_type]
    imported = import_source(
        write_file(tmp_path, f"A.{file_type.upper()}", TEXT_VARIANTS[variant](text))
    )
    if file_type == "xyz":
        assert np.array_equal(imported.point_clouds[0].points, box.vertices)
    else:
        (part,) = imported.parts
        assert np.array_equal(part.vertices[part.faces], box.triangles)


@pytest.mark.parametrize(
    ("header", "attributes", "colors"),
    [
        (b"solid of nothing", (0, 0x2020), None),
        (b"VisCAM", (0x8000 | 31 << 10, 0), [(1, 0, 0), (0.7, 0.7, 0.7)]),
        (b"COLOR=\xff\x80\x00\xff", (31 << 10, 0x8000), [(0, 0, 1), (1, SRGB_128_LINEAR, 0)]),
        (b"COLOR=\xff\x80\x00\xff", (0, 0), [(1, SRGB_128_LINEAR, 0)] * 2),
    ],
)
def test_stl_facet_colors_follow_header_convention(tmp_path, header, attributes, colors):
    data = header.ljust(80) + struct.pack("<I", 2)
    data += b"".join(
        struct.pack("<12fH", 0, 0, 1, *CONCAVE_PENTAGON[:3].ravel(), attribute)
        for attribute in attributes
    )
    part = import_single_part(write_file(tmp_path, "a.stl", data + b"\n"))
    assert compute_area(part) == 4 and part.normals is None
    assert part.colors is None if colors is None else np.allclose(part.colors, colors, atol=1e-4)


def test_stl_binary_peak_memory_is_below_half_file_size(tmp_path):
    count = 200_000
    path = write_file(tmp_path, "a.stl", bytes(80) + struct.pack("<I", count) + bytes(50 * count))
    tracemalloc.start()
    part = import_single_part(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - part.vertices.nbytes - part.faces.nbytes < path.stat().st_size / 2


def test_stl_binary_with_several_batches_matches_source(tmp_path):
    sphere = trimesh.creation.icosphere(5)
    part = import_single_part(write_file(tmp_path, "a.stl", sphere.export(file_type="stl")))
    assert np.array_equal(part.vertices[part.faces], sphere.triangles.astype(np.float32))


@pytest.mark.parametrize(
    ("signature", "vertex_color", "face_color"),
    [("COFF", "255 128 0 255", ""), ("COFF", "1 .50196 0 1", ""), ("OFF", "", "255 128 0")],
)
def test_off_concave_polygon_keeps_colors(tmp_path, signature, vertex_color, face_color):
    text = f"{signature} 5 1 0\n" + "".join(
        f"{x} {y} {z} {vertex_color}\n" for x, y, z in CONCAVE_PENTAGON
    )
    part = import_single_part(write_file(tmp_path, "a.off", text + f"5 0 1 2 3 4 {face_color}"))
    assert compute_area(part) == 2.5 and part.colors_by_face == bool(face_color)
    assert len(part.colors) == (3 if face_color else 5)
    assert np.allclose(part.colors, (1, SRGB_128_LINEAR, 0), atol=1e-4)


@pytest.mark.parametrize(
    ("text", "is_colored"),
    [
        ("1 2 3 255 128 0", True),
        ("//X,Y,Z,R,G,B\n1\n1,2,3,255,128,0", True),
        ("1 2 3 1 0.50196 0", True),
        ("1 2 3 -1200 255 128 0", True),
        ("1 2 3 0 0.6 0.8 255 128 0", True),
        ("1 2 3 0 0.6 0.8", False),
        ("x y z i\n1 2 3 77", False),
    ],
)
def test_xyz_distinguishes_colors_from_other_columns(tmp_path, text, is_colored):
    (cloud,) = import_source(write_file(tmp_path, "a.xyz", text)).point_clouds
    assert cloud.points.tolist() == [[1, 2, 3]]
    assert (
        np.allclose(cloud.colors, (1, SRGB_128_LINEAR, 0), atol=1e-4)
        if is_colored
        else cloud.colors is None
    )


def test_xyz_large_coordinates_keep_double_precision():
    (cloud,) = import_source(get_asset_path("obj/other/points_cloudcompare.xyz")).point_clouds
    assert cloud.points[0].tolist() == [665187.522077, 5648349.895035, 241.767693]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_triangle_strips_keep_winding(tmp_path, encoding):
    header = f"element vertex 6\n{PLY_POSITION}element tristrips 2\n"
    header += "property list int int vertex_indices\n"
    rows = [("3f", x, y, 0) for x in range(3) for y in (1, 0)]
    rows += [("9i", 8, 0, 1, 2, 3, -1, 2, 3, 4), ("4i", 3, 4, 3, 5)]
    part = import_single_part(write_file(tmp_path, "a.ply", encode_ply(encoding, header, rows)))
    assert compute_area(part) == 2 and compute_face_normals(part).tolist() == [[0, 0, 1]] * 4


@pytest.mark.parametrize(
    "text",
    [
        "1;2;3\n1,5;-2,25;3e0",
        "1,0 2,0e+0 3\n1,5 -2,25 3",
        "1, 2, 3\n1.5, -2.25, 3",
        "1 ,2 ,3\n1.5 ,-2.25 ,3",
    ],
)
def test_xyz_distinguishes_decimal_commas_from_separators(tmp_path, text):
    (cloud,) = import_source(write_file(tmp_path, "a.xyz", text)).point_clouds
    assert cloud.points.tolist() == [[1, 2, 3], [1.5, -2.25, 3]]


def test_stl_binary_zero_count_is_inferred_from_size(tmp_path):
    data = trimesh.creation.box().export(file_type="stl")
    assert (
        compute_area(
            import_single_part(write_file(tmp_path, "a.stl", data[:80] + bytes(4) + data[84:]))
        )
        == 6
    )


def test_stl_ascii_names_starting_with_solid_are_kept(tmp_path):
    facet = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\n"
    facet += "endloop\nendfacet"
    text = "".join(f"solid Solid{n}\n{facet}\nendsolid Solid{n}\n" for n in (1, 2))
    assert [p.name for p in import_source(write_file(tmp_path, "a.stl", text)).parts] == [
        "Solid1",
        "Solid2",
    ]
