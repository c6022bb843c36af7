"""From `--set KEY=A,B` options to the configs that a sweep tries."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from robotd.config.loader import ConfigFile
from robotd.config.yaml_tree import Node, read_tree
from robotd.config.yaml_values import KeyPath
from robotd.errors import InputError
from robotd.offline.sweep.edit import edited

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
