"""The renderer, which keeps a scene's buffers current and runs rounds until a limit is met."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.options import Options
from taichi_pt.image.frame import Frame, Labels
from taichi_pt.image.statistics import Fingerprint
from taichi_pt.importers.loading import convert_to_scene
from taichi_pt.kernels.layout.passes import AOV_PASSES, SAMPLED_PASSES
from taichi_pt.rendering import checkpoint
from taichi_pt.rendering.batching import get_batch_size
from taichi_pt.rendering.fingerprint import FingerprintCache
from taichi_pt.rendering.render_loop import Progress, ProgressCallback, RenderLoop
from taichi_pt.rendering.scheduler import TileErrors
from taichi_pt.rendering.stop_criteria import (
    NoiseLimit,
    SamplesLimit,
    StopCriteria,
    validate_stop_criteria,
)
from taichi_pt.scene.camera import Camera
from taichi_pt.scene.framing import frame_scene
from taichi_pt.scene.scene import Scene, validate_scene
from taichi_pt.scene.serialization import (
    camera_from_json,
    camera_to_json,
    compute_camera_digest,
    compute_scene_digest,
)
from taichi_pt.scene.views import get_edit_state
from taichi_pt.util.validation import validate_instance, validate_integer

if TYPE_CHECKING:
    from taichi_pt.compiler.device_scene import DeviceScene
    from taichi_pt.rendering.dispatch import WorkDispatcher
    from taichi_pt.rendering.film import Film

DEFAULT_SIZE = (800, 600)
_MAX_BATCH_SIZE = 256


class Renderer:
    """Accumulates an image of `scene`, starting again whenever the scene is edited.

    `max_bounces` counts scattering events: 0 shows only emitters, 1 is direct light. `filter` is
    "gaussian" or "box". `light_sampling` is "auto", "area" (one sample by area times power) or
    "none"; like `roulette`, it changes the noise and not the converged image.
    """

    __slots__ = (
        "_device_scene",
        "_dispatcher",
        "_dispatcher_state",
        "_fingerprints",
        "_framing",
        "_has_explicit_size",
        "_options",
        "_seed",
        "scene",
    )

    def __init__(
        self,
        scene: Scene,
        size: tuple[int, int] | None = None,
        *,
        max_bounces: int = 32,
        seed: int = 0,
        filter: str = "gaussian",
        light_sampling: str = "auto",
        roulette: bool = True,
    ) -> None:
        self.scene = validate_scene(scene)
        self._options = Options(DEFAULT_SIZE, max_bounces, filter, light_sampling, roulette)
        self.size = size
        self._device_scene: DeviceScene | None = None
        self._dispatcher: WorkDispatcher | None = None
        self._dispatcher_state: object = None
        self._framing: tuple[object, Camera] | None = None
        self._fingerprints = FingerprintCache()
        self._seed = 0
        self.reset(seed)

    @property
    def size(self) -> tuple[int, int]:
        return self._get_options(self.scene.camera).size

    @size.setter
    def size(self, value: tuple[int, int] | None) -> None:
        self._options = replace(self._options, size=DEFAULT_SIZE if value is None else value)
        self._has_explicit_size = value is not None

    @property
    def max_bounces(self) -> int:
        return self._options.max_bounces

    @max_bounces.setter
    def max_bounces(self, value: int) -> None:
        self._options = replace(self._options, max_bounces=value)

    @property
    def diagnostic(self) -> str | None:
        """None, or a diagnostic image: "no_shadows", "irradiance" or "brdf"."""
        return self._options.diagnostic

    @diagnostic.setter
    def diagnostic(self, value: str | None) -> None:
        self._options = replace(self._options, diagnostic=value)

    @property
    def camera(self) -> Camera:
        """`scene.camera`, or else a camera that frames the scene automatically."""
        if self.scene.camera is not None:
            return self.scene.camera
        state = self._get_framing_state()
        if self._framing is None or self._framing[0] != state:
            self._framing = state, frame_scene(self.scene, self.size)
        return self._framing[1]

    @property
    def stale(self) -> bool:
        """Whether the next render starts a new accumulation."""
        return self._dispatcher is None or self._get_state() != self._dispatcher_state

    @property
    def dispatcher(self) -> "WorkDispatcher":
        """Internal: the current accumulation, with its film, guiding and compiled scene."""
        if self._dispatcher is None or self.stale:
            self._dispatcher, options = None, self._get_options(self.scene.camera)
            self._dispatcher = self._create_dispatcher([self.camera], options, self._seed)
            self._dispatcher_state = self._get_state()
        return self._dispatcher

    @property
    def film(self) -> "Film":
        """Internal: the accumulation buffers, which the viewer reads on the device."""
        return self.dispatcher.film

    @property
    def scene_bytes(self) -> int:
        """Device memory that the scene takes, apart from the image."""
        self.prepare()
        assert self._device_scene is not None
        return self._device_scene.byte_count

    def reset(self, seed: int | None = None) -> None:
        """Discard the accumulation, and take another `seed` if one is given."""
        if seed is not None:
            self._seed = validate_integer("seed", seed, 0, 2**32 - 1)
        self._dispatcher = None

    def prepare(self) -> None:
        """Upload the scene and compile its kernel now, which rendering otherwise does itself."""
        _ = self.dispatcher

    def render(
        self,
        samples: SamplesLimit = None,
        noise: NoiseLimit = None,
        seconds: float | None = None,
        *,
        progress: ProgressCallback = None,
    ) -> Frame:
        """Add to the accumulation until the first limit is reached, and return the frame.

        `samples` is how many more each pixel gets, and `noise` the relative RMS error to reach;
        either may be a pair (direct, indirect). `seconds` starts once the scene is prepared. With
        no limit: `noise=0.02, seconds=60`. `progress` is called about ten times a second.
        """
        criteria = validate_stop_criteria(samples, noise, seconds)
        return self._render_frame(self.dispatcher, criteria, progress)

    def accumulate(
        self,
        samples: SamplesLimit = None,
        noise: NoiseLimit = None,
        seconds: float | None = None,
        *,
        progress: ProgressCallback = None,
    ) -> Progress:
        """Like `render`, but leave the image on the device, and give no warning."""
        criteria = validate_stop_criteria(samples, noise, seconds)
        loop = RenderLoop(self.dispatcher, criteria)
        loop.run_to_completion(progress)
        return loop.get_progress()

    def frame(self) -> Frame:
        """What has been accumulated so far. After an interrupt it first evens out the samples."""
        dispatcher = self.dispatcher
        dispatcher.finish_interrupted_sweep()
        return self._read_frames(dispatcher, None)[0]

    def labels(self, samples: int = 4) -> Labels:
        """Render only the labels, without changing the accumulation. `samples` are for `albedo`."""
        options = replace(self._get_options(self.scene.camera), max_bounces=0)
        criteria = validate_stop_criteria((validate_integer("samples", samples, 1), 0), None, None)
        frame = self._render_frame(
            self._create_dispatcher([self.camera], options, self._seed), criteria
        )
        return Labels._make(getattr(frame, name) for name in Labels._fields)

    def views(
        self,
        cameras: Iterable[Camera],
        samples: SamplesLimit = None,
        noise: NoiseLimit = None,
        seconds: float | None = None,
    ) -> Iterator[Frame]:
        """A frame from each camera, to these limits. The scene is uploaded once, and not changed.

        Given a list and only `samples`, small images share their launches.
        """
        return self._iter_views(cameras, validate_stop_criteria(samples, noise, seconds))

    def save_checkpoint(self, path: str | os.PathLike[str]) -> Path:
        """Write the accumulation, so that another process can resume it.

        With no samples, as after an edit or a `reset`, it raises and leaves `path` unchanged.
        """
        dispatcher = None if self.stale else self._dispatcher
        if dispatcher is not None:
            dispatcher.finish_interrupted_sweep()
        if dispatcher is None or not dispatcher.film.get_half_counts().any():
            raise RuntimeError(
                f"Cannot save the checkpoint {path}: nothing has been rendered since the renderer "
                "was created or reset, or its scene was edited. Save before editing."
            )
        header = self._describe_render() | {
            "seed": self._seed,
            "passes": {each.name: each.channel_count for each in SAMPLED_PASSES},
            "resolved_camera": camera_to_json(self.camera),
            "exposure": self.scene.exposure,
            "transparent": dispatcher.view.transparent,
            "fade": dispatcher.geometry.fade,
            "fingerprint": checkpoint.encode_fingerprint(self._get_fingerprints(dispatcher)[0]),
        }
        read_aov = dispatcher.snapshot_aovs()
        arrays = {each.name: read_aov(each.name, 0) for each in AOV_PASSES}
        arrays |= dispatcher.film.export_arrays() | dispatcher.guiding.export_arrays()
        return checkpoint.write_checkpoint(path, header, arrays)

    def load_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Resume a checkpoint's accumulation and seed. It must be of this scene and these options.

        If its camera was framed automatically, that same camera is used until the next edit.
        """
        with checkpoint.open_checkpoint(path) as (header, arrays):
            expected, camera = self._describe_render(), self.camera
            if header["resolved_camera"] is not None:
                stored_camera = camera_from_json(header["resolved_camera"])
                if self.scene.camera is None and header["camera"] is None:
                    camera = stored_camera
                if camera == stored_camera:
                    del expected["camera"]
            checkpoint.check_header(header, expected)
            options = self._get_options(self.scene.camera)
            dispatcher = self._create_dispatcher([camera], options, header["seed"])
            dispatcher.film.import_arrays(arrays, header["passes"])
            dispatcher.guiding.import_arrays(arrays)
        if self.scene.camera is None:
            self._framing = self._get_framing_state(), camera
        self._dispatcher, self._seed = dispatcher, header["seed"]
        self._dispatcher_state = self._get_state()

    def progressive(
        self, samples: SamplesLimit = None, noise: NoiseLimit = None, seconds: float | None = None
    ) -> Iterator[Frame]:
        """Like `render`, but yield a frame after each round. The last has `stopped_by` set.

        An edit to the scene between two frames restarts the image, but not the clock.
        """
        return self._iter_progressive_frames(validate_stop_criteria(samples, noise, seconds))

    def _get_options(self, camera: Camera | None) -> Options:
        if self._has_explicit_size or camera is None or camera.size is None:
            return self._options
        return replace(self._options, size=camera.size)

    def _get_framing_state(self) -> object:
        return self.scene.up, [(shape, shape.version) for shape in self.scene.shapes], self.size

    def _get_state(self) -> object:
        """Changes whenever the accumulation must restart."""
        camera = self.scene.camera
        return device.get_runtime_token(), self.scene.version, camera, self._get_options(camera)

    def _describe_render(self) -> checkpoint.Header:
        """The header keys that must match for a checkpoint to resume."""
        camera = self.scene.camera
        return checkpoint.encode_options(self._get_options(camera)) | {
            "scene": compute_scene_digest(self.scene, camera=False),
            "camera": camera and compute_camera_digest(camera),
        }

    def _get_fingerprints(self, dispatcher: "WorkDispatcher") -> list[Fingerprint]:
        """One for each view. First call it before any callback can have edited the scene."""
        if not dispatcher.fingerprints:
            dispatcher.fingerprints = [
                self._fingerprints.compute_fingerprint(self.scene, camera, self._options)
                for camera in dispatcher.view.cameras
            ]
        return dispatcher.fingerprints

    def _get_view_state(self) -> object:
        """Changes whenever the remaining frames of a batch become stale."""
        return get_edit_state(self.scene), self._options, self._seed

    def _create_dispatcher(
        self, cameras: Sequence[Camera], options: Options, seed: int
    ) -> "WorkDispatcher":
        with device.kernel_scope():
            # Imported late, because these load Taichi.
            from taichi_pt.compiler.device_scene import DeviceScene
            from taichi_pt.compiler.view import compile_view
            from taichi_pt.rendering.dispatch import WorkDispatcher

            if (
                self._device_scene is None
                or self._device_scene.runtime_token is not device.get_runtime_token()
            ):
                self._device_scene = DeviceScene()
            if self._device_scene.update(self.scene):
                self._dispatcher = None
            geometry, environment = self._device_scene.geometry, self._device_scene.environment_map
            view = compile_view(self.scene, cameras, geometry, environment, options)
            return WorkDispatcher(geometry, view, seed)

    def _read_frames(
        self,
        dispatcher: "WorkDispatcher",
        stopped_by: str | None,
        errors: list[TileErrors] | None = None,
    ) -> list[Frame]:
        """One for each view."""
        with device.kernel_scope():
            from taichi_pt.rendering.snapshot import create_frames

            return create_frames(
                dispatcher.film,
                dispatcher.snapshot_aovs(),
                errors or dispatcher.film.measure_errors(),
                self._get_fingerprints(dispatcher),
                stopped_by=stopped_by,
                exposure=self.scene.exposure,
                seeds=(dispatcher.seed,),
            )

    def _read_frame(self, loop: RenderLoop) -> Frame:
        return self._read_frames(loop.dispatcher, loop.stopped_by, [loop.errors])[0]

    def _render_frame(
        self,
        dispatcher: "WorkDispatcher",
        criteria: StopCriteria,
        progress: ProgressCallback = None,
    ) -> Frame:
        self._get_fingerprints(dispatcher)
        loop = RenderLoop(dispatcher, criteria)
        loop.run_to_completion(progress)
        loop.warn_if_noisy(stacklevel=3)
        return self._read_frame(loop)

    def _iter_views(self, cameras: Iterable[Camera], criteria: StopCriteria) -> Iterator[Frame]:
        # Only a sequence is read ahead: any other iterable may edit the scene between cameras.
        lookahead, iterator = _MAX_BATCH_SIZE if isinstance(cameras, Sequence) else 1, iter(cameras)
        pending: list[Camera] = []
        while pending := pending or list(islice(iterator, lookahead)):
            options = self._get_options(validate_instance("cameras", pending[0], Camera))
            batch = pending[:1]
            for camera in pending[1 : get_batch_size(options.size, criteria)]:
                if validate_instance("cameras", camera, Camera).size != batch[0].size:
                    break
                batch.append(camera)
            dispatcher = self._create_dispatcher(batch, options, self._seed)
            state = self._get_view_state()
            if len(batch) > 1:
                samples = np.array(criteria.samples)[:, None].repeat(
                    dispatcher.film.tile_count, axis=1
                )
                for _ in dispatcher.trace_round(samples):
                    pass
                frames = self._read_frames(dispatcher, "samples")
            else:
                frames = [self._render_frame(dispatcher, criteria)]
            del dispatcher
            for frame in frames:
                del pending[0]
                yield frame
                if self._get_view_state() != state:
                    break

    def _iter_progressive_frames(self, criteria: StopCriteria) -> Iterator[Frame]:
        loop = RenderLoop(self.dispatcher, criteria, is_progressive=True)
        while loop.plan_round():
            if loop.has_traced:
                yield self._read_frame(loop)
                if self.stale or self._dispatcher is not loop.dispatcher:
                    loop = RenderLoop(self.dispatcher, criteria, True, loop.start_time)
                    continue
            loop.trace_round()
        loop.warn_if_noisy(stacklevel=2)
        yield self._read_frame(loop)


def render(
    source: Any,
    *,
    samples: SamplesLimit = None,
    noise: NoiseLimit = None,
    seconds: float | None = None,
    progress: ProgressCallback = None,
    asset_root: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Frame:
    """Render a `Scene`, a shape, or anything that `load` takes. `options` go to `Renderer`."""
    scene = convert_to_scene(source, asset_root)
    return Renderer(scene, **options).render(samples, noise, seconds, progress=progress)
