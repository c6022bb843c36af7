"""The daemon's plumbing, piece by piece."""

import json
import os
import pty
import socket
import subprocess
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from robotd.cli.control import last_key
from robotd.daemon import realtime
from robotd.daemon.control_client import ControlClient, NotRunningError, connect
from robotd.daemon.control_server import MAX_CLIENTS, ControlServer, RequestHandler, StartupHandler
from robotd.daemon.ports.devices import SHORTEST_PULSE_NS, Port
from robotd.daemon.realtime import Schedule
from robotd.daemon.side_process import LogQueue
from robotd.daemon.state_files import read_hold, write_state_file
from robotd.events import Event
from robotd.processes import socket_address
from robotd.robot.devices import Control
from robotd.store import state_dir
from robotd.store.state_dir import CONTROL_SOCKET
from tests.support.live import wait_for

MS = 1_000_000


def test_lateness_never_adds_up_and_whole_lost_periods_are_counted():
    schedule = Schedule(0, 10 * MS, seconds=0.1)
    wakings_ms = [0, 19, 20, 65, 70, 80, 90]
    assert [schedule.begin_tick(at * MS) for at in wakings_ms] == [0, 0, 0, 3, 0, 0, 0]
    assert schedule.next_due_ns == 100 * MS
    assert schedule.finished


def test_learning_gets_its_budget_but_never_the_end_of_the_tick():
    schedule = Schedule(0, 10 * MS, seconds=None)
    schedule.begin_tick(0)
    assert schedule.learning_deadline_ns(1 * MS, 6 * MS) == 7 * MS
    assert schedule.learning_deadline_ns(8 * MS, 6 * MS) == 9 * MS


def test_refusals_make_a_single_warning():
    assert realtime.refusals(priority=True, locked=True) == []
    (warning,) = realtime.refusals(priority=False, locked=False)
    assert "real-time priority and locked memory" in warning.fields["message"]


def test_brc_is_never_low_for_a_short_pulse_and_stays_put_on_closing():
    _master, slave = pty.openpty()
    settings = termios.tcgetattr(slave)
    settings[2] |= termios.HUPCL
    termios.tcsetattr(slave, termios.TCSANOW, settings)
    moves = []
    port = Port("base", os.ttyname(slave), 115200, lambda _: None, lambda _line, low: moves.append(low))
    port.open_now(0)  # Which pulls the pin low.

    def moves_by(now_ns):
        port.read(now_ns)
        port._thread.submit(int).result()
        return moves

    assert SHORTEST_PULSE_NS > 500 * MS
    assert moves_by(SHORTEST_PULSE_NS - 1) == []
    assert moves_by(SHORTEST_PULSE_NS) == [False]
    port.set_brc(low=True)
    assert moves_by(1000 * MS) == [False, True]
    port.set_brc(low=False)
    assert moves_by(1100 * MS) == [False, True]
    assert moves_by(1000 * MS + SHORTEST_PULSE_NS) == [False, True, False]
    port.close()
    assert not termios.tcgetattr(slave)[2] & termios.HUPCL


def test_the_last_bytes_leave_at_the_bases_own_rate_in_the_middle_of_a_search():
    master, slave = pty.openpty()
    port = Port("base", os.ttyname(slave), 115200, lambda _: None)
    port.open_now(0)
    port.set_baud(300)
    assert port.write_last(b"stop")
    assert (termios.tcgetattr(slave)[5], os.read(master, 9)) == (termios.B115200, b"stop")
    port.close()


def test_a_port_that_takes_no_more_bytes_is_lost_rather_than_waited_for():
    _master, slave = pty.openpty()
    changes = []
    port = Port("base", os.ttyname(slave), 115200, changes.append)
    port.open_now(0)
    for _ in range(1000):
        port.write(bytes(1000))
    assert changes[1:] == [None] and "takes no more bytes" in port.complaint
    port.close()


@pytest.fixture
def handler(tmp_path):
    server = ControlServer(tmp_path)
    yield RequestHandler(server, lambda: {"padding": "x" * 5000}, [])
    server.close()


def caller(folder):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(60)
    with socket_address(folder / CONTROL_SOCKET) as address:
        client.connect(address)
    return client


def test_idle_and_deaf_clients_neither_block_the_loop_nor_lock_out_a_pause(handler, tmp_path):
    idle = []
    for _ in range(2 * MAX_CLIENTS):
        idle.append(caller(tmp_path))
        handler.serve()
    idle[-1].sendall(b'{"command": "status"}\n' * 1000)  # It never reads the replies.
    idle[-2].sendall(b'{"command": "sta')
    for _ in range(1100):
        handler.serve()
    with caller(tmp_path) as hasty:
        hasty.sendall(b'{"command": "pause"}\n')
    handler.serve()
    assert handler.take_controls() == [Control("pause", ("user",))]


@pytest.mark.parametrize("line", [b'{"command": "resume"}', b'{"command": "drive", "left": 99, "right": 99}'])
def test_a_request_whose_client_gave_up_on_a_hung_loop_moves_nothing(handler, tmp_path, line):
    with caller(tmp_path) as client:
        client.sendall(line + b"\n")
    handler.serve()
    assert handler.take_controls() == []
    with caller(tmp_path) as client:
        client.sendall(line + b"\n")
        handler.serve()
    assert len(handler.take_controls()) == 1


