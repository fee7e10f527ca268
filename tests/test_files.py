"""Behaviour that all file formats share: errors, warnings, asset paths and instancing."""

import json
import os
import sys
import warnings

import numpy as np
import pytest
import trimesh
from helpers import get_asset_path, run_python
from model_files import (
    TRIANGLE_OBJ,
    TRIANGLE_VERTICES_OBJ,
    GltfBuilder,
    compute_area,
    encode_image,
    get_first_pixel,
    import_single_part,
    write_file,
)

import taichi_pt as pt
from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")


@pytest.mark.parametrize(
    ("suffix", "expected_green"), [("ply", 0.2158), ("obj", 0.2158), ("glb", 128 / 255)]
)
def test_vertex_colors_are_srgb_except_in_gltf(tmp_path, suffix, expected_green):
    box = trimesh.creation.box()
    box.visual.vertex_colors = (255, 128, 0, 255)
    box.export(tmp_path / f"box.{suffix}")
    ((geometry, material),) = pt.Mesh(tmp_path / f"box.{suffix}").get_world_parts()
    assert np.allclose(geometry.colors * material.color, (1, expected_green, 0), atol=1e-3)
    assert pt.Mesh(tmp_path / f"box.{suffix}", pt.Metal()).get_world_parts()[0][0].colors is None


def test_scene_graph_transforms_apply_to_each_part(tmp_path):
    graph = trimesh.Scene()
    for name, x in (("left", -2), ("right", 3)):
        translation = trimesh.transformations.translation_matrix((x, 0, 0))
        graph.add_geometry(trimesh.creation.box(), node_name=name, transform=translation)
    graph.export(tmp_path / "two.glb")
    for source in (graph, tmp_path / "two.glb"):
        centers = {obj.name: obj.vertices[:, 0].mean() for obj in pt.load(source).objects}
        assert centers == {"left": -2, "right": 3}
        assert compute_area(pt.Mesh(source)) == pytest.approx(12)


