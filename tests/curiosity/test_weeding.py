"""Weeding a pool, and printing what its demons ask."""

import sys

import numpy as np
import pytest

from robotd.cli.main import main
from robotd.compiler.questions import question_of
from robotd.config.loader import parse_config
from robotd.curiosity.weeding import VERDICTS
from robotd.errors import InputError
from robotd.offline.check.ask import as_yaml
from robotd.offline.replay.command import Replay, replay
from robotd.persistence.state import Loader
from tests.support.agents import Rig, blueprint_of
from tests.support.recordings import AGENT, Run

WAVE = """
features: [{tiles: {wall: [0, 100]}, tilings: 4, bins: 8}]
weeding: {round_s: 10}
behavior: {policy: uniform}
"""
ROUND_TICKS = 1100
POOL = f"""{AGENT}
weeding: {{round_s: 2}}
record: {{max_file_mb: 0.1}}
demons:
  fixed: {{beta: 0.1, z: cliff}}
  pool:
    pi: {{random: 3}}
    z: {{random: 25, of: {{cliff: [0, 1], wheel_drop: [0, 1], 2 * cliff: [0, 3]}}}}
    weed: true
  fast: {{beta: 0.2, r: {{random: 8}}, weed: true}}
"""


def weeded(demons, rounds, wall=lambda tick: 4 * (tick % 23), rig=None):
    rig, rng = rig or Rig(WAVE + demons), np.random.default_rng(0)
    for tick in range(rounds * ROUND_TICKS):
        rig.step(wall=wall(tick), ir_left=rng.random(), ir_right=np.sin(tick // 100 * 1e4))
    return rig


def pool_of(signal, span="[0, 1]", count=6, more=""):
    return f"{{beta: 0.2, z: {{random: {count}, of: {{{signal}: {span}}}}}, weed: true{more}}}"


def replaced(rig, family):
    members = rig.blueprint.catalog.families[family]
    slots = rig.blueprint.slot_of[members.first :][: members.size]
    return (rig.agent.weeding.questions.targets[slots] != 0).tolist()


def test_a_replaced_demon_is_not_scored_by_the_question_before():
    own, other = (pool_of("ir_left", count=1, more=more) for more in ("", ", pi: left"))
    rig = Rig(WAVE + f"demons: {{own: {own}, other: {other}}}\nexcursions: {{every_s: 5}}")
    checked = set()
    for tick, noise in enumerate(np.random.default_rng(0).random(4 * ROUND_TICKS)):
        rig.step(wall=tick % 100, ir_left=noise)
        if tick == 950:
            assert all("error" in scores for scores in rig.agent.scoreboard.report().values())
        for name, scores in rig.agent.scoreboard.report().items():
            if name not in checked and replaced(rig, name.partition("[")[0]) == [True]:
                assert "error" not in scores
                checked.add(name)
    assert len(checked) == 2


def test_each_kind_of_weed_is_told_and_retired():
    pools = {"flat": pool_of("cliff"), "white": pool_of("ir_left"), "good": pool_of("wall", "[0, 100]", 20)}
    rig = weeded("demons:\n" + "".join(f"  {name}: {pool}\n" for name, pool in pools.items()), 1)
    (told,) = rig.events("weeded")
    assert told["constant"] == 6 and told["unjudged"] >= 6 and min(told["kept"], told["redundant"]) >= 2
    assert all(replaced(rig, "flat")) and not any(replaced(rig, "white"))
    assert replaced(rig, "good").count(True) == told["redundant"]
    assert weeded("", 2, rig=rig).events("weeded")[-1]["unlearnable"] >= 6 and all(replaced(rig, "white"))


def test_following_slow_noise_is_not_knowledge():
    rig = Rig(WAVE.replace("round_s: 10", "round_s: 20") + f"demons: {{p: {pool_of('ir_right', '[-1, 1]')}}}")
    assert weeded("", 5, rig=rig).agent.scoreboard.summary()["explained"] > 0.8
    assert weeded("", 1, rig=rig).events("weeded")[-1]["unlearnable"] == 6


def test_of_greedy_demons_that_are_alike_one_stays():
    """Over so wide a range a target is the wall's reading or its opposite, with a gain and an offset."""
    rig = weeded(f"demons: {{p: {pool_of('wall', '[0, 1e4]', 8, ', pi: greedy')}}}", 6)
    assert rig.agent.weeding.kept.sum() == 2
    assert sum(told["redundant"] for told in rig.events("weeded")) >= 6


def test_a_target_is_not_blamed_for_a_policy_that_the_behavior_never_follows():
    pool = pool_of("wall", "[0, 100]", 1, ", pi: left")
    rig = weeded("", 4, rig=Rig(WAVE.replace("uniform", "forward") + f"demons: {{p: {pool}}}"))
    assert [told["untested"] for told in rig.events("weeded")] == [1] * 4


def test_a_greedy_demon_is_kept_for_what_it_achieves():
    """Its policy always gives the same answer, and so leaves nothing to explain."""
    pool = "{pi: greedy, beta: 0.2, z: {random: 1, of: {wall: [0, 1]}}, weed: true}"
    sections = "features: []\nweeding: {round_s: 20, keep_above: 0.6}\nbehavior: {policy: uniform}\n"
    rig = Rig(f"{sections}demons: {{p: {pool}}}")
    action = None
    for noise in np.random.default_rng(0).random(6500):
        action = rig.step(wall=10 + noise + {"left": 2, "right": -2}.get(action, 0))
    assert rig.agent.weeding.kept.all() and replaced(rig, "p") == [False]


def test_a_greedy_demon_that_is_only_a_learners_choice_is_replaced():
    rig = Rig(
        f"{WAVE.replace('uniform', 'mine')}demons: {{p: {pool_of('cliff', count=2, more=', pi: greedy')}}}\n"
        "learners: {it: {kind: automaton, reward: wall, over: ['p[z=random0]', 'p[z=random1]']}}\n"
        "policies: {mine: {it: 0.5, 'p[z=random0]': 0.5}}"
    )
    assert replaced(weeded("", 1, rig=rig), "p") == [False, True]


def test_of_options_that_have_no_score_only_those_that_a_learner_favors_stay():
    """Their questions are too long for a score. The learner is paid for following the first."""
    rig = Rig(
        f"{WAVE.replace('uniform', 'it').replace('round_s: 10', 'round_s: 2')}"
        f"demons: {{p: {pool_of('wall', count=2, more=', pi: greedy').replace('0.2', '0.0001')}}}\n"
        "learners: {it: {kind: bandit, reward: 'it.p[z=random0]', over: [p], explore: 0.3, hold_s: 0.1}}"
    )
    while not any(replaced(rig, "p")) and rig.agent.steps < 4000:
        rig.step(wall=rig.agent.steps % 7)
    assert replaced(rig, "p") == [False, True] and rig.agent.steps > 1500
    assert rig.agent.weeding.verdicts[rig.slot("p[z=random1]")] == -VERDICTS.index("unwanted")
    tries = rig.agent.learners.by_name["it"].tries
    assert tries.min() < 1.1 and tries.max() > 5


def test_an_option_that_raises_its_target_stays_though_no_learner_favors_it():
    """Following one option raises `wall`. Nothing sways `ir_left`, and the learner is paid for stopping."""
    rig = Rig(
        f"{WAVE.replace('uniform', 'it').replace('round_s: 10', 'round_s: 2')}"
        "demons:\n  p: {pi: greedy, beta: 0.0001, weed: true,\n"
        "      z: {random: 2, singly: true, of: {wall: [0, 1], ir_left: [0, 1]}}}\n"
        "learners: {it: {kind: bandit, reward: it.stop, over: [p, stop], explore: 0.6, hold_s: 0.1}}"
    )
    works = ["wall" in question_of(rig.blueprint, demon).caption for demon in range(2)]
    for noise in np.random.default_rng(0).random(2200):
        followed = rig.agent.learners.status()["it"]["choice"]
        rig.step(wall=followed == f"p[z=random{works.index(True)}]", ir_left=noise)
    assert replaced(rig, "p") == [not each for each in works]


def test_a_learners_only_choice_stays_through_a_reload_late_in_a_round(tmp_path):
    text = f"""{AGENT}
weeding: {{round_s: 2}}
demons: {{p: {pool_of("cliff", count=1, more=", pi: greedy")}}}
learners: {{it: {{kind: bandit, reward: wall, over: [p]}}}}
"""
    run = Run(tmp_path, text).run(2).reload(text.replace("wall,", "wall + 1,"))
    assert run.run(2).close().logged("weeded")[0]["kept"] == 1


def test_single_targets_rise_and_then_fall_with_each_signal():
    signals = "{wall: [0, 100], ir_left: [50, 250]}"
    rig = Rig(f"demons: {{p: {{beta: 1, z: {{random: 5, singly: true, of: {signals}}}}}}}")
    rig.step(wall=20, ir_left=200)
    z = rig.agent.horde.z[[rig.blueprint.target_of(demon) for demon in range(4)]]
    assert [*sorted(z[:2]), *sorted(z[2:])] == pytest.approx([0.2, 0.75, 0.125, 0.4])


def test_new_options_are_ones_that_the_behavior_can_teach():
    pool = "{pi: {random: 20, of: {wall: [0, 200]}}, beta: 0.5, z: cliff, weed: true}"
    rig = Rig(WAVE.replace("uniform", "left") + f"demons: {{p: {pool}}}")
    policies, left = rig.agent.blueprint.policies, rig.blueprint.actions.index("left")
    before = policies.shares[-20:, 0, left].mean()
    weeded("", 1, wall=lambda tick: 0, rig=rig)
    assert all(rig.agent.weeding.questions.options)
    assert before < 0.3 < 0.5 < policies.shares[-20:, 0, left].mean()


@pytest.mark.parametrize("pi", ["behavior", "forward", "greedy"])
def test_knowledge_stays_while_nothing_happens(pi):
    rig = weeded(f"demons: {{p: {pool_of('wall', '[0, 100]', 1, f', pi: {pi}')}}}", 2)
    assert rig.agent.weeding.kept.all()
    weeded("", 4, wall=lambda tick: 50 + tick % 2 / 10, rig=rig)
    assert replaced(rig, "p") == [False]


def test_what_is_declared_read_or_watched_is_never_touched():
    rig = weeded(
        f"demons: {{mine: {{beta: 0.2, z: 1}}, p: {pool_of('cliff', count=3)}}}\n"
        "signals: {reads: 'p[z=random0]'}\nwatch: ['p[z=random2]', p]",
        1,
    )
    assert replaced(rig, "p") == [False, True, False] and replaced(rig, "mine") == [False]
    assert rig.prediction("mine") == pytest.approx(1, abs=0.05)


def test_a_paused_pool_stays_as_it_is():
    rig = Rig(WAVE.replace("round_s: 10", "round_s: 2, paused: true") + f"demons: {{p: {pool_of('cliff')}}}")
    assert not any(replaced(weeded("", 1, rig=rig), "p"))


def test_agents_of_one_blueprint_share_no_question():
    rig = Rig(WAVE + f"demons: {{p: {pool_of('cliff')}}}")
    first = rig.blueprint.sources.generated.copy()
    weeded("", 1, rig=rig)
    assert (rig.blueprint.sources.generated == first).all()
    assert (rig.agent.blueprint.sources.generated != first).any()


def questions(agent, family="pool"):
    blueprint = agent.blueprint
    members = blueprint.catalog.families[family]
    return as_yaml(
        blueprint.config, blueprint, range(members.first, members.first + members.size), brief=True
    )


@pytest.fixture(scope="module")
def evolved(tmp_path_factory):
    run = Run(tmp_path_factory.mktemp("state"), POOL).run(19)
    before = questions(run.core.agent)
    run.reload(POOL.replace("  fixed:", "  new: {beta: 0.5, z: bump}\n  fixed:"))
    assert questions(run.core.agent) == before
    run.run(19).close()
    assert any(told["options"] for told in run.logged("weeded"))
    return run


def test_the_pool_is_the_same_after_a_restart(evolved, tmp_path):
    fresh = Run(tmp_path, POOL).close().core.agent
    resumed = Run(evolved.state_dir, POOL + "checkpoints: {}").core.agent
    assert questions(resumed) == questions(evolved.core.agent) != questions(fresh)


def test_a_family_that_is_not_weeded_takes_no_weights_from_one_that_was():
    keys = [blueprint_of(text).keys()[0] for text in (POOL, POOL.replace("weed: true", "weed: false"))]
    assert len(np.intersect1d(*keys)) == 1


def test_the_recording_verifies_whole_and_in_part(evolved):
    assert len(evolved.files) > 3
    for files in (evolved.files, evolved.files[-3:]):
        assert replay(Replay(files, verify=True)).fields["verified"] == "exact"


def test_weeding_repeats(tmp_path):
    one, other = (Run(tmp_path / name, POOL).run(9).close().core.agent for name in "ab")
    assert questions(one, "fast") == questions(other, "fast") and one.weeding.questions.targets.any()


def test_printed_questions_learn_the_same():
    text = f"""{AGENT}
demons:
  wild: {{pi: {{random: 2}}, z: {{random: 2, of: {{ir_left + 1: [0, 90], wall: [0, 99]}}}}, λ: [0.5, 0.9]}}
  span: {{pi: [left, greedy], beta: {{from: 0.1, to: 0.01, count: 2}}, r: {{random: 1}}, rate: 0.1}}
  pool: {{pi: {{random: 2}}, goal: bump, beta: 0.1, r: {{random: 2}}, weed: true}}
"""
    first = Rig(text)
    asking = first.agent.weeding.questions
    asking.targets[:], asking.options[:] = 2**50 + 123456789012345, 5 << 26 | 9
    Loader(first.agent).finish({})
    count = first.blueprint.n_demons
    second = Rig(as_yaml(parse_config(text, "a"), first.agent.blueprint, range(count), brief=False))
    rng = np.random.default_rng(0)
    for _ in range(400):
        readings = {name: rng.uniform(0, 300) for name in ("ir_left", "ir_center_left", "wall", "wheel_left")}
        first.step(**readings), second.step(**readings)
    theirs = [second.prediction(f"asked_{demon}") for demon in range(count)]
    same = pytest.approx(theirs, rel=1e-5)  # A bank's key staggers its rounding.
    assert [first.prediction(first.blueprint.catalog.name(demon)) for demon in range(count)] == same
    assert second.blueprint.n_demons == count and all(theirs)


def test_ask_reads_the_saved_pool(evolved, tmp_path, monkeypatch, capsys):
    def ask(*arguments):
        monkeypatch.setattr(sys, "argv", ["robotd", "ask", str(tmp_path / "a.yaml"), *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    (tmp_path / "a.yaml").write_text(POOL)
    code, out, _ = ask("pool", "--brief", "--state-dir", evolved.state_dir)
    assert not code and out.partition("\n")[2] == questions(evolved.core.agent)
    assert "as it would start" in ask("pool", "--state-dir", tmp_path)[1]
    code, _, error = ask("pol")
    assert code == 2 and "'pol'" in error and "pool" in error


@pytest.mark.parametrize(
    ("demon", "cause"),
    [
        ("{beta: 0.1, z: bump, weed: true}", "only generated"),
        ("{beta: 0.1, z: {random: 2}, r: [1, 2], weed: true}", "single value"),
        ("{pi: {random: 2, singly: true}, z: bump}", "singly is for generated targets"),
        ("{beta: 0.1, z: {random: 1025}, weed: true}", "at most 1,024"),
        ("{pi: {random: 101}, z: {random: 1000}, weed: true}", "limit is 100,000"),
    ],
)
def test_mistakes(demon, cause):
    with pytest.raises(InputError, match=cause):
        blueprint_of(f"demons: {{p: {demon}}}")
