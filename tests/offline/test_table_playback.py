from itertools import pairwise

import numpy as np
import pytest

from robotd.config.loader import PACKAGED, load_config, parse_config
from robotd.errors import InputError
from robotd.offline.replay.table import TablePlayback
from robotd.store.table.log import TableOptions
from tests.support.replays import played

ON_POLICY = """
signals: {doubled: 2 * `Left Speed`}
features: [{tiles: {Left Speed: [0, 1]}, tilings: 1, bins: 2}]
demons: {next: {beta: 1, z: doubled, rate: 0.5}}
"""
OFF_POLICY = """
features: [{tiles: {lit: [0, 1]}, tilings: 1, bins: 2}]
demons: {waiting: {pi: [press, wait], beta: 0.5, z: lit, rate: 0.1}}
"""


@pytest.fixture
def open_table(tmp_path):
    def write_and_open(text, config, **options):
        (tmp_path / "log.csv").write_text(text)
        return TablePlayback(tmp_path / "log.csv", parse_config(config, "c.yaml"), TableOptions(**options))

    return write_and_open


def predictions(playback):
    """By tick and demon."""
    return np.column_stack(list(played(playback).predictions.values()))


def true_returns(z, beta):
    returns = np.tile(z[-1], (len(z), 1))
    for tick in reversed(range(len(z) - 1)):
        returns[tick] = beta * z[tick + 1] + (1 - beta) * returns[tick + 1]
    return returns


def test_one_pass_over_a_real_log_predicts_its_rangers(shared):
    log = shared / "data/critterbot/wandering.crtrlog"
    rangers = [f"IRDistance{number}" for number in range(10)]
    columns = np.genfromtxt(log, names=True, usecols=rangers)
    readings = np.column_stack([columns[name] for name in rangers])
    playback = TablePlayback(log, load_config(PACKAGED / "critterbot.yaml"))
    learned = predictions(playback)
    assert len(learned) == len(readings) == 9999
    for beta, target in ((0.1, 0.85), (0.02, 0.6)):
        # The last returns reach beyond the log.
        judged = slice(len(readings) // 2, -round(5 / beta))
        demons = [
            playback.blueprint.catalog.find(f"ranger[horizon_s={0.01 / beta:.3g},z={name}]")
            for name in rangers
        ]
        returns = true_returns(readings, beta)[judged]
        explained = 1 - np.mean((learned[judged][:, demons] - returns) ** 2, axis=0) / returns.var(axis=0)
        assert np.median(explained) >= target
    by_present_reading = 1 - np.mean((readings[judged] - returns) ** 2, axis=0) / returns.var(axis=0)
    assert np.median(explained) > np.median(by_present_reading)  # at the longer time scale


def test_columns_are_signals_and_unused_text_does_no_harm(open_table):
    playback = open_table("note;LEFT SPEED;Volts\n" + "off;0;14,5\non;1;?\n" * 30, ON_POLICY)
    assert playback.signal_names == ("Left Speed", "Volts", "doubled")
    run = played(playback)
    history = np.column_stack([*run.signals.values(), *run.predictions.values()])
    np.testing.assert_allclose(history[-2:], [[0, 14.5, 0, 2], [1, np.nan, 2, 0]], atol=1e-3)
    assert run.events == []


def test_a_missing_value_is_reported_and_never_learned(open_table):
    playback = open_table("t,Left Speed\n" + "0,1\n0,1\n0,\n" * 30, ON_POLICY)
    run = played(playback)
    assert run.predictions["next"][-2] == pytest.approx(2, abs=1e-3)
    [warning] = [event.fields for event in run.events if event.name == "table_values_missing"]
    assert (warning["rows"], warning["first_line"]) == (30, 4)


def test_off_policy_demons_learn_from_actions_and_their_probabilities(open_table):
    """A press lights a lamp for a tick, so always pressing is worth 1 and always waiting 0."""
    presses = np.random.default_rng(0).random(6000) < 0.3
    rows = [f"{int(lit)},{'Press' if now else 'wait'},0.7,0.3\n" for lit, now in pairwise(presses)]
    playback = open_table("lit,Action,b_wait,B_PRESS\n" + "".join(rows), OFF_POLICY)
    learned = predictions(playback)[-500:]
    pressed = presses[-500:]
    assert learned[pressed, 0].mean() == pytest.approx(1, abs=0.02)
    assert learned[~pressed, 1].mean() == pytest.approx(0, abs=0.02)


def test_a_header_in_words_reads_like_one_with_underscores(open_table):
    rows = "0,go_on,0.7,0.3\n1,wait,0.7,0.3\n" * 20
    config = "features: []\ndemons: {d: {pi: go_on, beta: 0.5, z: lamp_é}}"
    clean = predictions(open_table("lamp_é,action,b_wait,b_go_on\n" + rows, config))
    worded = predictions(open_table("Lamp E\u0301,Action,B Wait,B Go On\n" + rows, config))
    assert clean.any() and np.array_equal(worded, clean)


def test_a_resampled_row_is_one_decision_that_is_then_held(open_table):
    text = "Time,lit,action,b_press,b_wait\n0,0,press,0.5,0.5\n30,1,wait,0.5,0.5\n9000,1,press,0.5,0.5\n"
    playback = open_table(text, OFF_POLICY, time_column="time", time_unit="ms")
    run = played(playback)
    assert run.action.tolist() == ["press", "press", "press", "wait", "press"]
    assert np.isfinite(run.behavior["press"]).tolist() == [True, False, False, True, True]
    assert [event.fields["first_line"] for event in run.events if event.name == "table_gaps"] == [4]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("0,pres,0.5,0.5", "Did you mean 'press'?"),
        ("0,,0.5,0.5", "the action is missing"),
        ("0,press,0,1", "its probability is 0"),
        ("0,press,0.5,0.4", "sum to 0.9"),
        ("0,press,50,50", "column 'b_press': '50' is no probability"),
        ("0,press,1,", "column 'b_wait': '' is no probability"),
        ("bright,press,1,0", "column 'lit': 'bright' is not a number"),
    ],
)
def test_a_bad_row_gets_its_line_and_cause(open_table, row, words):
    with pytest.raises(InputError) as caught:
        played(open_table(f"lit,action,b_press,b_wait\n0,wait,0.5,0.5\n{row}\n", OFF_POLICY))
    assert caught.value.location.line == 3
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "config", "words"),
    [
        ("lit,action\n0,press\n", OFF_POLICY, "only 'pi: behavior'"),
        ("Left Sped\n0\n", ON_POLICY, "Did you mean 'Left Sped'"),
    ],
)
def test_a_config_that_the_table_cannot_serve_is_refused(open_table, text, config, words):
    with pytest.raises(InputError, match=words):
        open_table(text, config)


