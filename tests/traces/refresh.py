"""Records the regression traces anew: python -m tests.traces.refresh

It also adds a file to tests/formats for a format version that has none. Those are never rewritten.
"""

import shutil
import tempfile
from pathlib import Path

from robotd.config.loader import load_config
from robotd.robot.devices import Control
from robotd.store.checkpoint import file as checkpoint_file
from robotd.store.recording import format as recording_format
from tests.support.recordings import LARGE, SMALL, Run

TRACES = Path(__file__).parent
FORMATS = TRACES.parent / "formats"


def default(state_dir):
    return Run(state_dir, load_config(None).text, seed=1).run(12)


def faults(state_dir):
    run = Run(state_dir, SMALL + "robot: {model: create2}", seed=2).run(3)
    for fault in ("line_noise,for_s=1", "unplugged,for_s=0.5", "flash_text_inside", "passive"):
        run.simulation.emulator.inject(fault)
        run.run(3)
    return run


def overloaded(state_dir):
    return Run(state_dir, LARGE + "robot: {model: create-accel}", seed=3).run(3).run(6, limit=100)


def every_record(state_dir):
    """Resumed from a checkpoint, with a learner, notes, a control event, a long pause and a reload."""
    text = SMALL + "learners: {driver: {kind: automaton, reward: curiosity}}\nbehavior: {policy: driver}\n"
    Run(state_dir, text).run(60).close().files[0].unlink()
    run = Run(state_dir, text, seed=1).run(2)
    run.step([Control("pause", ("for a sample",))])
    run.run(15).step([Control("resume")])
    return run.run(2).reload(text + "watch: [ahead]").run(1)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for scenario in (default, faults, overloaded):
            (trace,) = scenario(Path(folder) / scenario.__name__).close().files
            shutil.copyfile(trace, TRACES / f"{scenario.__name__}.mcap")
        FORMATS.mkdir(exist_ok=True)
        run = every_record(Path(folder) / "formats").close()
        for source, name in (
            (run.files[0], f"recording-v{recording_format.FORMAT_VERSION}.mcap"),
            (run.logged("checkpoint")[-1]["file"], f"checkpoint-v{checkpoint_file.FORMAT_VERSION}.npz"),
        ):
            if not (FORMATS / name).exists():
                shutil.copyfile(source, FORMATS / name)


if __name__ == "__main__":
    main()
