"""Runs Python on this checkout's code or on another's, for benchmarks that compare the two."""

import argparse
import os
import sys
from pathlib import Path

HERE = Path(__file__).parents[2]
PYTHON = [sys.executable, "-P"]


def checkout(text):
    """An argument's type."""
    if not Path(text, "robotd", "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} is no checkout of robotd")
    return Path(text).resolve()


def environment_of(root):
    paths = filter(None, [str(root), os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
