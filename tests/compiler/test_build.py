import pickle

import numpy as np
import pytest

from robotd.compiler.advice import advise
from robotd.compiler.build import build_for_recording, build_for_robot, build_for_table
from robotd.config.loader import PACKAGED, load_config, parse_config
from robotd.errors import InputError
from robotd.footprint import require_memory
from robotd.horde.banks import MAX_BANK_SIZE
from robotd.offline.check.summary import build_for_check
from tests.support.agents import blueprint_of


def names(blueprint):
    return [blueprint.catalog.name(demon) for demon in range(blueprint.n_demons)]


@pytest.mark.parametrize("path", sorted(PACKAGED.glob("*.yaml")), ids=lambda path: path.name)
def test_shipped_configs_build_without_warnings(path):
    blueprint = build_for_check(load_config(path))
    assert blueprint.n_demons > 0
    assert advise(blueprint) == []


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("demons:\n  d:\n    betta: 0.1\n    z: bump", 3, "Did you mean 'beta'"),
        ("demons:\n  d:\n    beta: 0.1\n    z: bumb", 4, "Did you mean 'bump'"),
        ("demons:\n  d:\n    beta: 1.5\n    z: bump", 3, "at most 1"),
        ("demons:\n  d:\n    z: bump\n    beta: 3 / 2", 4, "1.5 is no probability"),
        ("demons:\n  d:\n    z: bump\n    beta: [0.1, 0.1]", 4, "listed twice"),
        ("demons:\n  d: {z: bump}", 2, "beta is missing"),
        ("demons:\n  d: {beta: 0.1}", 2, "nothing to predict"),
        ("policies:\n  p: {stop: 0.5, forward: 0.4}", 2, "sum to 0.9"),
        ("policies:\n  p: {stop: 0.5, forwrd: 0.5}", 2, "Did you mean 'forward'"),
        ("policies:\n  p:\n    - {if: bump, do: left}", 2, "must end with a rule"),
        ("policies:\n  p: [{do: q}]\n  q: [{do: p}]", 3, "p -> q -> p"),
        ("signals:\n  a: 1\n  b: nonsense + 1\n  c: b", 3, "unknown signal 'nonsense'"),
        ("signals:\n  bump: 1", 2, "already a built-in signal"),
        ("robot: {model: create2}\ndemons:\n  d: {beta: 0.1, z: accel_norm}", 3, "accel_norm"),
        ("demons:\n  d: {beta: 0.1, z: action}", 2, "only interest"),
        ("demons:\n  d: {beta: [0.1, 0.2], z: bump}\n  e: {beta: 0.1, z: d}", 3, "d[beta=0.1]"),
        ("demons:\n  d: {beta: 0.1, z: bump}\n  e: {pi: d, beta: 0.1, z: bump}", 3, "pi: greedy"),
        ("demons:\n  d: {beta: 0.1, z: bump}\n  e: {beta: 0.1, z: d(fwd)}", 3, "no action is named 'fwd'"),
        ("demons:\n  d: {pi: {random: 200000}, z: bump}", 2, "100,000 separate traces"),
        ("demons:\n  d: {pi: {random: 9000}, z: {random: 9000}}", 1, "81,000,000 demons"),
        ("demons:\n  d: {beta: 0.1, z: bump}\nwatch: [e]", 3, "no demon is named 'e'"),
        ("loop: {budget_ms: 9}", 1, "at most 8.5"),
    ],
)
def test_a_mistake_gets_its_line_and_cause(text, line, says):
    with pytest.raises(InputError) as refusal:
        blueprint_of(text)
    assert refusal.value.location == ("test.yaml", line)
    assert says in str(refusal.value)


def test_a_horde_too_large_for_memory_is_refused_with_the_numbers():
    blueprint = blueprint_of("""
        features: [{tiles: {ir_left: [0, 1], ir_right: [0, 1]}, bins: 1000}]
        demons: {d: {beta: 0.1, z: {random: 100000}}}
    """)
    # w and v take 32 TB, and the history of learning progress the rest.
    with pytest.raises(InputError, match=r"100,000 demons .* need 37\.\d TB"):
        require_memory(blueprint)


def test_families_are_products_and_every_name_finds_its_demon():
    blueprint = blueprint_of("""
        demons:
          plain: {beta: 0.1, z: bump}
          grid: {pi: [left, right], β: [0.1, 1e-3], z: [bump, "max(wall, ir_left)"]}
          many: {pi: {random: 3}, z: {random: 2}}
          span: {beta: {from: 0.1, to: 0.001, count: 3}, r: 1}
    """)
    listed = names(blueprint)
    assert len(set(listed)) == 1 + 8 + 6 + 3
    assert listed[4] == "grid[pi=left,beta=0.001,z=max(wall, ir_left)]"
    assert listed[-4:] == [
        "many[pi=random2,z=random1]",
        "span[beta=0.1]",
        "span[beta=0.01]",
        "span[beta=0.001]",
    ]
    assert [blueprint.catalog.find(name) for name in listed] == list(range(len(listed)))
    assert blueprint.catalog.find("span[β=1e-2]") == len(listed) - 2
    assert blueprint.catalog.find("many[pi=random3,z=random0]") is None


