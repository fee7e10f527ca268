"""Stored schemas: completeness, fields added later, pickling, and new types."""

import copy
import inspect
import pickle
import pickletools
from dataclasses import KW_ONLY, dataclass, fields, is_dataclass, replace

import numpy as np
import pytest
from helpers import make_quad
from stored_scenes import make_scene_with_every_type

import taichi_pt as pt
from taichi_pt.output.datasets.schema import RENDERER_FIELDS
from taichi_pt.scene.bounds import BoundingSpheres
from taichi_pt.scene.editable import SCENE_OBJECT_FIELDS, TrackedAttribute
from taichi_pt.scene.material_parameters import define_parameter, validate_scalar
from taichi_pt.scene.schema import STORED_TYPES, Schema, Storable, StoredField
from taichi_pt.scene.serialization import compute_scene_digest
from taichi_pt.scene.shapes.shape import Shape
from taichi_pt.util.validation import validate_number, validate_positive

# Constructor parameters that are converted into other stored fields.
CONVERTED_PARAMETERS = {
    "Mesh": {"source", "uv", "asset_root"},
    "Metal": {"name"},
    "Texture": {"source"},
}


class UserPlane(pt.Plane):
    __slots__ = ("tag",)


class UserDiffuse(pt.Diffuse):
    pass


@pytest.fixture
def restore_stored_types():
    original = dict(STORED_TYPES)
    yield
    STORED_TYPES.clear()
    STORED_TYPES.update(original)


def find_unstored_attributes(cls):
    names = set(inspect.signature(cls).parameters)
    names |= {name for name in dir(cls) if isinstance(getattr(cls, name), TrackedAttribute)}
    names |= {field.name for field in fields(cls)} if is_dataclass(cls) else set()
    names -= CONVERTED_PARAMETERS.get(cls.SCHEMA.stored_name, set())
    return names - {field.attribute for field in cls.SCHEMA.fields}


def pickle_round_trip(value):
    return pickle.loads(pickle.dumps(value))


def test_schema_of_every_type_covers_its_parameters():
    exported = [getattr(pt, name) for name in pt.__all__]
    classes = {cls for cls in exported if isinstance(cls, type) and issubclass(cls, Storable)}
    assert classes <= set(STORED_TYPES.values())
    for cls in STORED_TYPES.values():
        assert not find_unstored_attributes(cls), cls


def test_parameter_without_schema_entry_is_detected():
    @dataclass(frozen=True)
    class ExtendedDiffuse(pt.Diffuse):
        _: KW_ONLY
        sheen: float = define_parameter(0, validate_scalar)

    assert find_unstored_attributes(ExtendedDiffuse) == {"sheen"}


