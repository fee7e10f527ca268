"""The optional packages that some features need."""

from importlib import import_module
from typing import Any


def import_optional(module: str, purpose: str, extra: str = "formats") -> Any:
    """Import `module`, or raise an ImportError that names `purpose` and the `extra` to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs an extra ({error}). "
            f"In a clone of taichi_pt, run `pip install '.[{extra}]'`"
        ) from error
