"""Pack a submesh's material into its `MaterialRecord` and `SubmeshRecord`.

No other compiler module tests a material's type. To support a new material, add a case to
`_get_material_fields`, and enter any new `MaterialType` in `_FEATURE_FLAGS`.
"""

from math import cos, radians
from typing import NamedTuple

import numpy as np

from taichi_pt.compiler.buffer_builder import RecordFields
from taichi_pt.compiler.geometry.submesh import Submesh
from taichi_pt.compiler.materials.texels import TexelImage
from taichi_pt.compiler.materials.textures import pack_binding
from taichi_pt.kernels.bsdf.principled import COAT_IOR
from taichi_pt.kernels.layout.features import MaterialType
from taichi_pt.kernels.layout.materials import (
    NORMAL_PARAMETERS,
    VECTOR_PARAMETERS,
    MaterialRecord,
    SubmeshRecord,
)
from taichi_pt.scene.materials import (
    Diffuse,
    Emissive,
    Glass,
    Material,
    Metal,
    Phong,
    Principled,
    ShadowCatcher,
    get_max_value,
)
from taichi_pt.scene.texture import Texture
from taichi_pt.util.validation import Array

_CREASE_DEGREES = 35
_DEFAULT_FIELDS = {
    MaterialRecord.OPACITY: 1,
    MaterialRecord.SPECULAR: 1,
    MaterialRecord.IOR: 1.5,
    MaterialRecord.TRANSMISSION: 0,
    MaterialRecord.DISTANCE: 1,
    MaterialRecord.ALPHA_CUTOFF: -1,
}
_EMISSION_FIELDS = MaterialRecord.EMISSION, MaterialRecord.STRENGTH, MaterialRecord.EMITTING_SIDES
_CULLED_SIDES = {"front": 1, "back": 0, None: -1}
_FEATURE_FLAGS = {
    MaterialType.CONDUCTOR: "conductor",
    MaterialType.OREN_NAYAR_PHONG: "oren_nayar_phong",
    MaterialType.PRINCIPLED: "principled",
}


class PackedMaterial(NamedTuple):
    """A submesh's material. Each dictionary is keyed by word offset in `record`."""

    fields: RecordFields  # numbers, colours and textures
    record: Array  # its row, without the texture space and the light updater's words
    textures: dict[int, Texture]
    bindings: dict[int, Array]
    images: dict[int, TexelImage]
    features: set[str]  # the names of the `Features` flags that it needs
    ior_ranges: list[tuple[float, float]]  # for which it needs albedo tables
    reflects_light: bool
    shadow_fade: float | None  # None unless it is a shadow catcher


def pack_material(submesh: Submesh, render_scale: float) -> PackedMaterial:
    """`render_scale` is the world length of a render-space unit."""
    fields, material = _get_submesh_fields(submesh), submesh.material
    record, textures, bindings, images = np.zeros(MaterialRecord.SIZE), {}, {}, {}
    for offset, value in fields.items():
        unit = render_scale if offset == MaterialRecord.DISTANCE else 1
        if isinstance(value, Texture):
            textures[offset] = value
            bindings[offset], image = pack_binding(value, offset, unit)
            if image is not None:
                images[offset] = image
        elif offset in VECTOR_PARAMETERS:
            record[offset : offset + 3] = value
        else:
            record[offset] = value / unit
    features = _get_features(submesh, fields, textures)
    return PackedMaterial(
        fields,
        record.clip(-1e30, 1e30).astype(np.float32),
        textures,
        bindings,
        images,
        features,
        _get_ior_ranges(fields, features),
        reflects_light=fields[MaterialRecord.TYPE] != MaterialType.EMISSIVE,
        shadow_fade=material.fade if isinstance(material, ShadowCatcher) else None,
    )


