"""Scenes as plain data (dicts, lists, numbers, strings, None and NumPy arrays), and their digests.

Each array and each `Storable` object is one entry of a content-addressed table, and other entries
refer to it as `{"ref": key}`. Shared objects are therefore stored once, and two frames of an
animation differ only in the entries that changed. Each type's `SCHEMA` defines its entry.
"""

import json
from collections.abc import Callable, Collection
from hashlib import sha256
from typing import Any

import numpy as np

from taichi_pt.scene.camera import Camera
from taichi_pt.scene.editable import Editable
from taichi_pt.scene.scene import Scene, validate_scene
from taichi_pt.scene.schema import (
    FORMAT_VERSION,
    PICKLE_FORMAT,
    REQUIRED,
    STORED_CONSTANTS,
    STORED_TYPES,
    FieldRole,
    Storable,
    get_constant_reference,
)
from taichi_pt.util.hashing import hash_array
from taichi_pt.util.validation import (
    make_arrays_read_only,
    make_read_only,
    validate_instance,
)

Plain = dict[str, Any]

SCENE_FORMAT = "taichi_pt.scene"


def to_plain(scene: Scene) -> Plain:
    """Return a snapshot of `scene` that `from_plain` restores. Its arrays are read-only."""
    serializer = _Serializer()
    root = serializer.add_entry(validate_scene(scene))
    return {
        "format": SCENE_FORMAT,
        "version": FORMAT_VERSION,
        "root": root,
        "table": serializer.table,
    }


def from_plain(data: Plain, built: dict[str, Any] | None = None) -> Scene:
    """Restore the scene that `to_plain` stored in `data`, with the same object ids.

    `built` is a cache to pass to successive calls: objects whose entries are unchanged are reused.
    """
    if not isinstance(data, dict) or data.get("format") not in (SCENE_FORMAT, PICKLE_FORMAT):
        raise ValueError(f"data must be a result of to_plain(), with format {SCENE_FORMAT!r}")
    if (version := data.get("version")) != FORMAT_VERSION:
        raise ValueError(f"data has version {version}; only version {FORMAT_VERSION} is supported")
    try:
        if data["format"] == PICKLE_FORMAT:
            return _restore_pickled_object(data)  # type: ignore[no-any-return]
        deserializer = _Deserializer(data["table"], built or {})
        scene = validate_scene(deserializer.deserialize_value({"ref": data["root"]}))
    except (KeyError, AttributeError) as error:
        raise ValueError(f"data is damaged, or from another version: {error}") from error
    if built is not None:
        built.clear()
        built.update(deserializer.objects)
    return scene


# Pickles refer to this function by `__module__`, which must be its public location.
from_plain.__module__ = "taichi_pt"


def compute_scene_digest(scene: Scene, *, camera: bool = True) -> str:
    """Hash everything that affects the radiance in `scene`, identically in every process.

    Object ids, names and exposure are excluded. So is `scene.camera` if `camera` is False.
    """
    excluded_roles = (FieldRole.METADATA,) if camera else (FieldRole.METADATA, FieldRole.CAMERA)
    return _Serializer(excluded_roles).add_entry(validate_scene(scene))


def compute_camera_digest(camera: Camera) -> str:
    return _Serializer().add_entry(camera)


def compute_attribute_digest(obj: Editable) -> str:
    """Hash `obj` without its metadata and positions, so that no device readback is needed."""
    return _Serializer((FieldRole.METADATA, FieldRole.POSITIONS)).add_entry(obj)


def camera_to_json(camera: Camera) -> Plain:
    return _Serializer().serialize_object(camera)[1]


def camera_from_json(entry: Plain) -> Camera:
    camera = _restore_object(entry, _Deserializer({}, {}).deserialize_value)
    return validate_instance("camera", camera, Camera)


class _Serializer:
    """Builds a table of entries, without the fields that have one of `excluded_roles`."""

    def __init__(self, excluded_roles: Collection[FieldRole] = ()) -> None:
        self.table: Plain = {}
        self._excluded_roles = excluded_roles
        # Maps id(value) to (key, value). Holding the value prevents the reuse of its id().
        self._visited: dict[int, tuple[str, Any]] = {}

    def add_entry(self, value: Any) -> str:
        """Add an array or a `Storable` to the table, and return its key."""
        if id(value) not in self._visited:
            is_array = isinstance(value, np.ndarray)
            key, entry = (hash_array(value), value) if is_array else self.serialize_object(value)
            self.table[key], self._visited[id(value)] = entry, (key, value)
        return self._visited[id(value)][0]

    def serialize_object(self, obj: Any) -> tuple[str, Plain]:
        """Return the digest and the table entry of `obj`."""
        if not isinstance(obj, Storable) or not hasattr(obj, "SCHEMA"):
            raise TypeError(f"A {type(obj).__name__} cannot be stored as plain data")
        entry: Plain = {"type": obj.SCHEMA.stored_name}
        hashed_entry = entry.copy()
        for field, value in obj.SCHEMA.read_values(obj, self._excluded_roles).items():
            entry[field.stored_name] = self._serialize_value(value)
            # The format omits a required field from the digest while its value is None.
            if value is not None or field.default is not REQUIRED:
                hashed_entry[field.stored_name] = entry[field.stored_name]
        return sha256(json.dumps(hashed_entry, sort_keys=True).encode()).hexdigest(), entry

    def _serialize_value(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple | list):
            return [self._serialize_value(item) for item in value]
        return get_constant_reference(value) or {"ref": self.add_entry(value)}


class _Deserializer:
    """Restores the entries of `table`, reusing those whose keys are in `cached_objects`."""

    def __init__(self, table: Plain, cached_objects: dict[str, Any]) -> None:
        self.objects: dict[str, Any] = {}
        self._table, self._cached_objects = table, cached_objects

    def deserialize_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(self.deserialize_value(item) for item in value)
        if not isinstance(value, dict):
            return value
        if "constant" in value:
            return STORED_CONSTANTS[value["constant"]]
        key = value["ref"]
        if key not in self.objects:
            self.objects[key] = self._restore_entry(key)
        return self.objects[key]

    def _restore_entry(self, key: str) -> Any:
        if key in self._cached_objects:
            return self._cached_objects[key]
        entry = self._table[key]
        if isinstance(entry, np.ndarray):
            return make_read_only(entry.copy()) if entry.flags.writeable else entry
        return _restore_object(entry, self.deserialize_value)


def _restore_object(
    entry: Plain, decode_value: Callable[[Any], Any], subclass: type[Storable] | None = None
) -> Any:
    stored_type = STORED_TYPES[entry["type"]]
    if subclass is not None and not issubclass(subclass, stored_type):
        raise TypeError(f"subclass must derive from {stored_type.__name__}, got {subclass!r}")
    values = {name: decode_value(value) for name, value in entry.items() if name != "type"}
    return (subclass or stored_type)._restore_instance(stored_type.SCHEMA.map_to_attributes(values))


def _restore_pickled_object(data: Plain) -> Any:
    """Invert `Storable.__reduce__`. Pickle has already restored the nested objects."""

    def decode_value(value: Any) -> Any:
        make_arrays_read_only(value if isinstance(value, tuple) else [value])
        return STORED_CONSTANTS[value["constant"]] if isinstance(value, dict) else value

    return _restore_object(data["entry"], decode_value, data.get("subclass"))
