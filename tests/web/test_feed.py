"""From the loop to what a page is told, on the virtual clock."""

import contextlib
import json
import socket

import numpy as np
import pytest

from robotd.daemon import telemetry
from robotd.processes import socket_address
from robotd.robot.devices import Control
from robotd.store.pieces import MAX_PIECE_BYTES, Inbox
from robotd.store.state_dir import TELEMETRY_SOCKET
from robotd.web.dashboard import mirror as history
from robotd.web.dashboard.mirror import Mirror
from tests.support.dashboards import VirtualLoop, discounted_future, unpacked
from tests.support.recordings import AGENT, LARGE, SMALL

SPEED = "speed[beta=0.1]"


def connect(state_dir):
    client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    with socket_address(state_dir / TELEMETRY_SOCKET) as address:
        client.connect(address)
    return client


def waiting_pieces(client):
    with contextlib.suppress(BlockingIOError):
        while piece := client.recv(MAX_PIECE_BYTES):
            yield piece


class Pair:
    """A loop and a mirror in lockstep."""

    def __init__(self, state_dir, text):
        self.state_dir, self.loop = state_dir, VirtualLoop(state_dir, text)
        self.client, self.inbox, self.mirror = connect(state_dir), Inbox(), None
        self.run(1)

    def run(self, seconds, controls=()):
        for tick in range(round(100 * seconds)):
            self.loop.step(() if tick else controls)
            for message in filter(None, map(self.inbox.take, waiting_pieces(self.client))):
                kind, head, body = telemetry.decode(message)
                if self.mirror:
                    self.mirror.take(kind, head, body)
                else:
                    self.mirror = Mirror(self.state_dir, head, body)
                if kind == "ticks":
                    self.client.send(self.mirror.request())

    def tracks(self, *demons):
        tracks = self.mirror.news("", 0, demons, ["wheel_left", "wheel_right"])["tracks"]
        return {key: self.placed(track) for key, track in tracks.items()}

    def placed(self, track, known=None):
        whole = np.full(self.mirror.history.end, np.nan)
        if known is not None:
            whole[: len(known)] = known
        values = unpacked(track[1])
        whole[track[0] : track[0] + len(values)] = values
        return whole


@pytest.fixture
def pair(tmp_path, request):
    pair = Pair(tmp_path, getattr(request, "param", SMALL))
    yield pair
    pair.client.close()
    pair.loop.close()


def test_the_true_return_is_the_discounted_future_of_the_sensor(pair):
    pair.run(10)
    tracks = pair.tracks(SPEED)
    expected = discounted_future(tracks["signal/wheel_left"], 0.1, 200)
    assert expected[200:].std() > 20
    np.testing.assert_allclose(tracks[f"return/{SPEED}"][200 : len(expected)], expected[200:], atol=0.01)
    assert np.isnan(tracks[f"return/{SPEED}"][-40:]).all()
    assert set(tracks["tick_ms"]) == {0.25}


def test_a_page_that_asks_for_news_ends_up_with_the_whole(pair):
    known, edition, since = {}, "", 0
    for _ in range(30):
        pair.run(0.2)
        news = pair.mirror.news(edition, since, [SPEED], [])
        assert ("about" in news) == (not edition)
        edition, since = news["edition"], news["end"]
        known = {key: pair.placed(track, known.get(key)) for key, track in news["tracks"].items()}
    assert len(unpacked(news["tracks"][f"return/{SPEED}"][1])) == 20
    whole = pair.tracks(SPEED)
    for key, values in known.items():
        # A return is sent once, when under 1% of it is still unknown.
        np.testing.assert_allclose(values, whole[key], atol=4 if key.startswith("return") else 0, err_msg=key)


@pytest.mark.parametrize(
    "pair", [AGENT + "demons: {ahead: {pi: forward, beta: 0.5, z: wheel_right}}"], indirect=True
)
def test_an_off_policy_return_is_shown_just_where_the_robot_kept_to_the_policy(pair):
    pair.run(20)
    tracks = pair.tracks("ahead")
    forward = tracks["action"] == pair.mirror.about["actions"].index("forward")
    known = np.isfinite(tracks["return/ahead"])
    # Seven ticks settle this return. A decision for another action among them spoils it.
    ticks = np.arange(200, len(forward) - 10)
    goes_on = np.array([forward[tick + 1 : tick + 8].all() for tick in ticks])
    strays = np.array([forward[tick] and not forward[tick + 1 : tick + 8].all() for tick in ticks])
    assert goes_on.any() and strays.any()
    assert known[ticks[goes_on]].all() and not known[ticks[strays]].any()


def test_no_return_reaches_across_a_pause(pair):
    pair.run(3)
    pair.run(1, [Control("pause", ("user",))])
    assert pair.mirror.status["hold"] == "user"
    pair.run(3, [Control("resume")])
    tracks = pair.tracks(SPEED)
    paused = np.flatnonzero(np.isnan(tracks[f"prediction/{SPEED}"][200:])) + 200
    assert 90 < len(paused) < 130
    returns = tracks[f"return/{SPEED}"]
    assert np.isnan(returns[paused[0] - 40 : paused[-1]]).all()
    assert np.isfinite(returns[[paused[0] - 50, paused[-1] + 5]]).all()


