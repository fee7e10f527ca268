"""Explicit descriptions of how each scene type is stored.

A stored type derives from `Storable` and declares a `SCHEMA`. Plain scenes, digests and pickles all
follow it, so a class or attribute can be renamed or moved without invalidating stored data.

To add a field to a released type, append `StoredField(name, default=...)` to its schema. The field
is omitted while it has that value, so existing digests stay valid and existing data still loads.
"""

from collections.abc import Collection
from enum import Enum, auto
from importlib import import_module
from typing import Any, ClassVar, Self

from taichi_pt.util.validation import set_frozen

PICKLE_FORMAT, FORMAT_VERSION = "taichi_pt.object", 1
REQUIRED: Any = object()
"""The `default` of a field that its type has always had, and that stored data must contain."""

STORED_TYPES: dict[str, type["Storable"]] = {}
"""Every class that declares a schema, by stored name."""
STORED_CONSTANTS: dict[str, Any] = {}
"""Objects that the renderer recognises by identity, and that are therefore stored by name."""


class FieldRole(Enum):
    """What a field describes. Each kind of digest excludes some roles."""

    APPEARANCE = auto()
    METADATA = auto()  # has no effect on radiance
    POSITIONS = auto()  # per-point data that may be on the device
    CAMERA = auto()


class StoredField:
    """One key of a stored entry.

    stored_name: the key, which never changes once it is released.
    attribute: the attribute that holds the value. By default it equals `stored_name`.
    default: for a field added after its type's release, the value that older data implies. It is
        None, a number, a string or a tuple of those, in the form that the attribute holds.
    placeholder_attribute: read instead of `attribute` when positions are excluded, to avoid a
        readback from the device.
    """

    def __init__(
        self,
        stored_name: str,
        attribute: str | None = None,
        *,
        default: Any = REQUIRED,
        role: FieldRole = FieldRole.APPEARANCE,
        placeholder_attribute: str | None = None,
    ) -> None:
        self.stored_name, self.attribute = stored_name, attribute or stored_name
        self.default, self.role = default, role
        self.placeholder_attribute = placeholder_attribute or self.attribute

    def is_default(self, value: Any) -> bool:
        if self.default is REQUIRED or not isinstance(value, int | float | str | tuple | None):
            return False
        return bool(value == self.default)


class Schema:
    """The stored name and fields of the class whose `SCHEMA` it is.

    A string in `fields` is a space-separated list of required fields whose attributes have the
    stored names. Attributes are restored in the order of `fields`.
    """

    def __init__(self, stored_name: str, *fields: str | StoredField) -> None:
        self.stored_name = stored_name
        self.fields: list[StoredField] = []
        for field in fields:
            self.fields += map(StoredField, field.split()) if isinstance(field, str) else [field]

    def __set_name__(self, owner: type["Storable"], name: str) -> None:
        previous = STORED_TYPES.get(self.stored_name, owner)
        if repr(previous) != repr(owner):  # A reloaded module registers its classes again.
            raise TypeError(f"stored_name {self.stored_name!r} is already used by {previous!r}")
        STORED_TYPES[self.stored_name] = owner

    def read_values(
        self, obj: "Storable", excluded_roles: Collection[FieldRole] = ()
    ) -> dict[StoredField, Any]:
        """Return the value of each field that has no excluded role and is not at its default."""
        use_placeholders = FieldRole.POSITIONS in excluded_roles
        values = {}
        for field in self.fields:
            if field.role not in excluded_roles:
                attribute = field.placeholder_attribute if use_placeholders else field.attribute
                if not field.is_default(value := getattr(obj, attribute)):
                    values[field] = value
        return values

    def map_to_attributes(self, stored_values: dict[str, Any]) -> dict[str, Any]:
        """Key `stored_values` by attribute, and supply defaults for the fields that it omits."""
        if unknown := stored_values.keys() - {field.stored_name for field in self.fields}:
            raise AttributeError(f"{self.stored_name} has no field {', '.join(sorted(unknown))}")
        values = {}
        for field in self.fields:
            values[field.attribute] = stored_values.get(field.stored_name, field.default)
            if values[field.attribute] is REQUIRED:
                raise AttributeError(f"{self.stored_name} lacks the field {field.stored_name}")
        return values


class Storable:
    """The base class of every type that a plain scene can contain."""

    __slots__ = ()
    SCHEMA: ClassVar[Schema]

    @classmethod
    def _restore_instance(cls, values: dict[str, Any]) -> Self:
        """Create an instance from attribute values. This default suits frozen dataclasses."""
        instance = object.__new__(cls)
        set_frozen(instance, **values)
        return instance

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a call of the public `from_plain`, so that no internal module is named.

        Nested objects are left to pickle, which preserves their identity across the whole pickle.
        """
        entry: dict[str, Any] = {"type": self.SCHEMA.stored_name}
        for field, value in self.SCHEMA.read_values(self).items():
            entry[field.stored_name] = get_constant_reference(value) or value
        data = {"format": PICKLE_FORMAT, "version": FORMAT_VERSION, "entry": entry}
        from_plain = import_module("taichi_pt").from_plain
        stored_type = STORED_TYPES[self.SCHEMA.stored_name]
        if type(self) is stored_type:
            return from_plain, (data,)
        return from_plain, (data | {"subclass": type(self)},), self._get_subclass_state(stored_type)

    def _get_subclass_state(self, stored_type: type) -> tuple[Any, dict[str, Any]]:
        """Return the `__dict__` items and the slot values that a user's subclass adds."""
        state: Any = object.__getstate__(self)
        items, slots = state if isinstance(state, tuple) else (state, {})
        stored_attributes = {field.attribute for field in self.SCHEMA.fields}
        items = {name: items[name] for name in items or () if name not in stored_attributes}
        slots = {name: slots[name] for name in slots if not hasattr(stored_type, name)}
        return items or None, slots


def get_constant_reference(value: Any) -> dict[str, str] | None:
    """Return the stored form of `value` if it is one of `STORED_CONSTANTS`."""
    for name, constant in STORED_CONSTANTS.items():
        if value is constant:
            return {"constant": name}
    return None
