"""glTF and GLB geometry, nodes, lights and cameras."""

import sys

import DracoPy
import meshoptimizer
import numpy as np
import pytest
import trimesh
from helpers import get_asset_path
from model_files import (
    TRIANGLE,
    GltfBuilder,
    compute_area,
    compute_face_normals,
    import_single_part,
    write_file,
)

import taichi_pt as pt
from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")
ROTATION_90_DEGREES = [0, 0, 0.5**0.5, 0.5**0.5]  # about z


def test_gltf_with_byte_order_mark_loads(tmp_path):
    text = GltfBuilder().write_gltf(tmp_path).read_bytes()
    assert (
        compute_area(
            import_single_part(write_file(tmp_path, "B.GLTF", b"\xef\xbb\xbf" + text + b"\r\n"))
        )
        == 0.5
    )


def test_gltf_hierarchy_applies_mirroring_and_omits_hidden_nodes(tmp_path):
    nodes = [
        {"children": [1, 2], "translation": [0, 0, 5], "rotation": ROTATION_90_DEGREES},
        {"mesh": 0, "scale": [-2, 1, 1], "name": "mirrored"},
        {"mesh": 0, "scale": [0, 0, 0]},
        {"mesh": 0, "name": "in no scene"},
    ]
    model = GltfBuilder(nodes=nodes).set_attributes(
        NORMAL=[(0, 0, 1)] * 3, TANGENT=[(1, 0, 0, 1)] * 3
    )
    part = import_single_part(model.write_glb(tmp_path))
    assert part.name == "mirrored"
    assert np.allclose(part.vertices, [(0, 0, 5), (0, -2, 5), (-1, 0, 5)])
    assert np.allclose(compute_face_normals(part), (0, 0, 1))
    assert np.allclose(part.compute_vertex_normals(), (0, 0, 1))
    assert np.allclose(part.tangents, (0, -1, 0, -1))


def test_gltf_tangents_match_flipped_uvs():
    part = import_single_part(get_asset_path("gltf/NormalTangentMirrorTest.glb"))
    edges, uv_deltas = (
        a[part.faces[:, 1:]] - a[part.faces[:, :1]] for a in (part.vertices, part.uvs[0])
    )
    dp_dv = (np.linalg.pinv(uv_deltas) @ edges)[:, 1]
    tangents, normals = part.tangents[part.faces[:, 0]], part.normals[part.faces[:, 0]]
    is_consistent = (np.cross(normals, tangents[:, :3]) * tangents[:, 3:] * dp_dv).sum(axis=1) > 0
    assert is_consistent.mean() > 0.99 and set(tangents[:, 3]) == {-1, 1}


def test_gltf_node_morph_weights_override_mesh_weights(tmp_path):
    model = GltfBuilder(
        nodes=[{"mesh": 0}, {"mesh": 0, "weights": [0.25]}], scenes=[{"nodes": [0, 1]}]
    )
    model.primitive["targets"] = [{"POSITION": model.add_accessor([(0, 0, 4)] * 3)}]
    model.json["meshes"][0]["weights"] = [0.5]
    assert [part.vertices[0, 2] for part in import_source(model.write_glb(tmp_path)).parts] == [
        2,
        1,
    ]


def test_gltf_skin_uses_stored_pose(tmp_path):
    nodes = [
        {"mesh": 0, "skin": 0, "translation": [9, 9, 9]},
        {"translation": [0, 0, 3]},
        {"translation": [0, 0, 1], "rotation": ROTATION_90_DEGREES},
    ]
    model = GltfBuilder(nodes=nodes).set_attributes(
        NORMAL=[(1, 0, 0)] * 3,
        JOINTS_0=np.array([(0, 1, 0, 0)] * 3, np.uint8),
        WEIGHTS_0=[(0.5, 0.5, 0, 0), (0, 1, 0, 0), (1, 0, 0, 0)],
    )
    inverse = trimesh.transformations.translation_matrix((0, 0, -1)).T
    model.json["skins"] = [
        {"joints": [1, 2], "inverseBindMatrices": model.add_accessor([inverse] * 2)}
    ]
    part = import_single_part(model.write_glb(tmp_path))
    assert np.allclose(part.vertices, [(0, 0, 1), (0, 1, 0), (0, 1, 2)])
    assert np.allclose(part.normals[1:], [(0, 1, 0), (1, 0, 0)])


def test_gltf_instance_transforms_apply_before_node_transform(tmp_path):
    model = GltfBuilder()
    attributes = {"TRANSLATION": model.add_accessor([(1, 0, 0), (2, 0, 0)])}
    instancing = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    model.json["nodes"][0] |= {"rotation": ROTATION_90_DEGREES, "extensions": instancing}
    ((parts, matrices, _),) = import_source(model.write_glb(tmp_path)).instances
    assert np.allclose(matrices[:, :3, 3], [(0, 1, 0), (0, 2, 0)])
    assert np.array_equal(parts[0].vertices, TRIANGLE)