def test_demons_with_one_trace_share_a_bank_across_declarations():
    blueprint = blueprint_of("""
        demons:
          a: {pi: forward, beta: 1 if bump else 0.01, z: wall}
          b: {pi: forward, beta: 0.5, z: wall}
          c: {pi: forward, beta: (1 if bump else 1e-2), z: [bump, cliff]}
    """)
    assert [blueprint.bank_of(demon) for demon in range(4)] == [0, 1, 0, 0]
    targets = [blueprint.sources.z[blueprint.target_of(demon)] for demon in range(4)]
    assert targets == [blueprint.readings[name] for name in ("wall", "wall", "bump", "cliff")]


def test_a_million_demons_compile_to_a_few_arrays():
    blueprint = blueprint_of("demons: {d: {pi: {random: 400}, z: {random: 2500}}}")
    assert blueprint.n_demons == blueprint.banks.n_demons == 10**6
    assert blueprint.banks.size.max() == MAX_BANK_SIZE
    assert blueprint.shape.n_targets == 2500
    assert len(np.unique(blueprint.keys()[0])) == 10**6
    assert len(pickle.dumps(blueprint)) < 9 * 10**6


def test_only_the_demons_that_the_behavior_needs_are_essential():
    blueprint = blueprint_of("""
        policies: {careful: [{if: danger > 0.5, do: left}, {do: forward}]}
        behavior: {policy: careful, explore: 0.1}
        demons:
          idle: {beta: 0.3, z: danger}
          danger: {beta: 0.1, z: source}
          source: {beta: 0.2, z: bump}
    """)
    assert [bool(blueprint.banks.essential[blueprint.bank_of(demon)]) for demon in range(3)] == [
        False,
        True,
        True,
    ]


def test_a_real_robot_has_no_imu_unless_it_has_a_port():
    config = parse_config("demons: {d: {beta: 0.1, z: accel_norm}}", "test.yaml")
    assert "accel_norm" in build_for_robot(config).readings
    with pytest.raises(InputError, match="accel_norm"):
        build_for_robot(config, port="/dev/null", emulated=False)


def test_new_questions_inherit_what_the_recorded_robot_did():
    recorded = blueprint_of("actions: {go: [90, 90], halt: [0, 0]}\nbehavior: {decide_every: 4}")
    streamed = ["bump", "wall"]
    config = parse_config("demons: {d: {pi: go, beta: 0.1, z: bump}}", "new.yaml")
    blueprint = build_for_recording(config, recorded, streamed)
    assert (blueprint.actions, blueprint.decide_every) == (("halt", "go"), 4)
    for text, says in [
        ("actions: {go: [80, 80], halt: [0, 0]}", "other actions"),
        ("behavior: {decide_every: 5}", "made with 4"),
        ("signals: {s: ir_left}", "not streamed"),
    ]:
        with pytest.raises(InputError, match=says):
            build_for_recording(parse_config(text, "new.yaml"), recorded, streamed)


def test_a_table_without_actions_answers_only_for_the_behavior():
    config = parse_config("demons: {d: {pi: forward, beta: 0.1, z: x}}", "test.yaml")
    with pytest.raises(InputError, match="only 'pi: behavior'"):
        build_for_table(config, ["x"], [])


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("demons: {d: {beta: 0.01, z: bump, lambda: 0.95, rate: 0.3}}", "too large for its trace"),
        ("behavior: {policy: left}\ndemons: {d: {pi: forward, beta: 0.1, z: bump}}", "never takes forward"),
        ("behavior: {policy: left}\ndemons: {d: {pi: greedy, beta: 0.1, z: bump}}", "never takes"),
        (
            "policies: {p: [{if: bump, do: left}, {do: forward}]}\nbehavior: {policy: p}\n"
            "demons: {d: {pi: forward, beta: 0.1, z: bump}}",
            "a rule or an option that leaves out forward",
        ),
        ("actions: {dash: [400, 400]}", "slowed to 300"),
    ],
)
def test_advice(text, says):
    (advice,) = advise(blueprint_of(text))
    assert says in advice.message


def test_rules_that_all_take_an_action_cover_it():
    assert not advise(
        blueprint_of("""
        policies: {p: [{if: bump, do: {left: 0.9, forward: 0.1}}, {do: {forward: 0.7, stop: 0.3}}]}
        behavior: {policy: p, repeat: 0.5}
        demons: {d: {pi: forward, beta: 0.1, z: bump}}
    """)
    )


def test_exploration_covers_every_policy():
    text = "behavior: {policy: left, explore: 0.05}\ndemons: {d: {pi: [forward, greedy], beta: 0.1, z: bump}}"
    assert advise(blueprint_of(text)) == []
