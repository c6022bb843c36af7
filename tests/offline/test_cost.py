from types import SimpleNamespace

import pytest

from robotd.compiler.build import build_for_robot
from robotd.config.loader import PACKAGED, load_config
from robotd.core.core import Core
from robotd.footprint import demon_bytes
from robotd.offline.check import summary as costs
from scripts.experiments.support.robots import configured

ACT_NS, DEMON_NS = 50_000, 1000


@pytest.fixture
def work_clock(monkeypatch):
    """Time passes only as work is done: so much for each act, and for each demon that is updated."""
    clock, act, learn = SimpleNamespace(ns=0, most_demons=0), Core.act, Core.learn

    def timed_act(*arguments):
        clock.ns += ACT_NS
        return act(*arguments)

    def timed_learn(core, *arguments):
        limit = learn(core, *arguments)
        updated = core.learning * core.agent.horde.updated
        clock.ns, clock.most_demons = clock.ns + DEMON_NS * updated, max(clock.most_demons, updated)
        return limit

    monkeypatch.setattr(Core, "act", timed_act)
    monkeypatch.setattr(Core, "learn", timed_learn)
    monkeypatch.setattr("time.thread_time_ns", lambda: clock.ns)
    return clock


@pytest.mark.parametrize(
    ("name", "threads", "cores"), [("million", 2, 4), ("nexting", 4, 2), ("weed", 1, 4), ("planner", 2, 1)]
)
def test_a_part_of_a_large_horde_tells_the_cost_of_the_whole(name, threads, cores, work_clock, monkeypatch):
    blueprint = build_for_robot(configured(name, loop={"threads": threads}))
    monkeypatch.setattr(costs, "SAMPLE_BYTES", min(demon_bytes(blueprint) // 3, 20_000_000))
    monkeypatch.setattr(costs, "TICKS", 100)  # Each of its ten spans must hold a late bank's turn.
    monkeypatch.setattr(costs, "LARGEST_CACHE_BYTES", 0)
    monkeypatch.setattr("os.sched_getaffinity", lambda _process: set(range(cores)))
    whole_ns = ACT_NS + DEMON_NS * blueprint.n_demons / min(threads, cores)
    assert costs.tick_cost_ms(blueprint) == pytest.approx(whole_ns / 1e6)
    assert work_clock.most_demons < blueprint.n_demons


@pytest.mark.parametrize(
    ("name", "size"), [("nexting", (6000, 6000, 450)), ("million", (1_000_000, 314, 43))]
)
def test_the_large_configs_ask_distinct_questions_in_little_more_memory_than_their_weights(name, size):
    blueprint = build_for_robot(load_config(PACKAGED / f"{name}.yaml"))
    shape = blueprint.shape
    assert (len(set(blueprint.keys()[0].tolist())), shape.n_features, shape.n_active) == size
    assert demon_bytes(blueprint) < 1.4 * 8 * shape.n_rows * blueprint.n_demons
