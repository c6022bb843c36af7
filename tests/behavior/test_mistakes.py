import pytest

from robotd.compiler.advice import advise
from robotd.errors import InputError
from tests.support.agents import blueprint_of

MODEL = "models:\n  m:\n    options: [%s]\n    reward: %s\n    state: [%s]\n"
BIG = "features: [{tiles: {wall: [0, 1], ir_left: [0, 1]}, tilings: 64, bins: 64}]\n"
MANY_GREEDY = "demons: {make: {pi: greedy, beta: 0.1, z: {random: 64}}}\n"


def learner(keys):
    return f"learners:\n  it: {{{keys}}}\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (learner("kind: automata, reward: 1"), 2, "Did you mean 'automaton'"),
        (learner("kind: automaton"), 2, "'reward' is missing"),
        (learner("kind: automaton, reward: 1, lambda: 0.5"), 2, "takes no 'lambda'"),
        (learner("kind: automaton, reward: 1, rate: 2"), 2, "at most 1"),
        (learner("kind: automaton, reward: bmup"), 2, "learners.it.reward: unknown signal 'bmup'"),
        (learner("kind: automaton, reward: 1, over: [lefty]"), 2, "Did you mean 'left'"),
        (learner("kind: automaton, reward: 1, over: [left, left]"), 2, "listed twice"),
        (learner("kind: automaton, reward: 1, over: [left, it]"), 2, "leads back to itself"),
        (MANY_GREEDY + learner("kind: automaton, reward: 1, over: [left, make]"), 3, "over 64 choices"),
        (learner("kind: automaton, reward: it"), 2, "Read it.value"),
        (learner("kind: search-unit, reward: 1"), 2, "two choices"),
        (learner("kind: critic, reward: 1, beta: 0"), 2, "never ends has no value. Give 0.005, say."),
        (learner("kind: critic, reward: 1") + "behavior: {policy: it}", 3, "only predicts"),
        (learner("kind: planner, model: m"), 2, "no model is named 'm'"),
        (BIG + learner("kind: actor-critic, reward: 1"), 3, "the limit is 8 MB"),
        ("learners:\n  left: {kind: automaton, reward: 1}", 2, "already an action"),
        ("options:\n  o: {pi: lefty, beta: 0.1}", 2, "options.o.pi"),
        ("options:\n  o: {pi: left, beta: 0.1, initiation: bmup}", 2, "options.o.initiation"),
        (MODEL % ("left", 1, "wall"), 3, "nothing says when it ends"),
        (MODEL % ("lefty", 1, "wall") + "    beta: 0.1", 3, "Did you mean 'left'"),
        (MODEL % ("left", "1 +", "wall") + "    beta: 0.1", 4, "models.m.reward"),
        (MODEL % ("left", 1, "{tiles: {wal: [0, 1]}}") + "    beta: 0.1", 5, "Did you mean 'wall'"),
        (MODEL % ("left", 1, "{tiles: {wall: [0, 1]}, bins: 4000}"), 5, "the limit is 4,096"),
        (MODEL % ("left", 1, "{tiles: {wall: [0, 1]}}, m.tile0 == 0"), 5, "already a tile"),
        (
            learner("kind: automaton, reward: it.error, over: [error]") + "policies: {error: {left: 1}}",
            2,
            "Rename the choice",
        ),
        (
            MODEL % ("left", 1, "wall") + "    beta: 0.1\ndemons:\n  m.left: {beta: 1, z: 1}",
            8,
            "needs the name",
        ),
    ],
)
def test_a_mistake_is_told_at_its_line(text, line, cause):
    with pytest.raises(InputError) as raised:
        blueprint_of(text)
    assert cause in str(raised.value)
    assert raised.value.location.line == line


def test_a_learner_that_never_gets_to_choose_is_pointed_out():
    text = learner("kind: automaton, reward: bump")
    assert ["never follows 'it'" in advice.message for advice in advise(blueprint_of(text))] == [True]
    assert not advise(blueprint_of(text + "behavior: {policy: it}"))
