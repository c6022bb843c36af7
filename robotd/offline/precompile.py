"""Compiles every kernel that a daemon can need, whatever its config. The installer runs this."""

from robotd.compiler.build import build_for_robot
from robotd.config.agent import KEYS
from robotd.config.loader import PACKAGED, load_config
from robotd.core.agent import PARTS
from robotd.core.learners import run_toy
from robotd.horde import handover
from robotd.offline.simulate import Simulation


def precompile() -> None:
    simulation = Simulation(build_for_robot(load_config(PACKAGED / "default.yaml")), seed=0)
    agent = simulation.core.agent
    agent.warm_up()
    handover.warm_up(agent.horde)
    for part in PARTS:
        part.warm_up(agent)
    for kind in KEYS:
        run_toy(kind)
    simulation.run(1)


if __name__ == "__main__":
    precompile()
