"""Proof that a file is just as robotd wrote it, for formats that have no room for a mark."""

import hashlib
from pathlib import Path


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
