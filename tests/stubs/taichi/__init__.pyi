"""Taichi ships no types. This much lets mypy check calls to kernels and members of structs."""

from collections.abc import Callable
from typing import Any, TypeVar

from typing_extensions import dataclass_transform

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Struct = TypeVar("_Struct")

def func(function: _Function) -> _Function: ...
def kernel(function: _Function) -> _Function: ...
@dataclass_transform()
def dataclass(struct: type[_Struct]) -> type[_Struct]: ...
def __getattr__(name: str) -> Any: ...
