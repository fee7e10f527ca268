"""Upload an environment map with its sampling distribution, and pack its kernel parameters."""

from typing import NamedTuple

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.buffer_builder import RecordFields
from taichi_pt.device import Buffer
from taichi_pt.image.color import LUMINANCE
from taichi_pt.kernels.layout.params import KernelParams
from taichi_pt.scene.camera import compute_orbit_direction
from taichi_pt.scene.environment import Environment
from taichi_pt.util.validation import Array

_MAX_DISTRIBUTION_HEIGHT = 1024


class DeviceEnvironment(NamedTuple):
    buffer: Buffer
    sizes: tuple[int, int, int, int]  # `KernelParams.ENVIRONMENT_SIZE`
    irradiance: float  # of the light-sampled radiance, averaged over all normals
    compensation_level: float  # `KernelParams.MIS_COMPENSATION_LEVEL`


def compile_environment(image: Array) -> DeviceEnvironment:
    """Build a distribution of the luminance above the mean. BSDF sampling handles the remainder.

    Karlík et al. 2019, "MIS Compensation: Optimizing Sampling Techniques in Multiple Importance
    Sampling". We also subtract the remainder from the radiance of light samples, so that MIS
    weights add no variance to the uniform component of the map.
    """
    luminance: Array = image @ LUMINANCE
    if (downsampling_factor := -(-len(luminance) // _MAX_DISTRIBUTION_HEIGHT)) > 1:
        for axis in (0, 1):
            count = -(-luminance.shape[axis] // downsampling_factor)
            starts = np.arange(count) * luminance.shape[axis] // count
            lengths = np.diff(starts, append=luminance.shape[axis])
            luminance = np.add.reduceat(luminance, starts, axis) / np.expand_dims(lengths, 1 - axis)
    # Average the bilinearly filtered map over each cell, which includes neighbouring texels.
    luminance = np.pad(
        np.pad(luminance.astype(np.float64), ((1, 1), (0, 0)), "edge"), ((0, 0), (1, 1)), "wrap"
    )
    luminance = (luminance[:-2] + 6 * luminance[1:-1] + luminance[2:]) / 8
    luminance = (luminance[:, :-2] + 6 * luminance[:, 1:-1] + luminance[:, 2:]) / 8
    height, width = luminance.shape
    sphere_fractions = -np.diff(np.cos(np.linspace(0, np.pi, height + 1)))[:, None] / (2 * width)
    level = (1 + 1e-6) * (luminance * sphere_fractions).sum()
    luminance = np.maximum(luminance - level, 0) * sphere_fractions

    blocks = image.ravel(), _compute_cdf(luminance.sum(axis=1)), _compute_cdf(luminance).ravel()
    buffer = device.upload_array(np.concatenate(blocks, dtype=np.float32))
    sizes = image.shape[1], image.shape[0], width, height
    return DeviceEnvironment(buffer, sizes, np.pi * luminance.sum(), level)


def _compute_cdf(weights: Array) -> Array:
    """Return the CDF along the last axis of `weights`, including its leading zero."""
    sums = np.insert(np.cumsum(weights, axis=-1), 0, 0, axis=-1)
    return np.asarray(sums / np.where(sums[..., -1:] > 0, sums[..., -1:], 1))


def pack_environment(
    environment: Environment, environment_map: DeviceEnvironment | None, axes: Array
) -> RecordFields:
    """Return the environment's words of `KernelParams`. `axes` are the scene's upright axes."""
    color = environment.strength * (np.ones(3) if environment_map else np.array(environment.source))
    params: RecordFields = {
        KernelParams.ENVIRONMENT_COLOR: color,
        KernelParams.BACKGROUND_COLOR: color * environment.visible,
    }
    if environment_map is not None:
        forward = compute_orbit_direction(-axes[2], axes[1], environment.rotation, 0)
        params[KernelParams.ENVIRONMENT_FORWARD] = forward
        params[KernelParams.ENVIRONMENT_RIGHT] = np.cross(forward, axes[1])
        params[KernelParams.ENVIRONMENT_SIZE] = np.array(environment_map.sizes)
        params[KernelParams.MIS_COMPENSATION_LEVEL] = environment_map.compensation_level
    return params


class EnvironmentUpdater:
    """Only a new image makes it dirty: the strength and the rotation are kernel parameters."""

    def __init__(self) -> None:
        self.is_dirty = False
        self.environment_map: DeviceEnvironment | None = None
        self._source: object = None

    def tag_update(self, environment: Environment | None) -> None:
        source = environment and environment.source
        self.is_dirty |= source is not self._source
        self._source = source

    def update(self) -> None:
        self.environment_map = None  # frees the old buffer first
        if isinstance(self._source, np.ndarray):
            self.environment_map = compile_environment(self._source)
        self.is_dirty = False
