"""From `--set KEY=A,B` options to the configs that a sweep tries, and which of them ask the same."""

import contextlib
import io
import itertools
import json
import math
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import yaml

from robotd.config.agent import Each
from robotd.config.loader import ConfigFile, parse_config
from robotd.config.schema import Config
from robotd.config.yaml_reader import KeyPath, Node, Place, about, read_tree, read_values
from robotd.errors import InputError, suggest
from robotd.features.defaults import written_groups

EVERY = "*"


def edited(config: ConfigFile, values: Mapping[KeyPath, Any]) -> ConfigFile:
    """With these values set. Errors in the result name the lines of the original, which the user has."""
    text, changes = config.text, []
    for pattern, value in values.items():
        tree, place = _read(text)
        for path in list(_expand(tree, place, pattern, ())):
            changes.append((path, value))
            _set(tree, place, path, value)
        text = yaml.safe_dump(tree, allow_unicode=True, sort_keys=False, default_flow_style=None)
    # Comments are kept only if the meaning is too. It is not where an anchor is shared, for one.
    with contextlib.suppress(InputError, ImportError):
        if changes and (kept := _keeping_comments(config.text, changes)) and _read(kept)[0] == _read(text)[0]:
            text = kept
    return replace(parse_config(text, config.file), places=config.places)


def _read(text: str) -> tuple[Any, Place]:
    return read_values(read_tree(text, ""), Config, "")


def _child(place: Place, key: str | int) -> Place | None:
    return place.children.get(key) or place.children.get(str(key).lower())


def _expand(values: Any, place: Place, pattern: KeyPath, path: KeyPath) -> Iterator[KeyPath]:
    """The paths that a pattern stands for, with each key under its proper name."""
    if not pattern:
        yield path
        return
    part = pattern[0]
    present = (
        list(values) if isinstance(values, dict) else range(len(values)) if isinstance(values, list) else []
    )
    found = _child(place, part)
    keys = [key for key in present if part == EVERY or place.children[key] is found]
    for key in keys:
        yield from _expand(values[key], place.children[key], pattern[1:], (*path, key))
    if keys:
        return
    if path == ("demons",) and part != EVERY:
        raise InputError(f"no demon is named '{part}'", suggest(str(part), map(str, present)))
    if path in (("signals",), ("policies",)) and part != EVERY:
        raise InputError(about(path, f"the config has no '{part}'"), suggest(str(part), map(str, present)))
    if not isinstance(values, dict) or any(later == EVERY or isinstance(later, int) for later in pattern):
        raise InputError(about((*path, *pattern), "the config has no such entry"), "Write it there first.")
    yield (*path, *pattern)


def _set(node: Any, place: Place, path: KeyPath, value: Any) -> None:
    """An existing key keeps its spelling."""
    key, known = path[0], _child(place, path[0])
    if isinstance(node, dict):
        key = next((own for own in node if known and _child(place, own) is known), key)
        if len(path) > 1 and node.get(key) is None:
            node[key] = {}
    if len(path) > 1:
        _set(node[key], known or Place(None), path[1:], value)
    else:
        node[key] = value


def _keeping_comments(text: str, changes: Sequence[tuple[KeyPath, Any]]) -> str | None:
    """None for a config that is not standard YAML, such as one with tabs."""
    # Imported late, since a serial sweep may run without the `sweep` extra.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    editor, place, written = YAML(), _read(text)[1], io.StringIO()
    editor.preserve_quotes, editor.width = True, sys.maxsize
    editor.brace_single_entry_mapping_in_flow_sequence = True
    editor.indent(mapping=2, sequence=4, offset=2)
    try:
        document = editor.load(text.replace("\r\n", "\n"))
        for path, value in changes:
            _set(document, place, path, editor.load(_as_yaml(value)))
        editor.dump(document, written)
    except (YAMLError, ValueError, TypeError, LookupError):
        return None
    return written.getvalue()


def _as_yaml(value: Any) -> str:
    """On one line, and with no quotes around a number, although it is held as text."""
    return re.sub(r'(?<!\\)"([\w.+/-]+)"', r"\1", json.dumps(value, ensure_ascii=False))


MAX_SETTINGS = 2000
_EXAMPLE = "Write it like --set learning.rate=0.01,0.1."
_KEY_PART = re.compile(r'"([^"]+)"|\[(\d+|\*)\]|([^."\[\]=]+)')
_OPTION = re.compile(rf"\s*(?P<key>(?:(?:{_KEY_PART.pattern})\.?)++)=(?P<values>.*)", re.DOTALL)
_VALUE_PART = re.compile(r""""[^"]*"|'[^']*'|`[^`]*`|.""", re.DOTALL)


class GridAxis(NamedTuple):
    key: str
    path: KeyPath
    values: list[str]


class Setting(NamedTuple):
    values: tuple[str, ...]  # one for each axis, as typed
    config: ConfigFile


