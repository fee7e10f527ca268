"""Argument validators. Each takes the parameter's name for its error message."""

from collections.abc import Callable, Collection, Iterable
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Triple = tuple[float, float, float]
MAX_STOPS = 64
MAX_IMAGE_PIXELS = 2**26


def validate_number(name: str, value: Any, minimum: float = -inf, maximum: float = inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    result = float(value)
    if not isfinite(result):
        raise ValueError(f"{name} must be finite, got {value}")
    if not minimum <= result <= maximum:
        bounds = f"at least {minimum}" if maximum == inf else f"from {minimum} to {maximum}"
        raise ValueError(f"{name} must be {bounds}, got {value}")
    return result


def validate_positive(name: str, value: Any) -> float:
    if validate_number(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, got {value}")
    return float(value)


def validate_stops(name: str, value: Any) -> float:
    return validate_number(name, value, -MAX_STOPS, MAX_STOPS)


def validate_integer(name: str, value: Any, minimum: float, maximum: float = inf) -> int:
    if not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    validate_number(name, value, minimum, maximum)
    return int(value)


def validate_choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}; got {value!r}")
    return value


def validate_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def validate_optional[T](name: str, value: Any, expected_type: type[T]) -> T | None:
    if value is not None and not isinstance(value, expected_type):
        raise TypeError(
            f"{name} must be a {expected_type.__name__} or None, got {type(value).__name__}"
        )
    return value


def validate_instance[T](name: str, value: Any, expected_type: type[T]) -> T:
    if not isinstance(value, expected_type):
        raise TypeError(
            f"{name} must hold only {expected_type.__name__}s, got {type(value).__name__}"
        )
    return value


def allow_none[T](validator: Callable[[str, Any], T]) -> Callable[[str, Any], T | None]:
    return lambda name, value: None if value is None else validator(name, value)


def validate_array(name: str, value: Any) -> Array:
    """Convert `value` to an array of any real dtype, which may share its memory.

    A Taichi field or ndarray, or a torch tensor, is read back to the host.
    """
    library = type(value).__module__.partition(".")[0]
    if library == "taichi" and hasattr(value, "to_numpy"):
        value = value.to_numpy()
    elif library == "torch" and hasattr(value, "cpu"):
        value = value.detach().cpu().numpy()
    elif value is None:
        raise TypeError(f"{name} must not be None")
    try:
        result = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of one length and type") from error
    if result.dtype.kind == "c":
        raise TypeError(f"{name} must be real numbers: take their abs() or their .real")
    return result


def validate_float_array(
    name: str, value: Any, dtype: type[np.floating[Any]] = np.float64
) -> Array:
    """Return a copy of `value` with the floating-point `dtype`."""
    array = validate_array(name, value)
    try:
        return array.astype(dtype)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of numbers: {error}") from None


def validate_finite_array(
    name: str, value: Any, dtype: type[np.floating[Any]] = np.float64
) -> Array:
    """Return a read-only copy of `value`, whose elements must be finite."""
    result = validate_float_array(name, value, dtype)
    if not np.isfinite(result).all():
        row = f", first in row {np.argwhere(~np.isfinite(result))[0][0]}" if result.ndim > 1 else ""
        raise ValueError(f"{name} must be finite, but NaN or infinity occurs{row}")
    return make_read_only(result)


def validate_triple(name: str, value: Any) -> Triple:
    components = validate_finite_array(name, value)
    if components.shape != (3,):
        raise ValueError(f"{name} must be three numbers, got {value!r}")
    return float(components[0]), float(components[1]), float(components[2])


def validate_direction(name: str, value: Any) -> Triple:
    """Return `value` normalised to unit length."""
    vector = np.array(validate_triple(name, value))
    if not vector.any():
        raise ValueError(f"{name} must not be zero")
    vector /= np.abs(vector).max()
    return validate_triple(name, vector / np.linalg.norm(vector))


def make_read_only(values: Array) -> Array:
    values.flags.writeable = False
    return values


def make_arrays_read_only(values: Iterable[Any]) -> None:
    """Make the arrays among `values` read-only, as they were before they were pickled."""
    for value in values:
        if isinstance(value, np.ndarray):
            make_read_only(value)


def set_frozen(instance: object, **values: Any) -> None:
    """Assign attributes of the frozen dataclass `instance`, during its construction."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)


def validate_image_size(size: Any) -> tuple[int, int]:
    try:
        width, height = size
    except (TypeError, ValueError):
        raise TypeError(f"size must be (width, height), got {size!r}") from None
    width = validate_integer("size's width", width, 1)
    height = validate_integer("size's height", height, 1)
    if width * height > MAX_IMAGE_PIXELS:
        raise ValueError(f"size must have at most {MAX_IMAGE_PIXELS} pixels, got {width}x{height}")
    return width, height
