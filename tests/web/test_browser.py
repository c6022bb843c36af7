"""Both pages in headless Chromium."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest

from robotd.compiler.questions import question_of
from robotd.daemon.control.client import ControlClient
from robotd.robot.devices import Control
from robotd.web.report.command import Report, report
from tests.conftest import ROOT
from tests.support.browser import CHROMIUM, Browser
from tests.support.dashboards import ENDING_A_SCRIPT, MARKUP, WITH_MARKUP, VirtualLoop, serving
from tests.support.live import COLD_PATIENCE_S, wait_for
from tests.support.recordings import LARGE, SMALL, Run

PICTURE = "document.querySelector('.demon canvas')?.toDataURL()"
FITS = "document.documentElement.scrollWidth <= innerWidth"
CUT_OFF = """[...document.querySelectorAll(".tile > *")]
    .some(e => e.scrollWidth > e.clientWidth || e.scrollHeight > e.clientHeight + 1)"""
SMALLEST_BUTTON = """Math.min(...[...document.querySelectorAll("button:not(.legend *, .name)")]
    .filter(e => e.checkVisibility()).flatMap(e => [e.offsetWidth, e.offsetHeight]))"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        (pytest.fail if os.environ.get("ROBOTD_REQUIRE_BROWSER") else pytest.skip)("chromium is not on PATH")
    with Browser(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def demo(tmp_path):
    """scripts/demo, in this test's Python environment."""
    shutil.copy(ROOT / "scripts" / "demo", tmp_path)
    (tmp_path / "environment").write_text(f"venv={shlex.quote(sys.prefix)}; prepare_environment() {{ :; }}")
    (tmp_path / "config.yaml").write_text(WITH_MARKUP)
    command = [tmp_path / "demo", tmp_path / "config.yaml", "--state-dir", tmp_path / "my state"]
    with (tmp_path / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=subprocess.PIPE, text=True)
    yield process
    process.terminate()
    process.communicate(timeout=COLD_PATIENCE_S)


def holds_no_markup(browser):
    return browser.run("document.images.length") == 0 and not browser.complaints()


def test_the_demo_shows_live_data_and_names_stay_text(browser, demo, tmp_path):
    url = demo.stderr.readline().split()[-1]
    browser.open(url)
    wait_for(lambda: browser.texts("#connection") == ["Live"], "the daemon", COLD_PATIENCE_S)
    wait_for(lambda: MARKUP in browser.texts("#predictions h3"), "the plots")
    for script in (PICTURE, "document.querySelector('.demon .value').textContent", "byId('map').toDataURL()"):
        seen = set()
        wait_for(lambda: seen.add(browser.run(script)) or len(seen) >= 3, f"changes in {script}")  # noqa: B023
    wait_for(lambda: {MARKUP, ENDING_A_SCRIPT} < set(browser.texts("#demons .name")), "the table")
    assert "true world" in browser.texts("#map-source")[0]
    assert browser.run("floorMap.world.obstacles.length") > 0
    with ControlClient(tmp_path / "my state", 60) as daemon:
        daemon.ask("pause")
    wait_for(lambda: "Paused" in browser.texts(".tile strong"), "the pause")
    assert holds_no_markup(browser)
    assert all(request.startswith((url, "data:")) for request in browser.requests())

    demo.terminate()
    demo.communicate(timeout=COLD_PATIENCE_S)  # The dashboard holds stderr open for as long as it lives.
    wait_for(lambda: browser.texts("#connection") == ["Offline"], "the page to notice")
    assert [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()][-1][
        "event"
    ] == "summary"
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", urlsplit(url).port)) != 0


def test_a_user_finds_a_demon_plots_it_and_keeps_the_page_through_a_restart(browser, tmp_path):
    loop = VirtualLoop(tmp_path, LARGE)
    wanted = "pool[pi=left,beta=0.03,z=random37]"
    with serving(tmp_path) as server:
        browser.open(server.url, width=390, dark=True)
        loop.run_until(lambda: browser.texts("#predictions h3"), "the plots")
        assert "Odometry" in browser.texts("#map-source")[0]
        browser.click("#search")
        browser.call("Input.insertText", text="LEFT 0.03 random37")
        loop.run_until(lambda: browser.texts("#demons .name") == [wanted], "the search")
        browser.click("#demons .name")
        value = "#predictions .demon:last-child .value"
        loop.run_until(
            lambda: wanted in browser.texts("#predictions h3") and browser.texts(value)[0] != "–", "its plot"
        )
        assert browser.run(FITS) and "random37" in browser.run("location.hash")

        loop.close()
        wait_for(lambda: browser.texts("#connection") == ["Waiting"], "the page to notice")
        loop = VirtualLoop(
            tmp_path,
            SMALL + "learners: {pick: {kind: automaton, reward: wheel_left}}\nbehavior: {policy: pick}",
        )
        loop.run_until(lambda: browser.texts("#learners h3") == ["pick"], "the next daemon")
        assert wanted not in browser.texts("#predictions h3")
        assert not browser.complaints()
        browser.open("data:text/html,")
    loop.close()


def test_the_report_stands_alone_and_names_stay_text(browser, tmp_path):
    run = Run(tmp_path, WITH_MARKUP).run(20)
    run.simulation.emulator.inject("silence,for_s=1")
    page = tmp_path / "report.html"
    report(Report(run.run(20).close().files, page, events=["wheel_left"]))
    browser.open(page.as_uri())
    for section in ("#predictions h3", "#curves .label", "#demons .name"):
        assert {MARKUP, ENDING_A_SCRIPT} < set(browser.texts(section))
    assert MARKUP in browser.texts("#events h3") and "stale sensors" in browser.texts("#faults .pill")

    for kind, across in (("Pressed", 0.2), ("Moved", 0.4), ("Released", 0.4)):
        browser.mouse(kind, "#predictions canvas", across)
    start, end = browser.run("timeAxis.range")
    assert 5 < start < 9 and 14 < end < 18
    wait_for(lambda: any(letter.isdigit() for letter in browser.texts("#predictions .value")[0]), "a readout")
    assert holds_no_markup(browser)
    assert {request for request in browser.requests() if not request.startswith("data:")} == {page.as_uri()}
    browser.resize(390, 800)
    assert browser.run(FITS)


def test_the_tiles_claim_nothing_that_is_not_seen(browser, tmp_path):
    def robot_is(words):
        return browser.texts(".tile strong")[:1] == [words]

    loop = VirtualLoop(tmp_path, SMALL + "behavior: {policy: forward}")
    with serving(tmp_path) as server:
        browser.open(server.url)
        loop.run_until(lambda: robot_is("Driving by itself"), "the drive")
        wait_for(lambda: set(browser.texts(".tile strong")) == {"Unknown"}, "the page to notice a hang")
        loop.run.simulation.emulator.inject("silence")
        loop.run_until(lambda: robot_is("Stop not confirmed"), "the doubt")
        assert "Lift the robot" in browser.texts(".tile p")[0]
        loop.close()
        wait_for(lambda: set(browser.texts(".tile strong")) == {"Unknown"}, "the page to notice the end")
        assert set(browser.texts(".readings .value")) == {"–"} and not browser.complaints()
        browser.open("data:text/html,")


def test_the_page_follows_its_address_and_keeps_rows_under_the_pointer(browser, tmp_path):
    def names():
        return browser.texts("#demons .name")

    def run_until_changed(selector):
        before = browser.texts(selector)
        loop.run_until(lambda: browser.texts(selector) != before, f"a change of {selector}")

    loop = VirtualLoop(tmp_path, LARGE)
    eight = [f"pool[pi=left,beta=0.1,z=random{number}]" for number in range(8)]
    with serving(tmp_path) as server:
        browser.open(f"{server.url}#demon=ahead")
        loop.run_until(lambda: browser.texts("#predictions h3") == ["ahead"], "the bookmark")
        browser.run(f"location.hash = '{urlencode({'demon': eight}, doseq=True)}'")
        loop.run_until(lambda: browser.texts("#predictions h3") == eight, "the changed address")
        loop.run_until(lambda: "ahead" in names(), "the table")
        browser.click("#demons .name")
        assert eight[0] in browser.texts("#notice")[0]
        loop.run_until(lambda: browser.texts("#predictions h3") == [*eight[1:], names()[0]], "the ninth")

        browser.click("#by-prediction")
        run_until_changed("#demons .name")
        browser.mouse("Moved", "#demons tr:nth-child(3)")
        loop.run_until(lambda: "held" in browser.texts("#found")[0], "the hold")
        held, top = names(), "Math.round(byId('demons').getBoundingClientRect().top)"
        place = browser.run(top)
        browser.run(f"toggle('demon', '{eight[1]}')")
        for _ in range(2):
            run_until_changed("#demons .prediction")
        assert names() == held and browser.run(top) == pytest.approx(place, abs=1)
        browser.mouse("Moved", "h1")
        run_until_changed("#demons .name")

        loop.step([Control("pause", ("user",))])
        loop.run_until(lambda: "Paused by a command" in browser.texts(".tile strong"), "the reason")
        assert browser.texts(".tile code") == ["robotd resume"] and "`" not in browser.texts("main")[0]
        for width in (1000, 390):
            browser.resize(width, 800)
            assert browser.run(FITS) and not browser.run(CUT_OFF)
        assert browser.run(SMALLEST_BUTTON) >= 44 and not browser.complaints()
        browser.open("data:text/html,")
    loop.close()


def test_sorting_finds_the_best_and_the_worst_of_a_weeded_pool(browser, tmp_path):
    def first_row_is(demon):
        return browser.texts("#demons .name")[:1] == [blueprint.catalog.name(demon)]

    def click_sorts(order):
        """A click can miss while the page is still filling in."""
        browser.click("#by-explained")
        return browser.run("document.querySelector('#by-explained').ariaSort") == order

    text = (ROOT / "config" / "weed.yaml").read_text()
    loop = VirtualLoop(tmp_path, text + "weeding: {round_s: 20}\n")
    agent = loop.core.agent
    blueprint = agent.blueprint
    for _ in range(600):
        loop.run.run(1)
        scored = np.count_nonzero(np.isfinite(agent.scoreboard.figures(blueprint.slot_of)[0]))
        if scored > 5 and (agent.weeding.verdicts < 0).any():
            break
    loop.run.step([Control("pause", ("user",))])
    loop.run.run(1)
    explained = agent.scoreboard.figures(blueprint.slot_of)[0]
    assert np.nanmax(explained) > 0.5 > np.nanmin(explained)
    with serving(tmp_path) as server:
        browser.open(server.url)
        loop.run_until(lambda: "Its last round" in browser.texts("#weeding")[0], "the pool")
        for order, pick in (("descending", np.nanargmax), ("ascending", np.nanargmin)):
            demon = int(pick(explained))
            loop.run_until(lambda: click_sorts(order), "the click")  # noqa: B023
            loop.run_until(lambda: first_row_is(demon), "the sorted table")  # noqa: B023
            assert browser.texts("#demons .question")[0] == question_of(blueprint, demon).caption
            shown = browser.texts("#demons .explained")[0].replace("−", "-").strip("< %")
            assert float(shown) == pytest.approx(max(100 * explained[demon], -999), abs=0.51)

        replaced = np.flatnonzero(agent.weeding.verdicts[blueprint.slot_of] < 0).tolist()
        asked = {blueprint.catalog.name(demon): question_of(blueprint, demon).caption for demon in replaced}
        wanted = {name: question for name, question in asked.items() if "static" in question}
        browser.click("#search")
        browser.call("Input.insertText", text="new STATIC")
        loop.run_until(lambda: f"of {len(wanted)} found" in browser.texts("#found")[0], "the search")
        found = dict(zip(browser.texts("#demons .name"), browser.texts("#demons .question"), strict=True))
        assert found and found.items() <= wanted.items()
        assert all(remark.startswith("new: the last was") for remark in browser.texts("#demons .remark"))
        assert not browser.complaints()
        browser.open("data:text/html,")
    loop.close()


def test_a_report_owns_up_to_losing_and_can_be_searched_sorted_and_zoomed(browser, tmp_path):
    ticks, page = np.arange(6000), tmp_path / "report.html"
    columns = np.column_stack([np.sin(ticks / 200), np.random.default_rng(0).normal(size=len(ticks))])
    np.savetxt(tmp_path / "log.csv", columns, "%.4f", ",", header="drift,hiss", comments="")
    (tmp_path / "ask.yaml").write_text(
        "features: [{tiles: {drift: [-1, 1]}, tilings: 1, bins: 2}]\nwatch: [a]\n"
        "demons: {a: {beta: 0.1, z: drift, rate: 0.001}, b: {beta: 0.2, z: drift, rate: 0.002},"
        " c: {beta: 0.1, z: hiss, rate: 0.9}}"
    )
    report(Report([tmp_path / "log.csv"], page, tmp_path / "ask.yaml"))
    browser.open(page.as_uri())
    assert browser.texts("#verdict strong")[0].startswith("Most demons lose to the present reading")
    assert browser.texts("#predictions h3") == ["a", "c"] and browser.texts("#demons .name")[-1] == "c"
    browser.click("#by-explained")
    wait_for(lambda: browser.texts("#demons .name")[0] == "c", "the worst first")
    browser.click("#search")
    browser.call("Input.insertText", text="Drift 0.05")
    wait_for(lambda: browser.texts("#demons .name") == ["b"], "the search")
    assert browser.texts("#curves h3")[:2] == ["0.05 s ahead", "0.1 s ahead"]
    browser.click("#curves [aria-label='Zoom in']")
    assert browser.run("curveAxis.range") == pytest.approx([18, 42])
    browser.resize(390, 800)
    assert browser.run(FITS) and browser.run(SMALLEST_BUTTON) >= 44 and holds_no_markup(browser)
