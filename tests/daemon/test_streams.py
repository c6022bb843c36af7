"""The socket's requests for programs, served by hand on the virtual clock, to clients with bare sockets."""

import json
import socket
import stat
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from robotd import api
from robotd.compiler import build
from robotd.daemon.control.server import MAX_CLIENTS, ControlServer
from robotd.daemon.control.streams import MOST_STREAMS
from robotd.daemon.loop import Loop
from robotd.processes import socket_address
from tests.support.recordings import Run

CONFIG = """
inputs: {treat: {pulse: true}, mood: {}}
signals: {speed: (wheel_left + wheel_right) / 2}
features: [{tiles: {speed: [-200, 200], mood: [0, 1]}, tilings: 2, bins: 3}]
watch: []
demons:
  soon: {beta: {from: 0.1, to: 0.01, count: 40}, z: [speed, wall]}
"""


class Served(Run):
    """The loop's own handlers, in the loop's order."""

    def __init__(self, folder, text=CONFIG):
        super().__init__(folder, text)
        self.server = ControlServer(folder)
        stand_in = SimpleNamespace(request=None)
        services = SimpleNamespace(startup=self, reloader=stand_in)
        loop = type("BareLoop", (Loop,), {"status": lambda loop: loop.core.status()})(self.core, services, [])
        self.handler, self.streams, self.clients = loop.handler, loop.streams, []
        self.run(2)

    def step(self, controls=(), limit=None):
        reloading, self.reloading = self.reloading, None
        super().step([*controls, *self.handler.take_controls()], limit)
        self.streams.send_tick(self.simulation.time_ns)
        self.handler.serve()
        self.reloading = None if not reloading or reloading.advance(deadline_ns=0) else reloading
        self.streams.prepare()

    def client(self):
        self.clients.append(Client(self))
        return self.clients[-1]

    def stream(self, *names):
        client = self.client()
        client.names = client.ask(command="stream", names=names)["names"]
        return client


class Client:
    def __init__(self, daemon):
        self.daemon, self.socket, self.unread = daemon, socket.socket(socket.AF_UNIX), b""
        with socket_address(daemon.state_dir / "control.sock") as address:
            self.socket.connect(address)
        self.socket.setblocking(False)

    def send(self, **request):
        self.socket.sendall(json.dumps(request).encode() + b"\n")

    def ask(self, **request):
        self.send(**request)
        for _ in range(500):
            self.daemon.step()
            if lines := self.lines(1):
                return lines[0]
        raise AssertionError("no reply")

    def lines_after(self, seconds):
        self.daemon.run(seconds)
        return self.lines()

    def lines(self, most=-1):
        try:
            while data := self.socket.recv(1 << 20):
                self.unread += data
        except (BlockingIOError, ConnectionResetError):
            pass
        *lines, self.unread = self.unread.split(b"\n", most)
        return [json.loads(line, parse_constant=pytest.fail) for line in lines]


@pytest.fixture
def daemon(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "CACHED_BYTES", 0)  # So most banks are late.
    daemon = Served(tmp_path)
    yield daemon
    for client in daemon.clients:
        client.socket.close()
    daemon.streams.close()
    daemon.server.close()


def test_late_demons_are_streamed_on_time_as_a_replay_gives_them_and_are_late_again_afterwards(daemon):
    horde = daemon.core.agent.horde
    late = horde.late
    both = daemon.stream("soon"), daemon.stream("speed", "wheel_l*t", "soon")
    assert late > 40 and horde.late == 0
    both[0].socket.close()
    lines = both[1].lines_after(1)
    assert horde.late == 0
    both[1].socket.close()
    assert daemon.run(0.3).core.agent.horde.late == late and not len(daemon.streams)

    assert api.verify(daemon.close().files)["verified"] == "exact"
    replayed, ticks = api.load_recording(daemon.files), [line["tick"] for line in lines]
    assert len(both[1].names) == 82 and ticks == list(range(ticks[0], ticks[0] + len(ticks)))
    for name, values in zip(
        both[1].names, zip(*(line["values"] for line in lines), strict=True), strict=True
    ):
        kind, series = (np.float32, replayed.predictions) if "soon" in name else (float, replayed.signals)
        np.testing.assert_array_equal(np.array(values, kind), series[name][ticks])


