"""The inputs that determine a submesh's emission, by which edits are found to change it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taichi_pt.compiler.geometry.submesh import Submesh
from taichi_pt.compiler.materials.packing import PackedMaterial
from taichi_pt.kernels.layout.materials import MaterialRecord, SubmeshRecord
from taichi_pt.scene.materials import get_max_value
from taichi_pt.scene.texture import Texture
from taichi_pt.util.validation import Array

_MIN_TEXEL_COUNT = 128**2  # assumed for noise, and for a small image, which may be tiled
_TEXTURABLE_FIELDS = MaterialRecord.OPACITY, MaterialRecord.EMISSION, MaterialRecord.STRENGTH
_FIELDS = (
    *_TEXTURABLE_FIELDS,
    MaterialRecord.EMITTING_SIDES,
    MaterialRecord.ALPHA_CUTOFF,
    SubmeshRecord.CUTOUT,
)


@dataclass(frozen=True, eq=False)
class SubmeshEmission:
    """Everything but vertex positions that `collect_emitters` reads of one submesh."""

    fields: dict[int, Any]  # the values of `_FIELDS`
    has_vertex_colors: bool
    attributes: tuple[Array | None, ...]  # the arrays that affect its emission or its power

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, SubmeshEmission)
            and (self.fields, self.has_vertex_colors) == (other.fields, other.has_vertex_colors)
            and len(self.attributes) == len(other.attributes)
            and all(map(_are_arrays_equal, self.attributes, other.attributes))
        )

    @property
    def side_count(self) -> int:
        return int(self.fields[MaterialRecord.EMITTING_SIDES])

    @property
    def texel_count(self) -> int:
        """The resolution of the finest texture that affects its emission; 0 if there is none."""
        textures = [value for value in self.fields.values() if isinstance(value, Texture)]
        sizes = [0 if t.pixels is None else t.pixels[..., 0].size for t in textures]
        return max(*sizes, _MIN_TEXEL_COUNT) if sizes else 0

    @property
    def is_uniform(self) -> bool:
        return not (self.has_vertex_colors or self.texel_count or self.fields[SubmeshRecord.CUTOUT])

    @property
    def max_radiance(self) -> float:
        color = self.fields[MaterialRecord.EMISSION]
        if isinstance(color, Texture) and color.pixels is not None:
            # Many models have an emissive image that is entirely black.
            color = color if color.pixels[..., :3].any() else color.colors[0]
        return get_max_value(color) * get_max_value(self.fields[MaterialRecord.STRENGTH])


def get_submesh_emission(submesh: Submesh, material: PackedMaterial) -> SubmeshEmission | None:
    """Return None if `submesh` emits nothing, or if only BSDF samples can find its light."""
    fields, geometry = material.fields, submesh.geometry
    is_opaque = fields[SubmeshRecord.COINCIDENT_PRIORITY] == 0
    if not (
        fields.get(MaterialRecord.EMITTING_SIDES) and submesh.supports_light_sampling(is_opaque)
    ):
        return None
    colors = geometry.colors if fields[MaterialRecord.TINTS_EMISSION] else None
    uvs = () if material.textures.keys().isdisjoint(_TEXTURABLE_FIELDS) else geometry.uvs
    return SubmeshEmission(
        {offset: fields[offset] for offset in _FIELDS},
        geometry.colors is not None,
        (colors, geometry.alphas, submesh.instance_colors, *uvs),
    )


def _are_arrays_equal(a: Array | None, b: Array | None) -> bool:
    return a is b or (a is not None and b is not None and np.array_equal(a, b))