GLB = trimesh.creation.box().export(file_type="glb")
PLY = trimesh.creation.icosphere().export(file_type="ply")
TEXT_PLY = trimesh.creation.icosphere().export(file_type="ply", encoding="ascii")
STL = trimesh.creation.box().export(file_type="stl")
TEXT_STL = trimesh.creation.box().export(file_type="stl_ascii")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.obj", "", "empty"),
        ("a.obj", "hello", "no faces"),
        ("a.obj", TRIANGLE_OBJ.replace("2 3", "2 4"), "out of range"),
        ("a.obj", TRIANGLE_OBJ.replace("2 3", "2 0"), "out of range"),
        ("a.obj", TRIANGLE_OBJ[:-3], "incomplete"),
        ("a.obj", TRIANGLE_OBJ.replace("v 1 0 0", "v 1 nan 0"), "NaN"),
        ("a.obj", TRIANGLE_OBJ.encode("utf-16"), "UTF-16"),
        ("a.fbx", "x", ".fbx is not a mesh format"),
        ("a.glb", GLB[:-40], "truncated"),
        ("a.ply", PLY[:-40], "length"),
        ("a.ply", TEXT_PLY[: -len(TEXT_PLY) // 4], "truncated"),
        ("a.off", trimesh.creation.box().export(file_type="off")[:-24], "truncated"),
        ("a.stl", STL[:-40], "truncated"),
        ("a.stl", TEXT_STL[:-40], "truncated"),
        ("a.obj", TRIANGLE_OBJ.replace("v 1 0 0", "v 1 x 0"), "expected a number, got 'x'"),
        ("a.xyz", "nan 0 0\n1 2 z\n", "expected a number, got 'z'"),
        ("a.ply", PLY[:40], "truncated"),
        ("a.ply", TEXT_PLY[:-6], "truncated"),
        ("a.xyz", "0 0 0\n1 1", "truncated"),
        ("a.3mf", trimesh.creation.box().export(file_type="3mf")[:-40], "truncated"),
        ("a.dae", trimesh.creation.box().export(file_type="dae")[:-40], "XML"),
        ("a.gltf", "{", "truncated"),
        ("a.gltf", json.dumps({"asset": {"version": "1.0"}}), "only glTF 2"),
        ("a.gltf", json.dumps({"extensionsRequired": ["KHR_texture_basisu"]}), "KTX2"),
        ("a.gltf", json.dumps({"nodes": [{"children": [1]}, {"children": [0]}]}), "cycle"),
        ("a.gltf", json.dumps({"extensionsRequired": ["EXT_new"]}), "EXT_new"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_invalid_file_error_names_path_and_cause(tmp_path, name, data, cause):
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        pt.load(write_file(tmp_path, name, data))


@pytest.mark.parametrize(
    ("name", "face_count", "expected_area"),
    [
        ("obj/cornell/CornellBox-Original.obj", 36, 26.55),
        ("obj/concave/concave_polygon.obj", 64, 0.245),
        ("meshes/stanford-bunny.obj", 69451, 0.0571),
        ("meshes/stanford_bunny.ply", 69451, 0.0571),
        ("gltf/Box With Spaces/Box With Spaces.gltf", 12, 24),
    ],
)
def test_real_files_have_expected_face_count_and_area(name, face_count, expected_area):
    mesh = pt.Mesh(get_asset_path(name))
    assert len(mesh.faces) == face_count and compute_area(mesh) == pytest.approx(
        expected_area, rel=0.01
    )


def test_all_assets_import_as_valid_read_only_arrays():
    suffixes = [".glb", ".gltf", ".obj", ".ply", ".stl", ".off", ".xyz", ".3mf"]
    paths = [path for path in get_asset_path("").rglob("*") if path.suffix in suffixes]
    models_with_warnings = set()
    for path in paths:
        with warnings.catch_warnings(record=True) as records:
            warnings.simplefilter("always")
            imported = import_source(path)
        models_with_warnings |= {path.stem for _ in records}
        for part in imported.parts + [
            part for instances in imported.instances for part in instances.parts
        ]:
            assert (part.vertices.dtype, part.faces.dtype) == (np.float64, np.int32), path
            vertex_arrays = [part.vertices, part.normals, part.tangents, part.alphas, *part.uvs]
            for array in vertex_arrays + [part.colors] * (not part.colors_by_face):
                if array is not None:
                    assert len(array) == len(part.vertices) and np.isfinite(array).all(), path
                    assert not array.flags.writeable, path
            assert not part.faces.flags.writeable and part.faces.max() < len(part.vertices), path
    assert len(paths) > 50
    assert models_with_warnings == {"MeshPrimitiveModes", "22_vertex_color", "pbr-mat-ext"}


def test_package_import_does_not_load_file_libraries(tmp_path):
    code = "import sys, taichi_pt\nprint({'trimesh', 'PIL', 'OpenImageIO'} & set(sys.modules))"
    assert run_python(code, tmp_path).strip() == "set()"


def test_missing_extra_error_names_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "collada", None)
    with pytest.raises(ImportError, match=r"a.dae: COLLADA .*pip install '.\[formats\]'"):
        import_source(write_file(tmp_path, "a.dae", "<COLLADA/>"))


def write_textured_obj(directory, reference):
    write_file(directory, "a.mtl", f"newmtl m\nKd 0.5 0.5 0.5\nmap_Kd {reference}\n")
    return write_file(directory, "a.obj", "mtllib a.mtl\nusemtl m\n" + TRIANGLE_OBJ)


@pytest.mark.parametrize(
    "reference",
    [
        "My Maps/Wood#1.png",
        ".\\My Maps\\Wood#1.png",
        "My Maps\\\\Wood#1.png",
        "My%20Maps/Wood%231.png",
        "my maps/WOOD#1.PNG  # oak",
        '"My Maps/Wood#1.png"',
        "C:\\Users\\ann\\My Maps\\Wood#1.png",
        "/home/ann/My Maps/Wood#1.png",
        "file:///C:/My%20Maps/Wood#1.png",
        "../model/My Maps/Wood#1.png",
    ],
)
def test_texture_path_variants_resolve(tmp_path, reference):
    write_file(tmp_path, "model/My Maps/Wood#1.png", encode_image())
    part = import_single_part(write_textured_obj(tmp_path / "model", reference))
    assert get_first_pixel(part.material.color) == [10, 20, 30]


@pytest.mark.parametrize("reference_type", ["relative", "absolute", "file link", "directory link"])
def test_texture_outside_model_directory_requires_asset_root(tmp_path, reference_type):
    external_path, directory = write_file(tmp_path, "x/t.png", encode_image()), tmp_path / "model"
    directory.mkdir()
    if "link" in reference_type:
        if os.name == "nt":
            pytest.skip("Windows requires a privilege to create symbolic links")
        (directory / "link.png").symlink_to(external_path)
        (directory / "links").symlink_to(external_path.parent)
    if reference_type == "relative":
        write_file(directory, "t.png", encode_image([(1, 2, 3)]))
    references = {
        "relative": "../x/t.png",
        "file link": "link.png",
        "directory link": "links/t.png",
    }
    path = write_textured_obj(directory, references.get(reference_type, external_path))
    with pytest.warns(pt.FileWarning, match=r"a.obj: texture .*\.png is outside.*asset_root"):
        assert import_single_part(path).material == pt.Diffuse(0.5)
    assert get_first_pixel(import_single_part(path, asset_root=tmp_path).material.color) == [
        10,
        20,
        30,
    ]


def test_buffer_outside_model_directory_requires_asset_root(tmp_path):
    model = GltfBuilder()
    write_file(tmp_path, "a b.bin", model.data)
    path = model.write_gltf(tmp_path / "model", uri="../a%20b.bin")
    with pytest.raises(ValueError, match="a.gltf: buffer ../a%20b.bin is outside.*asset_root"):
        import_source(path)
    assert compute_area(import_single_part(path, asset_root=tmp_path)) == 0.5
    write_file(tmp_path, "a b.bin", model.data[:-4])
    with pytest.raises(ValueError, match="a%20b.bin is truncated"):
        import_source(path, tmp_path)
    with pytest.raises(ValueError, match="asset_root must be a directory"):
        import_source(path, tmp_path / "nowhere")


@pytest.mark.parametrize("data", [None, b"", b"junk", encode_image(np.indices((9, 9, 3))[0])[:60]])
def test_missing_or_corrupt_texture_warns(tmp_path, data):
    if data is not None:
        write_file(tmp_path, "t.png", data)
    with pytest.warns(pt.FileWarning, match="t.png (is missing|cannot be decoded)"):
        assert import_single_part(write_textured_obj(tmp_path, "t.png")).material == pt.Diffuse(0.5)


@pytest.mark.parametrize("source_type", ["memory", "glb", "3mf"])
@pytest.mark.parametrize(("count", "is_instanced"), [(20, False), (21, True)])
def test_repeated_mesh_is_instanced_only_above_face_threshold(
    tmp_path, source_type, count, is_instanced
):
    source, sphere = trimesh.Scene(), trimesh.creation.icosphere(4)  # 5120 faces
    source.geometry["ball"] = sphere
    for x in range(count):
        translation = trimesh.transformations.translation_matrix((x, 0, 0))
        source.graph.update(f"n{x}", matrix=translation, geometry="ball")
    if source_type != "memory":
        source = write_file(tmp_path, f"a.{source_type}", source.export(file_type=source_type))
    imported = import_source(source)
    if is_instanced:
        ((parts, matrices, _),) = imported.instances
        x_offsets = matrices[:, 0, 3]
        assert not imported.parts and len(parts[0].faces) == 5120
    else:
        x_offsets = [part.vertices[:, 0].mean() for part in imported.parts]
        assert not imported.instances
    assert np.allclose(sorted(x_offsets), range(count), atol=1e-5)


def test_texture_name_in_other_unicode_form_resolves(tmp_path):
    write_file(tmp_path, "cafe\u0301.png", encode_image())
    part = import_single_part(write_textured_obj(tmp_path, "caf\u00e9.png"))
    assert get_first_pixel(part.material.color) == [10, 20, 30]


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "off", "xyz", "gltf", "glb", "3mf", "dae"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS"),
        ("\n\n<!DOCTYPE html>\n<html></html>", "HTML page"),
        (" \r\n", "the file is empty"),
    ],
)
def test_placeholder_file_error_names_cause(tmp_path, suffix, data, cause):
    with pytest.raises(ValueError, match=f"a.{suffix}: .*{cause}"):
        import_source(write_file(tmp_path, f"a.{suffix}", data))


