"""In ten robot-hours no demon needs a reset, or answers outside the range of its z.

It runs every shipped robot config, and two that 0.1.0 answered wildly. Name configs after `stable` to run
only those. A horde of over 5,000 demons would take days, so its generators of targets are cut down to their
first members, which leaves a sample of every bank. A line for each config says how many demons ran. Option
models have no bounds: `model_excess` is how far they leave the range from 0 to z, as a share of it.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_robot
from robotd.compiler.catalog import Catalog
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.config.agent import Generator
from robotd.config.loader import PACKAGED, load_config
from robotd.core.agent import Agent
from robotd.expressions.syntax import Op
from robotd.offline.evaluate.rollouts import evaluate
from robotd.offline.simulate import Simulation
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import configured, ticks

TARGETS = [Target("resets", "<=", 0, every_seed=True), Target("least_share_learning", ">=", 0.9)]
TARGETS += [Target("out_of_range", "<=", 0, every_seed=True), Target("long_turn_error", "<=", 0.1)]
SEEDS = [1001]
SUBJECTS = sorted(path.stem for path in PACKAGED.glob("*.yaml") if load_config(path).value.columns is None)
WILD = ("wild-answers", "probabilities")
SUBJECTS += WILD
LONG_TURN = "sensor[pi=left,beta=0.00125,z=wheel_right]"  # of nexting, whose behavior never turns for 8 s

HOURS = 10
MOST_DEMONS = 5000
FIRST_MEMBERS, LOOK_EVERY = 4, 10


def _cut_down(name: str) -> Blueprint:
    config = (
        load_config(Path(__file__).with_name("support") / f"{name}.yaml")
        if name in WILD
        else configured(name)
    )
    if Catalog(config.value.demons).count <= MOST_DEMONS:
        return build_for_robot(config)
    fewer = {
        family: {
            key: {"random": min(value.random, FIRST_MEMBERS)}
            for key, value in declared
            if isinstance(value, Generator) and key != "pi"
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


class _Ranges:
    """Counts the answers that lie outside what z has been, for the demons that have no r."""

    def __init__(self, agent: Agent) -> None:
        self._horde, self.outside = agent.horde, 0
        self._targets = agent.blueprint.banks.target_of(np.arange(agent.blueprint.n_demons))
        self._low, self._high = np.full((2, len(agent.horde.z)), np.nan, np.float32)
        # A weeded demon answers 0 while it is wiped for its next question.
        self._exempt = _has_r(agent.blueprint)[self._targets]
        self._exempt[agent.blueprint.pool.slots if agent.blueprint.pool else []] = True
        self._models, self.model_excess = np.zeros_like(self._exempt), 0.0
        for name, family in agent.blueprint.catalog.families.items():
            if name.split(".")[0] in agent.blueprint.config.value.models:
                self._models[agent.blueprint.slot_of[family.first : family.first + family.size]] = True
        self._models, self._exempt = self._models & ~self._exempt, self._models | self._exempt

    def note(self, step: int) -> None:
        horde = self._horde
        np.fmin(self._low, horde.z, out=self._low)
        np.fmax(self._high, horde.z, out=self._high)
        if step % LOOK_EVERY == 0 and step > LOOK_EVERY:
            answers, low, high = horde.predictions, self._low[self._targets], self._high[self._targets]
            self.outside += np.count_nonzero(~(((answers >= low) & (answers <= high)) | self._exempt))
            if self._models.any():
                low, high = np.minimum(low, 0), np.maximum(high, 0)
                excess = np.maximum(low - answers, answers - high) / np.maximum(high - low, 1e-30)
                self.model_excess = max(self.model_excess, float(excess[self._models].max()))


def _has_r(blueprint: Blueprint) -> np.ndarray:
    zeros = [
        k
        for k, (op, *_, number) in enumerate(blueprint.program.registers)
        if op == Op.CONSTANT and not number
    ]
    return ~np.isin(blueprint.sources.r, zeros)


def run_together(blueprints: dict[str, Blueprint], seed: int, seconds: float) -> Iterator[dict[str, object]]:
    first, *_ = blueprints
    simulation = Simulation(blueprints[first], seed)
    robot, driver = simulation.core.robot, simulation.core.agent
    passengers = {
        name: Agent(blueprint, robot.signal_names, robot.readings, seed)
        for name, blueprint in blueprints.items()
        if name != first and set(blueprint.readings) <= set(robot.signal_names)
    }
    agents = {first: driver, **passengers}
    ranges = {name: _Ranges(agent) for name, agent in agents.items()}
    for ran in ticks(simulation, seconds):
        if ran:
            for agent in passengers.values():
                if not driver.follows_on:
                    agent.interrupt()
                agent.act(driver.choice)
                agent.learn()
            for each in ranges.values():
                each.note(driver.steps)
    steps, figures = simulation.core.tick, {}
    if (demon := driver.blueprint.catalog.find(LONG_TURN)) is not None and seconds > 60:
        turn = evaluate(simulation, [demon], starts=30, longest_s=40, against_random=False)[
            LONG_TURN
        ].figures()
        figures = {"long_turn": turn, "long_turn_error": abs(turn["predicted"] / turn["actual"] - 1)}
    for name, agent in agents.items():
        agent.horde.close()
        yield {
            "config": name,
            "demons": agent.blueprint.n_demons,
            "resets": agent.health.resets,
            "out_of_range": int(ranges[name].outside),
            "model_excess": round(ranges[name].model_excess, 3),
            "share_learning": min(1, agent.steps / steps),
            **figures,
            "metres": round(simulation.emulator.truth.metres),
        }
    if left := {name: blueprints[name] for name in blueprints.keys() - {first, *passengers}}:
        yield from run_together(left, seed, seconds)


def measure(seed: int, short: bool, subjects: Sequence[str] = SUBJECTS) -> dict[str, float]:
    groups: dict[str, dict[str, Blueprint]] = defaultdict(dict)
    for name in subjects:
        blueprint = _cut_down(name)
        groups[_experience(name, blueprint)][name] = blueprint
    lines = []
    for blueprints in groups.values():
        for line in run_together(blueprints, seed, 8 if short else HOURS * 3600):
            lines.append(line)
            print(json.dumps(line), flush=True)
    return {
        "resets": sum(line["resets"] for line in lines),
        "least_share_learning": min(line["share_learning"] for line in lines),
        "out_of_range": sum(line["out_of_range"] for line in lines),
        "long_turn_error": max(
            line.get("long_turn_error", 0) for line in lines
        ),  # 0 where nexting is not run
        "model_excess": max(line["model_excess"] for line in lines),
        "configs": len(lines),
    }
