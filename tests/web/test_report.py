import contextlib
import os
import select
import signal

import numpy as np
import pytest

from robotd.compiler.questions import Question
from robotd.errors import InputError
from robotd.events import Event
from robotd.offline.replay import blocks
from robotd.offline.replay.command import Replay, replay
from robotd.robot.devices import Control
from robotd.web.report import charts as report_charts
from robotd.web.report import collect
from robotd.web.report.command import Report, report
from tests.support.dashboards import data_of, discounted_future, values_of
from tests.support.live import PATIENCE_S, Daemon, children
from tests.support.recordings import AGENT, SMALL, Run, rewrite

PERIOD_NS = 10_000_000


def made(inputs, folder, **options):
    report(Report(inputs, folder / "report.html", **options))
    return data_of(folder / "report.html")


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    run = Run(tmp_path_factory.mktemp("state")).run(12)
    run.simulation.emulator.inject("silence,for_s=1")
    run.run(8).reload(SMALL + "  late: {beta: 0.1, z: wheel_right}").run(5).close()
    return run.files


def test_its_lines_are_the_exported_predictions_and_the_defined_returns(recording, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_TICKS", 700)
    data = made(recording, tmp_path)
    replay(Replay(recording, export=tmp_path / "all.csv"))
    table = np.genfromtxt(tmp_path / "all.csv", delimiter=",", names=True, deletechars="")
    lines = {demon["name"]: demon["lines"] for demon in data["demons"]}
    assert data["ticks"] == len(table) and list(lines) == [
        "speed[beta=0.1]",
        "speed[beta=0.02]",
        "ahead",
        "late",
    ]
    for name, demon in lines.items():
        np.testing.assert_allclose(values_of(demon["prediction"])[-400:], table[name][-400:], atol=0.01)
    assert np.isnan(values_of(lines["late"]["prediction"])[:1900]).all()
    returns = values_of(lines["speed[beta=0.1]"]["return"])
    expected = discounted_future(table["wheel_left"][200:1200], 0.1, 200)
    np.testing.assert_allclose(returns[200 : 200 + len(expected)], expected, atol=0.02)
    assert np.isnan(returns[1200:1290]).all()

    known = np.isfinite(returns) & np.isfinite(table["wheel_left"])
    rows = {row["name"]: row for row in data["ranking"]}
    assert list(rows) == list(lines) and "wheel_right" in rows["late"]["question"]
    for key, ticks in (("whole", known), ("explained", known & (np.arange(len(known)) >= len(known) // 2))):
        explained = 1 - np.mean((table["speed[beta=0.1]"] - returns)[ticks] ** 2) / returns[ticks].var()
        assert rows["speed[beta=0.1]"][key] == pytest.approx(explained, abs=0.02)
    (fault,) = [row for row in data["faults"]["rows"] if row["kind"] == "stale_sensors"]
    assert fault["time"] == pytest.approx(12.1, abs=0.1) and fault["seconds"] > 0.8
    assert data["timing"] is None


def test_a_span_and_a_demon_that_a_reload_brought(recording, tmp_path):
    data = made(recording, tmp_path, demons=["late"], from_s=21, to_s=24)
    assert (data["span"], data["ticks"], data["faults"]["rows"]) == ([21, 24], 300, [])
    assert [demon["name"] for demon in data["demons"]] == ["late"]
    curve = data["demons"][0]["curve"]
    assert 21 <= curve["start"] <= 24 and np.isfinite(values_of(curve)[0])


def test_timing_is_what_the_loop_recorded(tmp_path):
    (file,) = Run(tmp_path).run(3).close().files
    rewrite(file, tick=lambda tick: tick._replace(work_us=7000 if tick.number == 150 else 200))
    timing = made([file], tmp_path)["timing"]
    assert (timing["p50"], timing["worst"], timing["missed"]) == (pytest.approx(0.2), 7, 0)
    assert np.argmax(values_of(timing["longest"])) == 15


def test_a_late_tick_is_no_missed_one():
    tick_times = collect.TickTimes(PERIOD_NS)
    for time_ms, synchronised in [(0, True), (19, False), (20, False), (51, False), (9000, True)]:
        tick_times.before(type("Tick", (), {"time_ns": time_ms * 10**6, "work_us": 1}), synchronised)
    assert tick_times.take()["missed"].tolist() == [0, 0, 0, 2, 0]


def test_predictions_are_averaged_around_the_events_of_a_table(tmp_path):
    phase = np.arange(6000) % 100
    rows = "".join(f"{at},{int(at in (80, 81, 83))}\n" for at in phase)
    (tmp_path / "log.csv").write_text(f"phase,bell\n{rows}")
    (tmp_path / "ask.yaml").write_text(
        "features: [{tiles: {phase: [0, 100]}, tilings: 4, bins: 25}]\n"
        "demons: {rings: {beta: 1 if bell else 0.1, z: bell, rate: 0.3}}"
    )
    data = made([tmp_path / "log.csv"], tmp_path, config=tmp_path / "ask.yaml", events=["bell"])
    assert data["events"][0]["count"] == 60 and data["events"][0]["times"][:2] == [0.8, 1.8]
    (around,) = data["demons"][0]["around"]
    rise = 0.9 ** np.arange(9, -1, -1)
    np.testing.assert_allclose(values_of(around["return"])[290:300], rise, atol=1e-3)
    np.testing.assert_allclose(values_of(around["prediction"])[290:298], rise[:8], atol=0.15)
    curve = values_of(data["demons"][0]["curve"])
    assert curve[-1] > max(curve[0], 0.8)
    (drawn,) = data["maps"]
    assert drawn["signals"] == ["phase"] and drawn["ranges"] == [[0, 99]]
    assert 74 < np.argmax(drawn["values"][0]) / len(drawn["values"][0]) * 99 < 83


def test_an_hour_of_the_most_lines_stays_small_and_keeps_its_spikes(tmp_path):
    question, spike = Question("", True, {"r": "r", "z": "z"}), np.zeros(360_000)
    spike[123_457] = 9
    with contextlib.ExitStack() as cleanup:
        stored = collect.TrackFiles(tmp_path, cleanup)
        stored.append(len(spike), {"prediction/d": 1, "r/d": 0, "z/d": spike, "beta/d": 0.5})
        charts = report_charts.Charts(stored, 0, 0.01)
        stride = charts.stride(dict.fromkeys(range(collect.MOST_PLOTTED), question))
        lines = charts.demon("d", question, stride)["lines"]
    assert collect.MOST_PLOTTED * sum(len(line["levels"]) for line in lines.values()) < 7e6
    assert values_of(lines["z"])[123_457 // stride] == 9


def test_a_flood_of_one_fault_hides_no_other():
    log = collect.FaultLog()
    for kind in ["noise"] * 2000 + ["ledge"]:
        log.add(Event("fault_began", "warning", {"fault": kind}), 0)
    summary = log.summary()
    assert summary["counts"] == [("noise", 2000), ("ledge", 1)]
    assert len(summary["rows"]) == collect.MOST_LISTED + 1 and summary["rows"][-1]["kind"] == "ledge"


def test_a_warning_may_name_demons_or_count_them():
    log = collect.FaultLog()
    for demons in (["a", "b"], {"a": 2.5}, 7):
        log.add(Event("odd", "warning", {"message": "Odd", "demons": demons}), 0)
    assert [row["message"] for row in log.summary()["rows"]] == ["Odd (a, b)", "Odd (a)", "Odd"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"demons": ["ahaed"]}, "Did you mean 'ahead'"),
        ({"events": ["bumpp"]}, "Did you mean 'bump'"),
        ({"from_s": 5, "to_s": 2}, "is empty"),
        ({"from_s": float("nan")}, "is empty"),
        ({"from_s": 500}, "earlier --from"),
    ],
)
def test_a_mistake_gets_a_message_and_no_file(recording, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        made(recording, tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_report_is_replaced(recording, tmp_path):
    assert [made(recording, tmp_path, to_s=seconds)["ticks"] for seconds in (1, 0.01)] == [100, 1]
    (tmp_path / "report.html").write_text("<p>My notes</p>")
    for output in (tmp_path / "report.html", recording[0]):
        before = output.read_bytes()
        with pytest.raises(InputError):
            report(Report(recording, output))
        assert output.read_bytes() == before


def test_a_fault_of_the_computer_is_listed_without_its_paths(tmp_path):
    run = Run(tmp_path).run(2)
    failed = Event("checkpoint_failed", "error", {"message": "No space left in /home/private"})
    run.recorder.note_faults([failed, Event("checkpoint", "info", {})])
    files = run.run(1).close().files
    (row,) = made(files, tmp_path)["faults"]["rows"]
    assert (row["kind"], row["level"], row["time"]) == ("checkpoint_failed", "error", 2)
    assert "private" not in (tmp_path / "report.html").read_text()


def test_a_live_run_records_the_death_of_a_side_process(tmp_path):
    with Daemon(tmp_path, "--sim") as daemon:
        daemon.wait_for_status(lambda status: status["learning"])
        os.kill(next(pid for pid, words in children(daemon.pid).items() if "notes" in words), signal.SIGKILL)
        daemon.wait_for_event("side_process_replaced")
    assert ("side_process_died", 1) in map(tuple, made([daemon.state_dir], tmp_path)["faults"]["counts"])


def test_a_demon_is_drawn_and_scored_on_its_last_question_only(tmp_path):
    text = AGENT + (
        "weeding: {round_s: 5}\n"
        "demons:\n"
        "  edited: {beta: 0.1, z: wall}\n"
        "  pool: {beta: 0.5, z: {random: 2, of: {cliff: [0, 1], wheel_drop: [0, 1]}}, weed: true}\n"
    )
    run = Run(tmp_path, text).run(1).reload(text.replace("z: wall", "z: wheel_left"))
    reloaded, changed = run.core.tick, []
    for _ in range(1500):
        run.step()
        changed += [run.core.tick - 1 for member, *_ in run.core.agent.notes.get("weeded", ()) if member]
    edited, _, weeded = made(run.close().files, tmp_path)["demons"]
    assert 100 <= np.isfinite(values_of(edited["lines"]["prediction"])).argmax() <= reloaded
    assert np.isfinite(values_of(weeded["lines"]["z"])).argmax() == changed[-1] + 1
    assert "asked from" in weeded["caption"]
    # Each of its targets is a constant, so only a score that mixes them sees any variance.
    assert weeded["standing"]["whole"] is None


def test_a_span_inside_a_fault_and_a_pause_lists_both_with_their_whole_lengths(tmp_path):
    run = Run(tmp_path).run(2)
    run.simulation.emulator.inject("lifted,for_s=5")
    run.run(30).step([Control("resume")])
    run.run(2).step([Control("pause")])
    files = run.run(3).close().files

    def listed(inputs=files, **span):
        faults = made(inputs, tmp_path, **span)["faults"]
        assert sum(times for _, times in faults["counts"]) == len(faults["rows"])
        return [(row["kind"], round(row["seconds"]), row["at_least"]) for row in faults["rows"]]

    assert listed() == [("lifted", 5, False), ("paused", 30, False), ("paused", 3, True)]
    assert listed(from_s=3, to_s=4) == [("lifted", 2, True), ("paused", 2, True)]
    assert made(files, tmp_path, from_s=3, to_s=4)["learning_share"] == 0
    replay(Replay(files, cut=tmp_path / "clip.mcap", from_s=3, to_s=4))
    assert listed([tmp_path / "clip.mcap"]) == [("lifted", 1, True), ("paused", 1, True)]


def test_a_run_that_was_killed_is_not_called_faultless(tmp_path):
    with Daemon(tmp_path, "--sim") as daemon:
        daemon.wait_for_status(lambda status: status["learning"] and status["uptime_s"] > 1)
        writer = next(pid for pid, words in children(daemon.pid).items() if "recording" in words)
        with os.fdopen(os.pidfd_open(writer)) as ended:
            os.kill(daemon.pid, signal.SIGKILL)
            assert select.select([ended], [], [], PATIENCE_S)[0]
    assert ["recording_cut", 1] in made([daemon.state_dir], tmp_path)["faults"]["counts"]
