"""Pack `KernelParams`: the camera, the light records, the environment and the render options.

These can change without touching the buffers of the shapes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.buffer_builder import RecordFields, pack_record
from taichi_pt.compiler.camera import pack_camera
from taichi_pt.compiler.lights import studio
from taichi_pt.compiler.lights.environment import DeviceEnvironment, pack_environment
from taichi_pt.compiler.lights.light_records import compile_light_records
from taichi_pt.compiler.options import FILTER_SIGMAS, Options
from taichi_pt.compiler.scene_buffers import DeviceGeometry
from taichi_pt.device import Buffer
from taichi_pt.kernels.layout.features import Features
from taichi_pt.kernels.layout.params import Diagnostic, KernelParams
from taichi_pt.scene.camera import Camera, get_upright_axes
from taichi_pt.scene.lights import Light
from taichi_pt.scene.scene import Scene


@dataclass(frozen=True)
class DeviceView:
    """One view, or a batch of views of the same size."""

    features: Features
    params: Buffer  # a `KernelParams` for each camera
    environment_map: Buffer  # the environment map and its distribution
    cameras: Sequence[Camera]
    size: tuple[int, int]
    transparent: bool
    fade: float  # `ShadowCatcher.fade` if the background is transparent, else 0
    uses_guiding: bool  # whether path guiding may be used


def compile_view(
    scene: Scene,
    cameras: Sequence[Camera],
    geometry: DeviceGeometry,
    environment_map: DeviceEnvironment | None,
    options: Options,
) -> DeviceView:
    environment, axes, has_studio = scene.environment, get_upright_axes(scene.up), scene.has_studio
    shared_params: RecordFields = {
        KernelParams.FILTER_SIGMA: FILTER_SIGMAS[options.filter],
        KernelParams.ENVIRONMENT_UP: axes[1],
        KernelParams.MAX_BOUNCES: options.max_bounces,
        KernelParams.ROULETTE: options.roulette,
        KernelParams.DIAGNOSTIC: getattr(Diagnostic, (options.diagnostic or "").upper(), 0),
        KernelParams.SUBJECT_RADIUS: geometry.subject_radius,
        KernelParams.AREA_SAMPLING_ONLY: options.light_sampling != "auto",
    }
    has_studio_environment, map_irradiance = has_studio and environment is None, 0.0
    if has_studio_environment:
        shared_params |= studio.pack_studio_environment(scene.studio_strength)
    elif environment is not None and environment.enabled:
        shared_params |= pack_environment(environment, environment_map, axes)
        map_irradiance = environment_map.irradiance * environment.strength if environment_map else 0
    is_transparent = not scene.has_opaque_background
    if is_transparent:
        shared_params[KernelParams.BACKGROUND_COLOR] = np.zeros(3)

    scene_lights = [light for light in scene.objects if isinstance(light, Light)]
    light_records, records = None, []
    for camera in cameras:
        basis = camera.compute_basis(scene.up)
        params = shared_params | pack_camera(camera, basis, geometry, options.size)
        if has_studio_environment:
            params[KernelParams.ENVIRONMENT_FORWARD] = basis[2]
        if has_studio or light_records is None:  # only the studio's lights depend on the camera
            lights = list(scene_lights)
            if has_studio:
                lights += studio.create_studio_lights(basis[0], axes[1], scene.studio_strength)
            light_records = compile_light_records(
                lights, map_irradiance, geometry, options.light_sampling
            )
            light_params = light_records.params
            if options.diagnostic == "brdf":
                light_params[KernelParams.CANDIDATE_COUNT] = 0
        record_size = KernelParams.LIGHTS + light_records.records.size
        records.append(pack_record(params | light_params, record_size, np.float32))

    assert light_records is not None
    features = geometry.features._replace(
        **light_records.features,
        environment_map=KernelParams.ENVIRONMENT_SIZE in shared_params,
        lens=any(camera.aperture > 0 or camera.height is not None for camera in cameras),
        diagnostic=options.diagnostic is not None,
    )
    return DeviceView(
        features,
        device.upload_array(np.array(records)),
        environment_map.buffer if environment_map else device.get_dummy_buffer(np.float32),
        cameras,
        options.size,
        is_transparent,
        geometry.fade * is_transparent,
        options.light_sampling == "auto",
    )
