"""Limits on geometry, node graphs and archives, and rejection of invalid sizes and numbers."""

import struct
import zipfile

import DracoPy
import numpy as np
import pytest
import trimesh
from model_files import (
    PLY_POSITION,
    TRIANGLE,
    TRIANGLE_OBJ,
    GltfBuilder,
    assert_rejected,
    create_zip,
    import_single_part,
    make_triangle_collada,
    write_file,
)

import taichi_pt as pt
from taichi_pt.importers import limits
from taichi_pt.importers.gltf import draco
from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")
SPHERE = trimesh.creation.icosphere(1)
OVERSTATED_HEADERS = {
    "text.ply": "ply\nformat ascii 1.0\nelement vertex 2000000000\n"
    f"{PLY_POSITION}end_header\n0 0 0\n",
    "binary.ply": "ply\nformat binary_big_endian 1.0\nelement vertex 99999999\n"
    f"{PLY_POSITION}end_header\n",
    "list.ply": "ply\nformat binary_big_endian 1.0\nelement face 1\n"
    "property list int int vertex_indices\nend_header\n\x10\0\0\0",
    "vertices.off": "OFF 2000000000 1 0\n0 0 0\n",
    "faces.off": "OFF 1 2000000000 0\n0 0 0\n",
    "corners.off": "OFF 1 1 0\n0 0 0\n2000000000 0 0 0\n",
    "a.stl": bytes(80) + b"\xff" * 4 + bytes(50),
}


@pytest.mark.parametrize("name", OVERSTATED_HEADERS)
def test_header_with_overstated_count_is_rejected(tmp_path, name):
    assert_rejected(write_file(tmp_path, name, OVERSTATED_HEADERS[name]), "truncated")


@pytest.mark.parametrize("file_type", ["obj", "ply", "stl", "off", "glb", "3mf"])
def test_model_over_triangle_limit_is_rejected(tmp_path, monkeypatch, file_type):
    path = write_file(tmp_path, f"a.{file_type}", SPHERE.export(file_type=file_type))
    monkeypatch.setitem(limits.LIMITS, "triangles and points", 80)
    assert len(import_single_part(path).faces) == 80
    monkeypatch.setitem(limits.LIMITS, "triangles and points", 79)
    assert_rejected(path, "80 triangles.* limit is 79")


@pytest.mark.parametrize("storage", ["stored", "zeros", "sparse", "sparse_values"])
def test_gltf_accessor_with_overstated_count_is_rejected(tmp_path, storage):
    model = GltfBuilder()
    accessor, view = model.json["accessors"][0], {"bufferView": 0, "componentType": 5121}
    sparse = {"count": 10**8 if storage == "sparse_values" else 1, "indices": view, "values": view}
    accessor |= {"count": 3 if storage == "sparse_values" else 10**8}
    accessor |= {"sparse": sparse} if storage in ("sparse", "sparse_values") else {}
    if storage in ("zeros", "sparse"):
        del accessor["bufferView"]
    assert_rejected(
        model.write_glb(tmp_path),
        "out of bounds" if "bufferView" in accessor else "100,000,000 rows",
    )


def test_gltf_sparse_copies_count_as_decompressed_bytes(tmp_path, monkeypatch):
    model, view = GltfBuilder(), {"bufferView": 0, "componentType": 5121}
    model.json["accessors"][0]["sparse"] = {"count": 1, "indices": view, "values": view}
    model.json["accessors"] *= 100
    model.json["meshes"][0]["primitives"] = [{"attributes": {"POSITION": n}} for n in range(100)]
    monkeypatch.setitem(limits.LIMITS, "decompressed bytes", 1000)
    assert_rejected(model.write_glb(tmp_path), "decompressed bytes")


@pytest.mark.parametrize(
    ("offset", "stride", "cause"),
    [
        (4, 12, "out of bounds"),
        (-4, 12, "out of bounds"),
        (0, 16, "out of bounds"),
        (0, 8, "byteStride"),
    ],
)
def test_gltf_accessor_outside_buffer_view_is_rejected(tmp_path, offset, stride, cause):
    model = GltfBuilder()
    model.json["accessors"][0]["byteOffset"] = offset
    model.json["bufferViews"][0]["byteStride"] = stride
    assert_rejected(model.write_glb(tmp_path), cause)


@pytest.mark.parametrize(("mode", "stride"), [("ATTRIBUTES", 12), ("TRIANGLES", 4)])
def test_meshopt_view_with_overstated_count_is_rejected(tmp_path, mode, stride):
    model = GltfBuilder(buffers=[{"byteLength": 36}])
    view = model.json["bufferViews"][0]
    compression = view | {"count": 9 * 10**7, "byteStride": stride, "mode": mode}
    view |= {"buffer": 1, "extensions": {"EXT_meshopt_compression": compression}}
    assert_rejected(model.write_glb(tmp_path), "declares .* has only 36 bytes")


