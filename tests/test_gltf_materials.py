"""glTF materials and textures."""

import numpy as np
import pytest
from helpers import get_asset_path
from model_files import (
    GltfBuilder,
    encode_data_uri,
    encode_image,
    get_first_pixel,
    import_single_part,
    write_file,
)

import taichi_pt as pt
from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")
RGBA_PNG = encode_image([(10, 20, 30, 40)])
TEXTURE_INFO = {"index": 0}


def build_gltf_with_material(source, image_data=RGBA_PNG, **items):
    texture_items = {"textures": [{"source": 0}], "images": [{"uri": encode_data_uri(image_data)}]}
    return GltfBuilder(materials=[source], **texture_items | items)


def import_material(directory, pbr=None, image_data=RGBA_PNG, root=None, **extensions):
    source = {"extensions": {f"KHR_materials_{k}": v for k, v in extensions.items()}} | (root or {})
    model = build_gltf_with_material(source | {"pbrMetallicRoughness": pbr or {}}, image_data)
    return import_single_part(model.write_glb(directory)).material


def test_gltf_omitted_properties_use_defaults(tmp_path):
    assert import_material(tmp_path) == pt.Principled(1, metallic=1, roughness=1)
    imported = import_source(GltfBuilder().write_gltf(tmp_path))
    assert (imported.up, imported.parts[0].material, imported.parts[0].normals) == ("y", None, None)


def test_gltf_factors_are_exact_and_clamped(tmp_path):
    material = import_material(
        tmp_path,
        {"baseColorFactor": [0.0015, 1.0001, 0, 0.5], "metallicFactor": 0, "roughnessFactor": 1.01},
        root={"emissiveFactor": [1, 0.5, 0]},
        emissive_strength={"emissiveStrength": 16},
        ior={"ior": 1.33},
        transmission={"transmissionFactor": 0.9},
        volume={"thicknessFactor": 1, "attenuationColor": [1, 0, 0], "attenuationDistance": 2},
        clearcoat={"clearcoatFactor": 0.7, "clearcoatRoughnessFactor": 0.1},
        sheen={"sheenColorFactor": [0, 0, 1]},
        specular={"specularFactor": 0.5, "specularColorFactor": [2, 1, 1]},
    )
    assert material == pt.Principled(
        (0.0015, 1, 0), 0, 1, emission=(1, 0.5, 0), emission_strength=16, ior=1.33,
        transmission=0.9, attenuation_color=(1, 0, 0), attenuation_distance=2, clearcoat=0.7,
        clearcoat_roughness=0.1, sheen_color=(0, 0, 1), sheen_roughness=0, specular=0.5,
        specular_color=(2, 1, 1),
    )  # fmt: skip
    assert import_material(tmp_path, transmission={"transmissionFactor": 1}).thin


def test_gltf_textures_select_channels_of_shared_image(tmp_path):
    material = import_material(
        tmp_path,
        {
            "baseColorTexture": TEXTURE_INFO,
            "metallicRoughnessTexture": TEXTURE_INFO,
            "roughnessFactor": 0.5,
        },
        root={"alphaMode": "MASK", "normalTexture": TEXTURE_INFO | {"scale": 2}},
        transmission={"transmissionFactor": 1, "transmissionTexture": TEXTURE_INFO},
        clearcoat={
            "clearcoatFactor": 1,
            "clearcoatTexture": TEXTURE_INFO,
            "clearcoatNormalTexture": TEXTURE_INFO,
        }
        | {"clearcoatRoughnessFactor": 1, "clearcoatRoughnessTexture": TEXTURE_INFO},
        sheen={"sheenColorFactor": [1, 1, 1], "sheenColorTexture": TEXTURE_INFO}
        | {"sheenRoughnessFactor": 1, "sheenRoughnessTexture": TEXTURE_INFO},
        specular={"specularTexture": TEXTURE_INFO, "specularColorTexture": TEXTURE_INFO},
    )
    textures = {k: v for k, v in vars(material).items() if isinstance(v, pt.Texture)}
    assert {name: texture.channel for name, texture in textures.items()} == {
        "base_color": None, "metallic": "b", "roughness": "g", "opacity": "a", "normal": None,
        "transmission": "r", "clearcoat": "r", "clearcoat_roughness": "g", "clearcoat_normal": None,
        "sheen_color": None, "sheen_roughness": "a", "specular": "a", "specular_color": None,
    }  # fmt: skip
    assert len({id(texture.pixels) for texture in textures.values()}) == 1
    assert (material.roughness.compute_value_range(), material.normal.strength) == ((0, 0.5), 2)
    assert material.alpha_cutoff == 0.5


def test_gltf_material_is_simplified_when_equivalent(tmp_path):
    red = {"baseColorFactor": [1, 0, 0, 0.5], "metallicFactor": 0}
    assert import_material(tmp_path, red, specular={"specularFactor": 0}) == pt.Diffuse((1, 0, 0))
    assert import_material(tmp_path, red, unlit={}) == pt.Emissive((1, 0, 0))
    blended = import_material(tmp_path, red, root={"alphaMode": "BLEND"}, unlit={})
    assert blended == pt.Principled(0, specular=0, emission=(1, 0, 0), opacity=0.5)