def test_a_value_that_is_not_of_this_tick_is_null(daemon):
    stream, setter = daemon.stream("wheel_left", "speed", "soon"), daemon.client()

    def known(after_s):
        return [value is not None for value in stream.lines_after(after_s)[-1]["values"]]

    daemon.step(limit=daemon.core.agent.horde.full_limit // 2)
    assert sum(known(0)[2:]) == 80 - daemon.core.agent.horde.skipped == 40
    setter.ask(command="set", values={"mood": None})
    assert known(0.02) == [True, True] + [False] * 80
    setter.ask(command="set", values={"mood": 1})
    assert all(known(0.02))
    setter.ask(command="pause")
    assert known(0.02) == [True] + [False] * 81


def test_a_slow_reader_is_told_what_it_missed_even_at_the_end(daemon):
    stream = daemon.stream("soon")
    lines = stream.lines_after(4)
    daemon.run(4).streams.close()
    *ticks, last = lines + stream.lines()
    gaps = [after["tick"] - before["tick"] - 1 for before, after in pairwise(ticks)]
    assert [line["missed"] for line in ticks[1:]] == gaps and max(gaps) > 100
    assert "end" in last and last["missed"] == daemon.core.tick - 1 - ticks[-1]["tick"] > 100


def test_a_stream_follows_its_names_through_a_reload_and_fails_without_one(daemon):
    kept, lost = daemon.stream("mood", "soon[beta=0.1,z=speed]"), daemon.stream("soon[beta=0.1,z=wall]")
    daemon.client().ask(command="set", values={"mood": 1})
    daemon.reload(CONFIG.replace("[speed, wall]", "[bump, speed]").replace("treat:", "new: {}, treat:")).run(
        0.1
    )
    lines, agent = kept.lines(), daemon.core.agent
    slot = agent.blueprint.slot_of[agent.blueprint.catalog.find(kept.names[1])]
    assert lines[-1]["values"] == [1, pytest.approx(agent.horde.predictions[slot])]
    assert "a reload has removed 'soon[beta=0.1,z=wall]'" in lost.lines()[-1]["error"]


def test_pulses_count_once_whether_or_not_their_senders_stay_and_idle_clients_displace_no_stream(daemon):
    stream = daemon.stream("treat")
    for _ in range(2 * MAX_CLIENTS):
        daemon.client().ask(command="status")
    for client in (daemon.client(), hasty := daemon.client()):
        for _ in range(10):
            client.send(command="set", values={"treat": 1})
    hasty.socket.sendall(b'{"command": "set", "values": {"treat": 1}}')  # as printf sends it
    hasty.socket.close()
    daemon.run(0.3)
    assert sum(line["values"][0] for line in stream.lines()) == 21


def test_a_stop_holds_against_a_program_that_goes_on_driving(daemon):
    program, person, truth = daemon.client(), daemon.client(), daemon.simulation.emulator.truth

    def drive():
        reply = program.ask(command="drive", left=-400.0, right=400)
        daemon.run(0.1)
        return "error" not in reply, truth.commanded

    assert drive() == (True, (-300, 300))  # the speed cap
    person.ask(command="pause")
    assert drive() == (False, (0, 0))
    program.ask(command="pause")
    assert drive() == (True, (-300, 300))
    daemon.run(0.15)
    assert truth.commanded == (-300, 300)
    daemon.run(0.1)
    assert truth.commanded == (0, 0)
    drive()
    daemon.simulation.emulator.press("clean")
    daemon.run(0.1)
    assert drive() == (False, (0, 0))
    person.ask(command="resume")
    program.send(command="pause")  # on one tick
    person.send(command="pause")
    daemon.run(0.5)
    program.lines()
    assert drive() == (False, (0, 0))


def test_bad_requests_are_refused_whole_and_only_the_user_and_group_may_connect(daemon):
    assert stat.S_IMODE((daemon.state_dir / "control.sock").stat().st_mode) == 0o660
    values = [None, {}, [1], {"treat": None}, {"treat": 1, "mud": 1}]
    values += [{"treat": 1, "mood": bad} for bad in ("1", [1], float("inf"), float("nan"), 10**400)]
    names = [
        None,
        [],
        "soon",
        [1],
        ["sun"],
        ["soon[beta=3]"],
        ["z*"],
        ["[" * 5000],
        ["song_number"],
        ["x" * 70_000],
    ]
    for request in [
        *({"command": "set", "values": each} for each in values),
        *({"command": "stream", "names": each} for each in names),
    ]:
        assert daemon.client().ask(**request)["invalid"], request
        assert not daemon.handler.controls and not len(daemon.streams)
    assert daemon.run(0.02).core.inputs.snapshot() == {"values": {}, "since_ns": {}, "waiting": {}}
    for _ in range(MOST_STREAMS):
        daemon.stream("bump")
    assert "are open already" in daemon.client().ask(command="stream", names=["bump"])["error"]
