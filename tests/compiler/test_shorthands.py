"""`horizon_s` and `each` mean the same as what they stand for."""

import pytest

from robotd.config.loader import parse_config
from robotd.errors import InputError
from robotd.offline.check.ask import ask
from robotd.offline.sweep.grid import asked
from tests.support.agents import blueprint_of

SOON = 'demons: {soon: {horizon_s: [0.1, 0.5, 2], z: {each: ["ir_[fc][re]*", wall]}}}\n'


def questions(config):
    blueprint = blueprint_of(config)
    return blueprint.keys()[0][blueprint.slot_of].tolist()


@pytest.mark.parametrize(
    ("rate_hz", "horizon", "beta"),
    [
        (100, "[0.1, 0.5, 2]", "[0.1, 0.02, 0.005]"),
        (50, "0.5", "0.04"),
        (100, "0.07", "1 / 7"),
        (100, "{from: 0.1, to: 10, count: 3}", "[0.1, 0.01, 0.001]"),
    ],
)
def test_a_horizon_asks_the_same_as_its_beta(rate_hz, horizon, beta):
    config = f"loop: {{rate_hz: {rate_hz}}}\ndemons: {{d: {{ENDING, goal: bump}}}}"
    assert questions(config.replace("ENDING", f"horizon_s: {horizon}")) == questions(
        config.replace("ENDING", f"beta: {beta}")
    )


def test_members_are_named_by_their_horizon_and_signal():
    catalog = blueprint_of(SOON).catalog
    assert catalog.count == 15
    assert catalog.name(0) == "soon[horizon_s=0.1,z=ir_front_left]"
    assert catalog.find("soon[horizon_s=2.0, z=wall]") == 14


def test_ask_writes_out_the_same_question():
    config = f"{SOON}features: [default, {{each: wall}}, {{tiles: {{voltage: auto}}}}]"
    written = ask(parse_config(config, "a.yaml"), ["soon[horizon_s=0.5,z=wall]"], None, None, brief=False)
    assert questions(written) == [questions(config)[9]]


def test_a_sweep_tells_horizons_and_matched_signals_apart():
    config = "signals: {mine: wall * %d}\ndemons: {d: {horizon_s: %d, z: {each: 'mi*'}}}"
    settings = (parse_config(config % values, "a.yaml").value for values in ((1, 1), (1, 2), (2, 1)))
    assert len({asked(setting, ["d"], emulated=True) for setting in settings}) == 3


def test_a_greedy_demon_with_a_horizon_is_an_option():
    config = (
        "demons: {g: {pi: greedy, %s, goal: bump}}\nmodels: {m: {options: [g], state: [wall], reward: 0}}"
    )
    assert questions(config % "horizon_s: 0.5") == questions(config % "beta: 0.02")


@pytest.mark.parametrize(
    ("demon", "cause"),
    [
        ("horizon_s: 0.001, z: wall", "less than a tick"),
        ("horizon_s: 0, z: wall", "more than 0"),
        ("horizon_s: 1, beta: 0.1, z: wall", "one or the other"),
        ("horizon_s: 1, z: {each: 'IR_*'}", "no numeric signal matches"),
    ],
)
def test_mistakes_are_named(demon, cause):
    with pytest.raises(InputError, match=cause):
        blueprint_of(f"demons: {{d: {{{demon}}}}}")
