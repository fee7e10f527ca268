"""OBJ geometry."""

import numpy as np
import pytest
import trimesh
from helpers import get_asset_path
from model_files import (
    compute_area,
    compute_face_normals,
    import_single_part,
    write_file,
)

import taichi_pt as pt
from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")
CANONICAL_OBJ = """v 0 0 0
v 1 0 0
v 1 1 0
v 0 1 0
f 1 2 3 4
v 0 0 1
v 1 0 1
v 1 1 1
f 5 6 7
"""
VARIANTS = {
    "bom": b"\xef\xbb\xbf" + CANONICAL_OBJ.encode(),
    "crlf": CANONICAL_OBJ.replace("\n", "\r\n").encode(),
    "cr": CANONICAL_OBJ.replace("\n", "\r").encode(),
    "tabs": CANONICAL_OBJ.replace(" ", "\t").encode(),
    "indented": CANONICAL_OBJ.replace("f", "  f").encode(),
    "latin-1 comments": CANONICAL_OBJ.replace("\n", " # café\n").encode("latin-1"),
    "negative": CANONICAL_OBJ.replace("f 1 2 3 4", "f -4 -3 -2 -1")
    .replace("f 5 6 7", "f -3 -2 -1")
    .encode(),
    "backslash in a comment": ("# C:\\models\\\n" + CANONICAL_OBJ).encode(),
    "continued": CANONICAL_OBJ.replace("f 1 2", "f 1 2\\\n").encode(),
    "uvs": ("vt 0 0\nusemtl a\n" + CANONICAL_OBJ.replace("f 5 6 7", "f 5/1 6/1 7/1")).encode(),
    "no last line end": CANONICAL_OBJ.strip().encode(),
    "trailing slashes": CANONICAL_OBJ.replace("f 5 6 7", "f 5// 6// 7//").encode(),
    "weights": CANONICAL_OBJ.replace("v 1 1 0", "v 1 1 0 1.0").encode(),
    "objects": CANONICAL_OBJ.replace("v 0 0 0", "o a\nv 0 0 0")
    .replace("v 0 0 1", "o b\nv 0 0 1")
    .encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_obj_syntax_variants_equal_canonical_file(tmp_path, variant):
    mesh = pt.Mesh(write_file(tmp_path, "A B.OBJ", VARIANTS[variant]))
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3], [4, 5, 6]]
    assert np.array_equal(
        mesh.vertices, pt.Mesh(write_file(tmp_path, "clean.obj", CANONICAL_OBJ)).vertices
    )


@pytest.mark.parametrize("order", ["1 2 3 4 5", "5 4 3 2 1"])
def test_obj_concave_polygon_keeps_area_and_winding(tmp_path, order):
    text = f"v 0 0 0\nv 2 0 0\nv 2 2 0\nv 1 0.5 0\nv 0 2 0\nf {order}\n"
    mesh = pt.Mesh(write_file(tmp_path, "a.obj", text))
    normals = trimesh.triangles.normals(mesh.vertices[mesh.faces])[0]
    assert (
        compute_area(mesh) == pytest.approx(2.5)
        and (normals[:, 2] == (1 if order[0] == "1" else -1)).all()
    )


def test_obj_keeps_normals_and_decodes_srgb_colors(tmp_path):
    text = "v 0 0 0 1 0 0\nv 1 0 0 0 0.5 0\nv 0 1 0 0 0 1\nvt 0 0\nvn 0 0.6 0.8\n"
    text += "f 1/1/1 2/1/1 3/1/-1\n"
    ((geometry, _),) = pt.Mesh(write_file(tmp_path, "a.obj", text)).get_world_parts()
    assert np.allclose(geometry.normals, (0, 0.6, 0.8))
    assert np.allclose(geometry.colors, np.diag([1, 0.214, 1]), atol=0.005)


def test_obj_accepts_byte_colors_and_partial_attributes(tmp_path):
    text = "v 0 0 0 255 128 0\nv 1 0 0\nv 0 1 0 0 0 255\nv 0 0 1\nvn 0 0.6 0.8\n"
    text += "f 1//1 2//1 3//1\nf 1 2 4"
    ((geometry, _),) = pt.Mesh(write_file(tmp_path, "a.obj", text)).get_world_parts()
    assert np.allclose(
        geometry.colors[geometry.faces[0]], [(1, 0.2158, 0), (1, 1, 1), (0, 0, 1)], atol=1e-3
    )
    assert np.allclose(geometry.normals[geometry.faces[:, 0]], [(0, 0.6, 0.8), (0, 0, 0)])


@pytest.mark.parametrize("order", ["1 2 3 4", "2 3 4 1", "3 4 1 2", "4 1 2 3"])
def test_obj_concave_quad_splits_along_interior_diagonal(tmp_path, order):
    text = f"v 0 0 0\nv 2 1 0\nv 0 2 0\nv 1 1 0\nf {order}\n"
    part = import_single_part(write_file(tmp_path, "a.obj", text))
    assert compute_area(part) == 1 and (compute_face_normals(part)[:, 2] == 1).all()