@pytest.mark.parametrize("preserve_order", [False, True])
@pytest.mark.parametrize("create_metadata", [False, True])
def test_draco_header_with_overstated_count_is_rejected(tmp_path, preserve_order, create_metadata):
    data = DracoPy.encode(
        SPHERE.vertices,
        SPHERE.faces,
        preserve_order=preserve_order,
        create_metadata=create_metadata,
    )
    assert draco.read_primitive_count(memoryview(data)) == 80
    counts = bytes([80, 42] if preserve_order else [42, 80])
    data = data.replace(counts, counts.replace(bytes([80]), b"\xff\xff\xff\x1f"), 1)
    model = GltfBuilder()
    compression = {"bufferView": model.add_buffer_view(data), "attributes": {"POSITION": 0}}
    model.primitive["extensions"] = {"KHR_draco_mesh_compression": compression}
    del model.json["accessors"][0]["bufferView"]
    assert_rejected(model.write_glb(tmp_path), "declares 67,108,863 Draco faces")


def test_gltf_shared_accessors_count_once_per_node(tmp_path):
    model = GltfBuilder(scenes=[])
    instancing = {
        "attributes": {"TRANSLATION": model.add_accessor(np.zeros((10_000, 3), np.float32))}
    }
    model.json["nodes"] = [
        {"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": instancing}}
    ] * 2000
    assert_rejected(model.write_glb(tmp_path), "20,000,000 instances")
    model.primitive["indices"] = model.add_accessor(np.zeros(300_000, np.uint8))
    model.json["nodes"] = [{"mesh": 0, "weights": [n]} for n in range(2000)]
    assert_rejected(model.write_glb(tmp_path), "200,000,000 triangles")


def test_singular_transforms_count_as_duplicated_triangles(tmp_path):
    model = GltfBuilder(scenes=[], nodes=[{"mesh": 0, "scale": [1, 1, 0]}] * 2000)
    model.primitive["indices"] = model.add_accessor(np.zeros(300_000, np.uint8))
    assert_rejected(model.write_glb(tmp_path), "200,000,000 triangles")


def write_nested_model(directory, file_type, levels, count, cycle_target=0):
    """Write a graph in which each level references the level below it `count` times.

    The lowest level holds a triangle or, if `cycle_target` is not 0, references that level.
    """
    if file_type == "gltf":
        nodes = [{"children": [cycle_target]} if cycle_target else {"mesh": 0}]
        nodes += [{"children": [n] * count} for n in range(levels)]
        return GltfBuilder(nodes=nodes, scenes=[{"nodes": [levels]}]).write_gltf(directory)
    if file_type == "3mf":
        format_reference = '<components><component objectid="{}"/></components>'.format
        vertices = "".join(f'<vertex x="{x}" y="{y}" z="0"/>' for x, y, _ in TRIANGLE)
        mesh = f'<mesh><vertices>{vertices}</vertices><triangles><triangle v1="0" v2="1" v3="2"/>'
        bodies = [format_reference(cycle_target) if cycle_target else mesh + "</triangles></mesh>"]
        bodies += [format_reference(n) * count for n in range(levels)]
        objects = "".join(f'<object id="{n}">{body}</object>' for n, body in enumerate(bodies))
        text = f'<m><resources>{objects}</resources><build><item objectid="{levels}"/></build></m>'
        return write_file(directory, "a.3mf", create_zip({"3D/3dmodel.model": text}))
    format_reference = '<instance_node url="#n{}"/>'.format
    bodies = [
        format_reference(cycle_target) if cycle_target else '<instance_geometry url="#geometry0"/>'
    ]
    bodies += [format_reference(n) * count for n in range(levels)]
    nodes = "".join(f'<node id="n{n}">{body}</node>' for n, body in enumerate(bodies))
    return write_file(directory, "a.dae", make_triangle_collada(nodes, format_reference(levels)))


@pytest.mark.parametrize(("file_type", "depth"), [("gltf", 10_000), ("3mf", 256), ("dae", 256)])
def test_node_graph_over_depth_limit_is_rejected(tmp_path, file_type, depth):
    assert len(import_source(write_nested_model(tmp_path, file_type, depth - 4, 1)).parts) == 1
    assert_rejected(
        write_nested_model(tmp_path, file_type, depth, 1), f"levels .* limit is {depth:,}"
    )


def test_syntax_over_recursion_limit_is_rejected(tmp_path):
    assert_rejected(write_file(tmp_path, "a.gltf", "[" * 10**5), "nested too deeply")
    text = make_triangle_collada("", "<node>" * 1500 + "</node>" * 1500)
    assert_rejected(write_file(tmp_path, "a.dae", text), "nested too deeply")


@pytest.mark.parametrize("file_type", ["3mf", "dae"])
def test_exponentially_growing_node_graph_is_rejected(tmp_path, file_type):
    assert len(import_source(write_nested_model(tmp_path, file_type, 3, 2)).parts) == 8
    assert_rejected(write_nested_model(tmp_path, file_type, 60, 2), "at least .* nodes")


