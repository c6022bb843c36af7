"""The manual's pages, taken apart into blocks, links and headings."""

import re
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("firmware-protocol/*.md"))]


class Block(NamedTuple):
    """```yaml world hall.yaml opens a block of the language yaml and the kind world, saved as hall.yaml.

    With a + after the name, it is added to the end of that file.
    """

    line: int
    language: str
    kind: str | None
    file: str | None
    text: str


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def _inline(page, *types):
    return [child for token in _tokens(page) for child in token.children or () if child.type in types]


def blocks(page):
    for token in _tokens(page):
        if token.type in ("fence", "code_block"):
            language, *words = token.info.split() or [""]
            kind, file = (next((w for w in words if ("." in w) == dot), None) for dot in (False, True))
            yield Block(token.map[0] + 1, language, kind, file, token.content)


def links(page):
    return [token.attrs.get("href") or token.attrs["src"] for token in _inline(page, "link_open", "image")]


def code_spans(page):
    return [token.content for token in _inline(page, "code_inline")]


def anchors(page):
    """As GitHub makes them from headings."""
    tokens = _tokens(page)
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
