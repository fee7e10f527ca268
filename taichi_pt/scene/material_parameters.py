"""Dataclass fields and validators for material parameters, most of which accept a texture."""

from collections.abc import Callable
from dataclasses import field, fields
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from taichi_pt.scene.color import Color, validate_light_color, validate_reflectance
from taichi_pt.scene.texture import Texture
from taichi_pt.util.validation import (
    Triple,
    validate_number,
    validate_optional,
    validate_positive,
    validate_triple,
)

Validator = Callable[[str, Any], Any]
ScalarParameter = float | Texture

if TYPE_CHECKING:

    class _Converted[Argument, Value]:
        """Tells a type checker that a field accepts an `Argument` and then holds a `Value`."""

        def __get__(self, instance: object, owner: type) -> Value: ...
        def __set__(self, instance: object, value: Argument) -> None: ...

    ColorParameter = _Converted[Color | Texture, Triple | Texture]
    OptionalColorParameter = _Converted[Color | Texture | None, Triple | Texture | None]
    DerivedColorParameter = _Converted[Color | Texture | None, Triple | Texture]
else:
    ColorParameter = Color | Texture
    OptionalColorParameter = DerivedColorParameter = Color | Texture | None

_MAX_CONDUCTOR_INDEX = 10_000


def define_parameter(default: Any, validator: Validator | None = None, **bounds: float) -> Any:
    """Return a dataclass field whose argument `validator(name, value, **bounds)` converts."""
    return field(
        default=default, metadata={"validator": validator and partial(validator, **bounds)}
    )


def validate_parameters(material: Any) -> None:
    """Replace each argument of the frozen dataclass `material` with its validated value."""
    values = vars(material)
    for parameter in fields(material):
        if validator := parameter.metadata.get("validator"):
            values[parameter.name] = validator(parameter.name, values[parameter.name])


def _validate_texture_range(name: str, texture: Texture, minimum: float, maximum: float) -> Texture:
    low, high = texture.compute_value_range()
    if low < minimum - 1e-6 or high > maximum * (1 + 1e-6):
        raise ValueError(
            f"{name} must be from {minimum:g} to {maximum:g}, but its texture ranges from {low:g} "
            f"to {high:g}. Texture's `colors` sets that range; sRGB from 0 to 255 must be uint8."
        )
    return texture


def _allow_texture(validator: Validator, maximum: float) -> Validator:
    """Extend `validator` to textures whose values are from 0 to `maximum`."""

    def validate_parameter(name: str, value: Any) -> Any:
        if isinstance(value, Texture):
            return _validate_texture_range(name, value, 0, maximum)
        return validator(name, value)

    return validate_parameter


validate_albedo = _allow_texture(validate_reflectance, 1)
validate_unbounded_color = _allow_texture(validate_light_color, inf)
validate_distance = _allow_texture(validate_positive, inf)
validate_normal_map = partial(validate_optional, expected_type=Texture)


def validate_scalar(
    name: str, value: Any, minimum: float = 0, maximum: float = 1
) -> float | Texture:
    if isinstance(value, Texture):
        return _validate_texture_range(name, value, minimum, maximum)
    return validate_number(name, value, minimum, maximum)


validate_ior = partial(validate_scalar, minimum=0.1, maximum=100)


def validate_conductor_index(name: str, value: Any, minimum: float) -> Triple | Texture:
    """Validate `eta` or `k`, given as a number, an RGB triple or a texture."""
    if value is None:
        raise ValueError(f"{name} is missing: Metal requires eta and k together")
    if isinstance(value, Texture):
        return _validate_texture_range(name, value, minimum, _MAX_CONDUCTOR_INDEX)
    components = validate_triple(name, [value] * 3 if np.ndim(value) == 0 else value)
    for component in components:
        validate_number(name, component, minimum, _MAX_CONDUCTOR_INDEX)
    return components
