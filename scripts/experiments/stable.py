"""No demon of any shipped robot config needs a reset in ten robot-hours.

Name configs after `stable` to run only those. A horde of over 5,000 demons would take hours, so its
generators are cut down to their first members, unless it is the only config named.
A line for each config says how many demons ran.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_robot
from robotd.compiler.catalog import Catalog
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.config.agent import Generator
from robotd.config.loader import PACKAGED, load_config
from robotd.core.agent import Agent
from robotd.offline.simulate import Simulation
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import configured, ticks

TARGETS = [Target("resets", "<=", 0, every_seed=True), Target("least_share_learning", ">=", 0.9)]
SEEDS = [1001]
SUBJECTS = sorted(path.stem for path in PACKAGED.glob("*.yaml") if load_config(path).value.columns is None)

HOURS = 10
MOST_DEMONS = 5000
FIRST_MEMBERS = 16


def _cut_down(name: str) -> Blueprint:
    config = configured(name)
    if Catalog(config.value.demons).count <= MOST_DEMONS:
        return build_for_robot(config)
    fewer = {
        family: {
            key: {"random": min(value.random, FIRST_MEMBERS)}
            for key, value in declared
            if isinstance(value, Generator)
        }
        for family, declared in config.value.demons.items()
    }
    return build_for_robot(configured(name, demons=fewer))


def _experience(name: str, blueprint: Blueprint) -> str:
    """Configs with the same text here drive alike, whatever they learn, so one robot serves them all."""
    value, behavior = blueprint.config.value, blueprint.policies.registers[BEHAVIOR_ROW]
    sensed = {*blueprint.readings.values(), *blueprint.agent_inputs.values()}
    if value.excursions or not blueprint.program.inputs_of(behavior.tolist()) <= sensed:
        return name
    robot = value.robot.model_copy(update={"port": None})
    settings = (robot, value.safety, value.sim, value.loop.rate_hz, blueprint.decide_every)
    return repr((settings, blueprint.wheel_speeds, blueprint.identity.registers[behavior].tolist()))


def run_together(blueprints: dict[str, Blueprint], seed: int, seconds: float) -> Iterator[dict[str, object]]:
    first, *_ = blueprints
    simulation = Simulation(blueprints[first], seed)
    robot, driver = simulation.core.robot, simulation.core.agent
    passengers = {
        name: Agent(blueprint, robot.signal_names, robot.readings, seed)
        for name, blueprint in blueprints.items()
        if name != first and set(blueprint.readings) <= set(robot.signal_names)
    }
    for ran in ticks(simulation, seconds):
        if ran:
            for agent in passengers.values():
                if not driver.follows_on:
                    agent.interrupt()
                agent.act(driver.choice)
                agent.learn()
    for name, agent in {first: driver, **passengers}.items():
        agent.horde.close()
        yield {
            "config": name,
            "demons": agent.blueprint.n_demons,
            "resets": agent.health.resets,
            "share_learning": agent.steps / simulation.core.tick,
            "metres": round(simulation.emulator.truth.metres),
        }
    if left := {name: blueprints[name] for name in blueprints.keys() - {first, *passengers}}:
        yield from run_together(left, seed, seconds)


def measure(seed: int, short: bool, subjects: Sequence[str] = SUBJECTS) -> dict[str, float]:
    groups: dict[str, dict[str, Blueprint]] = defaultdict(dict)
    for name in subjects:
        blueprint = build_for_robot(configured(name)) if len(subjects) == 1 and not short else _cut_down(name)
        groups[_experience(name, blueprint)][name] = blueprint
    lines = []
    for blueprints in groups.values():
        for line in run_together(blueprints, seed, 8 if short else HOURS * 3600):
            lines.append(line)
            print(json.dumps(line), flush=True)
    return {
        "resets": sum(line["resets"] for line in lines),
        "least_share_learning": min(line["share_learning"] for line in lines),
        "configs": len(lines),
    }
