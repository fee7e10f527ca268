"""The options of a `Renderer`. `checkpoint.py` lists those that are stored."""

from dataclasses import dataclass

from taichi_pt.util.validation import (
    set_frozen,
    validate_choice,
    validate_flag,
    validate_image_size,
    validate_integer,
)

FILTER_SIGMAS = {"gaussian": 0.5, "box": 0.0}
LIGHT_SAMPLING = ("auto", "area", "none")
DIAGNOSTICS = ("no_shadows", "irradiance", "brdf")
MAX_BOUNCES = 1024


@dataclass(frozen=True)
class Options:
    size: tuple[int, int]
    max_bounces: int
    filter: str
    light_sampling: str
    roulette: bool
    diagnostic: str | None = None

    def __post_init__(self) -> None:
        set_frozen(
            self,
            size=validate_image_size(self.size),
            max_bounces=validate_integer("max_bounces", self.max_bounces, 0, MAX_BOUNCES),
            roulette=validate_flag("roulette", self.roulette),
        )
        validate_choice("filter", self.filter, FILTER_SIGMAS)
        validate_choice("light_sampling", self.light_sampling, LIGHT_SAMPLING)
        if self.diagnostic is not None:
            validate_choice("diagnostic", self.diagnostic, DIAGNOSTICS)