def test_texture_name_with_invalid_utf8_warns_with_escaped_name(tmp_path):
    write_file(tmp_path, "caf\u00e9.png", encode_image())
    path = write_textured_obj(tmp_path, "")
    write_file(tmp_path, "a.mtl", b"newmtl m\nmap_Kd caf\xe9.png\n")
    with pytest.warns(pt.FileWarning, match=r"texture caf\\udce9.png is missing"):
        import_source(path)


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "off", "xyz", "gltf", "glb"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_file_error_names_encoding(tmp_path, suffix, encoding):
    with pytest.raises(ValueError, match=f"a.{suffix}: .*UTF-16"):
        import_source(write_file(tmp_path, f"a.{suffix}", "solid a\n".encode(encoding)))


def test_names_with_invalid_utf8_stay_distinct_and_serializable(tmp_path):
    data = b"".join(b"o %c\nvt 0 0\nf 1/1 2/1 3/1\n" % byte for byte in (0xE8, 0xE9))
    scene = pt.load(write_file(tmp_path, "a.obj", TRIANGLE_VERTICES_OBJ.encode() + data))
    restored = pt.from_plain(pt.to_plain(scene))
    assert [mesh.name for mesh in restored.objects] == ["\udce8", "\udce9"]


def test_unlisted_format_loads_through_trimesh(tmp_path):
    data = trimesh.creation.box().export(file_type="stl_ascii")
    assert compute_area(import_single_part(write_file(tmp_path, "a.stl_ascii", data))) == 6
