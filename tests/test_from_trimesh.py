"""Import of trimesh objects."""

import numpy as np
import pytest
import trimesh
from model_files import (
    SRGB_128_LINEAR,
    TRIANGLE_OBJ,
    compute_area,
    get_first_pixel,
    import_single_part,
    write_file,
)
from PIL import Image
from trimesh.visual import TextureVisuals
from trimesh.visual.material import MultiMaterial, PBRMaterial, SimpleMaterial

import taichi_pt as pt
from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")


def make_textured_box(material=None, **options):
    box = trimesh.creation.box()
    box.visual = TextureVisuals(uv=box.vertices[:, :2] + 0.5, material=material, **options)
    return box


def test_trimesh_import_keeps_uvs_and_drops_placeholder_material():
    box = make_textured_box()
    part = import_single_part(box)
    assert part.material is None and np.array_equal(part.uvs[0], box.visual.uv)
    assert box.visual.uv.flags.writeable and import_single_part(box.copy()).material is None


def test_trimesh_simple_material_keeps_texture_and_color():
    image = Image.new("RGB", (2, 2), (10, 20, 30))
    assert get_first_pixel(import_single_part(make_textured_box(image=image)).material.color) == [
        10,
        20,
        30,
    ]
    orange = import_single_part(
        make_textured_box(SimpleMaterial(diffuse=(255, 128, 0, 255)))
    ).material
    assert orange.color == pytest.approx((1, SRGB_128_LINEAR, 0), abs=1e-4)


def test_trimesh_mtl_values_are_not_rounded(tmp_path):
    write_file(tmp_path, "a.mtl", "newmtl m\nKd 0.01 0.2 0.3\nKe 3 2 1\n")
    mesh = trimesh.load_mesh(
        write_file(tmp_path, "a.obj", "mtllib a.mtl\nusemtl m\n" + TRIANGLE_OBJ)
    )
    material = import_single_part(mesh).material
    assert (material.base_color, material.emission) == ((0.01, 0.2, 0.3), (3, 2, 1))


def test_trimesh_pbr_material_maps_to_principled():
    image = Image.new("RGBA", (1, 1), (10, 20, 30, 40))
    source = PBRMaterial(
        baseColorFactor=(255, 51, 0, 255),
        baseColorTexture=image,
        metallicRoughnessTexture=image,
        roughnessFactor=0.5,
        emissiveFactor=(1, 0, 0),
        alphaMode="MASK",
    )
    material = import_single_part(make_textured_box(source)).material
    assert material.base_color.colors[1] == pytest.approx((1, 0.2, 0))
    assert (material.roughness.channel, material.roughness.compute_value_range()) == ("g", (0, 0.5))
    assert material.opacity.pixels is material.metallic.pixels
    assert (material.emission, material.alpha_cutoff) == ((1, 0, 0), 0.5)


def test_trimesh_multi_material_splits_by_face():
    materials = [SimpleMaterial(diffuse=(255, 0, 0, 255)), SimpleMaterial(diffuse=(0, 0, 255, 255))]
    parts = import_source(
        make_textured_box(MultiMaterial(materials), face_materials=[0] * 4 + [1] * 8)
    ).parts
    assert [(p.material.color, compute_area(p)) for p in parts] == [((1, 0, 0), 2), ((0, 0, 1), 4)]
    assert all(np.array_equal(p.uvs[0], p.vertices[:, :2] + 0.5) for p in parts)


def test_trimesh_points_import_as_cloud_and_lines_warn():
    points = trimesh.PointCloud(np.eye(3), colors=[(255, 128, 0, 255)] * 3)
    assert np.allclose(
        import_source(points).point_clouds[0].colors, (1, SRGB_128_LINEAR, 0), atol=1e-4
    )
    assert import_source(trimesh.PointCloud(np.eye(3))).point_clouds[0].colors is None
    scene = trimesh.Scene(trimesh.load_path(np.eye(3)))
    scene.add_geometry(points, transform=np.diag([2, 2, 2, 1]))
    with pytest.warns(pt.FileWarning, match="lines"):
        assert np.array_equal(import_source(scene).point_clouds[0].points, 2 * np.eye(3))
