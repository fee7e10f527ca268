"""Base classes of the objects that users edit by assignment, with change tracking."""

from collections.abc import Callable
from copy import copy, deepcopy
from threading import Lock
from typing import Any, Self

from taichi_pt.scene.schema import FieldRole, Storable, StoredField
from taichi_pt.util.validation import validate_flag, validate_integer

SCENE_OBJECT_FIELDS = (
    StoredField("name", role=FieldRole.METADATA),
    StoredField("enabled"),
    StoredField("id", role=FieldRole.METADATA),
)
"""The stored fields that every shape and light has."""


class _IdAllocator:
    def __init__(self) -> None:
        self._next_id, self._lock = 0, Lock()

    def allocate_id(self) -> int:
        with self._lock:
            self._next_id += 1
            return self._next_id - 1

    def reserve_id(self, used_id: int) -> None:
        """Keep later allocations above `used_id`, which was assigned or restored."""
        with self._lock:
            self._next_id = max(self._next_id, used_id + 1)


_id_allocator = _IdAllocator()


class TrackedAttribute[T]:
    """An attribute of an `Editable`. Assignment calls `validator` and increments `revision`."""

    def __init__(self, validator: Callable[[str, Any], T]) -> None:
        self._validator = validator

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: "Editable | None", owner: type) -> T:
        return self if instance is None else instance._values[self._name]  # type: ignore[return-value]

    def __set__(self, instance: "Editable", value: Any) -> None:
        instance._values[self._name] = self._validator(self._name, value)
        instance.revision += 1


class Editable(Storable):
    """A shape, a light or an environment."""

    # Every subclass declares slots too, so that assigning a misspelt attribute raises.
    __slots__ = ("_values", "revision")

    enabled = TrackedAttribute(validate_flag)
    """False turns its emission off. A shape remains in the scene."""

    def __init__(self) -> None:
        self._initialize_state()

    def _initialize_state(self) -> None:
        """Set the state that is not stored. It runs on construction and on restoration."""
        self.revision = 0
        """The number of edits that affect the rendered image."""
        self._values: dict[str, Any] = {"enabled": True}

    @classmethod
    def _restore_instance(cls, values: dict[str, Any]) -> Self:
        instance = object.__new__(cls)
        instance._initialize_state()
        for name, value in values.items():
            setattr(instance, name, value)
            if isinstance(value, tuple) and name in instance._values:
                instance._values[name] = value  # Renormalising a direction could change its bits.
        return instance

    def __copy__(self) -> Self:
        """Return a copy that can be edited independently."""
        duplicate = object.__new__(type(self))
        for base in type(self).__mro__:
            for name in vars(base).get("__slots__", ()):
                setattr(duplicate, name, getattr(self, name))
        duplicate._values = dict(self._values)
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy nested editable objects too. Arrays and materials are immutable, so are shared."""
        duplicate = copy(self)
        for name, value in self._values.items():
            if isinstance(value, Editable):
                duplicate._values[name] = deepcopy(value, memo)
        return duplicate

    @property
    def version(self) -> object:
        """A value that changes with every edit of this object, or of one that it refers to."""
        return self.revision


class SceneObject(Editable):
    """A shape or a light."""

    __slots__ = ("_id", "name")

    def __init__(self, name: str | None) -> None:
        super().__init__()
        self._id = _id_allocator.allocate_id()
        self.name = name

    @property
    def id(self) -> int:
        """Its value in `Frame.object_id`. Assigning it keeps a renderer's samples."""
        return self._id

    @id.setter
    def id(self, value: int) -> None:
        self._id = validate_integer("id", value, 0, 2**31 - 1)
        _id_allocator.reserve_id(self._id)

    def __copy__(self) -> Self:
        duplicate = super().__copy__()
        duplicate._id = _id_allocator.allocate_id()
        return duplicate

    @property
    def emits(self) -> bool:
        """Whether it emits light while it is enabled."""
        return True

    @property
    def has_imported_emission(self) -> bool:
        """Whether any light that it emits was defined by a model file, and not by the user."""
        return False

    def _format_repr(self, details: str) -> str:
        return f"<{type(self).__name__}{f' {self.name!r}' if self.name else ''} {details}>"
