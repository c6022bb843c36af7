"""numba's `njit`, with a cache of our own.

numba compiles callees, constants and record layouts into a function, yet judges its cached copy by the
function's own file alone. Here the copy's name holds a digest of all that the file imports from robotd.
numba's cache also fails on a damaged file or a full disk, and reads no folder that it cannot write.
"""

import contextlib
import functools
import glob
import hashlib
import pickle
import re
import sys
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from robotd.linking import LinkingCompiler

_IMPORT = re.compile(r"^from (robotd[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_DIGEST_LENGTH = 16
_KERNELS: dict[tuple[str, str], Any] = {}  # the cached ones, by module and name


def njit(function: Any = None, /, **options: Any) -> Any:
    if function is None:
        return functools.partial(njit, **options)
    cache = options.pop("cache", False)
    options |= {"no_cfunc_wrapper": True, "pipeline_class": LinkingCompiler}
    compiled = numba.njit(**options)(function)  # noqa: TID251
    compiled.get_call_template = functools.partial(_without_literals, compiled.get_call_template)
    if cache and not function.__closure__:  # No digest covers what a closure holds.
        compiled._cache = _Cache(function)
        _KERNELS[function.__module__, function.__qualname__] = compiled
    return compiled


def _without_literals(resolve: Any, arguments: Any, keywords: Any) -> Any:
    """numba would compile a function anew for each constant that it is called with."""
    return resolve([numba.types.unliteral(argument) for argument in arguments], keywords)


def is_saved(kernel: Any) -> bool:
    """Whether the cache holds this version of it, though perhaps for another CPU."""
    return bool(kernel._cache.files())


class MachineCode(NamedTuple):
    """A kernel that one process has compiled or loaded, for another with the same code and CPU."""

    kernel: tuple[str, str]
    signature: Any
    data: bytes

    def load(self) -> bool:
        """Neither compiles nor reads a file. False if this process had it already."""
        kernel = _KERNELS.get(self.kernel)
        if kernel is None or self.signature in kernel._cache.held:
            return False
        kernel._cache.held[self.signature] = self.data
        kernel.compile(self.signature)
        return True


def machine_code() -> list[MachineCode]:
    return [
        MachineCode(name, *held) for name, kernel in _KERNELS.items() for held in kernel._cache.held.items()
    ]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGEST_LENGTH]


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
def _version(module: str) -> str:
    return _digest("\0".join(_ingredients(module, set())).encode())


def _folders(source_folder: Path) -> list[Path]:
    """All are read. The first that can be written gets what had to be compiled."""
    name = f"{source_folder.name}_{_digest(bytes(source_folder))}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, name)]
    return [source_folder / "__pycache__", Path(user_cache_dir("numba"), name)]


class _Cache(NullCache):  # type: ignore[misc]
    """A file for each signature, led by its own digest. With no index, no two files can disagree."""

    def __init__(self, function: Any) -> None:
        source = Path(function.__code__.co_filename)
        self._module, self._version = source.stem, _version(function.__module__)
        self._function = f"{function.__name__}-{function.__code__.co_firstlineno}"
        self._folders = _folders(source.parent)
        self.held: dict[Any, bytes] = {}  # by signature

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if signature in self.held:
            return CompileResult._rebuild(context, *pickle.loads(self.held[signature])[1])
        for path in self._paths(signature, context.codegen()):
            with contextlib.suppress(Exception):  # Even a whole file may name a class that is gone.
                contents = path.read_bytes()
                digest, data = contents[:_DIGEST_LENGTH], contents[_DIGEST_LENGTH:]
                if digest == _digest(data).encode():
                    saved_for, result = pickle.loads(data)
                    if saved_for == signature:  # Two types may print alike.
                        loaded = CompileResult._rebuild(context, *result)
                        self.held[signature] = data
                        return loaded
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        self.held[signature] = data = dumps((signature, result._reduce()))
        for path in self._paths(signature, result.codegen):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                for other in path.parent.glob(f"{self._module}.*.nb[ci]"):
                    if other == path or self._version not in other.name:
                        other.unlink(missing_ok=True)
                path.write_bytes(_digest(data).encode() + data)
                return

    def files(self) -> list[str]:
        pattern = f"{self._module}.{self._function}-{self._version}-*.nbc"
        # Path.glob would fail on a folder that may not be read.
        return [name for path in self._folders for name in glob.glob(pattern, root_dir=path)]  # noqa: PTH207

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        target = signature, codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag
        name = f"{self._module}.{self._function}-{self._version}-{_digest(repr(target).encode())}.nbc"
        return [folder / name for folder in self._folders]
