"""The schedule, a port, the state files and the log, each by itself."""

import json
import os
import pty
import termios
import time
from concurrent.futures import ThreadPoolExecutor

from robotd.daemon import realtime
from robotd.daemon.ports.devices import SHORTEST_PULSE_NS, Port
from robotd.daemon.realtime import Schedule
from robotd.daemon.side_process import LogQueue
from robotd.daemon.state_files import read_hold, write_state_file
from robotd.events import Event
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
