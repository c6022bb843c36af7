"""YAML text to a tree of uninterpreted text with line numbers, within stated limits."""

import re
from dataclasses import dataclass, field
from typing import Literal

import yaml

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
                raise self._error(cause, suggest(str(event.anchor), self._anchors))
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
