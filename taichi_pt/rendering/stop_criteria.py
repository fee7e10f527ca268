"""The limits at which a call to render stops."""

from dataclasses import dataclass
from typing import Any

from taichi_pt.util.validation import validate_integer, validate_positive

SamplesLimit = int | tuple[int, int] | None
NoiseLimit = float | tuple[float, float] | None

DEFAULT_NOISE = 0.02
DEFAULT_SECONDS = 60.0
MAX_SAMPLES = 2**24


@dataclass(frozen=True)
class StopCriteria:
    samples: tuple[int, int] | None
    noise: NoiseLimit
    seconds: float | None


def validate_stop_criteria(samples: Any, noise: Any, seconds: Any) -> StopCriteria:
    if samples is None and noise is None and seconds is None:
        return StopCriteria(None, DEFAULT_NOISE, DEFAULT_SECONDS)
    if samples is not None:
        pair = _validate_pair("samples", samples) or (samples, samples)
        samples = tuple(validate_integer("samples", count, 0, MAX_SAMPLES) for count in pair)
        if not any(samples):
            raise ValueError(f"samples must be above 0 for at least one estimator, got {samples}")
    if noise is not None:
        if levels := _validate_pair("noise", noise):
            noise = tuple(validate_positive("noise", level) for level in levels)
        else:
            noise = validate_positive("noise", noise)
    return StopCriteria(
        samples, noise, None if seconds is None else validate_positive("seconds", seconds)
    )


def _validate_pair(name: str, value: Any) -> tuple[Any, Any] | None:
    """None if `value` is a single number."""
    if not isinstance(value, tuple | list):
        return None
    if len(value) != 2:
        raise ValueError(f"{name} must be one number or (direct, indirect), got {value!r}")
    return value[0], value[1]
