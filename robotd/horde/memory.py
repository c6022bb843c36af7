"""The banks' memory: anonymous mappings on huge pages, in chunks that outlive a horde if its banks do."""

import contextlib
import math
import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.horde.records import BANK_PARTS

HUGE_PAGE_BYTES = 2 << 20
CHUNK_BYTES = 32 << 20  # small enough to unmap between two ticks

Chunk = NDArray[np.uint8]


def address_of(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)


def _map_chunk(size: int) -> Chunk:
    huge = size >= HUGE_PAGE_BYTES // 4
    length = (-(-size // HUGE_PAGE_BYTES) + 1) * HUGE_PAGE_BYTES if huge else size
    mapping = mmap.mmap(-1, length, flags=mmap.MAP_PRIVATE)
    whole = np.frombuffer(mapping, np.uint8)
    if not huge:
        return whole
    with contextlib.suppress(OSError):  # a kernel without huge pages is merely slower
        mapping.madvise(mmap.MADV_HUGEPAGE)
    start = -address_of(whole) % HUGE_PAGE_BYTES
    return whole[start : start + size]


def zeros(shape: tuple[int, ...], kind: type[np.generic]) -> NDArray[Any]:
    """No page is touched yet, whereas `np.zeros` may clear recycled memory on the spot."""
    size = math.prod(shape) * np.dtype(kind).itemsize
    return _map_chunk(max(size, 1))[:size].view(kind).reshape(shape)


def allocate(table: NDArray[Any], indices: NDArray[np.int64]) -> list[Chunk]:
    """Give these banks zeroed regions, turning their offsets into addresses. No page is touched yet."""
    ends = np.cumsum(table["bytes"][indices])
    starts = ends - table["bytes"][indices]
    addresses, chunks, first = np.zeros_like(starts), [], 0
    while first < len(indices):
        end = max(first + 1, int(np.searchsorted(ends, starts[first] + CHUNK_BYTES, side="right")))
        chunks.append(_map_chunk(int(ends[end - 1] - starts[first])))
        addresses[first:end] = address_of(chunks[-1]) + starts[first:end] - starts[first]
        first = end
    place(table, indices, addresses)
    return chunks


def place(table: NDArray[Any], indices: NDArray[np.int64], addresses: NDArray[np.int64]) -> None:
    for part in BANK_PARTS.split():
        table[part][indices] += addresses


def touch(chunks: list[Chunk]) -> Iterator[None]:
    """Fault in fresh chunks a huge page at a time, so that no tick has to."""
    for chunk in chunks:
        for start in range(0, len(chunk), HUGE_PAGE_BYTES):
            chunk[start : start + HUGE_PAGE_BYTES : mmap.PAGESIZE] = 0
            yield


def regions(chunks: list[Chunk], table: NDArray[Any]) -> Iterator[Chunk]:
    """Each bank's memory. It holds no address, and so may be copied anywhere."""
    holders = chunk_indices(chunks, table["head"])
    for holder, address, size in zip(holders, table["head"], table["bytes"], strict=True):
        yield chunks[holder][address - address_of(chunks[holder]) :][:size]


def chunk_indices(chunks: list[Chunk], addresses: NDArray[np.int64]) -> NDArray[np.int64]:
    """Which chunk holds each address."""
    starts = np.array([address_of(chunk) for chunk in chunks], np.int64)
    rising = np.argsort(starts)
    return rising[np.searchsorted(starts[rising], addresses, side="right") - 1]
