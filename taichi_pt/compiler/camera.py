"""Pack the camera's words of `KernelParams`."""

from math import dist

import numpy as np

from taichi_pt.compiler.buffer_builder import RecordFields
from taichi_pt.compiler.scene_buffers import DeviceGeometry
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.scene.camera import Camera
from taichi_pt.util.validation import Array

_GUIDING_CELLS_PER_IMAGE = 6  # along a side; the path-guiding grid may have up to twice as many


def pack_camera(
    camera: Camera, basis: Array, geometry: DeviceGeometry, size: tuple[int, int]
) -> RecordFields:
    right, up, forward = basis
    origin = (camera.position - geometry.center) / geometry.scale
    # The rows are world-space offsets in the image plane: one pixel right, one pixel down, and the
    # image's corner. They apply to directions, or to origins if the camera is orthographic.
    steps = np.linalg.inv(camera.intrinsics(size))[:2].T @ [right, -up]
    steps[2] -= (steps[0] + steps[1]) / 2
    direction_steps, origin_steps = (
        (steps, 0 * steps) if camera.height is None else (0 * steps, steps)
    )
    origin_steps = origin_steps / geometry.scale
    cell_pixels = (size[0] * size[1]) ** 0.5 / _GUIDING_CELLS_PER_IMAGE
    lens_radius = camera.aperture / 2 / geometry.scale
    return {
        KernelParams.CAMERA_ORIGIN: origin + origin_steps[2],
        KernelParams.ORIGIN_RIGHT: origin_steps[0],
        KernelParams.ORIGIN_DOWN: origin_steps[1],
        KernelParams.CAMERA_CORNER: forward + direction_steps[2],
        KernelParams.CAMERA_RIGHT: direction_steps[0],
        KernelParams.CAMERA_DOWN: direction_steps[1],
        KernelParams.CAMERA_AXIS: forward * geometry.scale,
        KernelParams.GUIDING_CELL_SIZE: -origin_steps[1] @ up * cell_pixels + 1e-9,
        KernelParams.GUIDING_CELL_GROWTH: -direction_steps[1] @ up * cell_pixels,
        KernelParams.LENS_RIGHT: lens_radius * right,
        KernelParams.LENS_DOWN: -lens_radius * up,
        KernelParams.INVERSE_FOCUS: geometry.scale
        / (camera.focus or dist(camera.position, camera.target)),
    }
