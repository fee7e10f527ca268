"""Limits on the pixel counts and formats of images."""

import struct
import zlib

import numpy as np
import pytest
import trimesh
from model_files import (
    PLY_POSITION,
    TRIANGLE,
    TRIANGLE_VERTICES_OBJ,
    GltfBuilder,
    assert_low_memory,
    assert_rejected,
    build_gltf_with_image,
    create_zip,
    encode_image,
    import_single_part,
    make_triangle_collada,
    write_file,
)
from PIL import Image

import taichi_pt as pt
from taichi_pt.image import io as image_io
from taichi_pt.image.io import write_exr
from taichi_pt.importers import images, limits
from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")
OVERSIZED_RESOLUTION = 30_000
SPHERE = trimesh.creation.icosphere(1)


def create_oversized_image(directory, file_type, resolution=OVERSIZED_RESOLUTION):
    """Return a small image file whose header declares `resolution` squared pixels."""
    if file_type == "hdr":
        return (
            f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y {resolution} +X {resolution}\n".encode()
            + bytes(99)
        )
    if file_type == "exr":
        write_exr(directory / "small.exr", {("R", "G", "B"): np.ones((1, 1, 3))})
        data, window = (
            (directory / "small.exr").read_bytes(),
            b"Window\0box2i\0\x10\0\0\0" + bytes(8),
        )
        corner = struct.pack("<2i", resolution - 1, resolution - 1)
        return data.replace(window + bytes(8), window + corner) + bytes(resolution)
    data = bytearray(encode_image(file_type=file_type))
    if file_type == "png":
        struct.pack_into(">2I", data, 16, resolution, resolution)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    else:
        struct.pack_into(">2H", data, data.index(b"\xff\xc0") + 5, resolution, resolution)
    return bytes(data)


@pytest.mark.parametrize("file_type", ["png", "jpeg", "exr", "hdr"])
@pytest.mark.parametrize("image_class", [pt.Texture, pt.Environment])
def test_image_file_over_pixel_limit_is_rejected(tmp_path, file_type, image_class):
    """OpenImageIO itself rejects a resolution that is far too large for the file's length."""
    data = create_oversized_image(tmp_path, file_type)
    with pytest.raises(ValueError, match=f"a.{file_type}: .*(claims|30000x30000)"):
        image_class(write_file(tmp_path, f"a.{file_type}", data))
    with pytest.raises(
        ValueError, match=f"a.{file_type}: it has 30000x30000 pixels, and the limit"
    ):
        image_class(write_file(tmp_path, f"a.{file_type}", data + bytes(2**24)))


@pytest.mark.parametrize("file_type", ["png", "jpeg"])
@pytest.mark.parametrize(
    ("resolution", "cause"), [(OVERSIZED_RESOLUTION, "and the limit"), (20_000, "has only")]
)
def test_embedded_image_over_pixel_limit_warns(tmp_path, file_type, resolution, cause):
    model, limit = (
        build_gltf_with_image(create_oversized_image(tmp_path, file_type, resolution)),
        Image.MAX_IMAGE_PIXELS,
    )
    with pytest.warns(pt.FileWarning, match=f"pixels, .*{cause}"):
        assert import_single_part(model.write_glb(tmp_path)).material.normal is None
    assert Image.MAX_IMAGE_PIXELS == limit