def parse_axes(options: Sequence[str]) -> list[GridAxis]:
    if not options:
        raise InputError("nothing is varied", "Add, say, --set learning.rate=0.01,0.1.")
    axes = [_axis(option) for option in options]
    for first, second in itertools.combinations(axes, 2):
        if first.path == second.path:
            raise InputError(f"{first.key} is set twice", "List all its values in one --set.")
    if (count := math.prod(len(axis.values) for axis in axes)) > MAX_SETTINGS:
        raise InputError(f"the grid has {count:,} settings, and the limit is {MAX_SETTINGS:,}", "Try fewer.")
    return axes


def settings_of(config: ConfigFile, axes: Sequence[GridAxis]) -> list[Setting]:
    settings = []
    for values in itertools.product(*(axis.values for axis in axes)):
        try:
            changes = {axis.path: _value(text) for axis, text in zip(axes, values, strict=True)}
            settings.append(Setting(values, edited(config, changes)))
        except InputError as error:
            raise InputError(f"with {describe(axes, values)}: {error.cause}", error.next_step) from None
    return settings


def describe(axes: Sequence[GridAxis], values: Sequence[str]) -> str:
    return ", ".join(f"{axis.key}={value}" for axis, value in zip(axes, values, strict=True))


def _axis(option: str) -> GridAxis:
    if not (match := _OPTION.fullmatch(option)):
        raise InputError(f"--set {option}: expected a key, '=' and values", _EXAMPLE)
    key, values = match["key"].strip(), _split(match["values"])
    if not all(values):
        raise InputError(f"--set {option}: a value is missing", _EXAMPLE)
    if len(set(values)) < len(values) or any(re.fullmatch(r"0\d+", value) for value in values):
        cause = f"--set {option}: a value is listed twice, or has a decimal comma"
        raise InputError(cause, f"Commas separate values. {_EXAMPLE}")
    parts = [(quoted, (index or name).strip()) for quoted, index, name in _KEY_PART.findall(key)]
    path = tuple(quoted or (int(name) if name.isdecimal() else name) for quoted, name in parts)
    return GridAxis(key, path, values)


def _split(text: str) -> list[str]:
    """At the commas that are outside brackets and quotes."""
    values, depth = [""], 0
    for part in _VALUE_PART.findall(text):
        depth += (part in ("(", "[", "{")) - (part in (")", "]", "}"))
        if part == "," and not depth:
            values.append("")
        else:
            values[-1] += part
    return [value.strip() for value in values]


def _value(text: str) -> Any:
    """Scalars stay text: the config's reader makes of each what its key expects."""
    return _plain(read_tree(text, "--set")) if text.startswith(("[", "{", '"', "'")) else text


def _plain(node: Node) -> Any:
    if node.kind == "scalar":
        return node.text
    children = [_plain(child) for child in node.children]
    if node.kind == "list":
        return children
    return {str(key): value for key, value in zip(children[::2], children[1::2], strict=True)}


_QUESTION = ("pi", "beta", "horizon_s", "z", "r", "goal")


def asked(config: Config, families: Sequence[str], *, emulated: bool) -> str:
    """All that decides the true returns of these families, and nothing that only shapes learning."""
    sections = config.model_dump(mode="json", warnings=False)
    demons = {name: {key: demon[key] for key in _QUESTION} for name, demon in sections["demons"].items()}
    parts: dict[str, Any] = {"demons": {name: demons.get(name) for name in families}}
    parts["rate_hz"] = config.loop.rate_hz
    if emulated:
        parts |= {name: sections[name] for name in ("behavior", "actions", "sim", "robot", "safety")}
    # A generator that names no signals draws on those of the features.
    if any(isinstance(part, dict) and part.get("of", {}) is None for part in _values(parts["demons"])):
        parts["palette"] = [group.given_ranges for group in written_groups(config) if group.given_ranges]
    unused = {
        (section, name): definition
        for section, entries in (sections | {"demons": demons}).items()
        if section in ("signals", "policies", "options", "learners", "demons")
        for name, definition in entries.items()
    }
    while used := [(section, name) for section, name in unused if _mentions(parts, name)]:
        parts |= {f"{section}.{name}": unused.pop((section, name)) for section, name in used}
    return json.dumps(parts, sort_keys=True)


def _values(demons: dict[str, Any]) -> list[Any]:
    return [value for demon in demons.values() if demon for value in demon.values()]


def _mentions(part: Any, name: str) -> bool:
    if isinstance(part, dict) and part.keys() == {"each"}:
        return any(fnmatchcase(name, pattern) for pattern in Each(each=part["each"]).patterns)
    if isinstance(part, dict):
        return name in part or _mentions(list(part.values()), name)
    if isinstance(part, list):
        return any(_mentions(item, name) for item in part)
    return isinstance(part, str) and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", part))
