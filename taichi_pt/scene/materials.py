"""Materials. They are immutable: to change a shape's material, assign another."""

# ruff: noqa: RUF009  # `define_parameter` returns a dataclass field.

from dataclasses import KW_ONLY, InitVar, dataclass
from math import inf

import numpy as np

from taichi_pt.scene.color import MAX_RADIANCE
from taichi_pt.scene.material_parameters import (
    ColorParameter,
    DerivedColorParameter,
    OptionalColorParameter,
    ScalarParameter,
    define_parameter,
    validate_albedo,
    validate_conductor_index,
    validate_distance,
    validate_ior,
    validate_normal_map,
    validate_parameters,
    validate_scalar,
    validate_unbounded_color,
)
from taichi_pt.scene.metals import compute_extinction, compute_f0, get_conductor_index
from taichi_pt.scene.schema import STORED_CONSTANTS, Schema, Storable
from taichi_pt.scene.texture import Texture
from taichi_pt.util.validation import Triple, allow_none, set_frozen, validate_flag, validate_number


class Material(Storable):
    """The base class of materials. Their colour and scalar parameters accept a `Texture`."""

    def __post_init__(self) -> None:
        validate_parameters(self)

    @property
    def emits(self) -> bool:
        return False

    @property
    def reflects(self) -> bool:
        """Whether incident light affects its appearance, for automatic lighting."""
        return True

    def estimate_mean_radiance(self) -> float:
        """Estimate the emitted radiance, averaged over channels and texels."""
        return 0


@dataclass(frozen=True)
class Diffuse(Material):
    """A diffuse surface of albedo `color`: Lambertian, or Oren-Nayar if `roughness` is above 0.

    `normal`, here and in the other materials, is a tangent-space normal map with green up.
    """

    color: ColorParameter = define_parameter(0.7, validate_albedo)
    roughness: ScalarParameter = define_parameter(0, validate_scalar)
    _: KW_ONLY
    normal: Texture | None = define_parameter(None, validate_normal_map)

    SCHEMA = Schema("Diffuse", "color roughness normal")


@dataclass(frozen=True)
class ShadowCatcher(Material):
    """Shows camera rays only the shadows cast on it. To other rays it is diffuse, with `color`.

    On a transparent background, shadows fade out over the outer fraction `fade` of the image.
    """

    color: ColorParameter = define_parameter(0.7, validate_albedo)
    _: KW_ONLY
    fade: float = define_parameter(0.12, validate_number, minimum=0, maximum=0.5)

    SCHEMA = Schema("ShadowCatcher", "color fade")


@dataclass(frozen=True)
class Emissive(Material):
    """An emitter of radiance `color * strength`, which reflects no light.

    If `two_sided` is False, only the front face (with anticlockwise winding) emits.
    """

    color: ColorParameter = define_parameter(1, validate_unbounded_color)
    strength: ScalarParameter = define_parameter(1, validate_scalar, maximum=inf)
    two_sided: bool = define_parameter(True, validate_flag)

    SCHEMA = Schema("Emissive", "color strength two_sided")

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_radiance("color times strength", self.color, self.strength)

    @property
    def emits(self) -> bool:
        return True

    @property
    def reflects(self) -> bool:
        return False

    def estimate_mean_radiance(self) -> float:
        return _estimate_mean(self.color) * _estimate_mean(self.strength)


@dataclass(frozen=True)
class Metal(Material):
    """A conductor, given by `name`, by its `color` at normal incidence, or by `eta` and `k`.

    The default is aluminium. `roughness` is from 0, a mirror, to 1, and GGX's alpha is its square.
    `multiscatter` compensates for the energy that single-scattering GGX loses.
    """

    name: InitVar[str | None] = None
    _: KW_ONLY
    color: OptionalColorParameter = define_parameter(None)  # None if `eta` or `k` is a texture
    eta: DerivedColorParameter = define_parameter(None)
    k: OptionalColorParameter = define_parameter(None)  # None if `color` is a texture
    roughness: ScalarParameter = define_parameter(0, validate_scalar)
    multiscatter: bool = define_parameter(True, validate_flag)
    normal: Texture | None = define_parameter(None, validate_normal_map)

    SCHEMA = Schema("Metal", "eta k color roughness multiscatter normal")

    def __post_init__(self, name: str | None) -> None:
        color, eta, k = self.color, self.eta, self.k
        has_index = eta is not None or k is not None
        if (name is not None) + (color is not None) + has_index > 1:
            raise ValueError(
                "Metal takes only one of name, color, or eta with k; "
                f"got {name=}, {color=}, {eta=}, {k=}"
            )
        if color is not None:
            eta, color = (1.0, 1.0, 1.0), validate_albedo("color", color)
            k = None if isinstance(color, Texture) else compute_extinction(color)
        elif has_index:
            eta = validate_conductor_index("eta", eta, minimum=1e-3)
            k = validate_conductor_index("k", k, minimum=0)
        else:
            eta, k = get_conductor_index("aluminium" if name is None else name)
        if isinstance(eta, tuple) and isinstance(k, tuple):
            color = compute_f0(eta, k)
        set_frozen(self, color=color, eta=eta, k=k)
        super().__post_init__()