def write_textured_model(directory, file_type, encoded_images):
    """Write a model that has one textured triangle for each of `encoded_images`."""
    members = {f"{n}.png": data for n, data in enumerate(encoded_images)}
    for name, data in members.items() if file_type in ("obj", "ply", "dae", "gltf") else ():
        write_file(directory, name, data)

    def repeat_per_image(text):
        return "".join(text.replace("@", str(n)) for n in range(len(encoded_images)))

    if file_type == "obj":
        write_file(directory, "a.mtl", repeat_per_image("newmtl m@\nmap_Kd @.png\n"))
        return write_file(
            directory,
            "a.obj",
            f"mtllib a.mtl\n{TRIANGLE_VERTICES_OBJ}" + repeat_per_image("usemtl m@\nf 1 2 3\n"),
        )
    if file_type == "ply":
        text = "ply\nformat ascii 1.0\n" + repeat_per_image("comment TextureFile @.png\n")
        text += f"element vertex 3\n{PLY_POSITION}property float u\nproperty float v\n"
        text += f"element face {len(encoded_images)}\nproperty list uchar int vertex_indices\n"
        text += "property int texnumber\nend_header\n0 0 0 0 0\n1 0 0 0 0\n0 1 0 0 0\n"
        return write_file(directory, "a.ply", text + repeat_per_image("3 0 1 2 @\n"))
    if file_type in ("glb", "gltf"):
        model = GltfBuilder(materials=[], textures=[], images=[], meshes=[{"primitives": []}])
        for n, (name, data) in enumerate(members.items()):
            source = (
                {"uri": name}
                if file_type == "gltf"
                else {"bufferView": model.add_buffer_view(data)}
            )
            model.json["images"].append(source)
            model.json["textures"].append({"source": n})
            model.json["materials"].append({"normalTexture": {"index": n}})
            model.json["meshes"][0]["primitives"].append(model.primitive | {"material": n})
        return getattr(model, f"write_{file_type}")(directory)
    if file_type == "3mf":
        vertices = "".join(f'<vertex x="{x}" y="{y}" z="0"/>' for x, y, _ in TRIANGLE)
        resources = repeat_per_image(f"""<texture2d id="t@" path="/@.png"/>
          <texture2dgroup id="g@" texid="t@"><tex2coord u="0" v="0"/></texture2dgroup>
          <object id="@" pid="g@"><mesh><vertices>{vertices}
          </vertices><triangles><triangle v1="0" v2="1" v3="2"/></triangles></mesh></object>""")
        items = repeat_per_image('<item objectid="@"/>')
        text = f"<m><resources>{resources}</resources><build>{items}</build></m>"
        return write_file(directory, "a.3mf", create_zip(members | {"3D/3dmodel.model": text}))
    libraries = repeat_per_image("""<library_images>
      <image id="i@"><init_from>@.png</init_from></image>
      </library_images><library_effects><effect id="e@"><profile_COMMON><newparam sid="f">
      <surface type="2D"><init_from>i@</init_from></surface></newparam><newparam sid="t"><sampler2D>
      <source>f</source></sampler2D></newparam><technique><lambert><diffuse><texture texture="t"/>
      </diffuse></lambert></technique></profile_COMMON></effect></library_effects>
      <library_materials><material id="m@"><instance_effect url="#e@"/></material>
      </library_materials>""")
    scene_nodes = repeat_per_image("""<instance_geometry url="#geometry0">
      <bind_material><technique_common>
      <instance_material symbol="s" target="#m@"/></technique_common></bind_material>
      </instance_geometry>""")
    text = make_triangle_collada("", scene_nodes).replace(
        "<library_nodes>", libraries + "<library_nodes>"
    )
    text = text.replace("<triangles>", '<triangles material="s">')
    return write_file(
        directory,
        f"a.{file_type}",
        text if file_type == "dae" else create_zip(members | {"a.dae": text}),
    )


@pytest.mark.parametrize("file_type", ["obj", "ply", "gltf", "glb", "3mf", "dae", "zae"])
def test_model_over_total_pixel_limit_is_rejected_before_decoding(tmp_path, monkeypatch, file_type):
    path = write_textured_model(
        tmp_path, file_type, [encode_image(np.full((2, 5, 3), n)) for n in range(3)]
    )
    decoded = []
    monkeypatch.setattr(
        images, "Texture", lambda source: decoded.append(source) or pt.Texture(source)
    )
    monkeypatch.setitem(limits.LIMITS, "texture pixels", 29)
    assert_rejected(path, "30 texture pixels; the limit is 29")
    assert not decoded
    monkeypatch.setitem(limits.LIMITS, "texture pixels", 30)
    assert len(import_source(path).parts) == len(decoded) == 3


def test_total_pixel_limit_applies_to_individually_valid_images(tmp_path):
    data = create_oversized_image(tmp_path, "png", 2**14) + bytes(2**12)
    assert_rejected(write_textured_model(tmp_path, "glb", [data] * 17), "limit is 4,294,967,296")


def test_trimesh_scene_over_total_pixel_limit_is_rejected(monkeypatch):
    spheres = [SPHERE.copy() for _ in range(3)]
    for sphere in spheres:
        sphere.visual = trimesh.visual.TextureVisuals(image=Image.new("RGB", (5, 2)))
    monkeypatch.setitem(limits.LIMITS, "texture pixels", 29)
    with pytest.raises(ValueError, match="30 texture pixels"):
        import_source(trimesh.Scene(spheres))


def test_embedded_postscript_warns_and_is_not_executed(tmp_path):
    with pytest.warns(pt.FileWarning, match="PostScript"):
        import_source(build_gltf_with_image(encode_image(file_type="eps")).write_glb(tmp_path))


def test_array_and_cube_map_over_pixel_limit_are_rejected(monkeypatch):
    with assert_low_memory(), pytest.raises(ValueError, match="40000x30000 pixels"):
        pt.Texture(np.broadcast_to(np.uint8(0), (OVERSIZED_RESOLUTION, 40_000)))
    monkeypatch.setattr(image_io, "MAX_TEXTURE_PIXELS", 100_000)
    with pytest.raises(ValueError, match="lat-long image, has 512x256"):
        pt.Environment(np.ones((6, 2, 2, 3)))


def test_zae_image_with_understated_size_warns(tmp_path):
    path = write_textured_model(tmp_path, "zae", [bytes(2**26)])
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 100)
    with assert_low_memory(), pytest.warns(pt.FileWarning, match="0.png .*CRC"):
        import_source(write_file(tmp_path, path.name, bytes(data)))
