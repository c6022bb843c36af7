"""One checkpoint file, written and read in bounded memory. docs/formats.md is the specification."""

import contextlib
import errno
import io
import json
import os
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from pydantic import BaseModel

from robotd.arrays import Floats, Keys
from robotd.config.inputs import InputConfig
from robotd.errors import InputError, Location
from robotd.store.checkpoint.layout import Layout
from robotd.store.files import sync_file, written_aside
from robotd.store.state_dir import Lineage

FORMAT_VERSION = 2
READ_BLOCK_BYTES = 8 * 2**20
# Syncing as it goes keeps a large save from holding up the recording's own syncs on the same card.
SYNC_EVERY_BYTES = 8 * 2**20
_HEADER, _KEYS, _WEIGHTS, _TRAITS = "header.json", "keys.npy", "weights.npy", "traits.npy"
_EXTRAS = "extras/"
SCALE = "scale"  # The size of a demon's targets, against which divergence is judged
TRAINED = "trained_s"  # For how long its weights have learned. Unknown if NaN or absent
DEMON = "demon"  # Its number, from which the header's families give its name
VISITS_PART, VISITS = "visits", "visits/rows"  # Extras that go with the weights: each row's share of activity
POSED = ("target", "option")  # What a member of a weeded pool asks at present

Weights = NDArray[np.float32]  # [demon, w or v, row]
Traits = NDArray[np.void]  # A record a demon, of the numbers that go with its weights
AddWeights = Callable[[Weights, Traits], None]
Extras = Mapping[str, NDArray[Any]]  # named PART/ARRAY


@dataclass
class FamilyAxis:
    key: str
    size: int
    labels: tuple[str, ...]


@dataclass
class Family:
    name: str
    first: int
    axes: list[FamilyAxis]


@dataclass
class Learner:
    name: str
    meaning: int
    state: int  # the key of its part
    choices: list[int]  # their meanings, in the order of its arrays


class Body(BaseModel):
    """What the config was compiled for, so that it can be again without the robot or the table."""

    hardware: Any  # None for a table
    inputs: dict[str, InputConfig] = {}  # A replay may have taken them from its recording.
    sensors: list[str]
    usual: list[str]
    rate_hz: float
    decide_every: int
    as_version_1: bool


class Description(BaseModel):
    """What the weights mean. Version 1 has none."""

    config: str | None = None
    body: Body | None = None
    layout: Layout | None = None
    families: list[Family] = []
    learners: list[Learner] = []


class Header(Description):
    format: int = FORMAT_VERSION
    robotd: str
    id: str
    lineage: Lineage
    running_s: float
    rows: int
    traits: dict[str, str] = {SCALE: "<f4"}
    unused: bool = False
    replaced: bool = False

    @property
    def traits_type(self) -> np.dtype[np.void]:
        return np.dtype(list(self.traits.items()))


class DamagedCheckpointError(InputError):
    pass


class MissingCheckpointError(InputError):
    pass


