"""The fields of a `Frame`. `kernels/layout/passes.py` describes those that are film passes."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from taichi_pt.image.statistics import Fingerprint, Noise, Rays, Samples
from taichi_pt.util.validation import Array, make_arrays_read_only, make_read_only


@dataclass(frozen=True, eq=False, repr=False)
class FrameData:
    emission: Array
    direct: Array
    indirect: Array
    alpha: Array
    albedo: Array
    normal: Array
    depth: Array
    object_id: Array
    noise: Noise
    samples: Samples
    rays: Rays
    discarded: int
    """The number of contributions that were left out because they were not finite."""
    stopped_by: str | None
    """"samples", "noise", "seconds" or "sample_cap"; None while a progressive render continues."""
    exposure: float
    """The scene's, in stops."""
    instance_id: Array
    """The index within an `Instances` or a `Spheres`; else -1."""
    seeds: tuple[int, ...] = ()
    """The seeds of its samples."""
    shadowed: Array | None = None
    """With a shadow catcher: the pixels that a shadow or a shape touches."""
    fingerprint: Fingerprint | None = None
    """Identifies the scene, camera and options, for `merge` to compare."""

    @classmethod
    def create_lazily(cls, read_field: Callable[[str], Any], **values: Any) -> Self:
        """`read_field(name)` gives `color`, or a field that is not in `values`, on first use."""
        frame = object.__new__(cls)
        vars(frame).update(values, _read_field=read_field)
        return frame

    if not TYPE_CHECKING:  # a type checker would then accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name not in self.__dataclass_fields__ or "_read_field" not in vars(self):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return vars(self).setdefault(name, self._read_field(name))

    @cached_property
    def color(self) -> Array:
        """`emission + direct + indirect`, premultiplied by `alpha`."""
        read_field = vars(self).get("_read_field")
        return make_read_only(
            read_field("color") if read_field else self.emission + self.direct + self.indirect
        )

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.__dataclass_fields__.keys() - vars(self).keys()]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        make_arrays_read_only([*state.values(), *self.samples])