@pytest.mark.parametrize("pair", [LARGE], indirect=True)
def test_every_demon_arrives_in_slices_under_its_own_number(pair, monkeypatch):
    monkeypatch.setattr(telemetry, "DEMONS_PER_TICK", 50)
    pair.run(5)
    pair.run(2, [Control("pause", ("user",))])
    agent = pair.loop.core.agent
    scores = agent.scoreboard.figures(np.arange(agent.blueprint.n_demons))
    by_slot = np.array([agent.horde.predictions, agent.curiosity.progress, agent.curiosity.surprise, *scores])
    assert len(np.unique(by_slot[0])) > 100
    np.testing.assert_array_equal(pair.mirror.demon_table.columns, by_slot[:, agent.blueprint.slot_of])


@pytest.mark.parametrize("pair", [LARGE], indirect=True)
def test_browsers_cannot_make_the_loop_follow_more_than_its_bound(pair):
    names = [pair.mirror.demon_table.catalog.name(demon) for demon in range(100, 140)]
    shown = pair.mirror.news("", 0, [*names, "nobody"], [])["demons"]
    assert len(pair.mirror.followed) == telemetry.MOST_FOLLOWED
    assert shown[names[-1]] == {"crowded_out": True} and "nobody" not in shown
    pair.run(0.5)
    assert np.isfinite(pair.tracks(names[0])[f"prediction/{names[0]}"][-1])


def test_a_reload_keeps_the_past_of_unchanged_demons_only(pair):
    pair.run(2)
    edited = (
        AGENT
        + "demons: {new: {beta: 0.3, z: ir}, speed: {beta: [0.1], z: wheel_left}, ahead: {beta: 0.5, z: ir}}"
    )
    pair.loop.run.reload(edited)
    pair.run(1)
    tracks = pair.tracks(SPEED, "ahead", "new")
    for name, keeps_its_past in ((SPEED, True), ("ahead", False), ("new", False)):
        assert np.isfinite(tracks[f"prediction/{name}"][[200, -1]]).tolist() == [keeps_its_past, True]
    np.testing.assert_array_equal(tracks[f"z/{SPEED}"][-50:], tracks["signal/wheel_left"][-50:].astype("f4"))


def test_a_dashboard_that_stops_reading_is_hung_up_on_and_the_other_goes_on(pair, monkeypatch):
    monkeypatch.setattr(telemetry, "MAX_BACKLOG_BYTES", 20_000)
    with connect(pair.state_dir) as deaf:
        pair.run(15)
        assert 0 < sum(map(len, waiting_pieces(deaf))) < 1_000_000
        assert deaf.recv(1) == b""
    assert pair.mirror.history.end > 1550


def test_the_socket_takes_no_command_and_shrugs_off_nonsense(pair):
    nonsense = [json.dumps({"command": "pause"}).encode() + b"\n", b"x", b"\xff" * 5000]
    with connect(pair.state_dir) as client:
        for request in [*nonsense, telemetry.encode_request(1, [2**32 - 1, *[0] * 500])]:
            client.send(request)
        pair.run(1)
        inbox = Inbox()
        messages = [telemetry.decode(inbox.take(piece)) for piece in waiting_pieces(client)]
    latest = [head for kind, head, _ in messages if kind == "ticks"][-1]
    assert latest["demons"] == [0] * (telemetry.MOST_FOLLOWED - 1)
    assert latest["status"]["hold"] is None


def test_history_wraps_around(monkeypatch):
    monkeypatch.setattr(history, "HISTORY_TICKS", 5)
    past = history.History()
    past.append(3, {"old": 1, "kept": [0, 1, 2]})
    past.append(4, {"kept": [3, 4, 5, 6]})
    assert past.read("kept", past.start).tolist() == [2, 3, 4, 5, 6]
    np.testing.assert_array_equal(past.read("old", past.start), [1, *[np.nan] * 4])


@pytest.mark.parametrize("ticks", range(10))
def test_a_dashboard_may_leave_on_any_tick(pair, ticks):
    """One that has read everything leaves an end of file behind, and not an error."""
    pair.run(0.5)
    with connect(pair.state_dir) as leaving:
        for _ in range(30 + ticks):
            pair.run(0.01)
            list(waiting_pieces(leaving))
    end, told = pair.mirror.history.end, len(pair.loop.run.events)
    pair.run(1)
    assert pair.mirror.history.end == end + 100
    assert "dashboard_dropped" not in [event.name for event in pair.loop.run.events[told:]]


def test_a_fault_in_a_feed_costs_the_dashboard_its_connection_and_the_robot_nothing(pair, monkeypatch):
    monkeypatch.setattr(telemetry, "encode", lambda *_: 1 / 0)
    for _ in range(20):
        pair.loop.step()
    with connect(pair.state_dir):
        for _ in range(10):
            pair.loop.step()
    dropped = [event for event in pair.loop.run.events if event.name == "dashboard_dropped"]
    assert ["ZeroDivisionError" in event.fields["traceback"] for event in dropped] == [True, True]
    with pytest.raises(ConnectionError):
        pair.client.send(pair.mirror.request())
    assert pair.loop.core.learning


def test_a_reading_that_has_not_arrived_is_a_gap(pair):
    speeds = pair.tracks()["signal/wheel_left"]
    assert np.isnan(speeds[0]) and np.isfinite(speeds[-1])
