"""A base's profile: its packets, opcodes, timing and geometry, read from firmware-protocol/tables."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from robotd.config.agent import Range
from robotd.config.lines import Name
from robotd.config.loader import Document, load_yaml, read_text
from robotd.config.section import Positive, Section
from robotd.config.yaml_reader import read_tree
from robotd.errors import InputError, suggest
from robotd.protocol import BAUD_RATES, LINES, OPEN_INTERFACE
from robotd.protocol.lines import LineTable

TABLES = Path(__file__).parent / "tables"
MODELS = ("create1", "create2", "create-accel")
LINE_MODELS = ("ros-arduino-bridge", "waveshare-ugv")
FRAMING_BYTES = 3
_SHARED_TABLE = "open-interface"
_STRUCT_CODES = {"u8": "B", "s8": "b", "u16": "H", "s16": "h"}
_BITS_PER_BYTE_ON_THE_WIRE = 10

Byte = Annotated[int, Field(ge=0, le=255)]


class Packet(Section):
    id: Byte
    type: Literal["u8", "s8", "u16", "s16"]
    unit: str = ""
    range: Range | None = None  # where its values usually lie
    bits: dict[Name, Annotated[int, Field(ge=0, le=15)]] = {}
    signal: bool = True
    cleared_by_reading: bool = False

    @property
    def size(self) -> int:
        return 1 if self.type.endswith("8") else 2

    @property
    def struct_code(self) -> str:
        return _STRUCT_CODES[self.type]


class Group(Section):
    id: Byte
    first: Byte
    last: Byte


class Opcode(Section):
    code: Byte
    data: Byte = 0
    per_item: Byte = Field(0, description="Further bytes for each item that the last data byte counts")
    hazard: bool = Field(False, description="Harmful if a data byte is taken for it")


class _Table(Section):
    """One file. What it leaves out comes from the table that it extends."""

    extends: str | None = None
    without: list[str] = []
    protocol: str = OPEN_INTERFACE
    baud: int = 115200
    frame_ms: float = Field(15, ge=5, le=20)
    max_frame_bytes: int = Field(258, ge=4, le=258)
    command_timeout_ms: Annotated[float, Field(ge=100)] | None = None
    checksum_includes_header: bool = True
    wheel_base_mm: float = Field(235, ge=50, le=1000)
    body_radius_mm: float = Field(174, ge=50, le=1000)
    mm_per_count: Positive | None = None
    speed_step_mm_s: float = Field(0, ge=0, le=50)
    sleeps: bool = False
    no_ir_character: Byte = 0
    start_button: str | None = None
    usual_packets: list[str] = []
    opcodes: dict[Name, Opcode] = {}
    packets: dict[Name, Packet] = {}
    groups: list[Group] = []


class BaseProfile(_Table):
    """A table with all that it inherits."""

    name: str

    @property
    def frame_ns(self) -> int:
        return round(self.frame_ms * 1e6)

    @cached_property
    def packet_names(self) -> dict[int, str]:
        return {packet.id: name for name, packet in self.packets.items()}

    @cached_property
    def opcode_names(self) -> dict[int, str]:
        return {opcode.code: name for name, opcode in self.opcodes.items()}

    @cached_property
    def contents(self) -> dict[int, tuple[str, ...]]:
        """For each id that can be asked for, single or group, the names of its packets in wire order."""
        names = self.packet_names
        contents: dict[int, tuple[str, ...]] = {packet_id: (name,) for packet_id, name in names.items()}
        for group in self.groups:
            members = range(group.first, group.last + 1)
            if group.id not in names and all(member in names for member in members):
                contents[group.id] = tuple(names[member] for member in members)
        return contents

    def data_bytes(self, packet_id: int) -> int:
        return sum(self.packets[name].size for name in self.contents[packet_id])

    def wire_bytes_per_frame(self, baud: int) -> int:
        return int(baud * self.frame_ms / 1000 / _BITS_PER_BYTE_ON_THE_WIRE)


class LineProfile(LineTable, BaseProfile):
    """It has no packets and no opcodes. `frame_ms` is how soon its motors take up a command."""

    frame_ms: float = 10


def frame_bytes(profile: BaseProfile, packet_ids: Sequence[int]) -> int:
    return FRAMING_BYTES + sum(1 + profile.data_bytes(packet_id) for packet_id in packet_ids)


def load_profile(name_or_path: str, relative_to: Path = Path()) -> BaseProfile:
    """A packaged model by name, or a user's own file, whose path may be relative to a directory."""
    if name := packaged_name(name_or_path):
        return _packaged_profile(name)
    return _load(_find(name_or_path, relative_to))


def packaged_name(typed: str) -> str | None:
    name = typed.lower().replace("_", "-")
    return name if name in (*MODELS, *LINE_MODELS, _SHARED_TABLE) else None


@cache
def _packaged_profile(name: str) -> BaseProfile:
    return _load(TABLES / f"{name}.yaml")


