"""Write files so that a failure leaves an existing file intact."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

TEMPORARY_PREFIX = ".partial-"
"""The prefix of a file's name while it is being written."""


def validate_output_path(path: Path) -> Path:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: the directory {path.parent} does not exist")
    if path.is_dir():
        raise IsADirectoryError(f"Cannot save {path}: it is a directory")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"Cannot save {path}: the directory {path.parent} is not writable")
    # An atomic rename would bypass the write protection of an existing file.
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot save {path}: it is read-only, or not a regular file")
    return path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block does not raise."""
    target = path.resolve()
    temporary_path = target.with_name(f"{TEMPORARY_PREFIX}{uuid4().hex}{path.suffix.lower()}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())  # A power failure must not persist the rename without the data.
        with suppress(OSError):  # `target` may not exist, or its file system may have no modes.
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    """Encoders write to memory and then call this: Pillow ignores a short write to a file."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


def write_json(path: Path, data: Any) -> None:
    write_bytes(path, json.dumps(data, indent=1).encode())
