"""Sets values in a config, leaving its comments and layout alone wherever that is possible."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import yaml

from robotd.config.loader import ConfigFile, parse_config
from robotd.config.schema import Config
from robotd.config.yaml_tree import read_tree
from robotd.config.yaml_values import KeyPath, Place, about, read_values
from robotd.errors import InputError, suggest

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