def test_gltf_lights_and_cameras_inherit_parent_transform(tmp_path):
    lights = [
        {"type": "point", "intensity": 500, "color": [1, 0, 0]},
        {"type": "spot", "spot": {"innerConeAngle": np.pi / 6}},
        {"type": "directional", "intensity": 683},
    ]
    cameras = [
        {"type": "perspective", "perspective": {"yfov": np.pi / 3}},
        {"type": "orthographic", "orthographic": {"xmag": 1, "ymag": 2}},
    ]
    parent = {"translation": [1, 2, 7], "rotation": ROTATION_90_DEGREES, "children": [2, 3, 4, 5]}
    nodes = [{"mesh": 0}, parent | {"camera": 0}, {"camera": 1}]
    nodes += [{"extensions": {"KHR_lights_punctual": {"light": n}}} for n in range(3)]
    model = GltfBuilder(nodes=nodes, cameras=cameras, scenes=[{"nodes": [0, 1]}])
    model.json["extensions"] = {"KHR_lights_punctual": {"lights": lights}}
    imported = import_source(model.write_glb(tmp_path))
    (point, spot, sun), (perspective, orthographic) = imported.lights, imported.cameras
    assert (point.position, point.color, point.intensity) == ((1, 2, 7), (1, 0, 0), 500)
    assert (spot.angle, spot.inner_angle, *spot.direction) == pytest.approx((45, 30, 0, 0, -1))
    assert (sun.irradiance, sun.angle, sun.direction) == (683, 0, (0, 0, -1))
    assert (perspective.fov, orthographic.height) == pytest.approx((60, 4))
    assert np.allclose(
        [orthographic.position, orthographic.target, orthographic.up],
        [(1, 2, 7), (1, 2, 0), (-1, 0, 0)],
    )


SPHERE = trimesh.creation.icosphere(2)


def test_gltf_draco_decodes_and_requires_extra(tmp_path, monkeypatch):
    uv = np.array(SPHERE.vertices[:, :2] / 2 + 0.5)
    data = DracoPy.encode(SPHERE.vertices, SPHERE.faces, tex_coord=uv)
    ids = {
        attribute["data"].shape[1]: attribute["unique_id"]
        for attribute in DracoPy.decode(data).attributes
    }
    model = GltfBuilder(extensionsRequired=["KHR_draco_mesh_compression"])
    accessors = [
        model.add_accessor(a, bufferView=None) for a in (SPHERE.vertices, uv, SPHERE.faces.ravel())
    ]
    compression = {
        "bufferView": model.add_buffer_view(data),
        "attributes": {"POSITION": ids[3], "TEXCOORD_0": ids[2]},
    }
    model.primitive |= {
        "attributes": {"POSITION": accessors[0], "TEXCOORD_0": accessors[1]},
        "indices": accessors[2],
        "extensions": {"KHR_draco_mesh_compression": compression},
    }
    part = import_single_part(model.write_glb(tmp_path))
    assert compute_area(part) == pytest.approx(SPHERE.area, rel=1e-3)
    assert np.allclose(part.uvs[0], part.vertices[:, :2] * (0.5, -0.5) + 0.5, atol=0.01)
    monkeypatch.setitem(sys.modules, "DracoPy", None)
    with pytest.raises(ImportError, match="a.glb: Draco .*pip install"):
        import_source(tmp_path / "a.glb")


@pytest.mark.parametrize("mode", ["TRIANGLES", "INDICES"])
def test_gltf_meshopt_decodes_quantized_and_filtered_data(tmp_path, monkeypatch, mode):
    name, count = "EXT_meshopt_compression", len(SPHERE.vertices)
    model = GltfBuilder(extensionsRequired=[name, "KHR_mesh_quantization"])
    model.json["buffers"] = [{"byteLength": 9999, "extensions": {name: {"fallback": True}}}]

    def add_compressed_accessor(values, data, stride, **compression):
        index = model.add_accessor(values, normalized=values.dtype.kind == "i")
        source_view = model.json["bufferViews"][model.add_buffer_view(data)]
        compression |= source_view | {"count": len(values), "byteStride": stride}
        view = {"buffer": 1, "byteLength": len(values) * stride, "extensions": {name: compression}}
        view |= {"byteStride": stride} if values.ndim > 1 else {}
        model.json["bufferViews"][model.json["accessors"][index]["bufferView"]] = view
        return index

    points = np.round(np.pad(SPHERE.vertices, [(0, 0), (0, 1)]) * 32767).astype(np.int16)
    octahedral_normals = np.array([(127, 0, 127, 0)] * count, np.int8)  # +x
    indices, encode = SPHERE.faces.ravel().astype(np.uint32), meshoptimizer.encode_vertex_buffer
    model.primitive["attributes"] = {
        "POSITION": add_compressed_accessor(
            points[:, :3], encode(points, count, 8), 8, mode="ATTRIBUTES"
        ),
        "NORMAL": add_compressed_accessor(
            octahedral_normals[:, :3],
            encode(octahedral_normals, count, 4),
            4,
            mode="ATTRIBUTES",
            filter="OCTAHEDRAL",
        ),
    }
    encode = getattr(meshoptimizer, f"encode_index_{'sequence' if mode == 'INDICES' else 'buffer'}")
    data = encode(indices, len(indices), count)
    model.primitive["indices"] = add_compressed_accessor(
        indices.astype(np.uint16), data, 2, mode=mode
    )
    part = import_single_part(model.write_glb(tmp_path))
    assert np.allclose(compute_face_normals(part), SPHERE.face_normals, atol=1e-3)
    assert np.allclose(part.normals, (1, 0, 0))
    monkeypatch.setitem(sys.modules, "meshoptimizer", None)
    with pytest.raises(ImportError, match="a.glb: Meshopt .*pip install"):
        import_source(tmp_path / "a.glb")


