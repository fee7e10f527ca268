"""Pack the lights of a view into `LightRecord`s, and choose how they are sampled.

No other compiler module tests a light's type. To support a new analytic light, add a case to
`_pack_light`, and enter any new `LightType` in `_FEATURE_FLAGS`.
"""

from collections.abc import Sequence
from math import pi, radians, sin
from typing import NamedTuple

import numpy as np

from taichi_pt.compiler.buffer_builder import RecordFields, pack_record
from taichi_pt.compiler.scene_buffers import DeviceGeometry
from taichi_pt.image.color import LUMINANCE
from taichi_pt.kernels.layout.features import LightType
from taichi_pt.kernels.layout.lights import LightRecord
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.scene.lights import Light, PointLight, SpotLight, SunLight
from taichi_pt.util.validation import Array

_FEATURE_FLAGS = {LightType.DISTANT: "distant_lights", LightType.POINT: "point_lights"}
_MAX_CANDIDATE_COUNT = 16
_CANDIDATES_PER_DEVIATION = 6.0  # follows from a candidate's cost and the path's other variance
_MIN_LIGHT_TREE_GAIN = 0.4  # the light tree is used if it removes more relative deviation than this
_LIGHT_TREE_COST = 2  # of a candidate through the tree, relative to one selected by power
_UNIFORM_FRACTION = 0.3  # of the pmf is divided equally among types, since probes ignore occlusion
_MIN_SUN_DEGREES = 0.005  # float32 directions cannot resolve a smaller sun, so it is a delta light


class PackedLight(NamedTuple):
    light_type: int
    fields: RecordFields
    irradiance: Array  # an estimate at each light probe
    is_delta: bool = False


class LightRecords(NamedTuple):
    records: Array
    candidate_count: int
    use_light_tree: bool = False

    @property
    def features(self) -> dict[str, bool]:
        """The `Features` flags of the analytic light types."""
        return {name: len(self._select_type(t)) > 0 for t, name in _FEATURE_FLAGS.items()}

    @property
    def params(self) -> RecordFields:
        """Its words of `KernelParams`."""
        environment = self._select_type(LightType.ENVIRONMENT)
        emitters = self._select_type(LightType.EMITTERS)
        return {
            KernelParams.ENVIRONMENT_PMF: environment[:, LightRecord.PMF].sum(),
            KernelParams.EMITTERS_PMF: emitters[:, LightRecord.PMF].sum(),
            KernelParams.CANDIDATE_COUNT: self.candidate_count,
            KernelParams.LIGHT_TREE: self.use_light_tree,
            KernelParams.DISTANT_LIGHT_COUNT: len(self._select_type(LightType.DISTANT)),
            KernelParams.LIGHT_COUNT: len(self.records),
            KernelParams.LIGHTS: self.records.ravel(),
        }

    def _select_type(self, light_type: int) -> Array:
        return np.asarray(self.records[self.records[:, LightRecord.TYPE] == light_type])


