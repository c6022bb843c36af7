"""Compiles every kernel that a daemon can need, whatever its config. The installer runs this."""

from robotd.compiler.build import build_for_robot
from robotd.config.loader import PACKAGED, load_config
from robotd.offline.simulate import Simulation
from robotd.persistence.kernels import spare_warm_ups


def precompile() -> None:
    simulation = Simulation(build_for_robot(load_config(PACKAGED / "default.yaml")), seed=0)
    agent = simulation.core.agent
    agent.warm_up()
    for warm_up in spare_warm_ups(agent):
        warm_up()
    simulation.run(1)


if __name__ == "__main__":
    precompile()
