import pytest

from robotd.compiler.build import build_for_robot
from robotd.config.loader import PACKAGED, load_config
from robotd.footprint import demon_bytes
from robotd.offline.check import costs


@pytest.mark.parametrize("name", ["million", "nexting", "weed", "planner"])
def test_a_horde_too_large_to_try_is_measured_on_a_part(name, monkeypatch):
    blueprint = build_for_robot(load_config(PACKAGED / f"{name}.yaml"))
    monkeypatch.setattr(costs, "SAMPLE_BYTES", min(demon_bytes(blueprint) // 3, 20_000_000))
    monkeypatch.setattr(costs, "TICKS", 10)
    assert 0 < costs._sample(blueprint).n_demons < blueprint.n_demons
    assert costs.tick_cost_ms(blueprint) > 0


@pytest.mark.parametrize(("name", "size"), [("nexting", (6000, 6000, 450)), ("million", (1_000_000, 128, 8))])
def test_the_large_configs_ask_distinct_questions_in_little_more_memory_than_their_weights(name, size):
    blueprint = build_for_robot(load_config(PACKAGED / f"{name}.yaml"))
    shape = blueprint.shape
    assert (len(set(blueprint.keys()[0].tolist())), shape.n_features, shape.n_active) == size
    assert demon_bytes(blueprint) < 1.3 * 8 * shape.n_rows * blueprint.n_demons
