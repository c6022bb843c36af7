"""Reads YAML into a tree of text with line numbers, and then into values, guided by the schema.

Text becomes what its key expects. YAML's own guesses (`no` is false, `010` is 8, `1e-4` is text) go unused.
"""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import yaml
from pydantic import AliasChoices, BaseModel

from robotd.config.numbers import COMMA_NUMBER, PLAIN_NUMBER, both_readings, could_be_thousands
from robotd.config.section import Verbatim
from robotd.errors import InputError, Location, suggest

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000
# A long text counts as several values, or aliases could multiply it without bound.
_CHARACTERS_PER_VALUE = 100

_TOO_DEEP = (f"the nesting is deeper than the limit of {MAX_DEPTH} levels", "Flatten it.")
_QUOTE_IT = "Put the whole value in quotes."
_INDENTING_TAB = re.compile(r"^ *\t[ \t]*[^\s#]", re.MULTILINE)
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# A no-break space comes with text that was copied from a web page.
_AS_SPACES = str.maketrans("\t\xa0", "  ")


@dataclass(eq=False, slots=True)
class Node:
    kind: Literal["scalar", "list", "mapping"]
    line: int
    text: str = ""
    children: list["Node"] = field(default_factory=list)  # of a mapping: key, value, key, value, ...
    bare: bool = False  # a scalar without quotes; a list or mapping in brackets
    start: int = 0
    end: int = 0
    size: int = 1  # size and height count aliases as if they were written out
    height: int = 0

    @property
    def is_empty(self) -> bool:
        return self.kind == "scalar" and self.bare and self.text.lower() in ("", "~", "null")

    def touches(self, following: "Node") -> bool:
        """Whether only a comma, with no space, lies between two bare scalars."""
        both_bare = all(node.kind == "scalar" and node.bare for node in (self, following))
        return both_bare and following.start == self.end + 1


def read_tree(text: str, file: str) -> Node:
    if len(text) > MAX_BYTES:
        raise too_large(file)
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    for pattern, cause, next_step in (
        (_CONTROL_CHARACTER, "the line holds a control character", "Save the file as UTF-8 text."),
        (_INDENTING_TAB, "the line is indented with a tab, which YAML forbids", "Indent with spaces."),
    ):
        if found := pattern.search(text):
            raise InputError(cause, next_step, Location(file, text.count("\n", 0, found.start()) + 1))
    text = text.translate(_AS_SPACES)
    builder = _TreeBuilder(file)
    try:
        for event in yaml.parse(text, Loader=yaml.CSafeLoader):
            builder.add(event)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    return builder.root


def too_large(file: str) -> InputError:
    cause = f"the file is larger than the limit of {MAX_BYTES >> 20} MiB"
    return InputError(cause, "Check that it is the YAML file that you meant.", Location(file))