def test_obj_uv_seams_append_vertices(tmp_path):
    text = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1\nvt 1 1 0\nvt .5 .25\n"
    part = import_single_part(
        write_file(tmp_path, "a.obj", text + "f 1/1 2/2 3/3\nf 1/-1 3/3 4/1\n")
    )
    assert part.vertices[:, :2].tolist() == [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]
    expected = [[[0, 0], [1, 0], [1, 1]], [[0.5, 0.25], [1, 1], [0, 0]]]
    assert part.uvs[0][part.faces].tolist() == expected and part.normals is None


def test_obj_corner_attributes_match_trimesh():
    path = get_asset_path("obj/kaykit_armchair/armchair_pillows.obj")
    part, mesh = (
        import_single_part(path),
        next(iter(trimesh.load_scene(path, process=False).geometry.values())),
    )

    def get_unique_corners(vertices, uv, normals, faces):
        return np.unique(
            np.hstack([vertices, uv, normals])[faces.ravel()].astype(np.float32), axis=0
        )

    assert np.allclose(
        get_unique_corners(part.vertices, part.uvs[0], part.normals, part.faces),
        get_unique_corners(mesh.vertices, mesh.visual.uv, mesh.vertex_normals, mesh.faces),
        atol=1e-3,
    )


RIDGE_OBJ = "v 0 0 0\nv 0 1 0\nv 1 0 -1\nv -1 0 -1\ns {}\nf 1 3 2\ns {}\nf 1 2 4\n"
RIGHT_NORMAL, LEFT_NORMAL = np.array([1, 0, 1]) / 2**0.5, np.array([-1, 0, 1]) / 2**0.5


@pytest.mark.parametrize(
    ("groups", "expected_normals"),
    [
        ((1, 1), [(0, 0, 1)] * 2),
        ((1, 2), [RIGHT_NORMAL, LEFT_NORMAL]),
        ((1, "off"), [RIGHT_NORMAL, (0, 0, 0)]),
    ],
)
def test_obj_smoothing_groups_determine_normals(tmp_path, groups, expected_normals):
    part = import_single_part(write_file(tmp_path, "a.obj", RIDGE_OBJ.format(*groups)))
    assert np.allclose(part.normals[part.faces[:, 0]], expected_normals)
    assert part.vertices[:4, 0].tolist() == [0, 0, 1, -1]


def test_obj_without_smoothing_groups_has_no_normals(tmp_path):
    assert (
        import_single_part(write_file(tmp_path, "a.obj", RIDGE_OBJ.format("off", 0))).normals
        is None
    )


def test_obj_without_faces_is_point_cloud_and_lines_warn(tmp_path):
    with pytest.warns(pt.FileWarning, match="lines"):
        (cloud,) = import_source(
            write_file(tmp_path, "a.obj", "v 1 2 3 1 0 0\nv 4 5 6 0 1 0\nl 1 2")
        ).point_clouds
    assert cloud.points.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert np.allclose(cloud.colors, np.eye(3)[:2])


def test_obj_windows_nan_normals_are_dropped(tmp_path):
    text = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvn -1.#IND00 1.#QNAN0 -1.#IND00\nf 1//1 2//1 3//1\n"
    ((geometry, _),) = pt.Mesh(write_file(tmp_path, "a.obj", text)).get_world_parts()
    assert len(geometry.faces) == 1 and geometry.normals is None


def test_obj_face_with_two_corners_warns_as_line(tmp_path):
    with pytest.warns(pt.FileWarning, match="lines"):
        mesh = pt.Mesh(write_file(tmp_path, "a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2\nf 1 2 3\n"))
    assert mesh.faces.tolist() == [[0, 1, 2]]


def test_obj_cornell_boxes_have_expected_materials():
    parts = {
        part.name: part
        for part in import_source(get_asset_path("obj/cornell/CornellBox-Original.obj")).parts
    }
    assert parts["leftWall"].material == pt.Diffuse((0.63, 0.065, 0.05))
    assert parts["light"].material.emission == (17, 12, 4)
    assert np.allclose(parts["light"].vertices[:, 1], 1.98)
    parts = {
        part.name: part
        for part in import_source(get_asset_path("obj/cornell/CornellBox-Sphere.obj")).parts
    }
    assert parts["leftSphere"].material == pt.Metal(color=0.95)
    assert parts["rightSphere"].material == pt.Glass(2.5)
    parts = import_source(get_asset_path("obj/tinyobj/cornell_box_multimaterial.obj")).parts
    assert [(part.name, compute_area(part)) for part in parts if part.material.emits] == [
        ("light", 13650)
    ]


def test_obj_spider_resolves_backslash_texture_paths():
    parts = import_source(get_asset_path("obj/spider/spider.obj")).parts
    assert len({id(part.material.color.pixels) for part in parts if part.uvs}) == 4
