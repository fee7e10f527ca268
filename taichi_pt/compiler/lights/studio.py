"""The default lighting of a scene that has no lights: two softboxes, a dome and a backdrop."""

from typing import NamedTuple

import numpy as np

from taichi_pt.compiler.buffer_builder import RecordFields
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.scene.camera import compute_orbit_direction
from taichi_pt.scene.lights import SunLight
from taichi_pt.util.validation import Array


class _Softbox(NamedTuple):
    """A distant light. Angles are in degrees, and an azimuth of 0 is on the camera's side."""

    azimuth: float
    elevation: float
    radius: float
    irradiance: float


_SOFTBOXES = (_Softbox(-52, 40, 22, 1.7), _Softbox(140, 35, 18, 0.9))
DOME = np.array([0.44, 0.45, 0.48])
BACKDROP = np.array([0.075, 0.080, 0.092])


def create_studio_lights(right: Array, up: Array, strength: float) -> list[SunLight]:
    """Return the softboxes, oriented by the camera's `right` axis so that every view is lit."""
    front = np.cross(right, up)
    if np.linalg.norm(front) < 1e-6:  # the camera is rolled by 90 degrees
        front = np.cross((1, 0, 0), up)
    front /= np.linalg.norm(front)
    return [
        SunLight(
            -compute_orbit_direction(front, up, azimuth, elevation),
            strength,
            irradiance,
            2 * radius,
        )
        for azimuth, elevation, radius, irradiance in _SOFTBOXES
    ]


def pack_studio_environment(strength: float) -> RecordFields:
    """Return the words of `KernelParams` for the studio's backdrop and dome."""
    return {
        KernelParams.ENVIRONMENT_COLOR: BACKDROP * strength,
        KernelParams.BACKGROUND_COLOR: BACKDROP * strength,
        KernelParams.STUDIO_DOME: DOME * strength,
    }
