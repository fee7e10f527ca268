"""Write a sequence of frames as numbered images, a GIF or an MP4."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, count
from operator import length_hint
from pathlib import Path

from taichi_pt.image.alpha import composite_over_white
from taichi_pt.image.frame import Frame
from taichi_pt.image.io import IMAGE_SUFFIXES
from taichi_pt.image.tonemap import TONEMAPS
from taichi_pt.output.video_encoders import ENCODERS
from taichi_pt.util.files import validate_output_path, write_atomically
from taichi_pt.util.optional_imports import import_optional
from taichi_pt.util.validation import (
    Array,
    validate_choice,
    validate_flag,
    validate_integer,
    validate_number,
    validate_stops,
)

_MAX_GIF_FPS = 50  # Browsers play faster GIFs at 10 fps.


def save_animation(
    frames: Iterable[Frame],
    path: str | os.PathLike[str],
    *,
    fps: float = 24,
    exposure: float = 0,
    tonemap: str = "neutral",
    total: int | None = None,
    progress: bool = True,
) -> list[Path]:
    """Write `frames`, consuming one at a time, and return the paths written.

    `path` is a .gif, an .mp4, or an image path, which is numbered: `cloth.png` gives
    `cloth-0000.png` and so on. A video is composited over white, and replaces an existing file only
    when complete: after an exception or Ctrl-C, the frames so far are in `cloth-incomplete-1.gif`.
    `total` is the frame count of a generator, for the progress bar.
    """
    target = validate_animation_path(path, fps)
    validate_choice("tonemap", tonemap, TONEMAPS)
    validate_stops("exposure", exposure)
    if not isinstance(frames, Iterable):
        raise TypeError(f"frames must be an iterable of Frames, got {type(frames).__name__}")
    total = (length_hint(frames) or None) if total is None else validate_integer("total", total, 1)

    from rich import progress as rich_progress
    from rich.console import Console

    with rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.MofNCompleteColumn(),
        rich_progress.TimeElapsedColumn(),
        rich_progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
        disable=not validate_flag("progress", progress),
    ) as bar:
        task = bar.add_task(target.name, total=total)

        def iter_with_progress() -> Iterator[Frame]:
            for completed_count, frame in enumerate(_validate_frames(frames), 1):
                yield frame
                bar.update(task, completed=completed_count)

        if target.suffix.lower() not in ENCODERS:
            return _write_images(target, iter_with_progress(), exposure, tonemap)
        images = _make_opaque_images(
            frame.to_srgb(exposure=exposure, tonemap=tonemap) for frame in iter_with_progress()
        )
        _write_video(target, images, fps)
        return [target]


def validate_animation_path(path: str | os.PathLike[str], fps: float) -> Path:
    """Check that an animation can be saved at `path`, before any frame is rendered."""
    target = Path(path).expanduser()
    suffix = target.suffix.lower()
    if suffix not in (suffixes := (*ENCODERS, *IMAGE_SUFFIXES)):
        raise ValueError(f"Cannot save {target}: the name must end in {', '.join(suffixes)}")
    if suffix == ".gif":
        validate_number("fps of a GIF", fps, 0.01, _MAX_GIF_FPS)
    validate_number("fps", fps, 0.01, 1000)
    if suffix == ".mp4":
        import_optional("imageio_ffmpeg", f"Saving {target}", "video")
    return validate_output_path(target)


def _validate_frames(frames: Iterable[Frame]) -> Iterator[Frame]:
    index = -1
    for index, frame in enumerate(frames):
        if not isinstance(frame, Frame):
            raise TypeError(f"frames must be Frames, but item {index} is {type(frame).__name__}")
        yield frame
    if index < 0:
        raise ValueError("frames is empty")


def _write_images(path: Path, frames: Iterator[Frame], exposure: float, tonemap: str) -> list[Path]:
    def get_numbered_path(index: int) -> Path:
        return path.with_stem(f"{path.stem}-{index:04}")

    paths = [
        frame.save(get_numbered_path(index), exposure=exposure, tonemap=tonemap)
        for index, frame in enumerate(frames)
    ]
    if (next_path := get_numbered_path(len(paths))).exists():
        warnings.warn(
            f"{next_path} is left from a longer sequence, "
            "and will be read as this one's next frame.",
            stacklevel=3,
        )
    return paths


def _make_opaque_images(images: Iterator[Array]) -> Iterator[Array]:
    first = next(images)
    for index, image in enumerate(chain([first], images)):
        if image.shape[:2] != first.shape[:2]:
            expected_size, actual_size = (f"{p.shape[1]}x{p.shape[0]}" for p in (first, image))
            raise ValueError(
                f"video frames must have one size, "
                f"but frame {index} is {actual_size}, not {expected_size}"
            )
        yield composite_over_white(image)


def _write_video(path: Path, images: Iterator[Array], fps: float) -> None:
    first = next(images)
    with write_atomically(path) as temporary_path:
        encoder = ENCODERS[path.suffix.lower()](temporary_path, fps, first.shape[1::-1])
        try:
            for image in chain([first], images):
                encoder.append(image)
            encoder.finish()
        except BaseException:
            with suppress(OSError):  # the encoder or the disk is what failed
                encoder.finish()
                incomplete_path = temporary_path.replace(_find_incomplete_path(path))
                warnings.warn(
                    f"{path} was interrupted. Its frames so far are in {incomplete_path}.",
                    stacklevel=3,
                )
            raise


def _find_incomplete_path(path: Path) -> Path:
    """Return the first unused name beside the file that `path` resolves to."""
    paths = (path.resolve().with_name(f"{path.stem}-incomplete-{k}{path.suffix}") for k in count(1))
    return next(candidate for candidate in paths if not candidate.exists())
