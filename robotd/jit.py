"""numba's `njit`, with a cache that notices changes in other files.

numba compiles callees, constants and record layouts into a function, yet judges its cached copy by the
function's own file alone. Here the copy's name holds a digest of all that the file imports from robotd.
"""

import contextlib
import functools
import hashlib
import re
import sys
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import njit  # noqa: TID251
from numba.core.caching import CacheImpl

__all__ = ["njit"]

_IMPORT = re.compile(r"^from (robotd[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_STANDARD_LOCATORS = tuple(CacheImpl._locator_classes)


@functools.cache
def _source(module: str) -> str:
    return Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8")


def _ingredients(module: str, seen: set[str]) -> Iterator[str]:
    if module in seen:
        return
    seen.add(module)
    yield _source(module)
    for origin, names in _IMPORT.findall(_source(module)):
        for name in re.findall(r"(\w+)(?: as \w+)?", re.sub("#.*", "", names)):
            value = getattr(sys.modules[origin], name)
            if isinstance(value, int | float):
                yield repr(value)
            elif isinstance(value, ModuleType):
                yield from _ingredients(value.__name__, seen)
            elif not isinstance(value, type) or issubclass(value, Enum):  # no other class is compiled in
                yield from _ingredients(origin, seen)


@functools.cache
def _version(module: str, folder: str) -> str:
    """The digest. The module's copies of other versions are deleted."""
    digest = hashlib.sha256("\0".join(_ingredients(module, set())).encode()).hexdigest()[:16]
    for cached in Path(folder).glob(f"{module.rpartition('.')[2]}.*.nb[ci]"):
        if digest not in cached.name:
            with contextlib.suppress(OSError):
                cached.unlink()
    return digest


class _Locator:
    @staticmethod
    def from_function(function: Any, file: str) -> Any:
        if not function.__module__.startswith("robotd."):
            return None
        found = next(filter(None, (kind.from_function(function, file) for kind in _STANDARD_LOCATORS)), None)
        if found is not None:
            name = f"{found.get_disambiguator()}-{_version(function.__module__, found.get_cache_path())}"
            found.get_disambiguator = lambda: name
        return found


CacheImpl._locator_classes.insert(0, _Locator)
