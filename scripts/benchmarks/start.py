"""Seconds until the first tick of `robotd run --sim` with no kernel compiled, against another checkout."""

import argparse
import os
import tempfile

from scripts.benchmarks._checkouts import HERE, checkout
from scripts.benchmarks.live import cpu_s, events_of
from scripts.experiments.support.figures import conclude

TARGET = 0.5


def starts(root):
    config_text, figures = (root / "config/default.yaml").read_text(), {}
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        for name in ("first", "warm"):
            before_s = cpu_s()
            (started,) = (e for e in events_of(config_text, 1, root=root) if e["event"] == "started")
            figures |= {
                f"{name}_s": round(started["after_s"], 1),
                f"{name}_cpu_s": round(cpu_s() - before_s, 1),
            }
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark start", description=__doc__)
    parser.add_argument("--against", type=checkout, required=True, metavar="PATH")
    against = parser.parse_args().against
    ours, other = starts(HERE), starts(against)
    share = ours["first_s"] / other["first_s"]
    conclude({"ours": ours, "other": other, "share": round(share, 2), "met": share <= TARGET})


if __name__ == "__main__":
    main()
