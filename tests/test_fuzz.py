"""Fuzz tests: a mutated file must give a valid scene, or an error that names the file.

TAICHI_PT_FUZZ multiplies the number of mutated files.
"""

import copy
import os
import re
import tracemalloc
import warnings
from random import Random

import numpy as np
import pytest
import trimesh
from model_files import CONCAVE_PENTAGON, GltfBuilder, encode_data_uri, encode_image, write_file

import taichi_pt as pt

MUTATION_COUNT = 100 * int(os.environ.get("TAICHI_PT_FUZZ", "1"))
MAX_PEAK_BYTES = 2**25
NUMBERS = [0, 1, 2, 3, 4, -1, -7, 255, 5121, 10**7, 2**31 - 1, 2**32, 2**63 - 1, 10**30]
NUMBERS += [0.5, 1e-30, 1e-160, 1e-320, 1e20, -3e38, 1e100, 1e308, np.inf, -np.inf, np.nan]
TOKENS = [*map(str, NUMBERS), "", "/", "//", "#", "\\", "\n", "-", "\x1b[2J", "1e999", "é"]
VALUES = [None, True, "", "\x1b[2J", "SCALAR", "VEC2", "VEC4", "MAT4", [], {}, [[]], [0], {"a": 0}]

OBJ = """mtllib a.mtl
o first
v 0 0 0 1 0 0\nv 2 0 0\nv 2 2 0\nv 1 0.5 0\nv 0 2 0\nv 0 0 1
vt 0 0\nvt 1 0\nvt 0 1\nvn 0 0 1
usemtl mapped
f 1/1/1 2/2/1 3/3/1 4/1/1 5/2/1
s 1
usemtl emitter
f -1/1 -2/2 -3/3 1/1
o second
usemtl glass
f 1//1 2//1 \\
 6//1
usemtl pbr
f 2 3 6
l 1 2
"""
MTL = """newmtl mapped
Kd 0.5 0.2 0.1\nKs 0.6 0.6 0.6\nNs 30\nd 0.5
map_Kd -s 2 2 1 -o 0 1 -clamp on t.png
bump -bm 2 -imfchan r t.png
map_Ns -mm 0 1 t.png
newmtl emitter
Ke 3 2 1\nKa xyz 1 1 1
map_Ke -mm 0 2 t.png
newmtl glass
illum 7\nNi 1.5\nTf 1 0.5 1\nTr 0.2
newmtl pbr
Pr 0.5\nPm 1\nPs 0.1\nPc 1\nKe 1 1 1
map_d t.png
"""
TEXTURE_PNG = encode_image([(10, 20, 30, 40), (200, 0, 0, 255)])
OFF = "COFF 5 2 0\n" + "".join(f"{x} {y} {z} 255 128 0 255\n" for x, y, z in CONCAVE_PENTAGON)
OFF += "5 0 1 2 3 4\n3 0 1 2 1 0 0\n"
PLY = """ply\nformat ascii 1.0\ncomment TextureFile t.png\nelement vertex 4
property float x\nproperty float y\nproperty float z
property double nx\nproperty double ny\nproperty double nz
property uchar red\nproperty uchar green\nproperty uchar blue
element face 2\nproperty list uchar int vertex_indices\nproperty list uchar float texcoord
end_header
0 0 0 0 0 1 9 9 9\n1 0 0 0 0 1 9 9 9\n1 1 0 0 0 1 9 9 9\n0 1 0 0 0 1 9 9 9
4 0 1 2 3 8 0 0 1 0 1 1 0 1\n3 0 1 2 0
"""
BOX = trimesh.creation.box()
BOX.visual.vertex_colors = (255, 128, 0, 255)
CLOUD = trimesh.PointCloud(trimesh.creation.icosphere(1).vertices)
SEED_FILES = {
    "a.obj": OBJ,
    "a.mtl": MTL,
    "a.off": OFF,
    "a.xyz": "x y z\n1 2 3 255 128 0\n4 5 6 0 0 0\n",
    "text.ply": PLY,
    "binary.ply": BOX.export(file_type="ply"),
    "cloud.ply": CLOUD.export(file_type="ply"),
    "text.stl": BOX.export(file_type="stl_ascii"),
    "binary.stl": BOX.export(file_type="stl"),
}


