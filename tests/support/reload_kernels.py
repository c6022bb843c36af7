"""Reloads a bare daemon with each shipped config, and prints the kernels that the loop then had to load."""

import gc
import re
import sys
from pathlib import Path

import yaml
from numba.core.dispatcher import Dispatcher

from robotd.config.loader import PACKAGED
from tests.support.recordings import Run

FIXED = ("robot", "safety", "sim", "record", "checkpoints", "loop")


def loaded(kernels):
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}


def main(state_dir):
    run = Run(state_dir, "demons: {}")
    run.core.warm_up()
    run.run(1)
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    for path in sorted(PACKAGED.glob("*.yaml")):
        # A reload cannot add to the stream, so the cliff flags stand in for their raw signals.
        config = yaml.safe_load(re.sub(r"(cliff\w*)(_\*)?_signal", r"\1", path.read_text()))
        if "columns" not in config and path.stem not in ("million", "nexting"):
            run.begin_reload(yaml.safe_dump({key: config[key] for key in config if key not in FIXED}))
            before = loaded(kernels)  # Planning is another process's work.
            run.run(0.6)
            assert not run.reloading
            for name, _ in loaded(kernels) - before:
                print(path.name, name)
    assert len(run.logged("reloaded")) > 3


if __name__ == "__main__":
    main(Path(sys.argv[1]))