def test_gltf_node_with_several_parents_appears_once(tmp_path):
    assert len(import_source(write_nested_model(tmp_path, "gltf", 60, 2)).parts) == 1


@pytest.mark.parametrize("file_type", ["gltf", "3mf", "dae"])
def test_node_graph_with_cycle_is_rejected(tmp_path, file_type):
    """For COLLADA the error comes from pycollada, which cannot resolve the nodes of a cycle."""
    assert_rejected(
        write_nested_model(tmp_path, file_type, 3, 1, cycle_target=2),
        "n2 not found" if file_type == "dae" else "cycle",
    )


@pytest.mark.parametrize(
    ("suffix", "member"), [("3mf", "3D/3dmodel.model"), ("zae", "a.dae"), ("3dxml", "a")]
)
def test_archive_with_unbounded_member_size_is_rejected(tmp_path, suffix, member):
    data = bytearray(create_zip({member: "<a/>"}))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 2**31)
    assert_rejected(
        write_file(tmp_path, f"a.{suffix}", bytes(data)), "declares 2,147,483,648 bytes"
    )
    assert_rejected(
        write_file(tmp_path, f"a.{suffix}", create_zip({member: "<a/>"}, zipfile.ZIP_BZIP2)),
        "deflate",
    )


@pytest.mark.parametrize(("suffix", "member"), [("3mf", "3D/3dmodel.model"), ("zae", "a.dae")])
def test_archive_member_with_understated_size_is_rejected(tmp_path, suffix, member):
    data = bytearray(create_zip({member: bytes(2**26)}))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 100)
    assert_rejected(write_file(tmp_path, f"a.{suffix}", bytes(data)), "CRC")


def test_nested_zae_is_rejected(tmp_path):
    assert_rejected(
        write_file(tmp_path, "a.zae", create_zip({"a.dae": create_zip({"b.dae": "<a/>"})})),
        "nested zip archive",
    )


@pytest.mark.parametrize("suffix", ["3mf", "dae"])
def test_xml_entity_expansion_is_rejected(tmp_path, suffix):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    text = f'<!DOCTYPE a [<!ENTITY e0 "0123456789">{entities}]><a>&e9;</a>'
    data = text if suffix == "dae" else create_zip({"3D/3dmodel.model": text})
    with pytest.raises(ValueError, match="amplification|entity"):
        import_source(write_file(tmp_path, f"a.{suffix}", data))


def test_coordinates_outside_float32_range_are_rejected(tmp_path):
    assert_rejected(
        write_file(tmp_path, "a.obj", TRIANGLE_OBJ.replace("v 1", "v 1e300")), "within 3.4e"
    )
    assert_rejected(write_file(tmp_path, "a.xyz", "0 0 0\n1e300 0 0\n"), "within 3.4e")
    model = GltfBuilder(nodes=[{"mesh": 0, "scale": [1e30] * 3}]).set_attributes(
        POSITION=TRIANGLE * 1e30
    )
    assert_rejected(model.write_glb(tmp_path), "within 3.4e")


@pytest.mark.parametrize(("name", "count"), [("NORMAL", 2), ("TEXCOORD_0", 3), ("COLOR_0", 2)])
def test_gltf_attribute_with_wrong_component_count_is_rejected(tmp_path, name, count):
    assert_rejected(
        GltfBuilder().set_attributes(**{name: np.ones((3, count), np.float32)}).write_glb(tmp_path),
        "has shape",
    )


def test_gltf_numeric_name_and_nan_colors_are_sanitized(tmp_path):
    model = GltfBuilder(nodes=[{"mesh": 0, "name": 7}]).set_attributes(COLOR_0=[(np.nan, 1, 1)] * 3)
    model.primitive["mode"] = 0
    (points,) = pt.load(model.write_glb(tmp_path)).shapes
    assert points.name == "7" and points.colors.tolist() == [[0, 1, 1]] * 3


def test_stl_invalid_normals_are_ignored(tmp_path, caplog):
    text = SPHERE.export(file_type="stl_ascii").replace("normal ", "normal 1.#QNAN ")
    assert (
        len(import_single_part(write_file(tmp_path, "a.stl", text)).faces) == 80
        and not caplog.records
    )


def test_obj_long_tokens_parse_without_backtracking(tmp_path):
    """A regular expression that backtracks over these runs would take quadratic time."""
    spaces, digits, long_path = " " * 10**6, "1" * 10**6 + "x", "/a" * 2000
    write_file(tmp_path, "a.mtl", f"newmtl m\nKd 1{spaces}1\nKs {digits}\nmap_Kd {long_path}\n")
    with pytest.warns(pt.FileWarning, match="is outside"):
        import_source(
            write_file(tmp_path, "a.obj", f"mtllib a.mtl\no a{spaces}b\nusemtl m\n{TRIANGLE_OBJ}")
        )
    assert_rejected(write_file(tmp_path, "a.obj", f"v 0 0 {digits}\n"), "expected a number")
