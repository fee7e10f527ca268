"""The public `view` function, which validates its arguments and opens the window."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from taichi_pt import device
from taichi_pt.image.tonemap import TONEMAPS
from taichi_pt.importers.loading import convert_to_scene
from taichi_pt.rendering.renderer import Renderer
from taichi_pt.rendering.stop_criteria import DEFAULT_NOISE
from taichi_pt.scene.camera import Camera
from taichi_pt.scene.scene import Scene
from taichi_pt.util.validation import (
    allow_none,
    validate_choice,
    validate_integer,
    validate_positive,
    validate_stops,
)
from taichi_pt.viewer.toolkits import TOOLKITS, check_display_available, open_window

DEFAULT_SIZE = (1280, 720)
_MAX_WINDOW_SIDE = 8192


def view(
    source: Any,
    *,
    size: tuple[int, int] | None = None,
    on_frame: Callable[[], object] | None = None,
    noise: float = DEFAULT_NOISE,
    fps: float | None = None,
    exposure: float = 0,
    tonemap: str = "neutral",
    toolkit: str = "auto",
    screenshots: str | os.PathLike[str] = ".",
    name: str | None = None,
    asset_root: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Camera:
    """Show a `Scene`, a shape, or anything that `load` accepts, until the window is closed.

    Return the last camera. The scene's camera and each light's `enabled` are restored. `on_frame()`
    is called between frames, may edit the scene, and closes the window by returning False. During
    motion the resolution is reduced to maintain `fps`, and a static image is refined until its
    error reaches `noise`. `toolkit` is "ggui", "gui" or "auto", `screenshots` is the directory for
    screenshots, and `options` are passed to `Renderer`.
    """
    if on_frame is not None and not callable(on_frame):
        raise TypeError(f"on_frame must be a function of no arguments, got {on_frame!r}")
    validate_choice("toolkit", toolkit, TOOLKITS)
    if not isinstance(screenshots, str | os.PathLike):
        raise TypeError(f"screenshots must be a directory path, got {screenshots!r}")
    screenshot_directory = Path(screenshots).expanduser()
    if not screenshot_directory.is_dir():
        raise FileNotFoundError(
            f"screenshots must be an existing directory, got {screenshot_directory}"
        )
    size = Renderer(Scene(), DEFAULT_SIZE if size is None else size, **options).size
    validate_integer("size's longer side", max(size), 1, _MAX_WINDOW_SIDE)
    viewer_options: dict[str, Any] = {
        "noise": validate_positive("noise", noise),
        "fps": allow_none(validate_positive)("fps", fps),
        "exposure": validate_stops("exposure", exposure),
        "tonemap": validate_choice("tonemap", tonemap, TONEMAPS),
        "name": name or (Path(source).name if isinstance(source, str | os.PathLike) else "scene"),
    }
    check_display_available()
    source = convert_to_scene(source, asset_root)
    with device.kernel_scope():
        from taichi_pt.viewer.loop import Viewer  # deferred, because it imports Taichi

    with closing(open_window(toolkit, size)) as window:
        return Viewer(
            window,
            source,
            on_frame=on_frame,
            screenshot_directory=screenshot_directory,
            **viewer_options,
            **options,
        ).run()
