"""Writing files so that a power cut leaves either the old one or the new one.

For a format that has no room for a mark, a receipt proves that a file is just as robotd wrote it.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PARTIAL_SUFFIX = ".partial"


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextlib.contextmanager
def written_aside(path: Path) -> Iterator[BinaryIO]:
    """A file that appears at `path` only once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with partial.open("w+b") as file:
            yield file
            sync_file(file)
        partial.replace(path)
        sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def next_sequence_number(folder: Path) -> int:
    """One past every numbered file, renamed ones too. A Pi has no clock at boot, so dates cannot order."""
    # The leading zero tells a sequence number from a date in a name that a user chose.
    matches = (re.match(r"0\d{7}(?!\d)", path.name) for path in folder.iterdir())
    return 1 + max((int(match[0]) for match in matches if match), default=0)


def write_receipt(path: Path) -> None:
    receipt_of(path).write_bytes(_digest(path))


def has_receipt(path: Path) -> bool:
    receipt = receipt_of(path)
    return receipt.is_file() and path.is_file() and receipt.read_bytes() == _digest(path)


def receipt_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.robotd")


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
