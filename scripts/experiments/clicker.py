"""A live daemon that a scripted trainer rewards through an input, against one that overhears the clicks.

The control runs beside it from another seed. It gets the same treats at the same moments, whatever it does.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from robotd.daemon.control.connection import connect
from robotd.errors import RobotdError
from robotd.sim.remote import Remote
from robotd.store.state_dir import EMULATOR
from scripts.experiments.support.figures import Target
from scripts.experiments.support.trainer import TRICKS, is_trick
from tests.conftest import ROOT
from tests.support.live import COLD_PATIENCE_S, wait_for

TARGETS = [Target("trick_share", ">=", 0.8), Target("lead_over_control", ">=", 0.4)]


@contextlib.contextmanager
def _running(*arguments: object):
    command = [sys.executable, "-m", *map(str, arguments)]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, cwd=ROOT, stdout=log) as process:
        try:
            yield process
        finally:
            process.terminate()


def _status(state_dir: Path) -> dict[str, object]:
    with contextlib.suppress(RobotdError), connect(state_dir) as robot:
        return robot.status()
    return {}


def _trick_shares(state_dirs: list[Path], trick: str, seconds: float) -> list[float]:
    """By the speeds that each emulated base was given."""
    bases, looks = [Remote(state_dir / EMULATOR) for state_dir in state_dirs], []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        looks.append([is_trick(trick, base.truth()["commanded"]) for base in bases])
        time.sleep(0.05)
    return [sum(shown) / len(looks) for shown in zip(*looks, strict=True)]


def measure(seed: int, short: bool) -> dict[str, float]:
    """90 s of training, then 30 s more that count. The short form has trials of 0.1 s, and no control."""
    trick, config = list(TRICKS)[seed % 3], yaml.safe_load((ROOT / "examples/clicker.yaml").read_text())
    if short:
        config["learners"]["trick"] |= {"hold_s": 0.1, "delay_s": 0, "rate": 0.2}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (file := folder / "clicker.yaml").write_text(yaml.safe_dump(config))
        state_dirs = [folder / "trained"] if short else [folder / "trained", folder / "control"]
        for number, state_dir in enumerate(state_dirs):
            options = "--sim", "--state-dir", state_dir, "--seed", seed + 10_000 * number
            stack.enter_context(_running("robotd", "run", file, *options))
        wait_for(
            lambda: all(_status(each).get("learning") for each in state_dirs), "the daemons", COLD_PATIENCE_S
        )
        trainer = stack.enter_context(
            _running("scripts.experiments.support.trainer", trick, *state_dirs, *["--quick"] * short)
        )
        wait_for(lambda: _status(state_dirs[0])["streams"], "the trainer")
        time.sleep(4 if short else 90)
        share, *control = _trick_shares(state_dirs, trick, 1.5 if short else 30)
        assert trainer.poll() is None, "the trainer failed"
    if short:
        return {"trick_share": share, "lead_over_control": float("nan")}
    return {"trick_share": share, "lead_over_control": share - control[0], "control_share": control[0]}
