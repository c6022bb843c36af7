import importlib
import re
from urllib.parse import unquote

import pytest

from robotd.cli.main import VERBS
from robotd.errors import InputError
from tests.conftest import ROOT
from tests.docs.commands import parser_of
from tests.docs.pages import PAGES, Block, anchors, blocks, code_spans, links
from tests.docs.reader import Reader

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture
def reader(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("page"))
    with Reader() as reader:
        yield reader


@each_page
def test_every_block_works(page, reader):
    for block in blocks(page):
        try:
            reader.follow(block)
        except Exception as error:
            error.add_note(f"in the block at {page}:{block.line}")
            raise


@pytest.mark.parametrize(
    ("language", "text", "kind", "message"),
    [
        ("sh", "robotd check config/nothing.yaml", AssertionError, "cannot read the file"),
        ("sh", "robotd run --sim --fats", AssertionError, "No such option"),
        ("sh", "scripts/benchmark emulator --nonsense", AssertionError, "has no option --nonsense"),
        ("sh", "scripts/experiment nothing", ImportError, "scripts.experiments.nothing"),
        ("sh", "cat nothing.txt", AssertionError, "No such file"),
        ("sh", "rm -r config", AssertionError, "how to test"),
        ("yaml", "demons: {a: {beta: 0.1, z: bmp}}", InputError, "Did you mean 'bump'"),
        ("python", "from robotd.api import nothing", ImportError, "cannot import name 'nothing'"),
        ("", "robotd check", AssertionError, "name a known language"),
    ],
)
def test_a_wrong_block_fails(reader, language, text, kind, message):
    with pytest.raises(kind, match=message):
        reader.follow(Block(1, language, None, None, text))


@each_page
def test_every_link_leads_somewhere(page):
    for link in links(page):
        if not re.match(r"https?://", link):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


@each_page
def test_the_commands_and_files_in_the_prose_exist(page):
    assert not re.search(r"\bFIG(URES?|\d)\b", page.read_text())
    for span in code_spans(page):
        if command := re.match(r"robotd ([a-z]+)\b", span):
            assert command[1] in VERBS, span
            assert set(re.findall(r"--[\w-]+", span)) <= options_of(command[1]), span
        elif path := re.match(
            r"(robotd|config|scripts|tests|docs|systemd|firmware-protocol)/[a-z\d_./-]*(?= |$)", span
        ):
            assert (ROOT / path[0]).exists(), span


def options_of(verb):
    parameters = parser_of(verb).params
    return {"--help", *(name for option in parameters for name in (*option.opts, *option.secondary_opts))}


def test_the_readme_leads_to_every_page():
    assert {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/*.md")} <= set(links(ROOT / "README.md"))


def test_the_tour_names_code_that_exists_and_every_package():
    text = (ROOT / "docs/contributing.md").read_text()
    named = re.findall(r"\[`([\w.]+)`\]\(\.\./(robotd/[\w/]+)\.py\)", text)
    assert named
    for name, module in named:
        found = importlib.import_module(module.replace("/", "."))
        for part in name.split("."):
            found = getattr(found, part)
    for package in ROOT.glob("robotd/*/__init__.py"):
        assert f"`{package.parent.name}`" in text
