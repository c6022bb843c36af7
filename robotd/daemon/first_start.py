"""Shares the compiling of a first start between two cores."""

import os
from functools import partial

from robotd.compiler.blueprint import Blueprint
from robotd.footprint import available_bytes
from robotd.horde.banks import Banks, Method, Shape
from robotd.horde.horde import Horde, step_is_compiled
from robotd.persistence.state import unused_agent
from robotd.processes import Child

_ROOM_BYTES = 700 * 10**6  # for two compilers
_PATIENCE_S = 120.0


def compile_in_parallel(blueprint: Blueprint) -> None:
    """The horde's step takes as long as all the other kernels, which a child leaves in the cache."""
    if step_is_compiled() or len(os.sched_getaffinity(0)) < 2 or available_bytes() < _ROOM_BYTES:
        return
    child = Child("compiler", partial(_compile_the_rest, blueprint))
    try:
        Horde(Banks.of(1, 0, 0, [Method.of()]), Shape(1, 1, 1, 1, 1, 0.0)).step(0, False)
        child.ends_within(_PATIENCE_S)
    finally:
        child.end()


def _compile_the_rest(blueprint: Blueprint, _channel: object) -> None:
    unused_agent(blueprint).load_kernels()
