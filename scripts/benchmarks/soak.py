"""Robot-hours among ledges and random faults: falls, time spent moving, recovery and memory."""

import argparse
import gc
import json
import resource
import sys
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

import yaml

from robotd.compiler.build import build_for_robot
from robotd.config.emulator import RandomFaults
from robotd.config.loader import load_config, parse_config
from robotd.offline.simulate import Simulation
from robotd.robot.devices import Control
from robotd.robot.safety.holds import DEAD_ENCODERS
from scripts.experiments.support.figures import conclude

MOVING_METRES_A_MINUTE = 0.5
FAULTS = [
    *RandomFaults().names,
    "rounded_echo",
    "stalled_adapter",
    "frozen_sensor",
    "noisy_sensor",
    "imu_frozen",
]
TARGETS = {"falls": 0, "moving_share": 0.9, "slowest_recovery_s": 3, "memory_growth_mb": 1}


@dataclass
class Outcome:
    seed: int
    minutes: int = 0
    metres: float = 0
    faults: int = 0
    fault_free_minutes: int = 0
    moving_minutes: int = 0
    fell_during: list[str] | None = None
    slowest_recovery_s: float = 0
    memory_growth_mb: float = 0
    objects_growth: int = 0
    resumes: int = 0
    hold: str | None = None
    noticed: Counter = field(default_factory=Counter)


def build(model: str, fault_gap_s: float):
    """The packaged default, among ledges."""
    config = yaml.safe_load(load_config(None).text)
    config["robot"] = {"model": model} if model == "create-accel" else {**config["robot"], "model": model}
    config["sim"] = {"world": "ledges", "random_faults": {"mean_gap_s": fault_gap_s, "names": FAULTS}}
    return build_for_robot(parse_config(yaml.safe_dump(config, sort_keys=False), "soak.yaml"))


def soak(blueprint, seed: int, minutes: int) -> Outcome:
    """It is resumed once dead encoders count again. After any other pause, or a fall, it stays there."""
    simulation = Simulation(blueprint, seed)
    core, truth = simulation.core, simulation.emulator.truth
    core.warm_up()
    outcome = Outcome(seed)
    for minute in range(minutes):
        faulty, faults, metres = bool(truth.faults), truth.fault_count, truth.metres
        for _ in range(round(60e9 / simulation.period_ns)):
            if core.robot.hold in DEAD_ENCODERS and not truth.faults:
                simulation.step([Control("resume")])
                outcome.resumes += 1
            else:
                simulation.step()
            if core.learning:
                continue
            if truth.fallen and outcome.fell_during is None:
                outcome.fell_during = list(truth.faults)
            if not truth.faults and not core.robot.hold:
                idle_s = (simulation.time_ns - truth.last_fault_end_ns) / 1e9
                outcome.slowest_recovery_s = max(outcome.slowest_recovery_s, idle_s)
        if not faulty and truth.fault_count == faults:
            outcome.fault_free_minutes += 1
            outcome.moving_minutes += truth.metres - metres >= MOVING_METRES_A_MINUTE
        outcome.noticed.update(event.fields["fault"] for event in core.events if event.name == "fault_began")
        core.events.clear()
        if minute == minutes // 5:
            settled_mb, settled_objects = memory()
    final_mb, final_objects = memory()
    outcome.memory_growth_mb = round(final_mb - settled_mb, 2)
    outcome.objects_growth = final_objects - settled_objects
    outcome.minutes, outcome.metres, outcome.faults = minutes, round(truth.metres, 1), truth.fault_count
    outcome.hold = core.robot.hold
    return outcome


def memory() -> tuple[float, int]:
    gc.collect()
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return resident_pages * resource.getpagesize() / 1e6, sys.getallocatedblocks()


def summarise(outcomes: list[Outcome]) -> dict:
    def total(name):
        return sum(getattr(outcome, name) for outcome in outcomes)

    summary = {
        "robot_hours": round(total("minutes") / 60, 2),
        "metres": round(total("metres")),
        "faults": total("faults"),
        "ledges": sum(outcome.noticed["ledge"] for outcome in outcomes),
        "falls": sum(outcome.fell_during is not None for outcome in outcomes),
        "resumes": total("resumes"),
        "fault_free_minutes": total("fault_free_minutes"),
        "moving_share": round(total("moving_minutes") / max(total("fault_free_minutes"), 1), 3),
        "slowest_recovery_s": max(outcome.slowest_recovery_s for outcome in outcomes),
        "memory_growth_mb": max(outcome.memory_growth_mb for outcome in outcomes),
    }
    met = summary["moving_share"] >= TARGETS["moving_share"] and all(
        summary[name] <= most for name, most in TARGETS.items() if name != "moving_share"
    )
    worst = {
        "fell": [outcome.seed for outcome in outcomes if outcome.fell_during is not None],
        "slowest_recovery": max(outcomes, key=lambda each: each.slowest_recovery_s).seed,
        "least_moving": min(
            outcomes, key=lambda each: each.moving_minutes / max(each.fault_free_minutes, 1)
        ).seed,
    }
    return summary | {"worst_seeds": worst, "targets": TARGETS, "met": met}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--minutes", type=int, default=120, help="robot-minutes for each seed")
    parser.add_argument("--fault-gap-s", type=float, default=60, help="mean time between faults")
    parser.add_argument("--model", choices=["create2", "create-accel"], default="create2")
    options = parser.parse_args()
    blueprint = build(options.model, options.fault_gap_s)
    outcomes = []
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        outcomes.append(soak(blueprint, seed, options.minutes))
        print(json.dumps(asdict(outcomes[-1]) | {"noticed": outcomes[-1].noticed}), flush=True)
    conclude(summarise(outcomes))


if __name__ == "__main__":
    main()