def test_dataset_schema_covers_every_renderer_option_with_its_default():
    parameters = inspect.signature(pt.Renderer).parameters.values()
    expected = {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
    assert {field.attribute: field.default for field in RENDERER_FIELDS} == expected


@pytest.mark.usefixtures("restore_stored_types")
def test_later_field_at_its_default_preserves_digest_and_loads_from_old_data():
    old_scene = pt.Scene(pt.Plane(material=pt.Diffuse(0.5)))
    old_data, old_digest = pt.to_plain(old_scene), compute_scene_digest(old_scene)
    old_pickle = pickle.dumps(old_scene)
    del STORED_TYPES["Diffuse"], STORED_TYPES["Plane"]

    @dataclass(frozen=True)
    class NewDiffuse(pt.Diffuse):
        sheen: tuple | None = (0.0, 0.0, 0.5)
        SCHEMA = Schema(
            "Diffuse", *pt.Diffuse.SCHEMA.fields, StoredField("sheen", default=(0, 0, 0.5))
        )

    class NewPlane(pt.Plane):
        __slots__ = ()
        new_attribute = TrackedAttribute(validate_number)
        SCHEMA = Schema(
            "Plane", *pt.Plane.SCHEMA.fields, StoredField("size", "new_attribute", default=2)
        )

    for scene in (pt.from_plain(old_data), pickle.loads(old_pickle)):
        (plane,) = scene.shapes
        assert type(plane) is NewPlane and plane.new_attribute == 2
        assert plane.material == NewDiffuse(0.5)
        assert pt.to_plain(scene) == old_data and compute_scene_digest(scene) == old_digest

    digests = {old_digest}
    for size, sheen in [(3, (0, 0, 0.5)), (2, (1, 0, 0)), (2, None)]:
        plane.new_attribute, plane.material = size, NewDiffuse(0.5, sheen=sheen)
        digests.add(compute_scene_digest(scene))
        (restored,) = pt.from_plain(pt.to_plain(scene)).shapes
        assert (restored.new_attribute, restored.material.sheen) == (size, sheen)
    assert len(digests) == 4


@pytest.mark.usefixtures("restore_stored_types")
def test_new_shape_is_stored_and_framed_through_its_own_class():
    class Disc(Shape):
        __slots__ = ()
        radius = TrackedAttribute(validate_positive)
        emits = False
        SCHEMA = Schema("Disc", "radius", *SCENE_OBJECT_FIELDS)

        def iter_bounding_spheres(self, read_back=True):
            yield BoundingSpheres(np.zeros((1, 3)), self.radius)

    disc = Disc("disc")
    disc.radius = 2
    scene = pickle_round_trip(pt.from_plain(pt.to_plain(pt.Scene(disc))))
    assert [(shape.id, shape.radius) for shape in scene.shapes] == [(disc.id, 2)]
    assert scene.add_floor().point == pytest.approx((0, -2, 0), abs=1e-3)


def test_schema_with_duplicate_stored_name_raises():
    with pytest.raises(TypeError, match="'Plane' is already used"):
        type("OtherPlane", (Storable,), {"SCHEMA": Schema("Plane")})


@pytest.mark.parametrize(
    "edit, message",
    [
        (lambda entry: entry.pop("point"), "Plane lacks the field point"),
        (lambda entry: entry.update(size=1), "Plane has no field size"),
    ],
)
def test_from_plain_missing_or_unknown_field_raises(edit, message):
    data = pt.to_plain(pt.Scene(pt.Plane()))
    edit(next(entry for entry in data["table"].values() if entry["type"] == "Plane"))
    with pytest.raises(ValueError, match=message):
        pt.from_plain(data)


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_pickle_names_no_internal_module(protocol):
    scene = make_scene_with_every_type()
    material = scene.shapes[5].material
    for value in (scene, *scene.objects, scene.camera, material, material.base_color):
        pickled = pickle.dumps(value, protocol)
        strings = {text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)}
        references = {text for text in strings if "taichi_pt" in text} - {"taichi_pt.object"}
        assert references and references <= {"taichi_pt", "taichi_pt from_plain"}
        assert repr(pickle.loads(pickled)) == repr(value)
    restored = pickle.loads(pickle.dumps(scene, protocol))
    assert pt.to_plain(restored)["root"] == pt.to_plain(scene)["root"]


def test_pickle_preserves_identity_of_shared_objects_and_constants():
    mesh = make_quad(None)
    mesh.material = mesh.materials[0]
    scene, restored_mesh = pickle_round_trip((pt.Scene(mesh), mesh))
    assert scene.shapes[0] is restored_mesh and restored_mesh.material is mesh.material


def test_pickle_preserves_user_subclasses_and_their_attributes():
    plane = UserPlane(material=UserDiffuse(0.5))
    plane.tag, plane.material.tag = "floor", "paint"
    restored = pickle_round_trip(plane)
    assert type(restored) is UserPlane and restored.material == UserDiffuse(0.5)
    assert (restored.tag, restored.material.tag) == ("floor", "paint")


@pytest.mark.parametrize("cls", [pt.Diffuse, pt.Glass, pt.Principled])
def test_material_supports_equality_hashing_copy_and_validated_replace(cls):
    material = replace(cls(), roughness=0.25)
    assert material == cls(roughness=0.25) == copy.deepcopy(material) != cls()
    assert hash(material) == hash(cls(roughness=0.25))
    assert inspect.signature(cls).parameters["normal"].kind is inspect.Parameter.KEYWORD_ONLY
    with pytest.raises(ValueError, match="roughness"):
        replace(material, roughness=2)
