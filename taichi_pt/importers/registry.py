"""Dispatch of a source to its importer. Each reader module is imported on first use."""

import os
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.imported_scene import FileWarning, ImportedScene
from taichi_pt.importers.limits import check_limit
from taichi_pt.importers.text import escape_control_characters
from taichi_pt.scene.shapes.geometry import Geometry, validate_geometry

_READER_MODULES = {
    ".3mf": "formats.threemf",
    ".dae": "formats.collada",
    ".glb": "gltf.scene",
    ".gltf": "gltf.scene",
    ".obj": "formats.obj",
    ".off": "formats.off",
    ".ply": "formats.ply",
    ".stl": "formats.stl",
    ".xyz": "formats.xyz",
    ".zae": "formats.collada",
}
"""For each file suffix, the module that has its `read_scene(file, assets)`."""
_FALLBACK_READER_MODULE = "formats.trimesh_formats"
_ERRORS_BY_PREFIX = {
    (b"version https://git-lfs",): "the file is a Git LFS pointer; run `git lfs pull`",
    (b"<!doctype html", b"<html"): "the file is an HTML page; download the raw file",
}
"""Messages that replace a reader's error if the file starts with one of these prefixes."""


def import_source(source: Any, asset_root: str | os.PathLike[str] | None = None) -> ImportedScene:
    """Import `source`, which is a path, a trimesh object or `(vertices, faces)`.

    A model file may reference files in its own directory and in `asset_root`.
    """
    if isinstance(source, tuple | list) and len(source) == 2:
        return ImportedScene([validate_geometry(*source)])
    if isinstance(source, str | os.PathLike):
        assets = AssetResolver(Path(source).expanduser(), asset_root)
        imported = _import_file(assets)
        messages = [f"{assets.model_path}: {message}" for message in assets.warnings]
    else:
        from taichi_pt.importers.from_trimesh import import_trimesh

        messages = []
        imported = _require_geometry(import_trimesh(source, messages.append))
    for message in dict.fromkeys(messages):
        warnings.warn(escape_control_characters(message), FileWarning, stacklevel=3)
    return imported


def _import_file(assets: AssetResolver) -> ImportedScene:
    path = assets.model_path
    module_name = _READER_MODULES.get(path.suffix.lower(), _FALLBACK_READER_MODULE)
    reader = import_module(f"{__package__}.{module_name}")
    # Floating-point errors are ignored here, because the resulting arrays are validated.
    with path.open("rb") as file, np.errstate(all="ignore"):
        header = file.peek().lstrip().lower()
        try:
            if not header and len(file.peek()) == path.stat().st_size:
                raise ValueError("the file is empty")
            return _require_geometry(reader.read_scene(file, assets))
        except ImportError as error:
            raise ImportError(escape_control_characters(f"Cannot read {path}: {error}")) from error
        except RecursionError:
            cause = "the file is nested too deeply"
        except Exception as error:  # noqa: BLE001  # corrupt input can cause any exception type
            cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
    for prefixes, message in _ERRORS_BY_PREFIX.items():
        if header.startswith(prefixes):
            cause = message
    # The exception is not chained, because a traceback would print the file's text unescaped.
    raise ValueError(escape_control_characters(f"Cannot read {path}: {cause}"))


def _require_geometry(imported: ImportedScene) -> ImportedScene:
    if not imported.has_geometry:
        raise ValueError("The mesh is empty: it has no faces or points (lines are not rendered)")
    return imported


def import_geometries(source: Any, asset_root: str | os.PathLike[str] | None) -> list[Geometry]:
    """Return every triangle mesh of `source`, with instances expanded into world space."""
    imported = import_source(source, asset_root)
    instanced_face_count = sum(
        len(instances.transforms) * len(part.faces)
        for instances in imported.instances
        for part in instances.parts
    )
    check_limit("triangles and points", instanced_face_count)
    parts = imported.parts + [
        part.apply_transform(matrix)
        for instances in imported.instances
        for matrix in instances.transforms
        for part in instances.parts
    ]
    if not parts:
        raise ValueError("The mesh is empty: it has no faces. load() shows points as spheres.")
    return parts
