"""The load time of each file format, relative to trimesh's for the same file."""

import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from taichi_pt.benchmarks.timing import time_call
from taichi_pt.importers.loading import load

_RUN_COUNT = 5


def _iter_models() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    import trimesh

    sphere = trimesh.creation.icosphere(7)
    colored, textured = sphere.copy(), sphere.copy()
    colored.visual.vertex_colors = np.uint8(127 * (sphere.vertices + 1))
    textured.visual = trimesh.visual.TextureVisuals(uv=sphere.vertices[:, :2])
    small_meshes = (trimesh.creation.icosphere(1, 1 + k / 1000) for k in range(1000))
    yield "OBJ", sphere, {}
    yield "OBJ with UVs and normals", textured, {"include_normals": True}
    yield "PLY with colours", colored, {}
    yield "PLY as text", sphere, {"encoding": "ascii"}
    yield "STL", sphere, {}
    yield "OFF", sphere, {}
    yield "GLB with colours and normals", colored, {"include_normals": True}
    yield "GLB of 1,000 small meshes", trimesh.Scene(list(small_meshes)), {"include_normals": True}
    if find_spec("lxml") and find_spec("networkx"):
        yield "3MF", sphere, {}
    if find_spec("collada"):
        yield "DAE", sphere, {}


def measure_load_time_ratios() -> dict[str, float]:
    """Return the time of `load` over that of `trimesh.load_scene`, best of alternating runs."""
    import trimesh

    ratios = {}
    with tempfile.TemporaryDirectory() as directory:
        for name, model, options in _iter_models():
            path = Path(directory, f"model.{name[:3].lower()}")
            model.export(path, **options)
            loaders = partial(load, path), partial(trimesh.load_scene, path, process=False)
            our_seconds, trimesh_seconds = np.min(
                [[time_call(loader)[0] for loader in loaders] for _ in range(_RUN_COUNT)], axis=0
            )
            ratios[name] = float(our_seconds / trimesh_seconds)
    return ratios