class _TreeBuilder:
    """Works from parser events, so that a limit is hit before anything deep or large is built."""

    def __init__(self, file: str) -> None:
        self.root = Node("scalar", 1, bare=True)
        self._file = file
        self._open: list[tuple[Node, str | None]] = []
        self._anchors: dict[str, Node] = {}
        self._values = 0
        self._line = 1

    def add(self, event: yaml.Event) -> None:
        assert event.start_mark and event.end_mark
        self._line = event.start_mark.line + 1
        if tag := getattr(event, "tag", None):
            raise self._error(f"'{tag}' is a YAML tag, and tags are not used", "To negate, write 'not'.")
        if isinstance(event, yaml.ScalarEvent):
            start, end = event.start_mark.index, event.end_mark.index
            size = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            self._count(size, 0)
            node = Node("scalar", self._line, event.value, [], not event.style, start, end, size)
            self._attach(node, event.anchor)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                cause = f"no complete anchor '&{event.anchor}' comes before this alias"
                spelling = suggest(str(event.anchor), self._anchors) if self._anchors else ""
                raise self._error(cause, f"{spelling} A pattern that begins with * goes in quotes.".strip())
            node = self._anchors[event.anchor]
            self._count(node.size, node.height)
            self._attach(node, None)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._count(1, 1)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Node("list" if is_list else "mapping", self._line, bare=bool(event.flow_style), height=1)
            self._open.append((node, event.anchor))
        elif isinstance(event, yaml.CollectionEndEvent):
            self._attach(*self._open.pop())

    def _count(self, values: int, height: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            cause = f"the file holds more than the limit of {MAX_VALUES:,} values, with aliases written out"
            raise self._error(cause, "Declare large hordes as families or generators.")
        if len(self._open) + height > MAX_DEPTH:
            raise self._error(*_TOO_DEEP)

    def _attach(self, node: Node, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = node
        if self._open:
            parent = self._open[-1][0]
            parent.children.append(node)
            parent.size += node.size
            parent.height = max(parent.height, node.height + 1)
        elif self.root.is_empty:
            self.root = node
        elif not node.is_empty:
            self._line = node.line
            raise self._error("a second YAML document begins here", "Remove the '---' above it.")

    def _error(self, cause: str, next_step: str) -> InputError:
        return InputError(cause, next_step, Location(self._file, self._line))


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> InputError:
    context, problem = error.context or "", error.problem or ""
    # An unclosed bracket or quote is noticed far below the line that needs the edit.
    unclosed = any(word in context for word in ("flow mapping", "flow sequence", "quoted", "simple key"))
    mark = error.context_mark if unclosed else error.problem_mark
    assert mark and error.problem_mark
    culprit = text[error.problem_mark.index : error.problem_mark.index + 1]
    if "nesting depth" in problem:
        return InputError(*_TOO_DEEP, Location(file, mark.line + 1))
    if text.startswith("```", error.problem_mark.index):
        problem, next_step = "``` marks a block of code in a document", "Remove such lines."
    elif culprit in ("`", "@", "%"):
        problem, next_step = f"a value cannot begin with {culprit}", _QUOTE_IT
    elif "alias" in context:
        problem, next_step = "a value cannot begin with *", _QUOTE_IT
    elif "flow" in context and culprit == "[":
        problem, next_step = "a value inside brackets holds a [", _QUOTE_IT
    elif "simple key" in context:
        next_step = "Write 'key: value', with a space after the colon."
    elif unclosed or "flow" in context:
        next_step = "Check the brackets, quotes and commas that begin on this line."
    else:
        next_step = "Check the indentation, and the ': ' after each key, here and on the line above."
    line = min(mark.line, text.rstrip().count("\n")) + 1
    return InputError(f"this is not valid YAML: {problem}", next_step, Location(file, line))


KeyPath = tuple[str | int, ...]
Forms = tuple[Any, ...]

# Top-level keys with this prefix are skipped, so that anchors have somewhere to live.
SCRATCH_PREFIX = "x-"

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9_]{1,30}")
_HEXADECIMAL = re.compile(r"0x[0-9a-fA-F]{1,16}")


@dataclass(slots=True)
class Place:
    """Where a value was written. A schema key is listed under every spelling that it has."""

    line: int | None
    children: dict[str | int, "Place"] = field(default_factory=dict)


class _Key(NamedTuple):
    name: str
    spellings: tuple[str, ...]
    forms: Forms


class _Entry(NamedTuple):
    key: Node
    value: Node


def about(path: KeyPath, cause: str) -> str:
    """The cause, after the key that it concerns: `features[0].bins: ...`."""
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
    return f"{name}: {cause}" if name else cause


def read_values(root: Node, model: type[BaseModel], file: str) -> tuple[Any, Place]:
    place = Place(None)
    if root.kind != "mapping" and not root.is_empty:
        next_step = "Check that this is the file that you meant."
        raise InputError("expected lines of 'key: value'", next_step, Location(file, root.line))
    return _Reader(file).value(root, (model,), (), place), place


def _origin(annotation: object) -> object:
    return get_origin(annotation)


def _forms(annotation: Any) -> Forms:
    """The alternatives that a type allows."""
    origin = _origin(annotation)
    if origin is Annotated:
        return _forms(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return tuple(form for option in get_args(annotation) for form in _forms(option))
    return (annotation,)


def _inner_forms(forms: Forms, container: type, position: int) -> Forms:
    matching = [form for form in forms if _origin(form) is container]
    return tuple(inner for form in matching for inner in _forms(get_args(form)[position]))


def _is_model(form: Any) -> bool:
    return _origin(form) is None and isinstance(form, type) and issubclass(form, BaseModel)


@cache
def _schema_keys(models: tuple[type[BaseModel], ...]) -> dict[str, _Key]:
    keys: dict[str, _Key] = {}
    for model in models:
        for attribute, info in model.model_fields.items():
            alias = info.validation_alias or attribute
            names = [str(name) for name in (alias.choices if isinstance(alias, AliasChoices) else [alias])]
            earlier = keys.get(names[0].lower())
            forms = (earlier.forms if earlier else ()) + _forms(info.annotation)
            keys.update({name.lower(): _Key(names[0], (*names, attribute), forms) for name in names})
    return keys


def _keys_of(forms: Forms) -> dict[str, _Key]:
    return _schema_keys(tuple(filter(_is_model, forms)))


class _Reader:
    def __init__(self, file: str) -> None:
        self._file = file

    def value(self, node: Node, forms: Forms, path: KeyPath, place: Place) -> Any:
        if node.kind == "mapping":
            return self._mapping(node, forms, path, place)
        if node.kind == "list":
            return self._list(node, forms, path, place)
        if not node.is_empty:
            return self._scalar(node, forms, path)
        if NoneType in forms or Any in forms:
            return None
        if all(_is_model(form) or _origin(form) is dict for form in forms):
            return {}
        raise self._error(place.line, path, "the value is missing", "Give one, or remove the line.")

    def _scalar(self, node: Node, forms: Forms, path: KeyPath) -> Any:
        if Verbatim in forms:
            return node.text
        text = node.text.strip()
        choices = [choice for form in forms if _origin(form) is Literal for choice in get_args(form)]
        for choice in choices:
            if str(choice).lower() == text.lower():
                return choice
        untyped = node.bare and (not forms or Any in forms)
        if text.lower() in _TRUTHS and (bool in forms or (untyped and text.lower() in ("true", "false"))):
            return _TRUTHS[text.lower()]
        if untyped or int in forms or float in forms:
            number = self._number(text, node, path)
            if isinstance(number, float) and number.is_integer() and int in forms and float not in forms:
                return int(number)
            if number is not None:
                return number
        if choices and str not in forms:
            raise self._error(node.line, path, f"'{text}' is not a choice", suggest(text, map(str, choices)))
        return text

    def _number(self, text: str, node: Node, path: KeyPath) -> int | float | None:
        if COMMA_NUMBER.fullmatch(text):
            if could_be_thousands(text):
                raise self._error(node.line, path, both_readings(text), "Write the one that you mean.")
            return float(text.replace(",", "."))
        if PLAIN_NUMBER.fullmatch(text):
            return int(text) if _INTEGER.fullmatch(text) else float(text)
        if text.lower().lstrip("+-") in (".inf", ".nan"):
            raise self._error(node.line, path, f"expected a finite number, not {text}", "Correct the value.")
        return int(text, 16) if _HEXADECIMAL.fullmatch(text) else None

    def _list(self, node: Node, forms: Forms, path: KeyPath, place: Place) -> list[Any]:
        item_forms = _inner_forms(forms, list, 0)
        if node.bare:
            self._refuse_split_calls(node, path)
            if float in item_forms:
                self._refuse_split_numbers(node, path, any_length=float in forms)
        items = []
        for index, item in enumerate(node.children):
            is_lone_key = item.kind == "mapping" and len(item.children) == 2 and item.children[1].is_empty
            if (
                is_lone_key
                and item.bare
                and str in item_forms
                and not _keys_of(item_forms).get(item.children[0].text)
            ):
                cause = f"without quotes, YAML reads {{{item.children[0].text}}} as a mapping"
                raise self._error(item.line, path, cause, "Put the whole text in quotes.")
            place.children[index] = Place(item.line)
            items.append(self.value(item, item_forms, (*path, index), place.children[index]))
        return items

    def _refuse_split_calls(self, node: Node, path: KeyPath) -> None:
        for item in node.children[:-1]:
            if item.bare and item.text.count("(") > item.text.count(")"):
                cause = f"inside brackets, YAML ends the expression '{item.text}' at its comma"
                raise self._error(item.line, path, cause, "Put the whole expression in quotes.")

    def _refuse_split_numbers(self, node: Node, path: KeyPath, *, any_length: bool) -> None:
        """YAML reads `[0,1, 0,02]` as four numbers, whereas `[0,1500]` is a range typed without a space."""
        pairs = list(pairwise(node.children))
        spaced_elsewhere = not all(left.touches(right) for left, right in pairs)
        for left, right in pairs:
            if left.touches(right) and _split_at_decimal_comma(left.text, right.text):
                leading_zero = re.match(r"0\d", right.text)
                if any_length or spaced_elsewhere or leading_zero:
                    cause = f"'{left.text},{right.text}' could be two values, or one with a decimal comma"
                    next_step = f"Write {left.text}.{right.text}, or put a space after the comma."
                    raise self._error(left.line, path, cause, next_step)

    def _mapping(self, node: Node, forms: Forms, path: KeyPath, place: Place) -> dict[Any, Any]:
        value_forms = _inner_forms(forms, dict, 1)
        schema = {} if value_forms else _keys_of(forms)
        key_forms = _inner_forms(forms, dict, 0) or (str,)
        values = {}
        for name, (key, value) in self._entries(node, schema, key_forms, path).items():
            child = place.children[name] = Place(key.line)
            if schema:
                known = schema[name.lower()]
                place.children.update(dict.fromkeys(known.spellings, child))
                value_forms = known.forms
                is_section = all(_is_model(form) or _origin(form) in (dict, list) for form in value_forms)
                if value.is_empty and is_section:
                    continue
            values[name] = self.value(value, value_forms, (*path, name), child)
        return values

    def _entries(
        self, node: Node, schema: dict[str, _Key], key_forms: Forms, path: KeyPath
    ) -> dict[Any, _Entry]:
        """A mapping's entries under their proper names, with merge keys resolved."""
        own: dict[Any, _Entry] = {}
        merged: dict[Any, _Entry] = {}
        if node.bare:
            self._refuse_split_calls(node, path)
        for key, value in _pairs(node):
            if key.kind != "scalar" or not key.text.strip():
                raise self._error(key.line, path, "a key must be a name", "Write 'name: value'.")
            if key.bare and key.text == "<<":
                for source in value.children if value.kind == "list" else [value]:
                    if source.kind != "mapping":
                        raise self._error(key.line, path, "'<<' merges only mappings", "Write '<<: *anchor'.")
                    for name, entry in self._entries(source, schema, key_forms, path).items():
                        merged.setdefault(name, entry)
            elif path or not key.text.lower().startswith(SCRATCH_PREFIX):
                name = self._schema_name(key, schema, path) if schema else self._scalar(key, key_forms, path)
                if first := own.get(name):
                    spelling = "" if first.key.text == key.text else f" as '{first.key.text}'"
                    cause = f"duplicate key '{key.text}', first given{spelling} on line {first.key.line}"
                    raise self._error(key.line, path, cause, "Remove or rename one of them.")
                own[name] = _Entry(key, value)
        return merged | own

    def _schema_name(self, key: Node, schema: dict[str, _Key], path: KeyPath) -> str:
        if known := schema.get(key.text.strip().lower()):
            return known.name
        next_step = suggest(key.text, dict.fromkeys(known.name for known in schema.values()))
        if ":" in key.text:
            next_step = "Put a space after the colon."
        elif homes := [known.name for known in schema.values() if key.text.lower() in _keys_of(known.forms)]:
            next_step = f"It belongs under '{homes[0]}': check its indentation."
        elif not next_step.startswith("Did you mean"):
            scratch = f", or begin it with '{SCRATCH_PREFIX}' if it only holds anchors" if not path else ""
            next_step += f" Check its indentation{scratch}."
        raise self._error(key.line, path, f"unknown key '{key.text}'", next_step)

    def _error(self, line: int | None, path: KeyPath, cause: str, next_step: str) -> InputError:
        return InputError(about(path, cause), next_step, Location(self._file, line))


def _split_at_decimal_comma(left: str, right: str) -> bool:
    ends_in_integer = re.search(r"(?<![\w.])\d+$", left[-40:])
    return bool(ends_in_integer and re.match(r"\d+(?![\d.])", right))


def _pairs(node: Node) -> Iterator[_Entry]:
    """Keys with their values. YAML reads `{a: 0,5}` as a second key, 5, that lacks a value: this mends it."""
    nodes = deque(node.children)
    while nodes:
        key, value = nodes.popleft(), nodes.popleft()
        lone_key_follows = node.bare and nodes and value.touches(nodes[0]) and nodes[1].is_empty
        if lone_key_follows and _split_at_decimal_comma(value.text, nodes[0].text):
            value = Node("scalar", value.line, f"{value.text},{nodes.popleft().text}", bare=True)
            nodes.popleft()
        yield _Entry(key, value)
