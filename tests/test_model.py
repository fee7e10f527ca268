"""Scene arguments: their meaning, and that an invalid one raises an error that names it."""

import copy
import pickle

import numpy as np
import pytest
import trimesh
from helpers import make_square

import taichi_pt as pt
from taichi_pt import device
from taichi_pt.scene.metals import METALS
from taichi_pt.scene.serialization import compute_scene_digest

VERTICES, FACES = make_square()
NAN_VERTICES = np.where(np.arange(4)[:, None] == 2, np.nan, VERTICES)


def make_renderer(**options):
    return pt.Renderer(pt.Scene(), **options)


INVALID_CALLS = [
    (lambda: pt.Mesh((NAN_VERTICES, FACES)), ValueError, "vertices .* NaN .* row 2"),
    (lambda: pt.Mesh(trimesh.Trimesh(NAN_VERTICES, FACES, process=False)), ValueError, "NaN"),
    (lambda: setattr(pt.Mesh((VERTICES, FACES)), "vertices", NAN_VERTICES), ValueError, "NaN"),
    (
        lambda: setattr(pt.Mesh((VERTICES, FACES)), "vertices", VERTICES[:3]),
        ValueError,
        "vertices must keep shape",
    ),
    (lambda: pt.Mesh((VERTICES, FACES + 1)), ValueError, r"out of range: face 1 is \[1, 3, 4\]"),
    (lambda: pt.Mesh((VERTICES, FACES - 1)), ValueError, "out of range"),
    (lambda: pt.Mesh((VERTICES, FACES * 1.0)), TypeError, "faces must be integers"),
    (lambda: pt.Mesh((VERTICES, [(0, 1, 2, 3)])), ValueError, r"faces must have shape \(n, 3\)"),
    (
        lambda: pt.Mesh((VERTICES, [(0, 1, 2), (0, 1, 2, 3)])),
        ValueError,
        "faces must have rows of one",
    ),
    (
        lambda: pt.Mesh((VERTICES, FACES), transform=[(1, 0), (1,)]),
        ValueError,
        "transform must have rows",
    ),
    (
        lambda: pt.Mesh((VERTICES, FACES), colors=["#f00", (0, 1, 0)]),
        ValueError,
        "colors must have rows",
    ),
    (lambda: pt.Mesh((VERTICES * 1j, FACES)), TypeError, "vertices must be real"),
    (lambda: pt.Environment(None), TypeError, "source must not be None"),
    (lambda: pt.Environment(np.full((2, 4), 255, np.uint32)), TypeError, "floats.*got uint32"),
    (lambda: pt.Scene(pt.Environment(1)), TypeError, "assign it to scene.environment"),
    (lambda: pt.Mesh((VERTICES, [])), ValueError, "empty"),
    (lambda: pt.Mesh(trimesh.Trimesh()), ValueError, "empty"),
    (lambda: pt.Mesh(trimesh.PointCloud(VERTICES)), ValueError, "no faces"),
    (lambda: pt.Mesh(3), TypeError, "source must be"),
    (lambda: pt.Mesh("nowhere.ply"), FileNotFoundError, "nowhere.ply"),
    (lambda: pt.Mesh((VERTICES, FACES), "red"), TypeError, "material must be"),
    (lambda: pt.Mesh((VERTICES, FACES), transform=np.eye(3)), ValueError, "transform"),
    (
        lambda: pt.Mesh((VERTICES, FACES), transform=np.eye(4) + np.eye(4, k=-3)),
        ValueError,
        "last column",
    ),
    (
        lambda: pt.Mesh((VERTICES, FACES), colors=np.ones((5, 3))),
        ValueError,
        "colors must have shape",
    ),
    (
        lambda: pt.Mesh((VERTICES, FACES), colors=-np.ones((4, 3))),
        ValueError,
        "colors must not be negative",
    ),
    (lambda: pt.Diffuse(-0.1), ValueError, "color must not be negative"),
    (lambda: pt.Diffuse((255, 0, 0)), ValueError, "at most 1.*uint8"),
    (lambda: pt.Diffuse("red"), ValueError, "color must look like"),
    (lambda: pt.Diffuse((1, 1)), ValueError, "color must be three numbers"),
    (lambda: pt.Emissive((1, -1, 1)), ValueError, "color must not be negative"),
    (lambda: pt.Emissive(strength=np.inf), ValueError, "strength must be finite"),
    (lambda: pt.Emissive(1e10, 1e10), ValueError, "color times strength"),
    (lambda: pt.Environment(-1), ValueError, "source must not be negative"),
    (lambda: pt.Metal("mithril"), ValueError, "name must be one of aluminium"),
    (lambda: pt.Metal("gold", color=1), ValueError, "only one of"),
    (lambda: pt.Metal(eta=1), ValueError, "k is missing"),
    (lambda: pt.Metal(roughness=1.5), ValueError, "roughness"),
    (lambda: pt.Glass(ior=0), ValueError, "ior must be from"),
    (lambda: pt.Glass(distance=0), ValueError, "distance must be above"),
    (lambda: pt.Phong(0.8, 0.5), ValueError, "color plus specular"),
    (lambda: pt.Principled(metallic=2), ValueError, "metallic"),
    (lambda: pt.Principled(normal="n.png"), TypeError, "normal must be a Texture"),
    (lambda: pt.Diffuse(pt.Texture(np.full((2, 2), 255.0))), ValueError, "color .* its texture"),
    (lambda: pt.Texture(np.full((2, 2), 255)), TypeError, "source must be floats, uint8"),
    (lambda: pt.Texture(np.ones((2, 2, 5))), ValueError, "source must have shape"),
    (lambda: pt.Texture(np.full((2, 2), np.nan)), ValueError, "source must be finite"),
    (lambda: pt.Texture("nowhere.png"), FileNotFoundError, "nowhere.png"),
    (lambda: pt.Texture(__file__), ValueError, "Cannot read .*test_model.py"),
    (lambda: pt.Texture("checker", wrap="tile"), ValueError, "wrap must be one of"),
    (lambda: pt.Texture("noise", colors=(1, 1, 1)), ValueError, "colors must be a pair"),
    (lambda: pt.Environment([np.ones((2, 3, 3))] * 6), ValueError, "six square faces"),
    (lambda: pt.PointLight((0, 0)), ValueError, "position must be three"),
    (lambda: pt.PointLight((0, 0, 0), intensity=-1), ValueError, "intensity"),
    (lambda: pt.SunLight((0, 0, 0)), ValueError, "direction must not be zero"),
    (
        lambda: pt.SpotLight((0, 0, 0), (0, 1, 0), angle=9, inner_angle=10),
        ValueError,
        "inner_angle",
    ),
    (lambda: pt.Spheres(VERTICES, [1, 2]), ValueError, "radii must have one row for each of 4"),
    (lambda: pt.Spheres(VERTICES, -1), ValueError, "radii must be at least 0"),
    (lambda: pt.Spheres(NAN_VERTICES, 1), ValueError, "centers .* NaN"),
    (lambda: pt.Instances((VERTICES, FACES), [np.eye(4)]), TypeError, "mesh must be a Mesh"),
    (
        lambda: pt.Instances(pt.Mesh((VERTICES, FACES)), VERTICES),
        ValueError,
        "transforms must have shape",
    ),
    (lambda: pt.Plane(material="red"), TypeError, "material must be a Material"),
    (lambda: pt.Mesh((VERTICES, FACES), cull="both"), ValueError, "cull must be one of"),
    (lambda: pt.Mesh((VERTICES, FACES), uv=VERTICES), ValueError, "uv must have shape"),
    (lambda: pt.Camera((0, 0, 1), (0, 0, 0), aperture=-1), ValueError, "aperture"),
    (lambda: pt.Camera.orthographic((0, 0, 1), (0, 0, 0), 0), ValueError, "height"),
    (lambda: pt.Camera((0, 0, 1), (0, 0, 1)), ValueError, "position and target"),
    (lambda: pt.Camera((0, 0, 1), (0, 0, 0), up=(0, 0, 2)), ValueError, "up must not"),
    (lambda: pt.Camera((0, 0, 1), (0, 0, 0), fov=180), ValueError, "fov"),
    (lambda: pt.Scene(trimesh.creation.box()), TypeError, "use Mesh"),
    (lambda: pt.Scene(up="x"), ValueError, "up must be"),
    (lambda: setattr(pt.Scene(), "environment", 1), TypeError, "environment"),
    (lambda: pt.Scene().remove(pt.Mesh((VERTICES, FACES))), ValueError, "not in the scene"),
    (lambda: pt.Renderer("a.ply"), TypeError, "scene must be"),
    (lambda: make_renderer(size=(0, 8)), ValueError, "size's width"),
    (lambda: make_renderer(size=256), TypeError, "size must be"),
    (lambda: make_renderer(size=(10**5, 10**5)), ValueError, "size must have at most"),
    (lambda: make_renderer(max_bounces=-1), ValueError, "max_bounces"),
    (lambda: make_renderer(light_sampling="tree"), ValueError, "light_sampling"),
    (lambda: make_renderer(seed=-1), ValueError, "seed"),
    (lambda: make_renderer().render(samples=0), ValueError, "samples"),
    (lambda: make_renderer().render(samples=1.5), TypeError, "samples"),
    (lambda: make_renderer().render(noise=(1, 2, 3)), ValueError, "noise"),
    (lambda: make_renderer().progressive(seconds=0), ValueError, "seconds"),
    (lambda: pt.init("opengl"), ValueError, "backend must be"),
]