def _find(name_or_path: str, relative_to: Path) -> Path:
    if name := packaged_name(name_or_path):
        return TABLES / f"{name}.yaml"
    path = relative_to / Path(name_or_path).expanduser()
    if not path.is_file():
        raise InputError(
            f"'{name_or_path}' is neither a model nor a profile file",
            suggest(name_or_path, MODELS + LINE_MODELS),
        )
    return path


def _load(path: Path) -> BaseProfile:
    if _speaks_lines(path, ()):
        return _load_lines(path)
    document = load_yaml(path, _Table)
    try:
        profile = BaseProfile(name=path.stem, **_inherit(document, (path.resolve(),)))
    except ValidationError as error:
        raise document.error((), str(error)) from None
    if profile.baud not in BAUD_RATES:
        raise document.error(
            ("baud",), f"a base cannot run at {profile.baud} baud", f"Use one of {BAUD_RATES}."
        )
    return profile


def _speaks_lines(path: Path, seen: tuple[Path, ...]) -> bool:
    """Which keys a file may have depends on it. Any mistake is left for the reading of those."""
    root = read_tree(read_text(path), str(path))
    nodes = [node.text.strip() for node in root.children] if root.kind == "mapping" else []
    given = dict(zip(map(str.lower, nodes[::2]), nodes[1::2], strict=True))
    if "protocol" in given or "lines" in given or "extends" not in given:
        return "lines" in given or given.get("protocol", "").lower() == LINES
    try:
        parent = _find(given["extends"], path.parent).resolve()
    except InputError:
        return False
    return parent not in seen and _speaks_lines(parent, (*seen, parent))


def _load_lines(path: Path) -> LineProfile:
    document = load_yaml(path, LineTable)
    settings = _inherit_lines(document, (path.resolve(),))
    profile = LineProfile.model_validate(settings | {"name": path.stem})
    for place, cause, next_step in profile.flaws():
        if path.parent == TABLES:
            example = f"{{extends: {path.stem}, mm_per_count: 0.06, wheel_base_mm: 300}}"
            next_step = f"Name a profile of your own that gives your robot's numbers, as in {example}."
            raise InputError(f"'{path.stem}' does not know your robot: {cause}", next_step)
        raise document.error(place, cause, next_step)
    return profile


def _inherit_lines(document: Document[LineTable], chain: tuple[Path, ...]) -> dict[str, Any]:
    """A key replaces the inherited one. `signals` does so name by name, and keeps those still in a line."""
    table, settings = document.value, {}
    if table.extends is not None:
        parent = _parent(document, table.extends, chain)
        if not _speaks_lines(parent, ()):
            raise document.error(("extends",), f"'{table.extends}' does not speak in lines", "Leave it out.")
        settings = _inherit_lines(load_yaml(parent, LineTable), (*chain, parent))
    inherited = settings.get("signals", {})
    kept = {name: signal for name, signal in inherited.items() if name in table.names or not table.lines}
    own = {key: getattr(table, key) for key in table.model_fields_set - {"extends"}}
    return settings | own | {"signals": kept | table.signals}


def _parent(document: Document[Any], name: str, chain: tuple[Path, ...]) -> Path:
    try:
        parent = _find(name, chain[-1].parent).resolve()
    except InputError as error:
        raise document.error(("extends",), error.cause, error.next_step) from None
    if parent in chain:
        raise document.error(("extends",), "profiles extend each other in a circle", "Extend a model.")
    return parent


def _inherit(document: Document[_Table], chain: tuple[Path, ...]) -> dict[str, Any]:
    table = document.value
    settings: dict[str, Any] = {"opcodes": {}, "packets": {}, "groups": []}
    if table.extends is not None:
        parent = _parent(document, table.extends, chain)
        settings = _inherit(load_yaml(parent, _Table), (*chain, parent))
    for index, name in enumerate(table.without):
        if settings["packets"].pop(name, None) is None and settings["opcodes"].pop(name, None) is None:
            known = [*settings["packets"], *settings["opcodes"]]
            raise document.error(("without", index), f"'{name}' is not inherited", suggest(name, known))
    own = {key: getattr(table, key) for key in table.model_fields_set - {"extends", "without"}}
    own["packets"] = _overlay(document, "packets", "id", settings["packets"])
    own["opcodes"] = _overlay(document, "opcodes", "code", settings["opcodes"])
    own["groups"] = list({group.id: group for group in settings["groups"] + table.groups}.values())
    return settings | own


def _overlay(
    document: Document[_Table], section: str, number: str, inherited: dict[str, Any]
) -> dict[str, Any]:
    """An entry replaces the inherited ones of the same name or number."""
    entries: dict[str, Any] = getattr(document.value, section)
    taken: dict[int, str] = {}
    for name, entry in entries.items():
        if (first := taken.setdefault(getattr(entry, number), name)) != name:
            raise document.error(
                (section, name), f"'{name}' has the same {number} as '{first}'", "Change one."
            )
    return {name: entry for name, entry in inherited.items() if getattr(entry, number) not in taken} | entries
