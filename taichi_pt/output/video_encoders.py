"""Encoders for GIF and MP4 files, which take one 8-bit RGB image at a time."""

import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np

from taichi_pt.util.optional_imports import import_optional
from taichi_pt.util.validation import Array

# Players assume BT.709 for HD video but BT.601 for a small one, so the file must specify it.
_MP4_OPTIONS = (
    "-vcodec libx264 -pix_fmt yuv420p -crf 17 -movflags +faststart "
    "-vf scale=out_color_matrix=bt709:flags=accurate_rnd+full_chroma_int -colorspace bt709 "
    "-color_primaries bt709 -color_trc iec61966-2-1"
)


class GifEncoder:
    """Keeps every image in memory until `finish`."""

    def __init__(self, path: Path, fps: float, size: tuple[int, int]) -> None:
        self._path, self._fps = path, fps
        self._images: list[Array] = []

    def append(self, image: Array) -> None:
        self._images.append(image)

    def finish(self) -> None:
        """Complete the file. After an interrupt it may be called again."""
        import imageio.v3 as iio

        # Delays are in hundredths of a second. Rounding the timestamps avoids cumulative drift.
        timestamps = np.round(np.arange(len(self._images) + 1) * 100 / self._fps)
        delays = (10 * np.diff(timestamps).astype(int)).tolist()
        encoded = iio.imwrite(
            "<bytes>",
            self._images,
            plugin="pillow",
            extension=".gif",
            is_batch=True,
            duration=delays if len(delays) > 1 else delays[0],
            loop=0,
        )
        self._path.write_bytes(encoded)


class Mp4Encoder:
    """Pipes images to ffmpeg. imageio's writer would ignore ffmpeg's exit status."""

    def __init__(self, path: Path, fps: float, size: tuple[int, int]) -> None:
        width, height = (side + side % 2 for side in size)  # 4:2:0 chroma needs even sides
        ffmpeg = import_optional("imageio_ffmpeg", "Saving an MP4", "video").get_ffmpeg_exe()
        source = f"-v error -f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i -"
        # In its own process group, so that Ctrl-C in a terminal does not reach it.
        self._process = subprocess.Popen(
            [ffmpeg, *source.split(), *_MP4_OPTIONS.split(), path],
            stdin=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def append(self, image: Array) -> None:
        assert self._process.stdin is not None
        height, width, _ = image.shape
        padded = np.pad(image, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        try:
            self._process.stdin.write(padded.tobytes())
        except OSError:
            self.finish()  # raises with ffmpeg's exit status
            raise

    def finish(self) -> None:
        """Complete the file. After an interrupt it may be called again."""
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        if status := self._process.wait():
            raise OSError(f"Cannot save the video: ffmpeg exited with status {status}")


ENCODERS: dict[str, type[GifEncoder | Mp4Encoder]] = {".gif": GifEncoder, ".mp4": Mp4Encoder}