@dataclass(frozen=True)
class Glass(Material):
    """A solid dielectric, for a closed shape whose faces point outwards.

    `color` is the transmittance over a path of length `distance` inside it. `multiscatter`
    compensates for the energy that single-scattering GGX loses.
    """

    ior: ScalarParameter = define_parameter(1.5, validate_ior)
    roughness: ScalarParameter = define_parameter(0, validate_scalar)
    color: ColorParameter = define_parameter(1, validate_albedo)
    distance: ScalarParameter = define_parameter(1, validate_distance)
    multiscatter: bool = define_parameter(True, validate_flag)
    _: KW_ONLY
    normal: Texture | None = define_parameter(None, validate_normal_map)

    SCHEMA = Schema("Glass", "ior roughness color distance multiscatter normal")


@dataclass(frozen=True)
class Phong(Material):
    """A Lambertian lobe plus a normalised Phong lobe. `color + specular` must be at most 1."""

    color: ColorParameter = define_parameter(0.6, validate_albedo)
    specular: ColorParameter = define_parameter(0.2, validate_albedo)
    exponent: ScalarParameter = define_parameter(50, validate_scalar, maximum=100_000)
    _: KW_ONLY
    normal: Texture | None = define_parameter(None, validate_normal_map)

    SCHEMA = Schema("Phong", "color specular exponent normal")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.color, tuple) and isinstance(self.specular, tuple):
            total = np.add(self.color, self.specular).max().round(9)
            validate_number("color plus specular", total, 0, 1)


@dataclass(frozen=True)
class Principled(Material):
    """glTF's metallic-roughness material and its extensions, with their names and meanings.

    `transmission` refracts into a solid whose transmittance over `attenuation_distance` is
    `attenuation_color`; if `thin`, it passes through a wall of zero thickness. `opacity` is the
    fraction of rays that hit the surface. With `alpha_cutoff` it is 1 at or above that, else 0.
    """

    base_color: ColorParameter = define_parameter(0.7, validate_albedo)
    metallic: ScalarParameter = define_parameter(0, validate_scalar)
    roughness: ScalarParameter = define_parameter(0.5, validate_scalar)
    _: KW_ONLY
    specular: ScalarParameter = define_parameter(1, validate_scalar)
    specular_color: ColorParameter = define_parameter(1, validate_unbounded_color)
    ior: ScalarParameter = define_parameter(1.5, validate_ior)
    transmission: ScalarParameter = define_parameter(0, validate_scalar)
    thin: bool = define_parameter(False, validate_flag)
    attenuation_color: ColorParameter = define_parameter(1, validate_albedo)
    attenuation_distance: ScalarParameter = define_parameter(1, validate_distance)
    clearcoat: ScalarParameter = define_parameter(0, validate_scalar)
    clearcoat_roughness: ScalarParameter = define_parameter(0, validate_scalar)
    clearcoat_normal: Texture | None = define_parameter(None, validate_normal_map)
    sheen_color: ColorParameter = define_parameter(0, validate_albedo)
    sheen_roughness: ScalarParameter = define_parameter(0.5, validate_scalar)
    emission: ColorParameter = define_parameter(0, validate_unbounded_color)
    emission_strength: ScalarParameter = define_parameter(1, validate_scalar, maximum=inf)
    opacity: ScalarParameter = define_parameter(1, validate_scalar)
    alpha_cutoff: float | None = define_parameter(None, allow_none(validate_number))
    normal: Texture | None = define_parameter(None, validate_normal_map)
    multiscatter: bool = define_parameter(True, validate_flag)

    SCHEMA = Schema(
        "Principled",
        "base_color metallic roughness specular specular_color ior transmission thin",
        "attenuation_color attenuation_distance clearcoat clearcoat_roughness clearcoat_normal",
        "sheen_color sheen_roughness emission emission_strength opacity alpha_cutoff normal",
        "multiscatter",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_radiance("emission times emission_strength", self.emission, self.emission_strength)

    @property
    def emits(self) -> bool:
        return get_max_value(self.emission) * get_max_value(self.emission_strength) > 0

    @property
    def reflects(self) -> bool:
        """False only for a black, non-specular emitter."""
        return not self.emits or get_max_value(self.base_color) + get_max_value(self.specular) > 0

    def estimate_mean_radiance(self) -> float:
        if not self.emits:
            return 0
        return _estimate_mean(self.emission) * _estimate_mean(self.emission_strength)


def _check_radiance(name: str, color: Triple | Texture, strength: float | Texture) -> None:
    """Raise if `color * strength` can exceed `MAX_RADIANCE`."""
    validate_number(name, get_max_value(color) * get_max_value(strength), 0, MAX_RADIANCE)


def get_max_value(value: float | Triple | Texture) -> float:
    """Return an upper bound of a material parameter, over all channels and texels."""
    return value.compute_value_range()[1] if isinstance(value, Texture) else float(np.max(value))


def _estimate_mean(value: float | Triple | Texture) -> float:
    return value.estimate_mean() if isinstance(value, Texture) else float(np.mean(value))


_DEFAULT_GREY, _DEFAULT_WHITE = Diffuse(), Diffuse(1)
STORED_CONSTANTS["matte"] = _DEFAULT_GREY


def get_default_material(has_colors: bool) -> Material:
    """Return the material of a shape that has none: white if colours multiply it, else grey."""
    return _DEFAULT_WHITE if has_colors else _DEFAULT_GREY
