"""Compile shapes without a renderer, and read their geometry back from the device.

Call these functions inside `device.kernel_scope()`.
"""

from collections.abc import Sequence

import numpy as np
import taichi as ti

from taichi_pt import device
from taichi_pt.compiler.device_scene import ShapeCompiler
from taichi_pt.compiler.scene_buffers import DeviceGeometry
from taichi_pt.kernels.geometry.normals import get_normal_offset, unpack_normal
from taichi_pt.kernels.layout.geometry import Primitive
from taichi_pt.kernels.math import Floats, Ints, store3
from taichi_pt.scene.shapes.shape import Shape
from taichi_pt.util.validation import Array


def compile_geometry(shapes: Sequence[Shape], up: str = "y") -> DeviceGeometry:
    compiler = ShapeCompiler(up)
    compiler.update(shapes)
    assert compiler.compiled is not None
    return compiler.compiled


def read_vertex_indices(geometry: DeviceGeometry) -> Array:
    """Return the three vertex indices of each face, in the order of the packed normals."""
    records = device.download_array(geometry.buffers.primitives).reshape(-1, Primitive.SIZE)
    return np.asarray(records[np.argsort(records[:, Primitive.FACE]), :3])


@ti.kernel
def unpack_corners(faces: Ints, corner_count: int, normals: Floats):  # type: ignore[no-untyped-def]
    """Write the shading normal of every corner as three floats, for export to another renderer."""
    for corner in range(corner_count):
        store3(normals, 3 * corner, unpack_normal(faces[get_normal_offset(corner)]))