def build_full_gltf():
    """Return a model that has meshes, a skin, instances, materials, lights and cameras."""
    transform = {"offset": [0, 1], "rotation": 1, "scale": [2, 2], "texCoord": 1}
    texture_info = {"index": 0, "extensions": {"KHR_texture_transform": transform}}
    extensions = {
        "emissive_strength": {"emissiveStrength": 2},
        "ior": {"ior": 1.4},
        "transmission": {"transmissionFactor": 1},
        "volume": {"thicknessFactor": 1, "attenuationDistance": 2},
        "sheen": {"sheenColorFactor": [1, 1, 1]},
    }
    material = {
        "pbrMetallicRoughness": {"baseColorFactor": [1, 1, 1, 1], "baseColorTexture": texture_info},
        "normalTexture": {"index": 0, "scale": 1},
        "emissiveFactor": [1, 1, 1],
        "alphaMode": "MASK",
        "alphaCutoff": 0.5,
        "extensions": {f"KHR_materials_{name}": block for name, block in extensions.items()},
    }
    lights = [
        {"type": "spot", "intensity": 9, "color": [1, 1, 1], "spot": {"outerConeAngle": 1}},
        {"type": "directional", "name": "sun"},
    ]
    model = GltfBuilder(
        materials=[material],
        textures=[{"source": 0, "sampler": 0}],
        samplers=[{"wrapS": 33071}],
        images=[{"uri": encode_data_uri(TEXTURE_PNG)}],
        cameras=[{"perspective": {"yfov": 1}}, {"orthographic": {"ymag": 2}}],
        extensions={"KHR_lights_punctual": {"lights": lights}},
        scenes=[{"nodes": [0, 3, 4, 5]}],
    ).set_attributes(
        NORMAL=[(0, 0, 1)] * 3,
        TANGENT=[(1, 0, 0, 1)] * 3,
        TEXCOORD_0=[(0, 1)] * 3,
        COLOR_0=[(1, 0, 0, 1)] * 3,
        JOINTS_0=np.zeros((3, 4), np.uint8),
        WEIGHTS_0=[(1, 0, 0, 0)] * 3,
    )
    model.json["bufferViews"][0]["byteStride"] = 12
    sparse = {
        "count": 1,
        "indices": {"bufferView": model.add_buffer_view(b"\1"), "componentType": 5121},
        "values": {"bufferView": model.add_buffer_view(np.ones(3, np.float32).tobytes())},
    }
    model.primitive |= {
        "indices": model.add_accessor(np.arange(3, dtype=np.uint16)),
        "targets": [
            {"POSITION": model.add_accessor([(0, 0, 0)] * 3, bufferView=None, sparse=sparse)}
        ],
        "mode": 4,
    }
    points = {"mode": 0, "attributes": {"POSITION": 0, "COLOR_0": 4}}
    model.json["meshes"] = [{"primitives": [model.primitive, points], "weights": [0.5]}]
    model.json["skins"] = [{"joints": [0], "inverseBindMatrices": model.add_accessor([np.eye(4)])}]
    instancing = {"attributes": {"TRANSLATION": model.add_accessor([(1, 0, 0), (2, 0, 0)])}}
    light_nodes = [{"extensions": {"KHR_lights_punctual": {"light": n}}} for n in range(2)]
    model.json["nodes"] = [
        {"children": [1, 2], "rotation": [0, 0, 0, 1], "scale": [1, 2, 1], "mesh": 0, "name": "a"},
        {"mesh": 0, "skin": 0},
        {"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": instancing}},
        {"camera": 0, "translation": [0, 0, 5], "scale": [1, 1, 1]} | light_nodes[0],
        {"camera": 1, "matrix": np.eye(4).ravel().tolist()},
        light_nodes[1],
    ]
    return model


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        offset, size = rng.randrange(len(data) + 1), rng.randint(1, 8)
        boundary_values = [b"\xff\xff\xff\x7f", b"\0\0\x80\x7f", b"\xff\xff\x7f\x7f", b"\1\0\0\0"]
        replacement = rng.choice(
            [rng.randbytes(1), rng.randbytes(size), rng.choice(boundary_values)]
        )
        data[offset : offset + len(replacement)] = replacement if rng.random() < 0.85 else b""
    return bytes(data if rng.random() < 0.9 else data[: rng.randrange(len(data) + 1)])