def compile_light_records(
    lights: Sequence[Light],
    environment_irradiance: float,
    geometry: DeviceGeometry,
    light_sampling: str,
) -> LightRecords:
    """Pack `lights`, the environment map if it has irradiance, and the emitter list if any."""
    probes = geometry.probes
    packed = [_pack_light(light, geometry) for light in lights if light.enabled]
    packed = sorted((p for p in packed if p.irradiance.any()), key=lambda p: p.light_type)
    if environment_irradiance > 0:
        irradiance = np.full(len(probes.positions), environment_irradiance)
        packed.append(PackedLight(LightType.ENVIRONMENT, {}, irradiance))
    if geometry.features.mesh_lights:
        packed.append(PackedLight(LightType.EMITTERS, {}, probes.irradiance + 1e-30))
    if not packed:
        return LightRecords(np.zeros((0, LightRecord.SIZE)), 0)
    records = np.array([pack_record(p.fields, LightRecord.SIZE, np.float64) for p in packed])
    records[:, LightRecord.TYPE] = types = np.array([light.light_type for light in packed])

    irradiance = np.array([light.irradiance for light in packed])
    fractions = irradiance / irradiance.sum(axis=0)  # of each probe's irradiance, by light
    mean_fractions = fractions.mean(axis=1) + 1e-30
    uniform_by_type = mean_fractions / np.bincount(types, mean_fractions)[types] / len(set(types))
    pmf = (1 - _UNIFORM_FRACTION) * mean_fractions + _UNIFORM_FRACTION * uniform_by_type
    pmf = np.maximum(pmf, 2.0**-16)
    pmf /= pmf.sum()

    # BSDF samples find neither delta lights nor the occluded light that a shadow catcher measures.
    if light_sampling == "none" and not geometry.features.catchers:
        pmf *= [light.is_delta for light in packed]
    if not pmf.any():
        return LightRecords(records, 0)
    # In multiples of 2^-24, each light is selected with exactly the pmf in its record.
    cdf = np.round(np.cumsum([0, *pmf]) / pmf.sum() * 2**24) / 2**24
    records[:, LightRecord.CDF_FIRST], records[:, LightRecord.PMF] = cdf[:-1], np.diff(cdf)
    if light_sampling != "auto":
        return LightRecords(records, 1)

    # With m candidates, variance falls as 1 / m and cost rises linearly, so the best m is
    # proportional to the standard deviation. The uniform fraction is excluded: it guards against
    # occlusion, which resampling ignores.
    deviations = np.where(types[:, None] == LightType.EMITTERS, probes.residual_deviation, 0)
    variances = (fractions**2 * (1 + deviations**2) / mean_fractions[:, None]).sum(axis=0) - 1
    deviation = np.median(np.sqrt(np.maximum(variances, 0)))
    candidate_count = np.clip(round(_CANDIDATES_PER_DEVIATION * deviation), 1, _MAX_CANDIDATE_COUNT)
    tree_gain = np.median(probes.deviation - _LIGHT_TREE_COST * probes.residual_deviation)
    use_light_tree = geometry.features.light_tree and tree_gain > _MIN_LIGHT_TREE_GAIN
    return LightRecords(records, int(candidate_count), bool(use_light_tree))


def _pack_light(light: Light, geometry: DeviceGeometry) -> PackedLight:
    match light:
        case SunLight():
            return _pack_sun_light(light, geometry)
        case SpotLight():
            return _pack_spot_light(
                light, geometry, -np.array(light.direction), *light.falloff_range
            )
        case PointLight():  # a spot light whose falloff lies beyond every direction
            return _pack_spot_light(light, geometry, np.zeros(3), 4.0, 1.0)
    raise TypeError(
        f"light must be a SunLight, SpotLight or PointLight; got {type(light).__name__}"
    )


def _pack_sun_light(light: SunLight, geometry: DeviceGeometry) -> PackedLight:
    irradiance = np.multiply(light.color, light.irradiance)
    half_angle = radians(light.angle / 2) if light.angle >= _MIN_SUN_DEGREES else 0
    fields = {
        LightRecord.DIRECTION: -np.array(light.direction),
        LightRecord.ONE_MINUS_COS_ANGLE: 2 * sin(half_angle / 2) ** 2,
        LightRecord.COLOR: irradiance / (pi * sin(half_angle) ** 2 or 1),
    }
    probe_irradiance = np.full(len(geometry.probes.positions), irradiance @ LUMINANCE / 2)
    return PackedLight(LightType.DISTANT, fields, probe_irradiance, is_delta=half_angle == 0)


def _pack_spot_light(
    light: PointLight | SpotLight,
    geometry: DeviceGeometry,
    negated_axis: Array,
    one_minus_cos_angle: float,
    falloff_width: float,
) -> PackedLight:
    intensity = np.multiply(light.color, light.intensity) / geometry.scale**2
    position = (light.position - geometry.center) / geometry.scale
    fields = {
        LightRecord.POSITION: position,
        LightRecord.DIRECTION: negated_axis,
        LightRecord.ONE_MINUS_COS_ANGLE: one_minus_cos_angle,
        LightRecord.FALLOFF_WIDTH: falloff_width,
        LightRecord.COLOR: intensity,
    }
    to_light = position - geometry.probes.positions
    distances_squared = (to_light**2).sum(axis=1) + 1e-6
    is_in_cone = 1 - to_light @ negated_axis / np.sqrt(distances_squared) < one_minus_cos_angle
    probe_irradiance = intensity @ LUMINANCE * (is_in_cone + 0.05) / (2 * distances_squared)
    return PackedLight(LightType.POINT, fields, probe_irradiance, is_delta=True)
