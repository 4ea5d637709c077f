"""Just-in-time compilation. Importing numba is slow, so import compiled modules only where they are used."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compile_cached(**njit_options: Any) -> Callable[[Callable], Any]:
    """Return a `numba.njit` decorator that caches the machine code if a cache directory is writable."""

    def compile_function(function: Callable) -> Any:
        dispatcher = numba.njit(**njit_options)(function)
        with suppress(RuntimeError):
            dispatcher.enable_caching()
        return dispatcher

    return compile_function