def test_khronos_samples_have_expected_geometry():
    assert (
        np.ptp(import_single_part(get_asset_path("gltf/SimpleSparseAccessor.gltf")).vertices[:, 1])
        == 4
    )
    assert compute_area(
        import_single_part(get_asset_path("gltf/BoxDraco/Box.gltf"))
    ) == pytest.approx(6, rel=1e-3)
    assert compute_area(
        import_single_part(get_asset_path("gltf/BoxInterleaved.glb"))
    ) == pytest.approx(6)
    assert import_single_part(get_asset_path("gltf/SimpleMorph.gltf")).vertices[2].tolist() == [
        0.5,
        1.5,
        0,
    ]
    assert (
        len(import_source(get_asset_path("gltf/SimpleInstancing.glb")).instances[0].transforms)
        == 125
    )
    cube = import_single_part(
        get_asset_path("gltf/AnimatedMorphCubeQuantized/AnimatedMorphCube.gltf")
    )
    assert np.allclose(np.linalg.norm(cube.normals, axis=1), 1, atol=0.02)
    assert np.allclose(np.ptp(cube.vertices, axis=0), 2, atol=0.02)


def test_khronos_primitive_modes_triangulate_or_warn():
    with pytest.warns(pt.FileWarning, match="lines"):
        imported = import_source(get_asset_path("gltf/MeshPrimitiveModes.gltf"))
    assert [compute_area(part) for part in imported.parts] == pytest.approx([2.598] * 3, abs=0.001)
    assert all((compute_face_normals(part)[:, 2] > 0.99).all() for part in imported.parts)
    assert len(imported.point_clouds[0].points) == 7


def test_khronos_samples_have_expected_materials_and_cameras():
    parts = import_source(get_asset_path("gltf/EmissiveStrengthTest.glb")).parts
    assert sorted(p.material.emission_strength for p in parts if p.material.emits) == [
        1,
        2,
        4,
        8,
        16,
    ]
    imported = import_source(get_asset_path("gltf/MultiUVTest.glb"))
    (part,), (camera,) = imported.parts, imported.cameras
    assert (part.material.base_color.uv_set, part.material.emission.uv_set) == (0, 1)
    assert len(part.uvs) == 2 and np.allclose(camera.position, (7.48, 5.34, 6.51), atol=0.01)
    assert np.linalg.norm(camera.target) < 1  # inside the cube


def test_gltf_interleaved_view_without_final_padding_loads(tmp_path):
    model, normals = GltfBuilder(), np.eye(3, dtype=np.float32)
    rows = np.hstack([TRIANGLE, normals, np.full((3, 1), 9, np.float32)])
    view = model.add_buffer_view(rows.tobytes()[:-4])
    model.json["bufferViews"][view]["byteStride"] = 28
    for name, offset in (("POSITION", 0), ("NORMAL", 12)):
        accessor = model.add_accessor(TRIANGLE, bufferView=view, byteOffset=offset)
        model.primitive["attributes"][name] = accessor
    part = import_single_part(model.write_glb(tmp_path))
    assert np.array_equal(part.vertices, TRIANGLE) and np.array_equal(part.normals, normals)


def test_gltf_unused_missing_buffer_is_ignored(tmp_path):
    model = GltfBuilder(buffers=[{"byteLength": 4, "uri": "walk.bin"}])
    model.add_accessor([0.0])
    model.json["bufferViews"][-1] |= {"buffer": 1, "byteOffset": 0}
    assert compute_area(import_single_part(model.write_glb(tmp_path))) == 0.5


def test_gltf_latin_1_name_decodes_with_surrogate_escape(tmp_path):
    path = GltfBuilder(nodes=[{"mesh": 0, "name": "NAME"}]).write_gltf(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"NAME", b"caf\xe9"))
    assert import_single_part(path).name == "caf\udce9"