@pytest.mark.parametrize(
    ("call", "error", "message"), INVALID_CALLS, ids=[case[2] for case in INVALID_CALLS]
)
def test_invalid_argument_raises_error_that_names_it(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_color_hex_and_uint8_are_srgb_and_floats_are_linear():
    expected = pytest.approx((1, 0.24620, 0), abs=1e-5)
    for color in (
        "#ff8800",
        "#F80",
        np.uint8([255, 136, 0]),
        tuple(np.uint8([255, 136, 0])),
        (1, 0.2462, 0),
    ):
        assert pt.Diffuse(color).color == expected
    assert pt.Diffuse(0.5).color == (0.5, 0.5, 0.5)


def test_colors_array_of_hex_strings_gives_one_color_per_row():
    colors = pt.Spheres(VERTICES, 1, colors=np.array(["#f00", "#0000ff"])[[1, 0, 0, 1]]).colors
    assert colors.tolist() == [[0, 0, 1], [1, 0, 0], [1, 0, 0], [0, 0, 1]]


def test_taichi_field_is_accepted_as_image_and_scalars():
    pt.init()
    field, values = device.import_taichi().field(float, (2, 2)), np.float32([[0, 0.25], [0.5, 1]])
    field.from_numpy(values)
    assert np.array_equal(pt.Texture(field).pixels[..., 0], values)
    assert np.array_equal(pt.Environment(field).source[..., 2], values)
    assert np.array_equal(pt.colormap(field), pt.colormap(values))


def test_framing_zero_radius_spheres_matches_mesh_vertices():
    points = pt.Scene(pt.Spheres(VERTICES[:3] + 5, [0, 0, 0]), pt.Mesh((VERTICES, FACES)))
    triangles = pt.Scene(pt.Mesh((VERTICES[:3] + 5, FACES[:1])), pt.Mesh((VERTICES, FACES)))
    assert pt.Renderer(points).camera == pt.Renderer(triangles).camera


def test_metal_by_name_has_expected_color():
    assert pt.Metal("Aluminum") == pt.Metal("aluminium") == pt.Metal()
    assert pt.Metal("copper").color == pytest.approx((0.952, 0.620, 0.511), abs=1e-3)
    assert all(0.3 < min(pt.Metal(name).color) < 1 for name in METALS)


def test_mesh_arrays_are_copied_and_read_only():
    vertices = VERTICES.copy()
    mesh = pt.Mesh((vertices, FACES), colors=np.ones((4, 3)))
    vertices[:] = 0
    assert np.array_equal(mesh.vertices, VERTICES)
    for array in (mesh.vertices, mesh.faces, mesh.transform, mesh.colors):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize(
    "obj",
    [pt.Mesh((VERTICES, FACES)), pt.Plane(), pt.SunLight((1, 0, 0)), pt.Scene(), make_renderer()],
    ids=type,
)
def test_assignment_to_misspelt_attribute_raises(obj):
    with pytest.raises(AttributeError):
        obj.max_bounce = 3


@pytest.mark.parametrize("copy_function", [copy.copy, copy.deepcopy])
def test_copy_when_edited_leaves_original_unchanged(copy_function):
    for original in (pt.Mesh((VERTICES, FACES)), pt.PointLight((0, 0, 0))):
        duplicate = copy_function(original)
        duplicate.enabled = False
        assert original.enabled and duplicate.id != original.id and duplicate.name is None
    scene = pt.Scene(pt.Plane(), up="z", exposure=2)
    duplicate = copy_function(scene)
    duplicate.add(pt.Plane())
    assert (len(scene.objects), len(duplicate.objects), duplicate.up, duplicate.exposure) == (
        1,
        2,
        "z",
        2,
    )


@pytest.mark.parametrize(
    "copy_function", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x, 4))]
)
def test_scene_deep_copy_or_pickle_has_same_digest_and_read_only_arrays(copy_function):
    material = pt.Phong(pt.Texture("checker"), pt.Texture(np.full((2, 2), 0.1)))
    mesh = pt.Mesh((VERTICES, FACES), material, colors=np.ones((4, 3)), transform=np.eye(4))
    assert mesh.fields.is_valid
    scene = pt.Scene(mesh, pt.Instances(mesh, [np.eye(4)]), pt.Spheres(VERTICES, 1))
    duplicate = copy_function(scene)
    mesh_copy, instances, spheres = duplicate.objects
    assert (
        compute_scene_digest(duplicate) == compute_scene_digest(scene)
        and instances.mesh is mesh_copy is not mesh
    )
    assert mesh_copy.material.color.matrix[0, 0] == 4 and not mesh_copy.is_dynamic
    for array in (
        mesh_copy.transform,
        mesh_copy.colors,
        mesh_copy.material.specular.pixels,
        spheres.centers,
    ):
        assert not array.flags.writeable


def test_object_id_after_unpickling_is_not_reallocated():
    plane = pt.Plane()
    plane.id += 1000
    assert pickle.loads(pickle.dumps(plane)).id == plane.id < pt.Plane().id


def test_built_in_scenes_have_documented_contents():
    blade = next(obj for obj in pt.scenes.sword().objects if isinstance(obj.material, pt.Emissive))
    areas = trimesh.triangles.area(blade.vertices[blade.faces])
    areas = areas[areas > 0]
    assert len(areas) > 1000 and areas.max() > 1000 * areas.min()
    hall = pt.scenes.hall().objects
    assert sum(len(obj.faces) for obj in hall) > 1e6
    assert sum(isinstance(obj.material, pt.Emissive) for obj in hall) == 56


def test_bunny_when_offline_error_names_mesh_argument(monkeypatch):
    def raise_connection_error(*arguments):
        raise ConnectionError

    monkeypatch.setattr("pooch.retrieve", raise_connection_error)
    with pytest.raises(OSError, match=r"scenes.bunny\(mesh="):
        pt.scenes.bunny()
