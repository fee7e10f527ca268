"""Fallback reader, for the formats that only trimesh supports."""

from typing import BinaryIO

import trimesh

from taichi_pt.importers.archives import ZIP_SIGNATURE, Archive
from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.from_trimesh import import_trimesh
from taichi_pt.importers.imported_scene import ImportedScene


def read_scene(file: BinaryIO, assets: AssetResolver) -> ImportedScene:
    suffix = assets.model_path.suffix
    file_type = suffix[1:].lower()
    if file_type not in trimesh.exchange.load.mesh_loaders:
        raise ValueError(f"{suffix or 'a name with no extension'} is not a mesh format")
    if file.read(len(ZIP_SIGNATURE)) == ZIP_SIGNATURE:
        Archive(file)  # validates the declared sizes of the members
    file.seek(0)
    try:
        scene = trimesh.load_scene(file, file_type, process=False)
    except ImportError as error:
        raise ImportError(f"{error}. Try `pip install 'trimesh[easy]'`") from error
    return import_trimesh(scene, assets.add_warning)
