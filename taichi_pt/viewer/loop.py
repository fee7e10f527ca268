"""The viewer's main loop: low-resolution previews during motion, then refinement, then idling."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

from taichi_pt import device
from taichi_pt.rendering.render_loop import Progress
from taichi_pt.rendering.scheduler import MIN_ADAPTIVE_SAMPLES
from taichi_pt.rendering.stop_criteria import DEFAULT_NOISE
from taichi_pt.scene.camera import Camera
from taichi_pt.scene.scene import Scene
from taichi_pt.util.validation import Array
from taichi_pt.viewer import overlay
from taichi_pt.viewer.controls import Controls
from taichi_pt.viewer.display import Display, DisplaySettings
from taichi_pt.viewer.pacing import FramePacer, compute_resolution_levels
from taichi_pt.viewer.panel import Panel, RenderStatus, build_panel
from taichi_pt.viewer.state import ViewerState
from taichi_pt.viewer.window import Window

_SAMPLES_PER_LEVEL = 4  # These cost as much as the first sample at the next resolution level.
_MAX_DISPLAY_TIME_FRACTION = 0.1  # while refining
_IDLE_POLL_SECONDS = 1 / 30
_REPAINT_INTERVAL_SECONDS = 0.5  # repaints a window that was occluded
_FRAME_RATE_INTERVAL_SECONDS = 0.5


class _RenderInvalidated(Exception):
    """Rendering must restart because the image is stale, or stop because the window closed."""


class Viewer:
    """Handles input between kernel launches, since a pass over a large image can take seconds."""

    def __init__(
        self,
        window: Window,
        scene: Scene,
        *,
        name: str = "scene",
        on_frame: Callable[[], object] | None = None,
        noise: float = DEFAULT_NOISE,
        fps: float | None = None,
        exposure: float = 0,
        tonemap: str = "neutral",
        screenshot_directory: Path = Path(),
        **options: Any,
    ) -> None:
        self.window, self._on_frame, self._target_noise = window, on_frame, noise
        adapter = device.get_adapter()
        default_fps = 15 if adapter.backend == "cpu" or adapter.software else 60
        self._target_frame_seconds = 1 / (fps or default_fps)
        settings = DisplaySettings(exposure=exposure, tonemap=tonemap)
        self.state = ViewerState(
            window, name, scene, options, settings, screenshot_directory, self._show_loading_message
        )
        self.status = RenderStatus("moving", (0, 0), Progress((0, 0), (0, 0), None), 0)
        self.panel = Panel([], [], "")
        self._controls = Controls(self.state, lambda *click: self.panel.handle_click(*click))
        self._pacer = FramePacer(self._target_frame_seconds)
        self._paced_viewport = self.state.viewport
        self._round_sample_counts: deque[Array] = deque(maxlen=2)  # at the start of each round
        self._captured_settings: DisplaySettings | None = None
        self._last_poll_time = self._rate_interval_start = perf_counter()
        self._last_present_time = self._next_capture_time = self._input_seconds = 0.0
        self._frame_count = 0
        self._has_new_input = False

    def run(self) -> Camera:
        """Run until the window closes, and return the last camera of the user's scene."""
        try:
            renderer = self.state.viewport.renderer
            renderer.size = 1, 1
            renderer.frame()  # Compiles the kernels that refinement and picking will need.
            while not self.state.is_closed:
                with suppress(_RenderInvalidated):
                    self._render_preview()
                    self._refine_image()
                    self._wait_for_changes()
            return self.state.user_viewport.camera
        finally:
            self.state.user_viewport.restore_scene()

    def _render_preview(self) -> None:
        """Render one frame, at the resolution and sample count that fit the target frame time."""
        viewport, start_time = self.state.viewport, perf_counter()
        if viewport is not self._paced_viewport:
            self._pacer, self._paced_viewport = FramePacer(self._target_frame_seconds), viewport
        size, samples = self._pacer.plan_frame(self.window.framebuffer.size)
        viewport.renderer.size = size
        viewport.renderer.reset()
        viewport.renderer.prepare()
        trace_start_time = perf_counter()
        progress = viewport.renderer.accumulate(samples)
        trace_seconds = perf_counter() - trace_start_time
        self.status = RenderStatus("moving", size, progress, self.status.frame_rate)
        self._round_sample_counts.clear()
        self._update_window(capture=True)
        overhead_seconds = perf_counter() - start_time - trace_seconds + self._input_seconds
        self._pacer.record_frame(size[0] * size[1] * samples, trace_seconds, overhead_seconds)
        self._process_input()

    def _refine_image(self) -> None:
        """Double the resolution up to the window's, then sample until the target noise is met."""
        renderer, full_size = self.state.viewport.renderer, self.window.framebuffer.size
        samples = round(self.status.progress.samples[0])
        for size in compute_resolution_levels(self.status.size, full_size):
            if size != renderer.size:
                renderer.size, samples = size, 0
                self._round_sample_counts.clear()
            while samples < (MIN_ADAPTIVE_SAMPLES if size == full_size else _SAMPLES_PER_LEVEL):
                self._accumulate_samples(samples=max(samples, 1))
                samples += max(samples, 1)
        self._accumulate_samples(noise=self._target_noise)

    def _accumulate_samples(self, **stop_criterion: Any) -> None:
        renderer, last_noise = self.state.viewport.renderer, None

        def handle_progress(progress: Progress) -> None:
            nonlocal last_noise
            # `noise` is None until every pixel has a sample.
            is_film_complete = progress.noise is not None
            if is_film_complete:
                # Noise is estimated between rounds, so a new estimate marks a new round.
                if progress.noise != last_noise and not progress.stopped_by:
                    last_noise = progress.noise
                    self._round_sample_counts.append(self._get_sample_counts())
                frame_rate = self.status.frame_rate
                self.status = RenderStatus("refining", renderer.size, progress, frame_rate)
            self._update_window(
                capture=is_film_complete and perf_counter() >= self._next_capture_time,
                is_film_complete=is_film_complete,
            )
            self._process_input()

        renderer.accumulate(**stop_criterion, progress=handle_progress)

    def _wait_for_changes(self) -> None:
        has_converged = self.status.progress.stopped_by == "noise"
        self.status = self.status._replace(phase="converged" if has_converged else "stopped")
        self._update_window(capture=True)
        while True:
            self._process_input()
            self._update_window()
            sleep(_IDLE_POLL_SECONDS)

    def _process_input(self) -> None:
        """Handle events, call `on_frame`, and raise `_RenderInvalidated` if that is required."""
        state, framebuffer, start_time = self.state, self.window.framebuffer, perf_counter()
        viewport, events = state.viewport, self.window.poll_events()
        self._controls.handle_events(events, start_time - self._last_poll_time)
        self._last_poll_time = start_time
        self._has_new_input = any(event.type != "move" for event in events)
        if self._on_frame and state.viewport is state.user_viewport:
            if not (state.is_paused or state.is_closed):
                state.is_closed = self._on_frame() is False
            state.viewport.sync_camera_from_scene()
        self._input_seconds, self._frame_count = perf_counter() - start_time, self._frame_count + 1
        if (interval := start_time - self._rate_interval_start) >= _FRAME_RATE_INTERVAL_SECONDS:
            self.status = self.status._replace(frame_rate=self._frame_count / interval)
            self._rate_interval_start, self._frame_count = start_time, 0
        is_replaced = state.viewport is not viewport or self.window.framebuffer is not framebuffer
        if state.is_closed or is_replaced or viewport.renderer.stale:
            raise _RenderInvalidated

    def _update_window(self, capture: bool = False, is_film_complete: bool = True) -> None:
        """Repaint the window if its contents have changed.

        The film is read if `capture`, or if the display settings changed and `is_film_complete`.
        """
        state, framebuffer, start_time = self.state, self.window.framebuffer, perf_counter()
        scene = state.viewport.scene
        settings = replace(
            state.settings,
            exposure=state.settings.exposure + scene.exposure,
            transparent=not scene.has_opaque_background,
        )
        capture |= is_film_complete and settings != self._captured_settings
        if capture:
            state.display.capture_film(
                state.viewport.renderer.dispatcher,
                settings,
                framebuffer,
                self._find_active_tiles(settings),
            )
            self._captured_settings = settings
        previous_panel, self.panel = self.panel, build_panel(state, self.status)
        if capture or self._has_new_input or self.panel.text != previous_panel.text:
            state.display.draw_image(framebuffer)
            self.panel.draw_overlay(framebuffer)
        elif start_time < self._last_present_time + _REPAINT_INTERVAL_SECONDS:
            return
        self.window.present_frame()
        self._last_present_time = perf_counter()
        if capture:
            display_seconds = self._last_present_time - start_time
            self._next_capture_time = start_time + display_seconds / _MAX_DISPLAY_TIME_FRACTION

    def _find_active_tiles(self, settings: DisplaySettings) -> Array | None:
        """Return, by [estimator, tile], whether samples were added in this round or the last."""
        if settings.layer != "working" or self.status.is_idle:
            return None
        previous_counts = self._round_sample_counts[0] if len(self._round_sample_counts) == 2 else 0
        return self._get_sample_counts() > previous_counts

    def _get_sample_counts(self) -> Array:
        counts: Array = self.state.viewport.renderer.film.get_half_counts()[:2].sum(axis=1)
        return counts

    def _show_loading_message(self, display: Display, text: str) -> None:
        display.draw_image(self.window.framebuffer)
        overlay.draw_message(self.window.framebuffer, text)
        self.window.present_frame()
