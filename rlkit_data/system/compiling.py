"""Compiling functions with numba, whose cache on disk saves time where it can be written."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core.caching import FunctionCache


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` with its cache, but a read-only or a full disk costs a warning and is no error."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(**options)(function)
        try:
            dispatcher._cache = _OptionalCache(function)
        except RuntimeError:  # numba found no folder that it may write to.
            _warn_once()
        return dispatcher

    return decorate


class _OptionalCache(FunctionCache):
    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except OSError:
            _warn_once()


@cache
def _warn_once() -> None:
    warnings.warn(
        "Compiled code cannot be saved, so each process spends some seconds on compiling it. "
        "Set NUMBA_CACHE_DIR to a folder that can be written.",
        stacklevel=1,
    )
