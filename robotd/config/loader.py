"""Loads a YAML file into a schema, with one clear message for the first mistake in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from robotd.config.schema import Config
from robotd.config.yaml_reader import MAX_BYTES, KeyPath, Place, about, read_tree, read_values, too_large
from robotd.errors import InputError, Location

PACKAGED = Path(__file__).parent.parent / "packaged"

M = TypeVar("M", bound=BaseModel)

_EXPECTED = {
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "'name: value' entries",
    "model_type": "'key: value' entries",
    "greater_than": "more than {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than": "less than {lt}",
    "less_than_equal": "at most {le}",
}


@dataclass(frozen=True)
class Document(Generic[M]):
    """A validated file that remembers where each of its values was written."""

    value: M
    file: str
    text: str
    places: Place
    version_1: bool = False  # A config that runs as it did when version 1 files were written.

    def locate(self, *path: str | int) -> Location:
        """The line of a key path, or of as much of it as the file holds."""
        return Location(self.file, _line(self.places, path))

    def error(self, path: KeyPath, cause: str, next_step: str = "") -> InputError:
        return InputError(about(path, cause), next_step, self.locate(*path))


ConfigFile = Document[Config]


def parse_yaml(text: str, file: str, model: type[M]) -> Document[M]:
    values, places = read_values(read_tree(text, file), model, file)
    try:
        return Document(model.model_validate(values), file, text, places)
    except ValidationError as failure:
        first = min(failure.errors(), key=lambda problem: _line(places, problem["loc"]) or 0)
        raise InputError(*_explain(first), Location(file, _line(places, first["loc"]))) from None


def load_yaml(path: Path, model: type[M]) -> Document[M]:
    return parse_yaml(read_text(path), str(path), model)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as source:
            data = source.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise too_large(str(path))
        text = data.decode("utf-8-sig")
    except OSError as error:
        cause = f"cannot read the file: {error.strerror}"
        raise InputError(cause, "Check its path and permissions.", Location(str(path))) from None
    except UnicodeDecodeError as error:
        location = Location(str(path), error.object.count(b"\n", 0, error.start) + 1)
        raise InputError("the file is not UTF-8 text", "Save it with the UTF-8 encoding.", location) from None
    if not text.strip():  # What an interrupted save leaves must not pass for "all defaults".
        raise InputError("the file is empty", "Save it again.", Location(str(path)))
    return text


def parse_config(text: str, file: str) -> ConfigFile:
    return parse_yaml(text, file, Config)


def load_config(path: Path | None) -> ConfigFile:
    return load_yaml(path or PACKAGED / "default.yaml", Config)


def _line(place: Place, path: KeyPath) -> int | None:
    for part in path:
        folded = part.lower() if isinstance(part, str) else part
        place = place.children.get(part) or place.children.get(folded) or place
    return place.line


def _explain(problem: ErrorDetails) -> tuple[str, str]:
    kind, path, given = problem["type"], problem["loc"], problem["input"]
    path = tuple(part for part in path if part != "[key]")
    limits = {
        name: int(limit) if isinstance(limit, float) and limit.is_integer() else limit
        for name, limit in problem.get("ctx", {}).items()
    }
    if kind == "missing":
        return about(path[:-1], f"the key '{path[-1]}' is missing"), "Add it."
    if kind == "extra_forbidden":  # It belongs to another form of this entry.
        return about(
            path[:-1], f"'{path[-1]}' does not go with the other keys"
        ), "Give it an entry of its own."
    if kind in ("too_short", "too_long"):
        bound = f"least {limits['min_length']}" if kind == "too_short" else f"most {limits['max_length']}"
        return about(path, f"the number of entries must be at {bound}, not {len(given)}"), "Correct them."
    if kind in _EXPECTED:
        cause = f"expected {_EXPECTED[kind].format(**limits)}, not {_describe(given)}"
    else:
        cause = problem["msg"].removeprefix("Value error, ")
    return about(path, cause), "Correct the value." if cause.startswith("expected") else ""


def _describe(given: Any) -> str:
    if isinstance(given, list | dict):
        return "a list" if isinstance(given, list) else "a mapping"
    text = repr(given)
    return text if len(text) <= 60 else f"{text[:57]}..."