def mutate_tokens(data, rng):
    tokens = re.split(rb"([\s/]+)", data)
    for _ in range(rng.randint(1, 3)):
        token = rng.choice(TOKENS).encode() if rng.random() < 0.8 else rng.choice(tokens)
        tokens[rng.randrange(0, len(tokens), 2)] = token
    return b"".join(tokens)


def iter_json_entries(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from iter_json_entries(value[key])


def mutate_json(document, rng):
    document = copy.deepcopy(document)
    for _ in range(rng.randint(1, 2)):
        container, key = rng.choice(list(iter_json_entries(document)))
        if rng.random() < 0.15:
            del container[key]
        else:
            container[key] = copy.deepcopy(rng.choice(rng.choice([NUMBERS, NUMBERS, VALUES])))
    return document


def assert_valid_scene(scene):
    for shape in scene.shapes:
        if isinstance(shape, pt.Spheres):
            arrays = [(shape.centers, 3), (shape.colors, 3), (shape.radii.reshape(-1, 1), 1)]
        else:
            is_instanced = isinstance(shape, pt.Instances)
            arrays = [(shape.transforms.reshape(-1, 16), 16)] if is_instanced else []
            for part, _ in (shape.mesh if is_instanced else shape).get_world_parts():
                assert 0 <= part.faces.min() <= part.faces.max() < len(part.vertices)
                arrays += [(part.vertices, 3), (part.normals, 3), (part.tangents, 4)]
                arrays += [(part.colors, 3), *((uv, 2) for uv in part.uvs)]
        for array, width in arrays:
            assert array is None or (array.shape[1:] == (width,) and np.isfinite(array).all())
    assert np.isfinite(scene.exposure)


def check_load(path):
    """Validate the result of loading `path`, and return whether it loaded.

    Warnings are recorded and not raised, because the importer would report one as a parse error.
    """
    scene, messages = None, []
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        tracemalloc.start()
        try:
            scene = pt.load(path)
        except (ValueError, OSError) as error:
            messages.append(str(error))
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    assert peak < MAX_PEAK_BYTES
    assert not [str(record) for record in records if record.category is not pt.FileWarning]
    for message in messages + [str(record.message) for record in records]:
        assert path.name in message and message.isprintable() and "MemoryError" not in message
    if scene is not None:
        assert_valid_scene(scene)
    return scene is not None


def run_fuzzer(write_mutant, count=MUTATION_COUNT):
    """`write_mutant(rng)` writes a file and returns its path. A failure leaves it on disk."""
    loaded_count = sum(check_load(write_mutant(Random(seed))) for seed in range(count))
    assert loaded_count > count / 50  # otherwise only the first validation is exercised


@pytest.mark.parametrize("name", SEED_FILES)
@pytest.mark.filterwarnings("ignore:.*lines are not rendered")
def test_mutated_bytes_and_tokens_load_or_fail_cleanly(tmp_path, name):
    for file, data in (SEED_FILES | {"t.png": TEXTURE_PNG}).items():
        write_file(tmp_path, file, data)
    model, data = tmp_path / name.replace(".mtl", ".obj"), (tmp_path / name).read_bytes()
    assert pt.load(model).shapes

    def write_mutant(rng):
        mutate = rng.choice([mutate_bytes, mutate_tokens, mutate_tokens])
        write_file(tmp_path, name, mutate(data, rng))
        return model

    run_fuzzer(write_mutant, MUTATION_COUNT // 3 if name == "a.mtl" else MUTATION_COUNT)


def test_mutated_gltf_json_loads_or_fails_cleanly(tmp_path):
    model = build_full_gltf()
    document, scene = model.json, pt.load(model.write_gltf(tmp_path))
    assert {type(shape) for shape in scene.shapes} == {pt.Mesh, pt.Instances, pt.Spheres}

    def write_mutant(rng):
        model.json = mutate_json(document, rng)
        return model.write_gltf(tmp_path)

    run_fuzzer(write_mutant)


def test_mutated_glb_bytes_load_or_fail_cleanly(tmp_path):
    model = build_full_gltf()
    glb_data, binary = model.write_glb(tmp_path).read_bytes(), model.data
    assert pt.load(tmp_path / "a.glb").shapes

    def write_mutant(rng):
        if rng.random() < 0.5:
            return write_file(tmp_path, "a.glb", mutate_bytes(glb_data, rng))
        model.data = mutate_bytes(binary, rng)
        return model.write_glb(tmp_path)

    run_fuzzer(write_mutant, MUTATION_COUNT // 3)
