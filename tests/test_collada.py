"""COLLADA files, plain and zipped."""

import numpy as np
import pytest
from model_files import (
    CONCAVE_PENTAGON,
    SRGB_128_LINEAR,
    compute_area,
    create_zip,
    encode_image,
    get_first_pixel,
    import_single_part,
    write_file,
)

import taichi_pt as pt
from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")


def make_collada(shader, up="Y_UP", node_count=1):
    def make_source(name, values, axes):
        text = " ".join(map(str, np.ravel(values)))
        params = "".join(f'<param name="{axis}" type="float"/>' for axis in axes)
        return f"""<source id="{name}"><float_array id="{name}a">{text}</float_array>
          <technique_common><accessor source="#{name}a" stride="{len(axes)}">{params}</accessor>
          </technique_common></source>"""

    node = """<node name="dart"><translate>3 0 0</translate><instance_geometry url="#g">
      <bind_material><technique_common><instance_material symbol="s" target="#m"/>
      </technique_common></bind_material></instance_geometry></node>"""
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
      <asset><up_axis>{up}</up_axis></asset>
      <library_images><image id="i"><init_from>maps/A%20b.png</init_from></image></library_images>
      <library_effects><effect id="e"><profile_COMMON>
        <newparam sid="f"><surface type="2D"><init_from>i</init_from></surface></newparam>
        <newparam sid="t"><sampler2D><source>f</source><wrap_s>CLAMP</wrap_s></sampler2D></newparam>
        <technique sid="c">{shader}</technique></profile_COMMON></effect></library_effects>
      <library_materials><material id="m"><instance_effect url="#e"/></material></library_materials>
      <library_geometries><geometry id="g"><mesh>{make_source("p", CONCAVE_PENTAGON, "XYZ")}
        {make_source("u", CONCAVE_PENTAGON[::-1, :2], "ST")}
        {make_source("c", [(1, 128 / 255, 0)], "RGB")}
        <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
        <polylist count="1" material="s"><input semantic="VERTEX" source="#v" offset="0"/>
        <input semantic="TEXCOORD" source="#u" offset="1"/>
        <input semantic="COLOR" source="#c" offset="2"/>
        <vcount>5</vcount><p>0 4 0 1 3 0 2 2 0 3 1 0 4 0 0</p></polylist>
      </mesh></geometry></library_geometries>
      <library_visual_scenes><visual_scene id="w">{node * node_count}</visual_scene>
      </library_visual_scenes><scene><instance_visual_scene url="#w"/></scene></COLLADA>"""


RED_SHADER = "<lambert><diffuse><color>0.003 0 0 1</color></diffuse></lambert>"


@pytest.mark.parametrize(
    ("axis", "up", "origin"),
    [("Y_UP", "y", [3, 0, 0]), ("Z_UP", "z", [3, 0, 0]), ("X_UP", "y", [0, 3, 0])],
)
def test_collada_imports_geometry_and_up_axis(tmp_path, axis, up, origin):
    imported = import_source(
        write_file(tmp_path, "a.DAE", "\ufeff" + make_collada(RED_SHADER, axis, node_count=2))
    )
    part, duplicate = imported.parts
    assert (imported.up, part.name, part.vertices[0].tolist()) == (up, "dart", origin)
    assert compute_area(part) == 2.5 and np.array_equal(part.uvs[0], CONCAVE_PENTAGON[:, :2])
    assert np.allclose(part.colors, (1, SRGB_128_LINEAR, 0), atol=1e-4)
    assert part.material == pt.Diffuse((0.003, 0, 0)) and part.material is duplicate.material


@pytest.mark.parametrize("suffix", ["dae", "zae"])
def test_collada_phong_keeps_texture_specular_and_opacity(tmp_path, suffix):
    text = make_collada(
        """<phong><diffuse><texture texture="t" texcoord="UV"/></diffuse>
        <specular><color>.5 .5 .5 1</color></specular><shininess><float>30</float></shininess>
        <transparent opaque="A_ONE"><color>1 1 1 .5</color></transparent>
        <transparency><float>0.5</float></transparency></phong>"""
    )
    if suffix == "dae":
        write_file(tmp_path, "maps/A b.png", encode_image())
    data = text if suffix == "dae" else create_zip({"a.dae": text, "maps/A b.png": encode_image()})
    material = import_single_part(write_file(tmp_path, f"a.{suffix}", data)).material
    assert get_first_pixel(material.base_color) == [10, 20, 30]
    assert material.base_color.wrap == ("clamp", "repeat")
    assert (material.roughness, material.specular, material.opacity) == (0.5, 1, 0.25)


TEXTURED_SHADER = '<lambert><diffuse><texture texture="t" texcoord="UV"/></diffuse></lambert>'


@pytest.mark.parametrize(
    ("reference", "member"),
    [
        ("MAPS/a%20B.png", "m/maps/A b.png"),
        ("..\\maps\\a.png", "maps/a.png"),
        ("file:///C:/Users/ann/maps/a.png", "m/maps/a.png"),
        ("maps/a.png", "m\\maps\\a.png"),
        ("caf\u00e9.png", "m/cafe\u0301.png"),
    ],
)
def test_zae_texture_path_variants_resolve(tmp_path, reference, member):
    text = make_collada(TEXTURED_SHADER).replace("maps/A%20b.png", reference)
    files = {"__MACOSX/m/._a.dae": "junk", "m/a.dae": text, member: encode_image()}
    part = import_single_part(write_file(tmp_path, "a.zae", create_zip(files)))
    assert get_first_pixel(part.material.color) == [10, 20, 30]


def test_zae_manifest_selects_document(tmp_path):
    files = {
        "part.dae": make_collada(RED_SHADER),
        "all.dae": make_collada(RED_SHADER, node_count=2),
    }
    files["manifest.xml"] = "<dae_root>./all.dae#w</dae_root>"
    assert len(import_source(write_file(tmp_path, "a.zae", create_zip(files))).parts) == 2
    with pytest.raises(ValueError, match="a.zae: the file is truncated"):
        import_source(write_file(tmp_path, "a.zae", create_zip(files)[:-40]))


def test_collada_whitespace_around_values_is_ignored(tmp_path):
    write_file(tmp_path, "maps/A b.png", encode_image())
    text = make_collada(TEXTURED_SHADER, "\n  Z_UP\n").replace("CLAMP", "\n  CLAMP\n")
    imported = import_source(write_file(tmp_path, "a.dae", text))
    assert (imported.up, imported.parts[0].material.color.wrap) == ("z", ("clamp", "repeat"))


def test_collada_in_utf16_loads(tmp_path):
    path = write_file(tmp_path, "a.dae", make_collada(RED_SHADER).encode("utf-16"))
    assert compute_area(import_single_part(path)) == 2.5
