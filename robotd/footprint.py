"""How much memory a horde needs, and whether this computer has it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from robotd.compiler.blueprint import Blueprint
from robotd.core.agent import PARTS
from robotd.horde.banks import memory_bytes

# Python, numba and the side processes need room too.
RESERVE_BYTES = 200 * 10**6


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def _figure(file: Path, name: str) -> int:
    words = file.read_text().split()
    return int(words[words.index(name) + 1])


def _room_in_groups(root: Path) -> Iterator[int]:
    """Under each limit that a container, a service or a batch job has put on this process (cgroup v2)."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        group = Path(line.removeprefix("0::/"))
        for folder in (root / "sys/fs/cgroup" / part for part in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError):  # no such file, or a limit of "max"
                yield int((folder / "memory.max").read_text()) - _figure(folder / "memory.stat", "anon")


def available_bytes(root: Path = Path("/")) -> int:
    return min([1024 * _figure(root / "proc/meminfo", "MemAvailable:"), *_room_in_groups(root)])


def demon_bytes(blueprint: Blueprint) -> int:
    return memory_bytes(blueprint.banks, blueprint.shape) + sum(
        kind.memory_bytes(blueprint) for kind in PARTS
    )


def require_memory(blueprint: Blueprint, reused_bytes: int = 0) -> None:
    needed = demon_bytes(blueprint) - reused_bytes
    available = max(available_bytes() - RESERVE_BYTES, 10**7)
    if needed > available:
        cause = (
            f"{blueprint.n_demons:,} demons with 2 x {blueprint.shape.n_rows:,} weights each need "
            f"{format_bytes(needed)}, and this computer has {format_bytes(available)} to spare"
        )
        raise blueprint.config.error(("demons",), cause, "Declare fewer demons or fewer features.")
