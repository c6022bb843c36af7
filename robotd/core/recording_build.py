"""What decides the last bit of a result: the code, and the CPU that numba compiled it for."""

import functools
import hashlib
import platform
from pathlib import Path

import numba
import numpy as np
from llvmlite import binding

import robotd


@functools.cache
def build_id() -> str:
    source = hashlib.sha256()
    for path in sorted(Path(robotd.__file__).parent.glob("*/*.py")):
        source.update(path.read_bytes())
    versions = f"python-{platform.python_version()} numpy-{np.__version__} numba-{numba.__version__}"
    return f"{source.hexdigest()[:16]} {versions}"


@functools.cache
def cpu_id() -> str:
    name = numba.config.CPU_NAME or binding.get_host_cpu_name()
    features = numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
    return f"{platform.machine()} {name} {hashlib.sha256(features.encode()).hexdigest()[:8]}"
