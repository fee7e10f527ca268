"""An accumulation in a file: a NumPy archive of plain arrays, with a JSON header."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.options import Options
from taichi_pt.image.frame import Frame
from taichi_pt.image.statistics import Fingerprint
from taichi_pt.util.files import validate_output_path, write_atomically
from taichi_pt.util.validation import (
    Array,
    allow_none,
    validate_flag,
    validate_image_size,
    validate_integer,
    validate_stops,
)

FORMAT, VERSION = "taichi_pt.checkpoint", 1
Header = dict[str, Any]

OPTION_ATTRIBUTES = {
    "size": "size",
    "max_bounces": "max_bounces",
    "filter": "filter",
    "light_sampling": "light_sampling",
    "roulette": "roulette",
    "diagnostic": "diagnostic",
}
"""The attribute of `Options` that each of these header keys holds."""
_FINGERPRINT_KEYS = ("scene", "positions", "camera", "max_bounces", "filter", "diagnostic")
"""In the order of `Fingerprint`."""
_HEADER_DEFAULTS: Header = {
    "passes": {"emission": 3, "direct": 3, "indirect": 3, "albedo": 3, "alpha": 1},
    "resolved_camera": None,
    "exposure": 0,
    "transparent": False,
    "fade": 0.12,
    "fingerprint": None,
}
"""For the keys that older files lack. A new option needs an entry here."""
_AOV_DEFAULTS = {
    "depth": np.array(np.nan, np.float32),
    "normal": np.zeros(3, np.float32),
    "object_id": np.array(-1, np.int32),
    "instance_id": np.array(-1, np.int32),
}
"""For the arrays that older files lack. Any other is zero."""


def encode_options(options: Options) -> Header:
    return {key: getattr(options, attribute) for key, attribute in OPTION_ATTRIBUTES.items()}


def encode_fingerprint(fingerprint: Fingerprint) -> Header:
    return dict(zip(_FINGERPRINT_KEYS, fingerprint, strict=True))


def write_checkpoint(path: str | os.PathLike[str], header: Header, arrays: dict[str, Any]) -> Path:
    target = validate_output_path(Path(path).expanduser())
    text = json.dumps({"format": FORMAT, "version": VERSION, **header})
    with write_atomically(target) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, header=text, **arrays)
    return target


@contextmanager
def open_checkpoint(path: str | os.PathLike[str]) -> Iterator[tuple[Header, Mapping[str, Array]]]:
    """An error inside the block becomes a `ValueError` that names the file."""
    source = Path(path).expanduser()
    with source.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = _HEADER_DEFAULTS | dict(json.loads(archive["header"].item()))
            if header.get("format") != FORMAT:
                raise ValueError(f"its format is {header.get('format')!r}; expected {FORMAT!r}")
            if header["version"] != VERSION:
                raise ValueError(
                    f"it has version {header['version']}, which needs a newer taichi_pt"
                )
            validate_integer("seed", header["seed"], 0, 2**32 - 1)
            yield header, archive
            return
        except (AttributeError, BadZipFile, KeyError, EOFError, TypeError, zlib.error) as error:
            reason = f"it is damaged, or is not a checkpoint ({error})"
        except ValueError as error:
            reason = str(error)
    raise ValueError(f"Cannot load {source}: {reason}")


def check_header(header: Header, expected: Header) -> None:
    for key, value in json.loads(json.dumps(expected)).items():
        if header[key] != value and key in ("scene", "camera"):
            raise ValueError(f"it was saved for another {key}")
        if header[key] != value:
            raise ValueError(f"it was saved with {key}={header[key]!r}, and this has {value!r}")


def load_frame(path: str | os.PathLike[str], *, transparent: bool | None = None) -> Frame:
    """The image that a checkpoint holds, without its scene.

    A checkpoint from 0.4.0 has no labels, so `depth` is NaN and the ids are -1. It records neither
    `exposure` nor whether the background was transparent: set `transparent` if it was.
    """
    allow_none(validate_flag)("transparent", transparent)
    with open_checkpoint(path) as (header, arrays), device.kernel_scope():
        from taichi_pt.kernels.layout.passes import AOV_PASSES
        from taichi_pt.rendering.film import Film, FilmFormat
        from taichi_pt.rendering.snapshot import create_frames

        size, has_catcher = validate_image_size(header["size"]), arrays["caught"].size > 1
        transparent = header["transparent"] if transparent is None else transparent
        film = Film(FilmFormat(size, 1, transparent, header["fade"] * transparent, has_catcher))
        film.import_arrays(arrays, header["passes"])
        aovs = {}
        for each in AOV_PASSES:
            default = _AOV_DEFAULTS.get(
                each.name, np.zeros(each.channel_count, np.float32).squeeze()
            )
            aovs[each.name] = np.broadcast_to(
                arrays.get(each.name, default), size[::-1] + default.shape
            )
        stored = header["fingerprint"]
        return create_frames(
            film,
            lambda name, _: aovs[name],
            film.measure_errors(),
            [stored and Fingerprint._make(stored[key] for key in _FINGERPRINT_KEYS)],
            stopped_by=None,
            exposure=validate_stops("exposure", header["exposure"]),
            seeds=(header["seed"],),
        )[0]