def test_a_pause_during_the_warm_up_cancels_an_earlier_resume_and_later_requests_await_the_loop(tmp_path):
    server = ControlServer(tmp_path)
    startup = StartupHandler(server, tmp_path / "no such folder" / "hold", None)
    with closing(server), closing(startup), caller(tmp_path) as client, client.makefile() as replies:
        client.sendall(b'{"command": "resume"}\n{"command": "pause"}\n{"command": "status"}\n')
        assert "warming up" in json.loads(replies.readline())["error"]
        assert "error" not in json.loads(replies.readline())
        wait_for(lambda: startup._waiting, "the request to be read")
        held, requests = startup.hand_over()
    assert (held, [request.fields for request in requests]) == ("user", [{"command": "status"}])


@pytest.mark.parametrize(
    "line",
    [b"\xff", b"[" * 3000, b"[]", b'{"command": []}', b'{"command": "drive", "left": NaN, "right": 1e999}'],
)
def test_a_bad_request_gets_an_error_and_moves_nothing(handler, tmp_path, line):
    with caller(tmp_path) as client:
        client.sendall(line + b"\n")
        handler.serve()
        assert "error" in json.loads(client.recv(4096))
    assert handler.take_controls() == []


def test_a_user_finds_the_service_without_flags_but_never_runs_in_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(state_dir, "SERVICE_STATE_DIR", tmp_path)
    with pytest.raises(NotRunningError):
        connect(None)
    server = ControlServer(tmp_path)
    with connect(None) as client:
        assert isinstance(client, ControlClient) and client.state_dir == tmp_path
    server.close()
    assert state_dir.own_state_dir(None) == tmp_path / "home" / "robotd"


def test_a_hold_outlives_a_cut_write(tmp_path):
    file = tmp_path / "hold"
    assert read_hold(file) is None
    for reason in ("overcurrent", "ledge"):
        assert write_state_file(file, reason) == []
        assert read_hold(file) == reason
    file.write_bytes(b"")
    assert read_hold(file) == "user"


def test_a_note_that_is_right_already_is_left_alone_since_it_may_be_another_users(tmp_path):
    (hold := tmp_path / "hold").write_text("user\n")
    os.utime(hold, (0, 0))
    assert write_state_file(hold, "user") == []
    assert hold.stat().st_mtime == 0


def test_a_long_wait_is_logged_while_it_lasts(capfd):
    with ThreadPoolExecutor(1) as background:
        log = LogQueue(background)
        with log.while_waiting("warming_up", "Compiling.", every_s=0.05):
            wait_for(lambda: "Compiling." in capfd.readouterr().out, "a reminder")
        log.close()


def test_a_blocked_log_keeps_the_newest_events_and_counts_the_rest():
    reader, writer = os.pipe()
    real_stdout = os.dup(1)
    os.dup2(writer, 1)
    with ThreadPoolExecutor(2) as threads, os.fdopen(reader) as lines:
        try:
            log = LogQueue(threads)
        finally:
            os.dup2(real_stdout, 1)
            os.close(writer)
        for number in range(10_000):
            log.add([Event("tick", "info", {"number": number})])
            log.poll(time.monotonic_ns())
        reading = threads.submit(lambda: [json.loads(line) for line in lines])
        wait_for(log._flush, "the backlog to drain")
        log.close()
        events = reading.result()
    numbers = [event["number"] for event in events if event["event"] == "tick"]
    dropped = sum(event["count"] for event in events if event["event"] == "logs_dropped")
    assert numbers == sorted(numbers) and numbers[-1] == 9999
    assert dropped == 10_000 - len(numbers) > 0


@pytest.mark.parametrize(
    ("typed", "key"),
    [(b"wwwa", b"a"), (b"\x1b[A", b"w"), (b"\x1bOD", b"a"), (b"W", b"w"), (b"qw", b"q"), (b"\x1b[3~", None)],
)
def test_the_newest_key_counts(typed, key):
    assert last_key(typed) == key


def test_robotd_stop_loads_no_numerical_code(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "robotd", "stop", "--state-dir", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "serial" in loaded and not loaded & {"numpy", "numba", "structlog"}
    assert result.returncode == 1 and "nothing was stopped" in result.stderr


@pytest.mark.parametrize("loading", ["typer", "robotd.cli.control"])
def test_ctrl_c_while_a_command_loads_gives_no_traceback(loading):
    script = f"""
import runpy, sys

class CtrlC:
    def find_spec(name, *_):
        if name == {loading!r}:
            raise KeyboardInterrupt

sys.meta_path.insert(0, CtrlC)
runpy.run_module("robotd")
"""
    done = subprocess.run([sys.executable, "-c", script, "status"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.parametrize("afterwards", ["time.sleep(600)", "raise RuntimeError"])
def test_ctrl_c_in_a_callback_of_the_compiler_still_ends_the_command(afterwards):
    script = f"""
import ctypes, runpy, signal, time
import robotd.cli.control

def command():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    {afterwards}

robotd.cli.control.status_command = command
runpy.run_module("robotd")
"""
    command = [sys.executable, "-c", script, "status"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (130, "")