@contextlib.contextmanager
def writing(path: Path, header: Header, keys: Keys, extras: Extras) -> Iterator[AddWeights]:
    """Gives a function that takes the demons' weights in the order of `keys`, a few at a time."""
    with written_aside(path) as file, zipfile.ZipFile(file, "w") as archive:
        with archive.open(_HEADER, "w") as member:
            member.write(header.model_dump_json().encode())
        for name, array in {_KEYS: keys, **{f"{_EXTRAS}{n}.npy": a for n, a in extras.items()}}.items():
            with archive.open(name, "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)
        with archive.open(_WEIGHTS, "w", force_zip64=True) as member:
            layout = {"descr": "<f4", "fortran_order": False, "shape": (len(keys), 2, header.rows)}
            npy.write_array_header_1_0(member, layout)
            all_traits = bytearray()
            written_bytes = unsynced_bytes = 0

            def add(weights: Weights, traits: Traits) -> None:
                nonlocal written_bytes, unsynced_bytes
                member.write(weights.tobytes())
                all_traits.extend(traits.tobytes())
                written_bytes += weights.nbytes
                unsynced_bytes += weights.nbytes
                if unsynced_bytes >= SYNC_EVERY_BYTES:
                    sync_file(file)
                    # A large file would otherwise push all else out of the page cache.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                    unsynced_bytes = 0

            yield add
            if written_bytes != len(keys) * weight_bytes(header.rows):
                raise OSError(errno.EIO, "part of the weights never arrived")
        with archive.open(_TRAITS, "w", force_zip64=True) as member:
            npy.write_array(member, np.frombuffer(all_traits, header.traits_type))


class CheckpointFile:
    """Opening reads the header and the keys. Damage to the weights shows only once all are read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._archive() as archive:
            fields = json.loads(archive.read(_HEADER))
            if fields["format"] > FORMAT_VERSION:
                cause = f"a newer robotd wrote this checkpoint, in format {fields['format']}"
                raise InputError(cause, "Upgrade robotd, or move the file away.", Location(str(path)))
            self.header = Header.model_validate(fields)
            self.keys: Keys = _array(archive, _KEYS)
            if self.keys.dtype != np.uint64 or self.keys.shape[1:] != (2,):
                raise ValueError("the keys have the wrong type")
            if self.header.layout and self.header.layout.n_rows != self.header.rows:
                raise ValueError("the layout has other rows than the weights")
            members = (name for name in archive.namelist() if name.startswith(_EXTRAS))
            self._extras = {name.removeprefix(_EXTRAS).removesuffix(".npy"): name for name in members}

    @property
    def parts(self) -> set[str]:
        return {name.partition("/")[0] for name in self._extras} - {VISITS_PART}

    @property
    def states_key(self) -> int | None:
        return self.header.layout.states_key if self.header.layout else None

    def part_with(self, key: int) -> str:
        """Empty if there is none."""
        return min((part for part in self.parts if part.startswith(f"{key:016x}-")), default="")

    def rename_part(self, key: int, new_key: int) -> None:
        """Not in the file."""
        self._extras = {
            name.replace(f"{key:016x}-", f"{new_key:016x}-"): at for name, at in self._extras.items()
        }

    def visits(self) -> Floats | None:
        return self.extras([VISITS_PART]).get(VISITS)

    def extras(self, parts: Collection[str]) -> Extras:
        with self._archive() as archive:
            names = (name for name in self._extras if name.partition("/")[0] in parts)
            return {name: _array(archive, self._extras[name]) for name in names}

    def traits(self) -> Traits:
        """With no fields if they are damaged, which `blocks` reports."""
        with contextlib.suppress(DamagedCheckpointError), self._archive() as archive:
            return _array(archive, _TRAITS).reshape(len(self.keys))
        return np.zeros(len(self.keys), [])

    def blocks(self) -> Iterator[tuple[int, Weights, Traits]]:
        """The weights of a few demons at a time, each time with the index of the first."""
        rows = self.header.rows
        with self._archive() as archive, archive.open(_WEIGHTS) as member:
            npy.read_magic(member)
            if npy.read_array_header_1_0(member) != ((len(self.keys), 2, rows), False, np.dtype(np.float32)):
                raise ValueError("the weights have the wrong shape")
            traits = _array(archive, _TRAITS).reshape(len(self.keys))
            if SCALE not in (traits.dtype.names or ()):
                raise ValueError("the traits have the wrong type")
            per_block = max(1, READ_BLOCK_BYTES // weight_bytes(rows))
            for first in range(0, len(self.keys), per_block):
                count = min(per_block, len(self.keys) - first)
                data = member.read(count * weight_bytes(rows))
                weights = np.frombuffer(data, np.float32).reshape(count, 2, rows)
                yield first, weights, traits[first : first + count]
            # The checksum is tested on reaching the end.
            if member.read(1):
                raise ValueError("the weights are too long")

    @contextlib.contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        location = Location(str(self.path))
        try:
            file = self.path.open("rb")
        except OSError as error:
            cause = f"cannot open this checkpoint: {error.strerror}"
            kind = MissingCheckpointError if isinstance(error, FileNotFoundError) else InputError
            raise kind(cause, "Check its path and who may read it.", location) from error
        try:
            with file, zipfile.ZipFile(file) as archive:
                yield archive
        except (InputError, MemoryError):
            raise
        # zipfile, numpy and pydantic each have several errors for bad bytes.
        except Exception as error:
            cause = "this is a damaged checkpoint, or none at all"
            raise DamagedCheckpointError(cause, "Use an earlier one.", location) from error


def weight_bytes(rows: int) -> int:
    """Of one demon: a w and a v for each row, as float32."""
    return 2 * rows * np.dtype(np.float32).itemsize


def as_traits(named: Mapping[str, NDArray[Any]]) -> Traits:
    traits = np.empty(len(next(iter(named.values()))), [(name, array.dtype) for name, array in named.items()])
    for name, array in named.items():
        traits[name] = array
    return traits


def columns(traits: Traits) -> dict[str, NDArray[Any]]:
    return {name: traits[name] for name in traits.dtype.names or ()}


def trait(traits: Traits, name: str, default: float = np.nan) -> NDArray[Any]:
    return traits[name] if name in (traits.dtype.names or ()) else np.full(len(traits), default)


def _array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    # Read whole first, so that the checksum is tested before the array's own header is believed.
    return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)  # type: ignore[no-any-return]
