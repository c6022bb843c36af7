"""From `--set KEY=A,B` options to the configs that a sweep tries, and which of them ask the same."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import yaml

from robotd.config.loader import ConfigFile, parse_config
from robotd.config.schema import Config
from robotd.config.yaml_reader import KeyPath, Node, Place, about, read_tree, read_values
from robotd.errors import InputError, suggest
from robotd.features.groups import declared_ranges

EVERY = "*"


def edited(config: ConfigFile, values: Mapping[KeyPath, Any]) -> ConfigFile:
    """Errors in the result name the lines of the original, which is the file that the user has."""
    text = config.text.replace("\r\n", "\n")
    for pattern, value in values.items():
        for path in list(_expand(*_read(text), pattern, ())):
            text = _with_value(text, path, value)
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


def _with_value(text: str, path: KeyPath, value: Any) -> str:
    values = parent = _read(text)[0]
    for part in path[:-1]:
        parent = parent[int(part)] if isinstance(parent, list) else parent.setdefault(part, {})
    parent[path[-1]] = value
    rewritten = yaml.safe_dump(values, allow_unicode=True, sort_keys=False, default_flow_style=None)
    wanted = _read(rewritten)[0]
    # An edit in place goes wrong where an anchor is shared, for one. So it is checked.
    try:
        spliced = _spliced(text, path, value)
        return spliced if _read(spliced)[0] == wanted else rewritten
    except (InputError, yaml.YAMLError, LookupError):
        return rewritten


def _spliced(text: str, path: KeyPath, value: Any) -> str:
    node: Any = yaml.compose(text, Loader=yaml.CSafeLoader)
    place = _read(text)[1]
    for depth, part in enumerate(path):
        if isinstance(node, yaml.SequenceNode):
            node, place = node.value[int(part)], place.children[part]
            continue
        if not isinstance(node, yaml.MappingNode):
            raise LookupError(part)
        known = _child(place, part)
        own = [child for key, child in node.value if known and _child(place, key.value) is known]
        if not (known and own):
            for key in reversed(path[depth + 1 :]):
                value = {key: value}
            return _inserted(text, node, f"{_inline(part)}: {_inline(value)}", at_end=not depth)
        node, place = own[0], known
    return text[: node.start_mark.index] + _inline(value) + text[node.end_mark.index :]


def _inserted(text: str, mapping: Any, entry: str, *, at_end: bool) -> str:
    if mapping.flow_style:
        at = mapping.end_mark.index - 1
        return f"{text[:at]}{', ' if mapping.value else ''}{entry}{text[at:]}"
    if at_end:
        return f"{text.rstrip()}\n\n{entry}\n"
    first = mapping.value[0][0].start_mark
    return f"{text[: first.index]}{entry}\n{' ' * first.column}{text[first.index :]}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_inline(key)}: {_inline(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return str(value) if re.fullmatch(r"[\w.+/-]+", str(value)) else json.dumps(value, ensure_ascii=False)


MAX_SETTINGS = 2000
_EXAMPLE = "Write it like --set learning.rate=0.01,0.1."
_KEY_PART = re.compile(r'"([^"]+)"|\[(\d+|\*)\]|([^."\[\]=]+)')
_OPTION = re.compile(rf"\s*(?P<key>(?:(?:{_KEY_PART.pattern})\.?)++)=(?P<values>.*)", re.DOTALL)
_VALUE_PART = re.compile(r""""[^"]*"|'[^']*'|`[^`]*`|.""", re.DOTALL)


class Axis(NamedTuple):
    key: str
    path: KeyPath
    values: list[str]


class Setting(NamedTuple):
    values: tuple[str, ...]  # one for each axis, as typed
    config: ConfigFile


def parse_axes(options: Sequence[str]) -> list[Axis]:
    if not options:
        raise InputError("nothing is varied", "Add, say, --set learning.rate=0.01,0.1.")
    axes = [_axis(option) for option in options]
    for first, second in itertools.combinations(axes, 2):
        if first.path == second.path:
            raise InputError(f"{first.key} is set twice", "List all its values in one --set.")
    if (count := math.prod(len(axis.values) for axis in axes)) > MAX_SETTINGS:
        raise InputError(f"the grid has {count:,} settings, and the limit is {MAX_SETTINGS:,}", "Try fewer.")
    return axes


def settings_of(config: ConfigFile, axes: Sequence[Axis]) -> list[Setting]:
    settings = []
    for values in itertools.product(*(axis.values for axis in axes)):
        try:
            changes = {axis.path: _value(text) for axis, text in zip(axes, values, strict=True)}
            settings.append(Setting(values, edited(config, changes)))
        except InputError as error:
            raise InputError(f"with {describe(axes, values)}: {error.cause}", error.next_step) from None
    return settings


def describe(axes: Sequence[Axis], values: Sequence[str]) -> str:
    return ", ".join(f"{axis.key}={value}" for axis, value in zip(axes, values, strict=True))


def _axis(option: str) -> Axis:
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
    return Axis(key, path, values)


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


_QUESTION = ("pi", "beta", "z", "r", "goal")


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
        parts["palette"] = declared_ranges(config)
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
    if isinstance(part, dict):
        return name in part or _mentions(list(part.values()), name)
    if isinstance(part, list):
        return any(_mentions(item, name) for item in part)
    return isinstance(part, str) and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", part))
