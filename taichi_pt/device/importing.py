"""Imports Taichi on first use, without side effects on the console or the environment."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def import_taichi() -> Any:
    """Return the `taichi` module, imported without its banner or warnings."""
    if "taichi" not in sys.modules:
        # Its docstrings have invalid escapes, which warn if no bytecode was installed with it.
        ignore_escapes = warnings.catch_warnings(action="ignore", category=SyntaxWarning)
        with override_environment(ENABLE_TAICHI_HEADER_PRINT="0"), ignore_escapes:
            import taichi  # noqa: F401
    return sys.modules["taichi"]


@contextmanager
def override_environment(**variables: str | None) -> Iterator[None]:
    """Set the environment `variables` inside the block. A value of None unsets one."""
    previous_variables = {name: os.environ.get(name) for name in variables}
    _update_environment(variables)
    try:
        yield
    finally:
        _update_environment(previous_variables)


def _update_environment(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
