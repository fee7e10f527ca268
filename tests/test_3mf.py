"""3MF files."""

import numpy as np
import pytest
from helpers import get_asset_path
from model_files import (
    CONCAVE_PENTAGON,
    SRGB_128_LINEAR,
    create_zip,
    encode_image,
    import_single_part,
    write_file,
)

import taichi_pt as pt
from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")


def make_model_xml(resources, build=""):
    return f"""<model xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02"
      xmlns:m="http://schemas.microsoft.com/3dmanufacturing/material/2015/02"
      xmlns:p="http://schemas.microsoft.com/3dmanufacturing/production/2015/06">
      <resources>{resources}</resources><build>{build}</build></model>"""


def make_resources_xml(object_properties, first_properties="", second_properties=""):
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in CONCAVE_PENTAGON)
    return f"""<basematerials id="1"><base displaycolor="#FF8000"/><base displaycolor="#0000FFFF"/>
      </basematerials><m:texture2d id="2" path="/3D/t.png" tilestyleu="clamp"/>
      <m:texture2dgroup id="3" texid="2"><m:tex2coord u="0" v="1"/><m:tex2coord u=".5" v="0"/>
      </m:texture2dgroup><object id="9" {object_properties}>
      <mesh><vertices>{vertices}</vertices><triangles>
      <triangle v1="0" v2="1" v3="3" {first_properties}/>
      <triangle v1="0" v2="3" v3="4" {second_properties}/>
      </triangles></mesh></object>"""


def import_3mf(directory, resources, **files):
    root = make_model_xml(resources, '<item objectid="9" transform="1 0 0 0 1 0 0 0 1 0 0 5"/>')
    files |= {"3D/3dmodel.model": root, "3D/t.png": encode_image()}
    return import_source(write_file(directory, "a.3mf", create_zip(files)))


def test_3mf_object_face_and_texture_properties_are_applied(tmp_path):
    imported = import_3mf(tmp_path, make_resources_xml('pid="1" pindex="1"'))
    assert imported.up == "z" and imported.parts[0].material == pt.Diffuse((0, 0, 1))
    assert import_3mf(tmp_path, make_resources_xml("")).parts[0].material is None
    (part,) = import_3mf(tmp_path, make_resources_xml('pid="1" pindex="0"', 'p1="1"')).parts
    assert part.colors_by_face and np.allclose(
        part.colors, [(0, 0, 1), (1, SRGB_128_LINEAR, 0)], atol=1e-4
    )
    resources = make_resources_xml("", 'pid="1" p1="1"', 'pid="3" p1="0" p2="1" p3="1"')
    blue, textured = import_3mf(tmp_path, resources).parts
    assert np.allclose(blue.colors, (0, 0, 1)) and textured.colors is None
    assert textured.uvs[0][textured.faces[0]].tolist() == [[0, 1], [0.5, 0], [0.5, 0]]
    assert textured.material.color.wrap == ("clamp", "repeat")


def test_3mf_components_in_other_files_resolve(tmp_path):
    object_xml = (
        '<object id="9" name="dart"><components><component objectid="9" {}/></components></object>'
    )
    component_attributes = 'p:path="/other" transform="0 1 0 -1 0 0 0 0 1 0 0 1"'
    (part,) = import_3mf(
        tmp_path,
        object_xml.format(component_attributes),
        other=make_model_xml(make_resources_xml("")),
    ).parts
    assert part.name == "dart" and part.vertices[1].tolist() == [0, 2, 6]
    with pytest.raises(ValueError, match="a.3mf: .*cycle"):
        import_3mf(tmp_path, object_xml.format(""))


def test_3mf_samples_have_expected_colors():
    part = import_single_part(get_asset_path("obj/other/pyramid_vertexcolor.3mf"))
    assert np.allclose(part.colors[part.faces[0]], [(1, 0, 0), (0, 0, 1), (0, 1, 0)])
    parts = import_source(get_asset_path("obj/other/multiple_cylinders.3mf")).parts
    assert len(parts) == 6 and all(part.material is parts[0].material for part in parts)
    assert parts[0].material.color == pytest.approx((0.527,) * 3, abs=1e-3)
