"""Just-in-time compilation of the loops that dominate the run time on large surveys."""

from collections.abc import Callable
from functools import cache
from typing import Any

from poe_cvx.common.read_only import call_with_numba_cache


@cache
def compile_with_numba(
    function: Callable[..., Any], helpers: tuple[Callable[..., Any], ...] = ()
) -> Callable[..., Any]:
    """Compile `function` with numba, along with the `helpers` that it calls. All stay callable as plain Python.

    Floating-point sums may be reassociated, which allows SIMD vectorisation.
    """
    from numba import njit  # slow to import
    from numba.extending import register_jitable

    for helper in helpers:
        register_jitable(helper)
    return call_with_numba_cache(lambda: njit(cache=True, fastmath={"reassoc", "contract"})(function))