def last_signals(playback):
    return {name: values[-1] for name, values in played(playback).signals.items()}


def test_an_on_policy_demon_values_a_state_by_the_tables_behavior(open_table):
    """A press lights the lamp, so it will be lit with the chance of a press."""
    presses = np.random.default_rng(0).random(2000) < 0.9
    rows = [f"{int(lit)},{'press' if now else 'wait'},0.9,0.1\n" for lit, now in pairwise(presses)]
    config = "signals: {seen: next}\nfeatures: []\ndemons: {next: {beta: 1, z: lit, rate: 0.5}}"
    signals = last_signals(open_table("lit,action,b_press,b_wait\n" + "".join(rows), config))
    assert signals["seen"] == pytest.approx(0.9, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("last_action,ticks_to_decision\n" + "7,30\n" * 3, 37),
        ("last_action,ticks_to_decision,action,b_go,b_wait\n" + "wait,30,wait,0.5,0.5\n" * 3, 31),
    ],
)
def test_a_column_that_is_named_like_a_signal_of_the_agent_is_read(open_table, text, expected):
    config = "signals: {both: last_action + ticks_to_decision}\ndemons: {d: {beta: 1, z: both}}"
    assert last_signals(open_table(text, config))["both"] == expected


def test_numbered_actions_may_be_written_as_floats(open_table):
    playback = open_table("x,action,b_0,b_1\n0,1.0,0.5,0.5\n0,0,0.5,0.5\n", "demons: {d: {beta: 1, z: x}}")
    assert played(playback).action.tolist() == ["1", "0"]