def test_gltf_specular_glossiness_maps_to_principled(tmp_path):
    block = {"diffuseFactor": [0, 1, 0, 1], "specularFactor": [0.04, 0.08, 1]}
    block |= {"glossinessFactor": 0.75}
    material = import_material(tmp_path, pbrSpecularGlossiness=block)
    assert material == pt.Principled((0, 1, 0), 0, 0.25, specular_color=(1, 2, 25))
    material = import_material(
        tmp_path, pbrSpecularGlossiness=block | {"specularGlossinessTexture": TEXTURE_INFO}
    )
    assert (material.roughness.colors, material.roughness.channel) == (((1,) * 3, (0.25,) * 3), "a")


def test_gltf_texture_transform_and_sampler_are_applied(tmp_path):
    (x, y), angle, (sx, sy) = (0.1, 0.3), 0.4, (2, -3)
    transform = {"offset": [x, y], "rotation": angle, "scale": [sx, sy], "texCoord": 3}
    info = TEXTURE_INFO | {"texCoord": 0, "extensions": {"KHR_texture_transform": transform}}
    model = build_gltf_with_material(
        {"pbrMetallicRoughness": {"baseColorTexture": info}},
        textures=[{"source": 0, "sampler": 0}],
        samplers=[{"wrapS": 33071, "wrapT": 33648, "magFilter": 9728}],
    )
    u, v = uv = np.array([[0.2, 0.9, 0.4], [0.7, 0.1, 0.5]], np.float32)
    part = import_single_part(
        model.set_attributes(TEXCOORD_0=np.zeros_like(uv.T), TEXCOORD_3=uv.T).write_glb(tmp_path)
    )
    texture, cosine, sine = part.material.base_color, np.cos(angle), np.sin(angle)
    actual_uv = texture.matrix @ np.vstack([part.uvs[texture.uv_set].T, np.ones(3)])
    assert np.allclose(
        actual_uv, [x + cosine * sx * u + sine * sy * v, 1 - (y - sine * sx * u + cosine * sy * v)]
    )
    assert (texture.wrap, texture.filter) == (("clamp", "mirror"), "nearest")


def test_gltf_rotated_texture_matches_reference_marker():
    imported = import_source(get_asset_path("gltf/TextureTransformTest/TextureTransformTest.gltf"))
    parts = {part.name: part for part in imported.parts}
    arrow = parts["Rotation"]
    transformed_uvs = (
        np.column_stack([arrow.uvs[0], np.ones(4)]) @ arrow.material.base_color.matrix.T
    )
    to_world = np.linalg.lstsq(np.column_stack([transformed_uvs, np.ones(4)]), arrow.vertices)[0]
    tip = np.array([1, 0, 1]) @ to_world  # the image's arrow runs to its bottom right corner
    marks = {name: part for name, part in parts.items() if name.startswith("Rotation - ")}
    nearest = min(marks, key=lambda name: np.linalg.norm(marks[name].vertices.mean(axis=0) - tip))
    assert nearest == "Rotation - Correct" and len(marks) == 3


@pytest.mark.parametrize("storage", ["view", "file"])
def test_gltf_webp_texture_decodes(tmp_path, storage):
    texture = {"extensions": {"EXT_texture_webp": {"source": 0}}}
    model = build_gltf_with_material({"normalTexture": TEXTURE_INFO}, textures=[texture])
    data = write_file(tmp_path, "t.webp", encode_image(file_type="webp")).read_bytes()
    model.json["images"] = [
        {"bufferView": model.add_buffer_view(data)} if storage == "view" else {"uri": "t.webp"}
    ]
    assert get_first_pixel(import_single_part(model.write_glb(tmp_path)).material.normal)[:3] == [
        10,
        20,
        30,
    ]


def test_gltf_unavailable_image_warns_only_when_used(tmp_path):
    assert import_material(
        tmp_path, image_data=b"junk", root={"occlusionTexture": TEXTURE_INFO}
    ).base_color == (1, 1, 1)
    root = {"emissiveTexture": TEXTURE_INFO, "emissiveFactor": [1, 1, 1]}
    with pytest.warns(pt.FileWarning, match=r"\(image 0\) cannot be decoded"):
        assert not import_material(tmp_path, image_data=b"junk", root=root).emits
    texture = {"extensions": {"KHR_texture_basisu": {"source": 0}}}
    model = build_gltf_with_material(
        {"normalTexture": TEXTURE_INFO}, textures=[texture], images=[{"uri": "t.ktx2"}]
    )
    with pytest.warns(pt.FileWarning, match="t.ktx2 is KTX2"):
        assert import_single_part(model.write_glb(tmp_path)).material.normal is None


@pytest.mark.parametrize("mode", ["OPAQUE", "BLEND"])
def test_gltf_vertex_alpha_requires_blend_mode(tmp_path, mode):
    model = build_gltf_with_material({"alphaMode": mode})
    colors = np.array([(65535, 13107, 0, 26214)] * 3, np.uint16)
    model.primitive["attributes"]["COLOR_0"] = model.add_accessor(colors, normalized=True)
    part = import_single_part(model.write_glb(tmp_path))
    assert np.allclose(part.colors, (1, 0.2, 0))
    assert part.alphas is None if mode == "OPAQUE" else np.allclose(part.alphas, 0.4)


def test_gltf_equal_materials_merge_primitives(tmp_path):
    model = GltfBuilder(materials=[{"name": "a"}, {"name": "b"}, {"alphaMode": "MASK"}])
    model.json["meshes"][0]["primitives"] += [model.primitive | {"material": n} for n in (1, 2)]
    assert [p.faces.max() for p in import_source(model.write_glb(tmp_path)).parts] == [5, 2]
