"""Calls a kernel on the same arrays tick after tick, without numba working out their types every time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def bind(kernel: Any, *fixed: Any, whole_numbers: int = 0) -> Callable[..., Any]:
    """The kernel, compiled by now, with its first arguments given. A call adds so many `whole_numbers`."""
    signature = (*map(numba.typeof, fixed), *[numba.int64] * whole_numbers)
    return partial(kernel.compile(signature), *fixed)