def _get_material_fields(material: Material) -> RecordFields:
    """Return the `MaterialRecord` words of `material`. None leaves a word at its default."""
    match material:
        case Diffuse():
            is_lambertian = material.roughness == 0 and material.normal is None
            material_type = MaterialType.DIFFUSE if is_lambertian else MaterialType.OREN_NAYAR_PHONG
            return {
                MaterialRecord.TYPE: material_type,
                MaterialRecord.COLOR: material.color,
                MaterialRecord.ROUGHNESS: material.roughness,
                MaterialRecord.NORMAL: material.normal,
            }
        case ShadowCatcher():
            return {
                MaterialRecord.TYPE: MaterialType.DIFFUSE,
                MaterialRecord.COLOR: material.color,
                MaterialRecord.IS_SHADOW_CATCHER: 1,
            }
        case Phong():
            return {
                MaterialRecord.TYPE: MaterialType.OREN_NAYAR_PHONG,
                MaterialRecord.COLOR: material.color,
                MaterialRecord.SPECULAR_COLOR: material.specular,
                MaterialRecord.EXPONENT: material.exponent,
                MaterialRecord.NORMAL: material.normal,
            }
        case Emissive():
            return {
                MaterialRecord.TYPE: MaterialType.EMISSIVE,
                MaterialRecord.EMISSION: material.color,
                MaterialRecord.STRENGTH: material.strength,
                MaterialRecord.EMITTING_SIDES: 1 + material.two_sided,
            }
        case Metal():
            return {
                MaterialRecord.TYPE: MaterialType.CONDUCTOR,
                MaterialRecord.COLOR: material.color or 1,
                MaterialRecord.ETA: material.eta,
                MaterialRecord.K: material.k or -1,
                MaterialRecord.ROUGHNESS: material.roughness,
                MaterialRecord.MULTISCATTER: material.multiscatter,
                MaterialRecord.NORMAL: material.normal,
            }
        case Glass():
            return {
                MaterialRecord.TYPE: MaterialType.PRINCIPLED,
                MaterialRecord.COLOR: 1,
                MaterialRecord.SPECULAR_COLOR: 1,
                MaterialRecord.TRANSMISSION: 1,
                MaterialRecord.IOR: material.ior,
                MaterialRecord.ROUGHNESS: material.roughness,
                MaterialRecord.ATTENUATION: material.color,
                MaterialRecord.DISTANCE: material.distance,
                MaterialRecord.MULTISCATTER: material.multiscatter,
                MaterialRecord.NORMAL: material.normal,
            }
        case Principled():
            return {
                MaterialRecord.TYPE: MaterialType.PRINCIPLED,
                MaterialRecord.COLOR: material.base_color,
                MaterialRecord.METALLIC: material.metallic,
                MaterialRecord.ROUGHNESS: material.roughness,
                MaterialRecord.SPECULAR: material.specular,
                MaterialRecord.SPECULAR_COLOR: material.specular_color,
                MaterialRecord.IOR: material.ior,
                MaterialRecord.TRANSMISSION: material.transmission,
                MaterialRecord.THIN: material.thin,
                MaterialRecord.ATTENUATION: material.attenuation_color,
                MaterialRecord.DISTANCE: material.attenuation_distance,
                MaterialRecord.COAT: material.clearcoat,
                MaterialRecord.COAT_ROUGHNESS: material.clearcoat_roughness,
                MaterialRecord.COAT_NORMAL: material.clearcoat_normal,
                MaterialRecord.SHEEN: material.sheen_color,
                MaterialRecord.SHEEN_ROUGHNESS: material.sheen_roughness,
                MaterialRecord.EMISSION: material.emission,
                MaterialRecord.STRENGTH: material.emission_strength,
                MaterialRecord.EMITTING_SIDES: 2 * material.emits,
                MaterialRecord.OPACITY: material.opacity,
                MaterialRecord.ALPHA_CUTOFF: material.alpha_cutoff,
                MaterialRecord.MULTISCATTER: material.multiscatter,
                MaterialRecord.NORMAL: material.normal,
            }
    raise TypeError(f"material must be one of taichi_pt's material classes, got {material!r}")


def _get_submesh_fields(submesh: Submesh) -> RecordFields:
    """Return the material's words, with defaults, and those that depend on the submesh."""
    material_fields, mesh = _get_material_fields(submesh.material), submesh.mesh
    fields: RecordFields = _DEFAULT_FIELDS | {
        offset: value for offset, value in material_fields.items() if value is not None
    }
    if not submesh.is_enabled:
        fields |= dict.fromkeys(_EMISSION_FIELDS, 0)
    is_cutout = (
        fields[MaterialRecord.OPACITY] != 1
        or fields[MaterialRecord.ALPHA_CUTOFF] > 1
        or submesh.geometry.alphas is not None
    )
    is_transmissive = fields[MaterialRecord.TRANSMISSION] != 0
    ignores_creases = mesh is not None and mesh.smooth
    return fields | {
        MaterialRecord.TINTS_EMISSION: get_max_value(fields.get(MaterialRecord.COLOR, 0)) == 0,
        SubmeshRecord.CUTOUT: is_cutout,
        SubmeshRecord.COINCIDENT_PRIORITY: -1 if is_transmissive else is_cutout,
        SubmeshRecord.CREASE_COSINE: -2 if ignores_creases else cos(radians(_CREASE_DEGREES)),
        SubmeshRecord.CULLED_SIDE: _CULLED_SIDES[mesh.cull if mesh else None],
    }


def _get_features(submesh: Submesh, fields: RecordFields, textures: dict[int, Texture]) -> set[str]:
    def is_nonzero(offset: int) -> bool:
        value = fields.get(offset, 0)
        return value != 0 and get_max_value(value) > 0

    flags = {name: fields[MaterialRecord.TYPE] == t for t, name in _FEATURE_FLAGS.items()} | {
        "glass": is_nonzero(MaterialRecord.TRANSMISSION),
        "coated": is_nonzero(MaterialRecord.COAT) or is_nonzero(MaterialRecord.SHEEN),
        "colors": submesh.geometry.colors is not None or submesh.instance_colors is not None,
        "textures": bool(textures),
        "normal_maps": any(offset in textures for offset in NORMAL_PARAMETERS),
        "cutouts": fields[SubmeshRecord.CUTOUT] or fields[SubmeshRecord.CULLED_SIDE] >= 0,
        "catchers": MaterialRecord.IS_SHADOW_CATCHER in fields,
    }
    return {name for name, is_used in flags.items() if is_used}


def _get_ior_ranges(fields: RecordFields, features: set[str]) -> list[tuple[float, float]]:
    """Return the ranges of relative IOR at which the material's rough layers look up albedos."""
    ranges = [(COAT_IOR, COAT_IOR)] if "coated" in features else []
    if "principled" in features and fields[MaterialRecord.ROUGHNESS] != 0:
        ior = fields[MaterialRecord.IOR]
        low, high = ior.compute_value_range() if isinstance(ior, Texture) else (ior, ior)
        ranges.append((low, high))
        if fields[MaterialRecord.TRANSMISSION] != 0:
            ranges.append((1 / high, 1 / low))
    return ranges
