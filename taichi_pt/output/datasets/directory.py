"""The directory of a data set: its manifest, and which views are complete."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from taichi_pt.output.datasets.transforms import View
from taichi_pt.scene.serialization import compute_camera_digest
from taichi_pt.util.files import TEMPORARY_PREFIX, write_atomically, write_json
from taichi_pt.util.validation import Array

MANIFEST_FILENAME, TRANSFORMS_FILENAME = "manifest.json", "transforms.json"
IMAGE_DIRECTORY, LABEL_DIRECTORY = "images", "labels"
_FORMAT, _VERSION = "taichi_pt.dataset", 1


def open_dataset_directory(
    directory: Path, settings: dict[str, Any], views: list[View], objects: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Create a data set in `directory`, or reopen one that has the same `settings`.

    `views` may extend the stored views. Return the `objects` recorded when it was created.
    """
    cameras = [
        f"{compute_camera_digest(view.camera)[:32]} {view.size[0]}x{view.size[1]}" for view in views
    ]
    manifest = {"format": _FORMAT, "version": _VERSION, "settings": settings, "cameras": cameras}
    manifest = json.loads(json.dumps(manifest, default=lambda value: value.tolist()))
    existing = _read_manifest(directory)
    occupied_name = next(
        (
            name
            for name in (TRANSFORMS_FILENAME, IMAGE_DIRECTORY, LABEL_DIRECTORY)
            if _is_occupied(directory / name)
        ),
        None,
    )
    if occupied_name:
        if existing is None:
            raise _create_conflict_error(
                directory, f"it already has {occupied_name}, and no {MANIFEST_FILENAME}"
            )
        _check_manifests_match(directory, existing, manifest)
        objects = existing["objects"]
    for subdirectory in (directory, directory / IMAGE_DIRECTORY, directory / LABEL_DIRECTORY):
        subdirectory.mkdir(parents=True, exist_ok=True)
    write_json(directory / MANIFEST_FILENAME, manifest | {"objects": objects})
    for subdirectory in (directory / IMAGE_DIRECTORY, directory / LABEL_DIRECTORY):
        for temporary_path in subdirectory.glob(f"{TEMPORARY_PREFIX}*"):
            temporary_path.unlink()
    return objects


def _is_occupied(path: Path) -> bool:
    return path.is_file() or path.is_dir() and any(path.iterdir())


def _read_manifest(directory: Path) -> dict[str, Any] | None:
    if not (directory / MANIFEST_FILENAME).exists():
        return None
    with suppress(ValueError, KeyError, TypeError):
        existing: dict[str, Any] = json.loads(
            (directory / MANIFEST_FILENAME).read_text(encoding="utf-8")
        )
        is_complete = all(key in existing for key in ("settings", "cameras", "objects"))
        if is_complete and (existing["format"], existing["version"]) == (_FORMAT, _VERSION):
            return existing
    raise _create_conflict_error(
        directory, f"its {MANIFEST_FILENAME} is not one that this version wrote"
    )


def _check_manifests_match(
    directory: Path, existing: dict[str, Any], manifest: dict[str, Any]
) -> None:
    stored_settings, new_settings, cameras = (
        existing["settings"],
        manifest["settings"],
        existing["cameras"],
    )
    if stored_settings.get("scene") != new_settings["scene"]:
        raise _create_conflict_error(directory, "it was rendered from another scene")
    for name in stored_settings | new_settings:
        if stored_settings.get(name) != new_settings.get(name):
            stored, requested = (
                settings.get(name, "its default") for settings in (stored_settings, new_settings)
            )
            raise _create_conflict_error(directory, f"its {name} is {stored}, and not {requested}")
    if cameras != manifest["cameras"][: len(cameras)]:
        raise _create_conflict_error(
            directory, "it has other cameras, more cameras, or another size"
        )


def _create_conflict_error(directory: Path, reason: str) -> OSError:
    return FileExistsError(
        f"Cannot write this data set to {directory}: {reason}. "
        "Choose another directory, or remove it."
    )


def is_view_complete(directory: Path, view: View) -> bool:
    """Files are written atomically, so a file that exists is complete."""
    return (directory / view.image_path).is_file() and (directory / view.labels_path).is_file()


def write_arrays(path: Path, arrays: dict[str, Array]) -> None:
    """Write an .npz file as `np.savez_compressed` does, but at the fastest compression level."""
    with (
        write_atomically(path) as temporary_path,
        ZipFile(temporary_path, "w", ZIP_DEFLATED, True, 1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
