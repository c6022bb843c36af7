"""What decides the last bit of a result: the code, and the CPU that numba compiled it for."""

import functools
import hashlib
import platform
from pathlib import Path

import numba
import numpy as np
from llvmlite import binding

import robotd

_PACKAGE = Path(robotd.__file__).parent


def _digest(*patterns: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in patterns for path in _PACKAGE.glob(pattern)):
        if not path.name.startswith("."):  # An editor's lock file
            digest.update(f"{path.relative_to(_PACKAGE)}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def code_id() -> str:
    """Without the packaged configs and worlds, which users of a clone edit while robotd runs."""
    return _digest("**/*.py", "protocol/tables/*.yaml")


@functools.cache
def build_id() -> str:
    versions = f"python-{platform.python_version()} numpy-{np.__version__} numba-{numba.__version__}"
    return f"{code_id()}-{_digest('packaged/**/*.yaml')} {versions}"


@functools.cache
def cpu_id() -> str:
    name = numba.config.CPU_NAME or binding.get_host_cpu_name()
    features = numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
    return f"{platform.machine()} {name} {hashlib.sha256(features.encode()).hexdigest()[:8]}"
